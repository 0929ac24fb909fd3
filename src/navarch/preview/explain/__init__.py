"""Builds the answer of `navarch explain`."""
