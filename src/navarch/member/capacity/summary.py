"""Puts the tables of a member's summary together."""

from collections.abc import Mapping

from navarch.api.capacity.summary import VERSION, Coarsening, RoomSummary
from navarch.member.capacity.nodes import PackedLabels, pack_amounts
from navarch.objects.quantities import Resources
from navarch.planner.scheduling.room.cluster import NO_PODS
from navarch.planner.scheduling.room.needs import Pods


def room_summary(
    labels: PackedLabels,
    requested: Mapping[str, Resources],
    waiting: Pods = NO_PODS,
    admission: tuple[bytes, frozenset[Coarsening]] = (b"", frozenset()),
    lag_seconds: int = 0,
) -> RoomSummary:
    """The same nodes and pods always give the same summary, so that a restart causes no write."""
    amounts, rounded = pack_amounts(labels, requested, waiting)
    return RoomSummary(
        version=VERSION,
        nodes=len(labels.nodes),
        labels=labels.table,
        amounts=amounts,
        admission=admission[0],
        lag_seconds=lag_seconds,
        coarsened=tuple(sorted(map(str, labels.coarsened | rounded | admission[1]))),
    )
