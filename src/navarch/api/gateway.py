"""The URLs of the hub's gateway. RBAC authorizes those under a namespace by that namespace."""

from collections.abc import Sequence

GROUP, VERSION = "gateway.navarch.io", "v1alpha1"
PREFIX = f"/apis/{GROUP}/{VERSION}"
SEARCH_PATH = f"{PREFIX}/search/cache/proxy"

CLUSTER_PROXY, SEARCH_PROXY, VIEW_PROXY = "clusters/proxy", "search/proxy", "views/proxy"
MEMBER_PROXY = "members/proxy"
"""The proxy within one namespace. With the name of the other, a cluster-wide `view` would grant that too."""
MAX_VIEWED_NAMESPACES = 32
SERVICE_SHARING = "services/sharing"
EVERY_SERVICE = "-"
"""Stands for all names. The gateway serves only subresources, so that the garbage collector ignores it."""


def proxy_path(cluster: str, namespace: str = "") -> str:
    if namespace:
        return f"{PREFIX}/namespaces/{namespace}/members/{cluster}/proxy"
    return f"{PREFIX}/clusters/{cluster}/proxy"


def search_path(namespace: str = "") -> str:
    return f"{PREFIX}/namespaces/{namespace}/search/cache/proxy" if namespace else SEARCH_PATH


def sharing_path(namespace: str = "", name: str = "") -> str:
    scope = f"{PREFIX}/namespaces/{namespace}" if namespace else PREFIX
    return f"{scope}/services/{name or EVERY_SERVICE}/sharing"


def view_path(namespaces: Sequence[str]) -> str:
    """The view of the hub from these namespaces, which is named by them."""
    return f"{PREFIX}/namespaces/{namespaces[0]}/views/{'.'.join(namespaces)}/proxy"


CACHED_FROM = "resource.karmada.io/cached-from-cluster"
"""Annotation in search results. The cluster that has the object."""

CLUSTER_FIELD = "cluster"
"""What a field selector calls the cluster that an object is on."""
