"""One hub with thousands of simulated agents, which reach it through its real API server."""

import asyncio
import gc
import itertools
import resource
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec

from benchmarks.crowd import Crowd, until
from benchmarks.figures import Figure, require
from benchmarks.rig import Rig, local_rig
from benchmarks.sightings import Edition, Sightings
from benchmarks.workloads import DEPLOYMENTS, POLICIES, policy, workload, workloads, write
from navarch.admin.discovery import resource_of
from navarch.api import served

_BASELINE_AGENTS, _EDITS = 10, 3
_FAILURE_SECONDS = 45.0
"""Long enough for the hub to find a link silent, and to take its cluster for lost."""


async def agents(agents: int = 2000, objects: int = 200) -> AsyncIterator[Figure]:
    """Every object on every simulated agent: writes per edit, a reconnection, a restart, and dead agents."""
    require(2 * _BASELINE_AGENTS, agents=agents)
    require(1, objects=objects)
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max_files, 8 * agents + 1024), max_files))
    gc.set_threshold(100_000, 50, 50)  # A pause here would be put down to the hub.
    seen = Sightings()
    async with local_rig(members=0) as rig, Crowd(rig, seen) as crowd:
        trial = _Trial(rig, crowd, seen, objects)
        for stage in trial.deliver(agents), trial.reconnect(), trial.steadiness(), trial.restart():
            async for figure in stage:
                yield figure
        for stage in trial.lose(agents // 10), trial.steadiness(" since the restart"):
            async for figure in stage:
                yield figure
        yield Figure("hub memory at its peak, MiB", rig.peak_mib, 1.2 * 1024)


class _Trial:
    def __init__(self, rig: Rig, crowd: Crowd, seen: Sightings, objects: int) -> None:
        self._rig, self._crowd, self._seen, self._objects = rig, crowd, seen, objects
        self._agents = crowd.agents
        self._releases = itertools.count(1)

    async def deliver(self, count: int) -> AsyncIterator[Figure]:
        rig = self._rig
        await rig.add_namespace("placed")
        await self._crowd.grow(_BASELINE_AGENTS)
        await write([rig.hub], [workload("placed", 0)])
        await rig.hub.create(POLICIES, policy("placed"))
        yield Figure(
            f"hub writes per edit, {_BASELINE_AGENTS} agents", baseline := await self._writes_per_edit()
        )
        start = time.perf_counter()
        await self._crowd.grow(count)
        yield Figure(f"{count - _BASELINE_AGENTS} more agents join, s", time.perf_counter() - start)

        await rig.until_quiet()
        cpu, start, release = rig.cpu_seconds, time.perf_counter(), next(self._releases)
        copies, action = count * self._objects, write([rig.hub], workloads("placed", self._objects, release))
        yield Figure(
            f"delivery of {copies} copies, s",
            await self._seen.time(action, Edition("placed", release), copies),
        )
        yield Figure("until the last status, s", (await rig.until_quiet())[1] - start)
        yield Figure("hub CPU per copy, ms", (rig.cpu_seconds - cpu) * 1000 / copies)
        yield Figure("templates whose status is not the whole sum", await self._wrong_statuses(count), 0)
        bindings = await rig.hub.list(resource_of(served.RESOURCE_BINDING))
        yield Figure("largest binding, KiB", max(len(msgspec.json.encode(b)) for b in bindings) / 2**10, 256)
        yield Figure(f"hub writes per edit, {count} agents", await self._writes_per_edit(), baseline)
        yield Figure("hub at rest, % of a core", await rig.percent_of_a_core(), 5)

    async def reconnect(self) -> AsyncIterator[Figure]:
        async def hang_up() -> None:
            for agent in self._agents:
                agent.hang_up()

        async for figure in self._catch_up("all reconnect at once", hang_up, limit=60):
            yield figure

    async def steadiness(self, when: str = "") -> AsyncIterator[Figure]:
        yield Figure(
            f"the event loop's worst lag{when} is at most, ms", await self._rig.event_loop_lag(), 250
        )
        yield Figure(f"times that the Lease was lost{when}", self._rig.lease_losses, 0)

    async def restart(self) -> AsyncIterator[Figure]:
        async def restart_hub() -> None:
            await self._rig.stop_hub()
            await self._rig.start_hub()

        async for figure in self._catch_up("the hub restarts", restart_hub):
            yield figure

    async def lose(self, count: int) -> AsyncIterator[Figure]:
        """Half of them vanish, and half fall silent with their connections open."""
        before = await self._edit_for(10, len(self._agents))
        yield Figure("one edit reaches all, median, s", statistics.median(before))
        yield Figure("one edit reaches all, slowest, s", max(before), 1)
        for number, agent in enumerate(list(self._agents)[::10][:count]):
            agent.freeze() if number % 2 else self._agents[agent].cancel()
        living = len(self._agents) - count
        after = await self._edit_for(_FAILURE_SECONDS, living)
        await self._crowd.until_ready(living)
        yield Figure(f"with {count} dead, median, s", statistics.median(after))
        yield Figure(f"with {count} dead, slowest, s", max(after), 1)

    async def _edit(self, copies: int) -> float:
        release = next(self._releases)
        action = write([self._rig.hub], [workload("placed", 0, release)])
        return await self._seen.time(action, Edition("placed", release), copies)

    async def _edit_for(self, seconds: float, copies: int) -> list[float]:
        end, samples = time.monotonic() + seconds, []
        while time.monotonic() < end:
            samples.append(await self._edit(copies))
            await asyncio.sleep(1)
        return samples

    async def _writes_per_edit(self) -> float:
        """The most hub writes that any of a few edits took, less the edit itself."""
        counts = [(await self._rig.until_quiet())[0]]
        for _ in range(_EDITS):
            await self._edit(len(self._agents))
            counts.append((await self._rig.until_quiet())[0])
        return max(after - before - 1 for before, after in itertools.pairwise(counts))

    async def _wrong_statuses(self, count: int) -> int:
        return sum(
            (template["status"].get("observedGeneration"), template["status"].get("readyReplicas"))
            != (template["metadata"]["generation"], count)
            for template in await self._rig.hub.list(DEPLOYMENTS, "placed")
        )

    async def _catch_up(
        self, event: str, cause: Callable[[], Awaitable[None]], limit: float | None = None
    ) -> AsyncIterator[Figure]:
        (writes, _), start = await self._rig.until_quiet(), time.perf_counter()
        for agent in self._agents:
            agent.manifests = agent.confirmations = 0

        async def all_are_told() -> bool:
            return all(agent.manifests + agent.confirmations > self._objects for agent in self._agents)

        await cause()
        await until(all_are_told, "the agents to catch up", 0.1)
        yield Figure(f"{event}: until all have caught up, s", time.perf_counter() - start, limit)
        yield Figure(f"{event}: hub writes", (await self._rig.until_quiet())[0] - writes, 0)
        yield Figure(f"{event}: manifests sent again", sum(agent.manifests for agent in self._agents), 0)
