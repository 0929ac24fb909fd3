"""Interprets each kind: its replicas, member-owned fields, dependencies, health and status."""
