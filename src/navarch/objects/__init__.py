"""The formats of Kubernetes objects: identity, pointers, selectors, quantities, files. No I/O."""
