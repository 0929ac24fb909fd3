"""The fleet at a glance, from its Clusters and bindings alone."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import TypeVar

from msgspec import Struct

from navarch.admin.discovery import hub_catalog, resource_of
from navarch.admin.restore import RestoreWatch, restore_notice
from navarch.api import served
from navarch.api.compaction.ledger import copies_of
from navarch.api.conditions import Condition, find_condition
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import Model, load
from navarch.api.served import ServedKind
from navarch.errors import NavarchError
from navarch.kube import Client, Informer
from navarch.objects.identity import Key, Obj
from navarch.objects.quantities import thousandths
from navarch.objects.text import name_some
from navarch.planner.scheduling.taints import describe
from navarch.views.copies import replicas_by_cluster

T = TypeVar("T")

_BAD_IF_TRUE = ("Drifted", "RemovalHeld", "ClaimsDisagree", "Moving")
_REDRAW_SECONDS = 0.5


class ClusterRow(Struct, frozen=True, kw_only=True, rename="camel"):
    name: str
    ready: bool
    mode: str
    version: str
    nodes: str
    cpu: str
    memory: str
    problems: list[str]


class ObjectRow(Struct, frozen=True, kw_only=True, rename="camel"):
    api_version: str
    kind: str
    namespace: str
    name: str
    clusters: dict[str, int | None]
    """With each one's replicas."""
    applied: int
    healthy: int
    problems: list[str]
    retained: list[str] = []
    """The clusters that keep its data, though it is not placed there."""

    @property
    def title(self) -> str:
        return str(Key("", self.kind, self.namespace, self.name))


class Overview(Struct, frozen=True, kw_only=True, rename="camel"):
    clusters: list[ClusterRow]
    objects: list[ObjectRow]
    stale: str = ""
    """Why this is no longer being kept current."""
    restore: str = ""
    """Set while restore mode holds, for those who may read that."""


def cluster_row(obj: Obj) -> ClusterRow:
    cluster = load(Cluster, obj)
    status, ready = cluster.status, find_condition(cluster.status.conditions, "Ready")
    problems = (
        [] if cluster.ready else [f"not ready: {_cause(ready) if ready else 'it has not reported yet'}"]
    )
    problems += [f"tainted {describe(taint)}" for taint in cluster.spec.taints]
    problems += ["leaving the fleet"] if cluster.metadata.deletion_timestamp else []
    nodes, use = status.node_summary, {}
    for resource in ("cpu", "memory"):
        try:
            use[resource] = _use(cluster, resource)
        except NavarchError as error:  # One cluster's bad amount must not hide the fleet.
            problems.append(f"its {resource} use is unknown: {error}")
    return ClusterRow(
        name=cluster.name,
        ready=cluster.ready,
        mode=cluster.spec.sync_mode,
        version=status.kubernetes_version,
        nodes=f"{nodes.ready_num or 0}/{nodes.total_num or 0}" if nodes else "",
        cpu=use.get("cpu", ""),
        memory=use.get("memory", ""),
        problems=problems,
    )


def _use(cluster: Cluster, resource: str) -> str:
    summary = cluster.status.resource_summary
    if summary is None or not (offered := thousandths(summary.allocatable.get(resource, 0))):
        return ""
    return f"{thousandths(summary.allocated.get(resource, 0)) / offered:.0%}"


def object_row(obj: Obj) -> ObjectRow:
    binding = load(Binding, obj)
    spec, status = binding.spec, binding.status
    clusters = replicas_by_cluster(binding)
    copies = [each for name, each in copies_of(status).items() if name in clusters]
    problems = [_problem(each) for each in status.conditions if _is_problem(each)]
    if not status.conditions:
        problems.append("no status yet")
    waiting = {name for name, copy in copies_of(status).items() if copy.waiting_for}
    for label, names in (
        ("unhealthy on", [each.cluster_name for each in copies if each.health == "Unhealthy"]),
        ("out of reach on", [each.cluster_name for each in copies if each.stale]),
        ("being evicted from", [each.from_cluster for each in spec.graceful_eviction_tasks]),
        ("leaving", [each.name for each in spec.leaving if each.name not in waiting]),
    ):
        problems += [f"{label} {name_some(names)}"] if names else []
    return ObjectRow(
        api_version=spec.resource.api_version,
        kind=spec.resource.kind,
        namespace=spec.resource.namespace,
        name=spec.resource.name,
        clusters=clusters,
        applied=sum(each.applied for each in copies),
        healthy=sum(each.health == "Healthy" for each in copies),
        problems=problems,
        retained=[retention.name for retention in spec.retained],
    )


def _is_problem(condition: Condition) -> bool:
    """A condition is good news when true, unless it is one of a few."""
    return (condition.status == "True") == (condition.type in _BAD_IF_TRUE)


def _problem(condition: Condition) -> str:
    return f"{condition.type}={condition.status}: {_cause(condition)}"


def _cause(condition: Condition) -> str:
    return condition.message or condition.reason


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
    """The fleet now, and again whenever it changes. With a namespace, only the objects in that one."""
    await hub_catalog(client)
    changed = asyncio.Event()

    def informer(kind: ServedKind[Model], row: Callable[[Obj], T]) -> Informer[T]:
        return Informer(client, resource_of(kind), row, lambda *_: changed.set(), namespace=namespace)

    clusters = informer(served.CLUSTER, cluster_row)
    bindings = [informer(kind, object_row) for kind in _binding_kinds(namespace)]
    informers: list[Informer[ClusterRow] | Informer[ObjectRow]] = [clusters, *bindings]
    restore = RestoreWatch(client)
    tasks = [asyncio.create_task(each.run()) for each in (*informers, restore)]
    try:
        for each in informers:
            await each.current()
        shown = None
        while True:
            stale = next((each.error for each in informers if each.error), "")
            notice = restore.current.notice
            if shown is None or changed.is_set() or (stale, notice) != (shown.stale, shown.restore):
                changed.clear()
                fresh = overview(
                    clusters.values(), (row for each in bindings for row in each.values()), stale, notice
                )
                if fresh != shown:
                    yield (shown := fresh)
            await asyncio.sleep(_REDRAW_SECONDS)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def read_fleet(client: Client, namespace: str = "") -> Overview:
    """Once, which takes no right to watch."""
    await hub_catalog(client)
    kinds = [served.CLUSTER, *_binding_kinds(namespace)]
    clusters, *bindings = await asyncio.gather(*(client.list(resource_of(each), namespace) for each in kinds))
    objects = (object_row(obj) for each in bindings for obj in each)
    return overview(map(cluster_row, clusters), objects, restore=await restore_notice(client))


def _binding_kinds(namespace: str) -> list[ServedKind[Model]]:
    return (
        [served.RESOURCE_BINDING] if namespace else [served.RESOURCE_BINDING, served.CLUSTER_RESOURCE_BINDING]
    )
