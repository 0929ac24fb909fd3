"""The models of the kinds that the hub serves."""
