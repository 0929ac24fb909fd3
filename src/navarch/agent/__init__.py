"""The program that runs in a member and dials its hub."""
