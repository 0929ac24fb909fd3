"""Decides how many replicas a FederatedHPA gives its target."""
