"""The state that the controllers of shared Services have in common."""
