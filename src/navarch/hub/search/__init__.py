"""Fleet-wide search: a cache of members' objects, served as a read-only Kubernetes API."""

CACHED_FROM = "resource.karmada.io/cached-from-cluster"
CLUSTER_FIELD = "cluster"
"""What a field selector calls the cluster that an object is on."""
