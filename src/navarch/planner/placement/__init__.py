"""Decides which clusters a template goes to, and drafts its binding."""
