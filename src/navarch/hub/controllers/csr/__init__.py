"""Reconciles the certificate requests of agents."""
