"""Reads a Cluster for `navarch status` and for the dashboard."""

from contextlib import suppress

import msgspec

from navarch.api.conditions import CLUSTER_READY, find_condition
from navarch.api.kinds.clusters import Cluster, NodeSummary, ResourceSummary
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.objects.identity import Obj
from navarch.objects.quantities import parse_quantity
from navarch.planner.scheduling.taints import describe

_METERED = ("cpu", "memory", "pods")


class Meter(msgspec.Struct, frozen=True):
    """How much of a resource is requested, in cores, bytes or pods."""

    resource: str
    requested: float
    allocatable: float


class ClusterRow(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """A cluster in `navarch status`. The fields are its `-o json` output."""

    name: str
    ready: bool
    mode: str
    version: str
    nodes: str
    cpu: str
    memory: str
    problems: list[str]


class Card(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """A cluster on the dashboard."""

    name: str
    ready: bool
    message: str
    """Why it is not ready, or what else is wrong with it."""
    mode: str
    facts: tuple[str, ...]
    taints: tuple[str, ...]
    ready_nodes: int | None
    nodes: int | None
    meters: tuple[Meter, ...]


def cluster_row(obj: Obj) -> ClusterRow:
    cluster = load(Cluster, obj)
    nodes, summary = cluster.status.node_summary, cluster.status.resource_summary or ResourceSummary()
    problems = [] if cluster.ready else [f"not ready: {_why_not_ready(cluster)}"]
    problems += cluster.problems
    problems += [f"tainted {describe(taint)}" for taint in cluster.spec.taints]
    problems += ["leaving the fleet"] if cluster.metadata.deletion_timestamp else []
    use = {}
    for resource in ("cpu", "memory"):
        try:
            if allocatable := parse_quantity(summary.allocatable.get(resource, 0)):
                allocated = parse_quantity(summary.allocated.get(resource, 0))
                use[resource] = f"{float(allocated / allocatable):.0%}"
        except NavarchError as error:  # One cluster's bad amount must not hide the fleet.
            problems.append(f"its {resource} use is unknown: {error}")
    return ClusterRow(
        name=cluster.name,
        ready=cluster.ready,
        mode=cluster.spec.sync_mode,
        version=cluster.status.kubernetes_version,
        nodes=f"{nodes.ready_num or 0}/{nodes.total_num or 0}" if nodes else "",
        cpu=use.get("cpu", ""),
        memory=use.get("memory", ""),
        problems=problems,
    )


def card_of(cluster: Cluster) -> Card:
    spec, status = cluster.spec, cluster.status
    nodes = status.node_summary or NodeSummary()
    return Card(
        name=cluster.name,
        ready=cluster.ready,
        message="; ".join(cluster.problems) or _why_not_ready(cluster),
        mode=spec.sync_mode,
        facts=tuple(filter(None, (spec.provider, spec.region, status.kubernetes_version))),
        taints=tuple(f"{taint.key}:{taint.effect}" for taint in spec.taints),
        ready_nodes=nodes.ready_num,
        nodes=nodes.total_num,
        meters=_meters(status.resource_summary or ResourceSummary()),
    )


def _why_not_ready(cluster: Cluster) -> str:
    if (ready := find_condition(cluster.status.conditions, CLUSTER_READY)) is None:
        return "it has not reported yet"
    return "" if cluster.ready else ready.message or ready.reason


def _meters(summary: ResourceSummary) -> tuple[Meter, ...]:
    meters, requests = [], (summary.allocated, summary.allocating)
    for resource in _METERED:
        with suppress(NavarchError):  # One amount that is no quantity must not hide the cluster.
            requested = sum(parse_quantity(part.get(resource, 0)) for part in requests)
            if (allocatable := parse_quantity(summary.allocatable.get(resource, 0))) > 0:
                meters.append(Meter(resource, float(requested), float(allocatable)))
    return tuple(meters)
