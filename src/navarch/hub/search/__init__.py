"""Fleet-wide search: a cache of members' objects, served as a read-only Kubernetes API."""
