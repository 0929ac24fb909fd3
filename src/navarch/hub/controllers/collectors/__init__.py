"""Runs KubeStellar's StatusCollectors."""
