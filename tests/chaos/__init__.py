"""A seeded fault runner on a real fleet. See docs/development/faults.md."""
