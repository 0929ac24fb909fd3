"""Lets a simulation about a few templates read only those that bear on it, out of thousands."""
