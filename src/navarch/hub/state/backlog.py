"""Tracks which bindings may be out of date, because their template has yet to be decided."""

import asyncio
from collections import Counter
from collections.abc import Callable, Container, Iterator

from navarch.api.conditions import SCHEDULED, find_condition
from navarch.api.kinds.bindings import Binding
from navarch.kube import Client, WorkQueue
from navarch.kube.runtime.informer import catch_up
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Key

_POLL_SECONDS = 0.02
_MAX_FAILURES = 10
_PASSING_FAILURES = 4
"""Fewer in a row may be mere lost races."""


class Backlog:
    """The undecided templates: those queued, and those that wait for a retry, a re-check or their kind."""

    queue: WorkQueue[Key]
    long: Container[Key] = ()
    """The templates that take long to decide. The binding controller sets both."""

    def __init__(self, client: Client, is_bound: Callable[[Key], object]) -> None:
        self._client, self._is_bound = client, is_bound
        self.begun = Signal[[Key]]()
        self.settled = Signal[[Key]]()
        """The template's decision is recorded, or keeps failing."""
        self._unfinished: set[Key] = set()
        self._failures = Counter[Key]()
        self._awaited: set[Key] = set()
        self._restarted: set[Key] = set()
        """The awaited keys whose present attempt began after the wait did."""
        self._stuck: set[Key] = set()

    def __contains__(self, key: Key) -> bool:
        return key in self._unfinished or key in self.queue

    def __iter__(self) -> Iterator[Key]:
        return iter({*self._unfinished, *self.queue})

    def is_uninterpreted(self, key: Key) -> bool:
        """Whether its interpreter failed last time. Each retry may wait long for a webhook, in vain."""
        binding = self._is_bound(key)
        scheduled = (
            find_condition(binding.status.conditions, SCHEDULED) if isinstance(binding, Binding) else None
        )
        return scheduled is not None and scheduled.reason == "InterpreterError"

    def begin(self, key: Key) -> None:
        self.begun(key)
        if self._is_bound(key):
            self._unfinished.add(key)
        if key in self._awaited:
            self._restarted.add(key)

    def finish(self, key: Key) -> None:
        """Notes that the template's decision is recorded."""
        self._unfinished.discard(key)
        self._failures.pop(key, None)
        if key in self._restarted:
            self._awaited.discard(key)
        self.settled(key)

    def fail(self, key: Key) -> None:
        self._failures[key] += 1
        if self._failures[key] >= _PASSING_FAILURES:
            self.settled(key)
        if self._failures[key] >= _MAX_FAILURES and key in self._restarted:
            self._awaited.discard(key)
            self._stuck.add(key)

    async def clear(self, namespaces: Container[str]) -> None:
        """Returns when every bound template that is waiting now has been decided. Later work is not awaited.

        One that keeps failing while the API server answers is given up on, so that it holds up no other. So
        is one that takes long, unless it is in one of these namespaces.
        """
        given_up: set[Key] = set()
        while (stuck := await self._decide_waiting(namespaces)) - given_up:
            given_up |= stuck
            await catch_up(self._client)

    async def _decide_waiting(self, namespaces: Container[str]) -> set[Key]:
        self._awaited = {key for key in self if self._is_bound(key) and not self.is_uninterpreted(key)}
        self._restarted, self._stuck = set(), set()
        for key in self._awaited:
            self.queue.add(key)
        while any(key not in self.long or key.namespace in namespaces for key in self._awaited):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        return self._stuck
