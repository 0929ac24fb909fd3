"""Reads the orders that commands leave on a binding, as annotations.

An order names its clusters, so it cannot apply to a copy that nobody has seen. The hub carries it out in
the write that removes it.
"""

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.kinds.bindings import BindingSpec
from navarch.api.model import Metadata

KEEP_WHEN_UNUSED = "keep-when-unused"
"""The order for a dependency of a released workload: release it too, once no managed workload needs it."""

_ANNOTATIONS = frozenset({marks.BRAKE, marks.FINISH_MOVE, marks.REMOVE_RETAINED})


def orders_on(binding: Metadata, annotation: str) -> dict[str, str]:
    """What was ordered for each cluster: remove, or keep."""
    try:
        return msgspec.json.decode(binding.annotations.get(annotation, "{}"), type=dict[str, str])
    except ValueError:
        return {}


def without_orders(binding: Metadata, spec: BindingSpec) -> Metadata:
    """Drop the orders that have been carried out."""
    if _ANNOTATIONS.isdisjoint(binding.annotations):
        return binding
    annotations = {key: value for key, value in binding.annotations.items() if key not in _ANNOTATIONS}
    wanted, orders = spec.wanted_clusters(), orders_on(binding, marks.BRAKE).items()
    if pending := {name: order for name, order in orders if order == KEEP_WHEN_UNUSED and name in wanted}:
        annotations[marks.BRAKE] = msgspec.json.encode(pending).decode()
    return replace(binding, annotations=annotations)
