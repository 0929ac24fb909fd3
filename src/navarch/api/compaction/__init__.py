"""Compact encodings that keep a binding small in a large fleet."""
