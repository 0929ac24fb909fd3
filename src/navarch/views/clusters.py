"""What the page shows of a Cluster."""

from contextlib import suppress

import msgspec

from navarch.api.conditions import find_condition
from navarch.api.kinds.clusters import Cluster, NodeSummary, ResourceSummary
from navarch.errors import NavarchError
from navarch.objects.quantities import parse_quantity

_METERED = ("cpu", "memory", "pods")


class Meter(msgspec.Struct, frozen=True):
    """In cores, bytes or pods."""

    resource: str
    requested: float
    allocatable: float


class Card(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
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


def card_of(cluster: Cluster) -> Card:
    spec, status = cluster.spec, cluster.status
    verdict, nodes = find_condition(status.conditions, "Ready"), status.node_summary or NodeSummary()
    message = (verdict.message or verdict.reason) if verdict else "it has not reported yet"
    return Card(
        name=cluster.name,
        ready=cluster.ready,
        message="; ".join(cluster.problems) or ("" if cluster.ready else message),
        mode=spec.sync_mode,
        facts=tuple(filter(None, (spec.provider, spec.region, status.kubernetes_version))),
        taints=tuple(f"{taint.key}:{taint.effect}" for taint in spec.taints),
        ready_nodes=nodes.ready_num,
        nodes=nodes.total_num,
        meters=_meters(status.resource_summary or ResourceSummary()),
    )


def _meters(summary: ResourceSummary) -> tuple[Meter, ...]:
    meters = []
    for resource in _METERED:
        with suppress(NavarchError):  # One amount that is no quantity must not hide the cluster.
            requested = sum(
                parse_quantity(amounts.get(resource, 0))
                for amounts in (summary.allocated, summary.allocating)
            )
            if (allocatable := parse_quantity(summary.allocatable.get(resource, 0))) > 0:
                meters.append(Meter(resource, float(requested), float(allocatable)))
    return tuple(meters)
