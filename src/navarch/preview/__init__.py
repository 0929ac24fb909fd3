"""What is, and what would be: the hub's own controllers, run where they can change nothing."""
