"""Everything that touches a member cluster."""
