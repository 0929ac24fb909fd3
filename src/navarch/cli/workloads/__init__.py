"""Commands that act on placed templates and their copies."""
