"""Interpreter webhooks: their configuration, and the calls that Navarch's programs pass to the hub."""
