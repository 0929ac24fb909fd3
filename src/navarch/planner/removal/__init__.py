"""Decides when a copy may leave a cluster, and what stays behind."""
