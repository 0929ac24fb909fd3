"""Beside eviction: moves replicas that cannot start, and carries an evicted copy's state to the next."""
