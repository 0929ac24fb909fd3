"""Turns reports into the status of bindings, templates and policies."""
