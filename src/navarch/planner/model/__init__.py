"""The values that a decision reads and returns."""
