"""Writes the status of bindings, templates and policies, and raises events."""
