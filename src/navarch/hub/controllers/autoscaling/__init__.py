"""The controllers that scale templates."""
