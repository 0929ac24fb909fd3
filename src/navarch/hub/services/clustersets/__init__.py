"""Reads the exports of members, and writes their imports."""
