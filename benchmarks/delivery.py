"""Delivery through the hub, against the floor: the same copies written straight to the members."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from benchmarks.figures import Figure, require
from benchmarks.rig import local_rig, writes_to
from benchmarks.sightings import Edition, watching
from benchmarks.workloads import DEPLOYMENTS, POLICIES, policy, workload, workloads, write

_SAMPLES = 30


async def delivery(
    objects: int = 1000, members: int = 3, pull: int = 0, fleets: int = 5
) -> AsyncIterator[Figure]:
    """Bulk delivery, one edit and one repair against the floor, at the median of several new fleets."""
    require(_SAMPLES, objects=objects)
    require(1, members=members, fleets=fleets)
    runs = [[figure async for figure in _run(objects, members, pull)] for _ in range(fleets)]
    for alike in zip(*runs, strict=True):
        yield alike[0]._replace(value=statistics.median(figure.value for figure in alike))


async def _run(objects: int, members: int, pull: int) -> AsyncIterator[Figure]:
    async with local_rig(members, pull) as rig, watching(rig.members) as seen:
        hub, copies = rig.hub, objects * members

        async def median_ms(action: Callable[[int], Awaitable[object]], namespace: str, count: int) -> float:
            samples = []
            for number in range(_SAMPLES):
                samples.append(await seen.time(action(number), Edition(namespace, 1), count))
                await asyncio.sleep(0.15)
            return statistics.median(samples) * 1000

        await rig.add_namespace("direct", on_members=True)
        await rig.add_namespace("placed")
        floor = await seen.time(
            write(rig.members, workloads("direct", objects)), Edition("direct", 0), copies
        )
        floor_edit = await median_ms(
            lambda n: write(rig.members, [workload("direct", n, 1)]), "direct", members
        )
        yield Figure("floor, s", floor)
        yield Figure("floor for one edit, ms", floor_edit)

        await write([hub], workloads("placed", objects))
        stored, (hub_writes, _) = await rig.stored_bytes(), await rig.until_quiet()
        member_writes, cpu, start = await writes_to(*rig.members), rig.cpu_seconds, time.perf_counter()
        took = await seen.time(hub.create(POLICIES, policy("placed")), Edition("placed", 0), copies)
        yield Figure("delivery, times the floor", took / floor, 1.8)
        written, quiet_at = await rig.until_quiet()
        yield Figure("until the last status, times the floor", (quiet_at - start) / floor, 2.6)
        yield Figure("hub writes per object", (written - hub_writes) / objects, 3.3)
        yield Figure("member writes per copy", (await writes_to(*rig.members) - member_writes) / copies, 1.05)
        grown = await rig.stored_bytes() - stored
        yield Figure(
            "bytes stored per object", grown / objects, 3300 if members <= 3 else 200 * members + 2700
        )
        yield Figure("hub CPU per copy, ms", (rig.cpu_seconds - cpu) * 1000 / copies, 2.2)
        yield Figure("hub memory at its peak, MiB", rig.peak_mib, 140 if copies <= 3000 else None)

        edit = await median_ms(lambda n: write([hub], [workload("placed", n, 1)]), "placed", members)
        yield Figure("one edit, times its floor", edit / floor_edit, 1.8)
        await rig.until_quiet()
        repair = await median_ms(
            lambda n: rig.members[0].delete(DEPLOYMENTS, f"service-{n}", "placed"), "placed", 1
        )
        yield Figure("one repair, times the floor for an edit", repair / floor_edit, 1.5)
        written, _ = await rig.until_quiet()
        yield Figure("hub at rest, % of a core", await rig.percent_of_a_core(), 2)
        yield Figure("hub writes at rest", await writes_to(hub) - written, 0)
