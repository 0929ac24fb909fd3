"""The URLs of the hub's gateway."""

GROUP, VERSION = "gateway.navarch.io", "v1alpha1"
PREFIX = f"/apis/{GROUP}/{VERSION}"
SEARCH_PATH = f"{PREFIX}/search/cache/proxy"


def proxy_path(cluster: str) -> str:
    return f"{PREFIX}/clusters/{cluster}/proxy"


CACHED_FROM = "resource.karmada.io/cached-from-cluster"
"""Annotation in search results. The cluster that has the object."""

CLUSTER_FIELD = "cluster"
"""What a field selector calls the cluster that an object is on."""
