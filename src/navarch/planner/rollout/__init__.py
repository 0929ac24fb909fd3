"""Decides which revision each cluster gets in a staged rollout."""
