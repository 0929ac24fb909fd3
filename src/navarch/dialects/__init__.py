"""Each peer's policies, turned into claims on templates."""
