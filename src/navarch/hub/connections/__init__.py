"""The hub's connections to members: its own in Push mode, and the links that agents open."""
