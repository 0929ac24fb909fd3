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


async def delivery(objects: int = 1000, members: int = 3, pull: int = 0) -> AsyncIterator[Figure]:
    """Bulk delivery, one edit and one repair against the floor, and then the hub at rest."""
    require(_SAMPLES, objects=objects)
    require(1, members=members)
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
        hub_writes, _ = await rig.until_quiet()
        member_writes, cpu, start = await writes_to(*rig.members), rig.cpu_seconds, time.perf_counter()
        took = await seen.time(hub.create(POLICIES, policy("placed")), Edition("placed", 0), copies)
        yield Figure("delivery, times the floor", took / floor, 2.5)
        written, quiet_at = await rig.until_quiet()
        yield Figure("until the last status, times the floor", (quiet_at - start) / floor, 4)
        yield Figure("hub writes per object", (written - hub_writes) / objects, 5)
        yield Figure("member writes per copy", (await writes_to(*rig.members) - member_writes) / copies, 1.05)
        yield Figure("hub CPU per copy, ms", (rig.cpu_seconds - cpu) * 1000 / copies, 5)
        yield Figure("hub memory at its peak, MiB", rig.peak_mib, 170 if copies <= 3000 else None)

        edit = await median_ms(lambda n: write([hub], [workload("placed", n, 1)]), "placed", members)
        yield Figure("one edit, times its floor", edit / floor_edit, 2.5)
        await rig.until_quiet()
        repair = await median_ms(
            lambda n: rig.members[0].delete(DEPLOYMENTS, f"service-{n}", "placed"), "placed", 1
        )
        yield Figure("one repair, times the floor for an edit", repair / floor_edit, 2)
        written, _ = await rig.until_quiet()
        yield Figure("hub at rest, % of a core", await rig.percent_of_a_core(), 2)
        yield Figure("hub writes at rest", await writes_to(hub) - written, 0)
