"""What the hub keeps in memory beside its caches, shared by its controllers."""
