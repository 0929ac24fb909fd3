"""The hub's extension API server, through which agents link up and people reach members."""

GROUP, VERSION = "gateway.navarch.io", "v1alpha1"
PREFIX = f"/apis/{GROUP}/{VERSION}"
SEARCH_PATH = f"{PREFIX}/search/cache/proxy"


def proxy_path(cluster: str) -> str:
    return f"{PREFIX}/clusters/{cluster}/proxy"
