"""Interprets kinds by asking webhooks, while decisions stay free of I/O."""
