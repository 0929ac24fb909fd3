"""Runs the hub's own controllers against an overlay of its API server, where they change nothing."""
