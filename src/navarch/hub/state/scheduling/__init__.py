"""What scheduling reads of other templates: their affinity groups and their priorities."""
