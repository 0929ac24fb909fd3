"""Runs work with bounded concurrency: a queue of keys to reconcile, and a one-off gather."""

import asyncio
import contextvars
import random
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import structlog

from navarch.errors import NavarchError, PendingError
from navarch.kube.errors import ConflictError
from navarch.kube.runtime.fair import FairSet, namespace_of
from navarch.kube.runtime.signals import Signal
from navarch.kube.runtime.turns import in_turn

K = TypeVar("K", bound=Hashable)

_FIRST_RETRY_SECONDS = 0.02
log = structlog.get_logger()


@dataclass
class _Lane(Generic[K]):
    waiting: FairSet[K] = field(default_factory=FairSet)
    urgent: FairSet[K] = field(default_factory=FairSet)
    workers: int = 0
    busy: dict[str, int] = field(default_factory=dict)
    """How many workers each namespace has."""

    def take(self, limit: int) -> K | None:
        """A key of the namespace with the fewest workers, so that slow work gets no more than its share.

        Workers beyond the limit serve only a namespace that has none, while another has several.
        """
        best: tuple[int, FairSet[K], str] | None = None
        for keys in (self.urgent, self.waiting):
            for namespace in keys.lines:
                if namespace not in self.busy:
                    return keys.pop(namespace) if len(self.busy) < limit else None
                if best is None or self.busy[namespace] < best[0]:
                    best = self.busy[namespace], keys, namespace
        return best[1].pop(best[2]) if best and sum(self.busy.values()) < limit else None


class WorkQueue(Generic[K]):
    """Runs `work` once for each waiting key. A key that is added while it runs is run again afterwards.

    A key has one worker at a time. Each lane has its own workers, so slow keys hold up no other lane. A key
    whose work raises is retried with back-off, in a lane beside its own. Nothing runs before `run` is called.

    Namespaces get equal shares of a lane's workers and of the event loop, whatever their keys cost.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[K], Awaitable[None]],
        *,
        workers: int = 8,
        lane: Callable[[K], Hashable] = lambda _: None,
        longest_retry: float = 15.0,
    ) -> None:
        self._name, self._work, self._lane_of = name, work, lane
        self._workers_per_lane, self._longest_retry = workers, longest_retry
        self._lanes: dict[Hashable, _Lane[K]] = {}
        self._running: set[K] = set()
        self._again: dict[K, bool] = {}
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._failures: dict[K, tuple[int, str]] = {}
        self._tasks: asyncio.TaskGroup | None = None
        self._context = contextvars.Context()
        self.added = Signal[[K]]()

    def __len__(self) -> int:
        """How many keys wait for a worker."""
        return sum(len(lane.waiting) + len(lane.urgent) for lane in self._lanes.values())

    def __contains__(self, key: K) -> bool:
        """Whether the key waits for a worker or has one."""
        return key in self._running or self.is_waiting(key)

    def __iter__(self) -> Iterator[K]:
        """The keys that wait for a worker or have one."""
        yield from self._running
        for lane in self._lanes.values():
            yield from (*lane.urgent, *lane.waiting)

    @property
    def idle(self) -> bool:
        """Whether no key waits or runs. Some may be due later."""
        return not self._running and not len(self)

    @property
    def delayed(self) -> Collection[K]:
        return self._timers.keys()

    @property
    def failures(self) -> dict[K, str]:
        """The keys whose last attempt failed, and how."""
        return {key: message for key, (_, message) in self._failures.items()}

    def is_waiting(self, key: K) -> bool:
        """Whether the key waits for a worker, or will once its present run ends."""
        lanes = (self._lanes.get((self._lane_of(key), failed)) for failed in (False, True))
        return key in self._again or any(key in lane.waiting or key in lane.urgent for lane in lanes if lane)

    def waiting_in(self, namespace: str) -> int:
        """How many of the namespace's keys wait for a worker."""
        sets = (keys for lane in self._lanes.values() for keys in (lane.urgent, lane.waiting))
        return sum(len(keys.lines.get(namespace, ())) for keys in sets)

    def clear(self) -> None:
        """Drop the keys that wait for a worker."""
        for lane in self._lanes.values():
            lane.waiting.clear()
            lane.urgent.clear()

    def add(self, key: K, *, urgent: bool = False) -> None:
        assert key is not None  # To a lane, None means that no key waits.
        self.added(key)
        if key in self._running:
            self._again[key] = urgent or self._again.get(key, False)
            return
        lane_name = self._lane_of(key), key in self._failures and not urgent
        lane = self._lanes.get(lane_name) or self._lanes.setdefault(lane_name, _Lane())
        if urgent:
            lane.waiting.discard(key)
            lane.urgent.add(key)
        elif key not in lane.urgent:
            lane.waiting.add(key)
        self._start_worker(lane, is_unserved=namespace_of(key) not in lane.busy)

    def hasten(self, key: K) -> None:
        """Makes a key that waits for a worker urgent. It gets no further run by that."""
        if (lane := self._lanes.get((self._lane_of(key), False))) and key in lane.waiting:
            lane.waiting.discard(key)
            lane.urgent.add(key)

    def add_after(self, key: K, seconds: float) -> None:
        """Adds the key after a delay. Of two delays, the earlier wins."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if key in self._timers:
            if self._timers[key][0] <= due:
                return
            self._timers[key][1].cancel()
        self._timers[key] = due, loop.call_later(seconds, self._add_delayed, key)

    def retry_failed(self) -> None:
        """Retries the failed keys now, after a change that may let them succeed."""
        for key in list(self._failures):
            self.add(key)

    async def run(self) -> None:
        """Runs the workers. They get this caller's context, and so its write fence, whoever adds keys."""
        self._context = contextvars.copy_context()
        try:
            async with asyncio.TaskGroup() as self._tasks:
                try:
                    for lane in self._lanes.values():
                        for _ in range(self._workers_per_lane):
                            self._start_worker(lane)
                    await asyncio.Future()
                finally:
                    self._tasks = None
        finally:
            for _, timer in self._timers.values():
                timer.cancel()
            self._timers.clear()

    def _add_delayed(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    def _start_worker(self, lane: _Lane[K], *, is_unserved: bool = False) -> None:
        limit = self._workers_per_lane
        has_spare = is_unserved and len(lane.busy) < limit and lane.workers < 2 * limit - 1
        if self._tasks and (lane.workers < limit or has_spare):
            lane.workers += 1
            self._tasks.create_task(self._drain(lane), context=self._context.copy())

    async def _drain(self, lane: _Lane[K]) -> None:
        try:
            while (key := lane.take(self._workers_per_lane)) is not None:
                if key in self._running:  # It waited in two lanes.
                    self._again.setdefault(key, False)
                    continue
                self._running.add(key)
                namespace = namespace_of(key)
                lane.busy[namespace] = lane.busy.get(namespace, 0) + 1
                try:
                    await self._attempt(key)
                finally:
                    self._running.discard(key)
                    if others := lane.busy.pop(namespace) - 1:
                        lane.busy[namespace] = others
                if key in self._again:
                    self.add(key, urgent=self._again.pop(key))
                await asyncio.sleep(0)  # Work that needs no I/O would otherwise starve the watches.
        finally:
            lane.workers -= 1

    async def _attempt(self, key: K) -> None:
        try:
            await in_turn(namespace_of(key), self._work(key))
        except Exception as error:
            count, last = self._failures.get(key, (0, ""))
            self._failures[key] = count + 1, str(error)
            is_new = str(error) != last
            if is_new and not isinstance(error, NavarchError):
                log.error("unexpected failure", queue=self._name, key=str(key), exc_info=error)
            elif is_new and not isinstance(error, ConflictError | PendingError):  # Losing a race is ordinary.
                log.warning("will retry", queue=self._name, key=str(key), error=str(error))
            wait = min(_FIRST_RETRY_SECONDS * 2 ** min(count, 20), self._longest_retry)
            self.add_after(key, wait * random.uniform(0.8, 1))
        else:
            self._failures.pop(key, None)


T = TypeVar("T")

R = TypeVar("R")


async def gather_bounded(work: Callable[[T], Awaitable[R]], items: Iterable[T], limit: int) -> list[R]:
    """The result of `work` for each item, in order. The first failure is raised and cancels the rest."""
    slots = asyncio.Semaphore(limit)

    async def run(item: T) -> R:
        async with slots:
            return await work(item)

    tasks = [asyncio.create_task(run(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
