"""A local fleet: real control planes on loopback, with simulated nodes."""
