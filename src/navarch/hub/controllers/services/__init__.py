"""The controllers of Services across clusters."""
