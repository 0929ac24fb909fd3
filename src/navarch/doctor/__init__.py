"""The checks of `navarch doctor`: what is wrong with a fleet, and what to do. They change nothing."""
