"""Debouncing. Reconciling a template is O(clusters), so many reports are batched into one run."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sized
from heapq import heappop, heappush
from typing import Generic, TypeVar

from navarch.hub.state.dispatcher import Dispatcher

K = TypeVar("K", bound=Hashable)

BULK_THRESHOLD = 32
_BURST_THRESHOLD, _BURST_SECONDS = 10, 1.0
_CLUSTER_THRESHOLD = 20
_SECONDS_PER_CLUSTER = 0.002
_SHARE_SECONDS, _MIN_WOKEN = 0.02, 16


def pause_for(clusters: int) -> float:
    """How long to debounce news from so many clusters. A few are never kept waiting."""
    return max(0, clusters - _CLUSTER_THRESHOLD) * _SECONDS_PER_CLUSTER


def is_bulk(undecided: Sized, dispatch: Dispatcher) -> bool:
    """Whether so much waits to be decided or synced that all else should give way."""
    return dispatch.backlog_exceeds(BULK_THRESHOLD - len(undecided))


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
    """Gives the links a share of each turn of the event loop, in the order in which they came.

    Thousands of links can have work at once. Done in one turn, it would hold up all else, the Lease included.
    """

    def __init__(self, links: Sized) -> None:
        self._links = links
        self._waiting: list[tuple[tuple[bool, int], asyncio.Future[None]]] = []
        """A heap, so that one who is woken in vain keeps its place."""
        self._arrivals, self._admitted = itertools.count(), 0
        self._share_ends: float | None = None

    @property
    def linger_seconds(self) -> float:
        """How much longer a busy link gathers messages. Each frame costs more than its messages do."""
        return pause_for(len(self._links)) / 4

    async def admit(self, *, first: bool = False) -> None:
        place, is_behind = (not first, next(self._arrivals)), bool(self._waiting) and not first
        while is_behind or not self._has_time():
            heappush(self._waiting, (place, woken := asyncio.get_running_loop().create_future()))
            await woken
            is_behind = False
        self._admitted += 1

    def _has_time(self) -> bool:
        share_ends = self._begin_share() if self._share_ends is None else self._share_ends
        return time.monotonic() < share_ends

    def _begin_share(self) -> float:
        self._share_ends, self._admitted = time.monotonic() + _SHARE_SECONDS, 0
        asyncio.get_running_loop().call_soon(self._end_share)
        return self._share_ends

    def _end_share(self) -> None:
        """The next share begins just before those who are woken run, so that other work cannot use it up."""
        if not self._waiting:
            self._share_ends = None
            return
        self._share_ends, left = 0.0, 2 * self._admitted + _MIN_WOKEN  # Waking in vain costs too.
        asyncio.get_running_loop().call_soon(self._begin_share)
        while self._waiting and left:
            if not (woken := heappop(self._waiting)[1]).done():
                woken.set_result(None)
                left -= 1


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
