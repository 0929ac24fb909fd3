"""Interpreters of custom kinds: by convention, by a shipped description, or by Lua scripts."""
