"""Reads the orders that commands leave on a binding, as annotations.

An order names its clusters, so it cannot apply to a copy that nobody has seen. The hub carries it out in
the write that removes it.
"""

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.model import Metadata

_ANNOTATIONS = frozenset({marks.BRAKE, marks.FINISH_MOVE, marks.REMOVE_RETAINED})


def orders_on(binding: Metadata, annotation: str) -> dict[str, str]:
    """What was ordered for each cluster: remove, or keep."""
    try:
        return msgspec.json.decode(binding.annotations.get(annotation, "{}"), type=dict[str, str])
    except ValueError:
        return {}


def without_orders(binding: Metadata) -> Metadata:
    if _ANNOTATIONS.isdisjoint(binding.annotations):
        return binding
    return replace(
        binding, annotations={k: v for k, v in binding.annotations.items() if k not in _ANNOTATIONS}
    )
