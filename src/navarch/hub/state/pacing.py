"""Work on one template costs in proportion to its clusters, so it must not be done for each one's word."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

_FEW_CHANGES, _BURST_SECONDS = 10, 1.0
_FEW_CLUSTERS = 20
_SECONDS_PER_CLUSTER = 0.002


def pause_for(clusters: int) -> float:
    """How long to let news from so many clusters gather. A few are never kept waiting."""
    return max(0, clusters - _FEW_CLUSTERS) * _SECONDS_PER_CLUSTER


class Debouncer(Generic[K]):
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


class Throttle:
    """Lets so many through for each turn of the event loop. Long turns would cost the hub its lease."""

    def __init__(self, abreast: int = 1) -> None:
        self._places = asyncio.Semaphore(abreast)

    async def admit(self, clusters: int) -> None:
        if clusters > _FEW_CLUSTERS:
            async with self._places:
                await asyncio.sleep(0)


class Bursts:
    """Tells a person's change from one of a flood. A flood in one namespace says nothing of another."""

    def __init__(self) -> None:
        self._recent = Counter[str]()

    def is_isolated(self, namespace: str) -> bool:
        """Counts the change."""
        self._recent[namespace] += 1
        asyncio.get_running_loop().call_later(_BURST_SECONDS, self._lapse, namespace)
        return self._recent[namespace] <= _FEW_CHANGES

    def _lapse(self, namespace: str) -> None:
        self._recent[namespace] -= 1
        if not self._recent[namespace]:
            del self._recent[namespace]
