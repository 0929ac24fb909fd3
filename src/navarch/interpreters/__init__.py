"""What each kind means: replicas, member-owned fields, dependencies, health and status."""
