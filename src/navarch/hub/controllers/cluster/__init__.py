"""Reconciles Clusters: their connections, status and taints."""
