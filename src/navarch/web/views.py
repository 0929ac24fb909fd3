"""What the page shows of one object, read from the hub when it is asked for."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import TypeVar

from navarch.api.bindings import Binding
from navarch.api.model import load
from navarch.api.served import CLUSTER_RESOURCE_BINDING, RESOURCE_BINDING
from navarch.errors import NavarchError
from navarch.hub.store import resource_of
from navarch.kube import Client
from navarch.objects.identity import Key, Obj
from navarch.web.cells import State, cells_of
from navarch.web.rows import findings_of
from navarch.web.server import View

T = TypeVar("T", bound=Hashable)


def views_of(client: Client) -> dict[str, View]:
    return {"status": partial(_status, client)}


async def _status(client: Client, row: str, key: Key) -> Obj:
    kind = RESOURCE_BINDING if key.namespace else CLUSTER_RESOURCE_BINDING
    stored = await client.get(resource_of(kind), row.partition("/")[2], key.namespace)
    if stored is None:
        raise NavarchError(f"the hub no longer has a binding for {key}")
    return status_of(load(Binding, stored))


def status_of(binding: Binding) -> Obj:
    cells = cells_of(binding)
    worst_first = sorted(_alike(cells).items(), key=lambda each: (list(State).index(each[0].state), not each[0].drift))
    return {
        "findings": findings_of(binding, cells),
        "copies": [{"clusters": clusters, "cell": cell} for cell, clusters in worst_first],
    }


def _alike(by_cluster: Mapping[str, T]) -> dict[T, list[str]]:
    groups: dict[T, list[str]] = {}
    for cluster, value in by_cluster.items():
        groups.setdefault(value, []).append(cluster)
    return groups
