"""Calls interpreter webhooks: over HTTPS from the hub, and through the hub from commands."""
