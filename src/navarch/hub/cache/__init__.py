"""Indexed caches of the objects on the hub."""
