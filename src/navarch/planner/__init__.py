"""Every decision, as a pure function that returns its reasons. Time is an argument."""
