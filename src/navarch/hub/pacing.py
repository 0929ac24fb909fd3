"""Work on one template costs in proportion to its clusters, so it must not be done for each one's word."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

_FEW_CLUSTERS = 20
_SECONDS_PER_CLUSTER = 0.002


def pause_for(clusters: int) -> float:
    """How long to let news from so many clusters gather. A few are never kept waiting."""
    return max(0, clusters - _FEW_CLUSTERS) * _SECONDS_PER_CLUSTER


class Gatherer(Generic[K]):
    """Acts once on all the calls that a key gets within its pause."""

    def __init__(self, act: Callable[[K], object], clusters: Callable[[K], int]) -> None:
        self._act, self._clusters = act, clusters
        self._due: set[K] = set()

    def __call__(self, key: K) -> None:
        if key in self._due:
            return
        if pause := pause_for(self._clusters(key)):
            self._due.add(key)
            asyncio.get_running_loop().call_later(pause, self._ring, key)
        else:
            self._act(key)

    def _ring(self, key: K) -> None:
        self._due.remove(key)
        self._act(key)
