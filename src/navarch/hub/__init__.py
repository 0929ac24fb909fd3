"""The hub process: it watches templates and policies, and carries out what `planner` decides."""
