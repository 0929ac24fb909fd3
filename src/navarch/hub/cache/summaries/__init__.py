"""Keeps only the metadata of the objects that nothing selects, and reads them whole once something does."""
