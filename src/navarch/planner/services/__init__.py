"""Decides which endpoints each cluster gets of a Service that is shared between clusters."""
