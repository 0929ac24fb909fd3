"""The dashboard: a live, read-only page on loopback."""
