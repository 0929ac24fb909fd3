"""Generates the manual's reference pages from Navarch's help texts, models and docstrings."""
