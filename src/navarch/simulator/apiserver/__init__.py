"""An in-memory API server that reads through to the real one and keeps writes to itself."""
