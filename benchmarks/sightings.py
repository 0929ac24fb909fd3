"""Timing an action until its copies are seen."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple

from benchmarks.workloads import DEPLOYMENTS, release_of
from navarch.errors import NavarchError
from navarch.kube import Client, Informer, Name

_TIMEOUT_SECONDS = 900.0


class Edition(NamedTuple):
    """One release of one Deployment, or with no name, of any in the namespace."""

    namespace: str
    release: int
    name: str = ""


class Sightings:
    """Counts the copies of each edition that have arrived."""

    def __init__(self) -> None:
        self.counts = Counter[Edition]()
        self._goals: dict[Edition, tuple[int, asyncio.Event]] = {}

    def note(self, name: Name, release: int) -> None:
        for edition in Edition(name[0], release), Edition(name[0], release, name[1]):
            self.counts[edition] += 1
            if edition in self._goals and self.counts[edition] >= self._goals[edition][0]:
                self._goals[edition][1].set()

    async def time(self, action: Awaitable[object], edition: Edition, copies: int) -> float:
        """Seconds from the start of the action until so many more copies have arrived."""
        goal, arrived = self._goals[edition] = self.counts[edition] + copies, asyncio.Event()
        start = time.perf_counter()
        await action
        try:
            await asyncio.wait_for(arrived.wait(), _TIMEOUT_SECONDS)
        except TimeoutError:
            raise NavarchError(f"{goal - self.counts[edition]} copies of {edition} never came") from None
        del self._goals[edition]
        return time.perf_counter() - start


@asynccontextmanager
async def watching(members: Iterable[Client]) -> AsyncIterator[Sightings]:
    sightings = Sightings()

    def changed(name: Name, old: int | None, new: int | None) -> None:
        if new is not None and new != old:
            sightings.note(name, new)

    informers = [Informer(member, DEPLOYMENTS, release_of, changed) for member in members]
    tasks = [asyncio.create_task(informer.run()) for informer in informers]
    try:
        for informer in informers:
            await informer.current()
        yield sightings
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
