"""Reads bindings and Clusters for people. Every screen is built from these views."""
