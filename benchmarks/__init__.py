"""Navarch's benchmarks. docs/reference/performance.md has their method and their figures."""
