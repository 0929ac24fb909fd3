"""The hub's controllers."""
