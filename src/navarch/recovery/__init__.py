"""Bringing the hub and what its members really hold together again: restores, orphans and exports."""
