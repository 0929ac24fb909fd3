"""Watches what a member has room for, and summarises it for its Cluster."""
