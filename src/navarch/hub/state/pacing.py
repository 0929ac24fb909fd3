"""Debouncing. Reconciling a template is O(clusters), so many reports are batched into one run."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

_BURST_THRESHOLD, _BURST_SECONDS = 10, 1.0
_CLUSTER_THRESHOLD = 20
_SECONDS_PER_CLUSTER = 0.002


def pause_for(clusters: int) -> float:
    """How long to debounce news from so many clusters. A few are never kept waiting."""
    return max(0, clusters - _CLUSTER_THRESHOLD) * _SECONDS_PER_CLUSTER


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
            asyncio.get_running_loop().call_later(pause, self._fire, key)
        else:
            self._act(key)

    def _fire(self, key: K) -> None:
        self._due.remove(key)
        self._act(key)


class Throttle:
    """Admits so many callers per turn of the event loop, since long turns would cost the hub its lease."""

    def __init__(self, per_turn: int = 1) -> None:
        self._slots = asyncio.Semaphore(per_turn)

    async def admit(self, clusters: int) -> None:
        if clusters > _CLUSTER_THRESHOLD:
            async with self._slots:
                await asyncio.sleep(0)


class Bursts:
    """Tells a person's change from one of a flood. A flood in one namespace says nothing of another."""

    def __init__(self) -> None:
        self._recent = Counter[str]()

    def is_isolated(self, namespace: str) -> bool:
        """Counts a change, and returns whether there were few others just before it."""
        self._recent[namespace] += 1
        asyncio.get_running_loop().call_later(_BURST_SECONDS, self._expire, namespace)
        return self._recent[namespace] <= _BURST_THRESHOLD

    def _expire(self, namespace: str) -> None:
        self._recent[namespace] -= 1
        if not self._recent[namespace]:
            del self._recent[namespace]
