"""Which cluster an endpoint leads to."""

from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.kube.resources import NAMESPACES
from navarch.objects.pointers import dig


class AnotherClusterError(NavarchError):
    """The endpoint no longer leads to the cluster that joined."""


async def cluster_id(client: Client) -> str:
    return dig(await client.get(NAMESPACES, "kube-system"), "metadata", "uid") or ""


async def check_cluster(client: Client, expected_id: str) -> None:
    """Raises unless the endpoint leads to this cluster. An empty id matches any."""
    found = await cluster_id(client)
    if expected_id and found != expected_id:
        raise AnotherClusterError(f"the endpoint leads to cluster {found}, not to {expected_id}")
