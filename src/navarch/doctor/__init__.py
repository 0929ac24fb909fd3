"""`navarch doctor`: what is wrong with a fleet, and what to do about it. It changes nothing."""
