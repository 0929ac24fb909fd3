"""Keeps a hub that went back in time from changing a member's copies."""
