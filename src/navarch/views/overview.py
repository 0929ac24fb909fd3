"""Reads the whole fleet for `navarch status`, from its Clusters and bindings alone."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from itertools import chain
from typing import TypeVar

from msgspec import Struct

from navarch.admin.discovery import binding_resources, hub_catalog
from navarch.admin.membership import CLUSTERS
from navarch.admin.restore import RestoreWatch, restore_notice
from navarch.api.compaction.ledger import copies_of
from navarch.api.conditions import CLAIMS_DISAGREE, DRIFTED, MOVING, REMOVAL_HELD
from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from navarch.kube import Client, Informer, Resource
from navarch.objects.identity import Obj
from navarch.objects.text import name_some
from navarch.views.clusters import ClusterRow, cluster_row
from navarch.views.copies import replicas_by_cluster

T = TypeVar("T")

_BAD_IF_TRUE = (DRIFTED, REMOVAL_HELD, CLAIMS_DISAGREE, MOVING)
_REDRAW_SECONDS = 0.5


class ObjectRow(Struct, frozen=True, kw_only=True, rename="camel"):
    """A placed template in `navarch status`. The fields are its `-o json` output."""

    api_version: str
    kind: str
    namespace: str
    name: str
    clusters: dict[str, int | None]
    """The replicas on each cluster where it is placed."""
    applied: int
    healthy: int
    problems: list[str]
    retained: list[str] = []
    """The clusters that keep its data, though it is not placed there."""


class Overview(Struct, frozen=True, kw_only=True, rename="camel"):
    """The clusters and the placed templates, those with problems first."""

    clusters: list[ClusterRow]
    objects: list[ObjectRow]
    stale: str = ""
    """Why this is no longer being kept current."""
    restore: str = ""
    """The notice of restore mode, for users who may read it."""


def object_row(obj: Obj) -> ObjectRow:
    binding = load(Binding, obj)
    spec, status = binding.spec, binding.status
    clusters = replicas_by_cluster(binding)
    reported = copies_of(status)
    copies = [copy for name, copy in reported.items() if name in clusters]
    problems = [
        f"{condition.type}={condition.status}: {condition.message or condition.reason}"
        for condition in status.conditions
        if (condition.status == "True") == (condition.type in _BAD_IF_TRUE)
    ]
    if not status.conditions:
        problems.append("no status yet")
    waiting = {name for name, copy in reported.items() if copy.waiting_for}
    for label, names in (
        ("unhealthy on", [copy.cluster_name for copy in copies if copy.health == "Unhealthy"]),
        ("out of reach on", [copy.cluster_name for copy in copies if copy.stale]),
        ("being evicted from", [task.from_cluster for task in spec.graceful_eviction_tasks]),
        ("leaving", [removal.name for removal in spec.leaving if removal.name not in waiting]),
    ):
        problems += [f"{label} {name_some(names)}"] if names else []
    return ObjectRow(
        api_version=spec.resource.api_version,
        kind=spec.resource.kind,
        namespace=spec.resource.namespace,
        name=spec.resource.name,
        clusters=clusters,
        applied=sum(copy.applied for copy in copies),
        healthy=sum(copy.health == "Healthy" for copy in copies),
        problems=problems,
        retained=[retention.name for retention in spec.retained],
    )


def overview(
    clusters: Iterable[ClusterRow], objects: Iterable[ObjectRow], stale: str = "", restore: str = ""
) -> Overview:
    return Overview(
        clusters=sorted(clusters, key=lambda row: (row.ready, not row.problems, row.name)),
        objects=sorted(
            objects, key=lambda row: (not row.problems, not row.namespace, row.namespace, row.kind, row.name)
        ),
        stale=stale,
        restore=restore,
    )


async def follow_fleet(client: Client, namespace: str = "") -> AsyncGenerator[Overview, None]:
    """Yields the overview now and after each change. With a namespace, it has only the objects in that."""
    await hub_catalog(client)
    changed = asyncio.Event()

    def informer(resource: Resource, row: Callable[[Obj], T]) -> Informer[T]:
        return Informer(client, resource, row, lambda *_: changed.set(), namespace=namespace)

    clusters = informer(CLUSTERS, cluster_row)
    bindings = [informer(resource, object_row) for resource in binding_resources(namespace)]
    informers: list[Informer[ClusterRow] | Informer[ObjectRow]] = [clusters, *bindings]
    restore = RestoreWatch(client)
    tasks = [asyncio.create_task(watch.run()) for watch in (*informers, restore)]
    try:
        for watch in informers:
            await watch.current()
        shown = None
        while True:
            stale = next((watch.error for watch in informers if watch.error), "")
            notice = restore.current.notice
            if shown is None or changed.is_set() or (stale, notice) != (shown.stale, shown.restore):
                changed.clear()
                objects = chain.from_iterable(cache.values() for cache in bindings)
                if (fresh := overview(clusters.values(), objects, stale, notice)) != shown:
                    yield (shown := fresh)
            await asyncio.sleep(_REDRAW_SECONDS)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def read_fleet(client: Client, namespace: str = "") -> Overview:
    """The overview, read once. Unlike `follow_fleet`, it needs no right to watch."""
    await hub_catalog(client)
    lists = (client.list(resource, namespace) for resource in (CLUSTERS, *binding_resources(namespace)))
    clusters, *bindings = await asyncio.gather(*lists)
    objects = map(object_row, chain.from_iterable(bindings))
    return overview(map(cluster_row, clusters), objects, restore=await restore_notice(client))
