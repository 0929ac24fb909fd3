"""A delivery ten times as large as another, with single edits in the middle of it."""

import asyncio
import statistics
from collections.abc import AsyncIterator
from typing import NamedTuple

from benchmarks.figures import Figure, require
from benchmarks.rig import local_rig
from benchmarks.sightings import Edition, watching
from benchmarks.workloads import POLICIES, policy, workload, workloads, write

_EDITS = 20


class _Run(NamedTuple):
    seconds: float
    mib: float
    edits: list[float]


async def bulk(objects: int = 10_000, members: int = 3, pull: int = 0) -> AsyncIterator[Figure]:
    """Time and memory against those for a tenth as many objects, and edits that must not wait."""
    require(100, objects=objects)
    require(1, members=members)
    small = await _deliver(objects // 10, members, pull)
    yield Figure(f"delivery of {objects // 10}, s", small.seconds)
    yield Figure(f"hub memory at its peak for {objects // 10}, MiB", small.mib)
    large = await _deliver(objects, members, pull)
    yield Figure(f"delivery of {objects}, s", large.seconds)
    yield Figure(f"hub memory at its peak for {objects}, MiB", large.mib)
    yield Figure("time, as a multiple", large.seconds / small.seconds, 12)
    yield Figure("memory, as a multiple", large.mib / small.mib, 12)
    yield Figure(f"median of {len(large.edits)} edits during the delivery, s", statistics.median(large.edits))
    yield Figure("the slowest of them, s", max(large.edits), 2)


async def _deliver(objects: int, members: int, pull: int) -> _Run:
    async with local_rig(members, pull) as rig, watching(rig.members) as seen:
        hub, copies, edits = rig.hub, objects * members, list[float]()
        await rig.add_namespace("placed")
        # One more, which is edited. Listed by name, it is among the last to be delivered.
        edited = int("9" * len(str(objects)))
        await write([hub], [*workloads("placed", objects), workload("placed", edited, 1)])
        await rig.until_quiet()
        delivering = asyncio.create_task(
            seen.time(hub.create(POLICIES, policy("placed")), Edition("placed", 0), copies)
        )
        while not delivering.done() and len(edits) < _EDITS:
            await asyncio.sleep(0.1)
            if seen.counts[Edition("placed", 0)] > copies * len(edits) // _EDITS:
                release = len(edits) + 2
                action = write([hub], [workload("placed", edited, release)])
                edits.append(await seen.time(action, Edition("placed", release), members))
        seconds = await delivering
        await rig.until_quiet()
        return _Run(seconds, rig.peak_mib, edits)
