"""Reconciles templates into bindings and intents."""
