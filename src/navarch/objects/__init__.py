"""Pure helpers for Kubernetes objects: identity, pointers, patches, quantities and file formats."""
