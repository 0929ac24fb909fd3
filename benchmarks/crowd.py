"""Simulated agents, registered with one hub and running in this process."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Self

from benchmarks.rig import Rig
from benchmarks.sightings import Sightings
from benchmarks.simulated import CLUSTERS, SimulatedAgent, cluster_status
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.kube import Informer, discover
from navarch.kube.runtime.queue import gather_bounded
from navarch.sandbox.folder import HUB
from navarch.sandbox.pki import Authority

_TIMEOUT_SECONDS = 300.0
_JOINING_AT_ONCE = 4


class Crowd:
    """Starts simulated agents, and stops them all on exit."""

    def __init__(self, rig: Rig, seen: Sightings) -> None:
        self.agents: dict[SimulatedAgent, asyncio.Task[None]] = {}
        self._rig, self._seen = rig, seen
        self._readiness = Informer(rig.hub, CLUSTERS, lambda obj: load(Cluster, obj).ready)

    async def __aenter__(self) -> Self:
        self._watching = asyncio.create_task(self._readiness.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in (tasks := [self._watching, *self.agents.values()]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def grow(self, count: int) -> None:
        hub, authority = self._rig.hub, Authority(self._rig.fleet.pki(HUB))
        status = cluster_status(await discover(hub))
        new = [SimulatedAgent(number, status, self._seen) for number in range(len(self.agents), count)]

        async def join(agent: SimulatedAgent) -> None:
            connection = agent.credentials(hub.transport.connection, authority)
            await hub.apply(CLUSTERS, agent.cluster)
            self.agents[agent] = asyncio.create_task(agent.run(connection))

        await gather_bounded(join, new, _JOINING_AT_ONCE)
        await self.until_ready(count)

    async def until_ready(self, count: int) -> None:
        async def is_so() -> bool:
            return sum(self._readiness.values()) == count

        await until(is_so, f"exactly {count} clusters to be ready", 0.5)


async def until(holds: Callable[[], Awaitable[bool]], what: str, pause: float) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not await holds():
        if time.monotonic() > deadline:
            raise NavarchError(f"gave up waiting for {what}")
        await asyncio.sleep(pause)
