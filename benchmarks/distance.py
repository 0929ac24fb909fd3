"""Delivery to members that are far away, against the floor over the same links."""

import asyncio
import statistics
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from benchmarks.figures import Figure, require
from benchmarks.relay import Link, relay
from benchmarks.rig import Rig, fleet_folder, rig_in
from benchmarks.sightings import Edition, watching
from benchmarks.simulated import CLUSTERS
from benchmarks.workloads import POLICIES, policy, workload, workloads, write
from navarch.kube import Client
from navarch.sandbox.folder import HUB, read_fleet

_EDITS = 15


async def distance(
    objects: int = 1000, members: int = 3, milliseconds: int = 100, megabits: int = 10
) -> AsyncIterator[Figure]:
    """Push and then Pull, over a link to each member with this round trip and this bandwidth."""
    require(_EDITS, objects=objects)
    require(1, members=members, milliseconds=milliseconds, megabits=megabits)
    new_link = partial(Link, milliseconds / 1000, megabits * 10**6 / 8)
    for mode in ("Push", "Pull"):
        async with AsyncExitStack() as stack:
            rig, distant = await _distant_fleet(stack, mode, members, new_link)
            async for name, value, target in _measure(rig, distant, objects, milliseconds / 1000):
                yield Figure(f"{mode}: {name}", value, target)


async def _distant_fleet(
    stack: AsyncExitStack, mode: str, members: int, new_link: Callable[[], Link]
) -> tuple[Rig, list[Client]]:
    """A fleet whose hub has a link to each member, and clients that reach them over such links."""
    folder = await stack.enter_async_context(fleet_folder())

    def port_of(cluster: str) -> int:
        fleet = read_fleet(folder)
        assert fleet is not None
        return fleet.record.ports[cluster]

    # An agent has one connection, so each connection to the hub gets a link of its own.
    hub_url = await stack.enter_async_context(relay(partial(port_of, HUB), new_link))
    flags = ("--pull", members, f"--agent-arg=--hub={hub_url}") if mode == "Pull" else ()
    rig, distant = await stack.enter_async_context(rig_in(folder, "--members", members, *flags)), []
    for name, member in zip(rig.fleet.clusters[1:], rig.members, strict=True):
        shared = partial(lambda link: link, new_link())
        url = await stack.enter_async_context(relay(partial(port_of, name), shared))
        connection = replace(member.transport.connection, server=url, renew=None)
        distant.append(await stack.enter_async_context(Client(connection, manager=member.manager)))
        if mode == "Push":
            await rig.hub.patch(CLUSTERS, name, "", {"spec": {"apiEndpoint": url}})
    return rig, distant


async def _measure(rig: Rig, distant: list[Client], objects: int, round_trip: float) -> AsyncIterator[Figure]:
    """The copies are watched from beside the members, so the links carry only the delivery."""
    copies = objects * len(distant)
    await rig.add_namespace("direct", on_members=True)
    await rig.add_namespace("placed")
    await write([rig.hub], workloads("placed", objects))
    await rig.until_quiet()
    async with watching(rig.members) as seen:
        floor = await seen.time(write(distant, workloads("direct", objects)), Edition("direct", 0), copies)
        yield Figure("floor, s", floor)
        took = await seen.time(rig.hub.create(POLICIES, policy("placed")), Edition("placed", 0), copies)
        yield Figure("delivery, times the floor", took / floor, 1.5)
        await rig.until_quiet()
        edits = []
        for number in range(_EDITS):
            edit = write([rig.hub], [workload("placed", number, 1)])
            edits.append(await seen.time(edit, Edition("placed", 1), len(distant)))
            await asyncio.sleep(4 * round_trip)
        yield Figure("one edit reaches all, in round trips", statistics.median(edits) / round_trip, 1)
