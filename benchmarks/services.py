"""Shared Services: one endpoint's way to every consumer, against the floor of writing it there directly."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from ipaddress import IPv4Address
from itertools import pairwise

from benchmarks.figures import Figure, require
from benchmarks.rig import Rig, local_rig, writes_to
from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.services.slices import RELAYED_BY, SERVICE_NAME_KEY
from navarch.kube import Client, Informer, Resource
from navarch.kube.resources import ENDPOINT_SLICES
from navarch.kube.runtime.queue import gather_bounded
from navarch.objects.identity import Obj

_SERVICES = Resource("", "v1", "Service", "services")
_SHARED = resource_of(served.MULTI_CLUSTER_SERVICE)
_NAMESPACE, _DIRECT = "bench", "direct"
_FIRST_ADDRESS = IPv4Address("10.0.0.1")
_TIMEOUT_SECONDS, _PAUSE_SECONDS, _AT_ONCE = 600, 0.5, 8
_MAX_GROWTH = 1.5
"""How much more memory the second half of the endpoints may take than the first, for the allocator's sake."""


async def services(
    members: int = 10, pull: int = 0, services: int = 200, endpoints: int = 50, trials: int = 30
) -> AsyncIterator[Figure]:
    """A change of one endpoint, and memory. Every member consumes every Service, and provides its part."""
    require(2, members=members, services=services)
    require(1, endpoints=endpoints, trials=trials)
    async with local_rig(members, pull) as rig:
        await rig.add_namespace(_NAMESPACE)
        await gather_bounded(partial(_share, rig.hub), range(services), _AT_ONCE)
        await rig.until_quiet()
        used = [_resident_mib(rig)]
        for half in (range(services // 2), range(services // 2, services)):
            await gather_bounded(partial(_provide, rig, endpoints), half, _AT_ONCE)
            await _until_relayed(rig, half.stop * (members - 1))
            used.append(_resident_mib(rig))

        hub_writes, _ = await rig.until_quiet()
        floor, took = await _changes(rig, endpoints, trials)
        yield Figure(f"floor: one slice written to {members - 1} consumers at once, ms", floor * 1000)
        yield Figure("from the write on the provider to every consumer, ms", took * 1000)
        yield Figure("one endpoint, times the floor", took / floor, 3)
        yield Figure("hub writes for those changes", (await rig.until_quiet())[0] - hub_writes, 0)

        half_count = services * endpoints / 2
        first, second = (1024 * (after - before) / half_count for before, after in pairwise(used))
        yield Figure("hub memory with the Services and no endpoints, MiB", used[0])
        yield Figure(f"hub memory with {services * endpoints} endpoints, MiB", used[-1])
        yield Figure("for each endpoint of the first half, KiB", first)
        yield Figure("for each endpoint of the second half, KiB", second, _MAX_GROWTH * max(first, 1))

        written = await writes_to(*rig.members)
        await rig.stop_hub()
        await rig.start_hub()
        await rig.until_quiet()
        yield Figure("member writes after a restart", await writes_to(*rig.members) - written, 0)


async def _share(hub: Client, number: int) -> None:
    metadata = {"name": f"service-{number}", "namespace": _NAMESPACE}
    await hub.create(_SERVICES, _SERVICES.manifest(metadata, spec={"ports": [{"port": 80}]}))
    await hub.create(_SHARED, _SHARED.manifest(metadata, spec={"types": ["CrossCluster"]}))


def _slice(service: str, first: int, count: int, *, ready: bool = True) -> Obj:
    """A slice as Kubernetes would write it for pods, of which only the first may not be `ready`."""
    listed = [
        {
            "addresses": [str(_FIRST_ADDRESS + number)],
            "conditions": {"ready": ready or number > first, "serving": True, "terminating": False},
            "nodeName": f"node-{number % 100}",
            "targetRef": {
                "kind": "Pod",
                "namespace": _NAMESPACE,
                "name": f"pod-{number}",
                "uid": f"{number:036}",
            },
        }
        for number in range(first, first + count)
    ]
    metadata = {"name": service, "namespace": _NAMESPACE, "labels": {SERVICE_NAME_KEY: service}}
    return ENDPOINT_SLICES.manifest(metadata, addressType="IPv4", ports=[{"port": 8080}], endpoints=listed)


async def _provide(rig: Rig, endpoints: int, number: int) -> None:
    provider = rig.members[number % len(rig.members)]
    await provider.create(ENDPOINT_SLICES, _slice(f"service-{number}", number * endpoints, endpoints))


async def _until_relayed(rig: Rig, expected: int) -> None:
    async def count() -> int:
        lists = (
            member.list(ENDPOINT_SLICES, labels=RELAYED_BY, metadata_only=True) for member in rig.members
        )
        return sum(map(len, await asyncio.gather(*lists)))

    async with asyncio.timeout(_TIMEOUT_SECONDS):
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            if await count() == expected:
                return


def _resident_mib(rig: Rig) -> float:
    return rig.process.memory_info().rss / 2**20


async def _changes(rig: Rig, endpoints: int, trials: int) -> tuple[float, float]:
    """The median seconds of a direct write and of a relayed one. Both end when every watch has shown it."""
    provider, *consumers = rig.members

    async def write_directly(ready: bool) -> None:
        """Writes what the hub would: a slice without the names of nodes and pods."""
        manifest = _slice(_DIRECT, 0, endpoints, ready=ready)
        manifest["endpoints"] = [
            {key: it[key] for key in ("addresses", "conditions")} for it in manifest["endpoints"]
        ]
        await asyncio.gather(*(consumer.replace(ENDPOINT_SLICES, manifest) for consumer in consumers))

    async def write_on_provider(ready: bool) -> None:
        await provider.replace(ENDPOINT_SLICES, _slice("service-0", 0, endpoints, ready=ready))

    for consumer in consumers:
        await consumer.create(ENDPOINT_SLICES, _slice(_DIRECT, 0, endpoints))
    floors, times = list[float](), list[float]()
    for trial in range(trials):
        floors.append(await _time(consumers, _DIRECT, write_directly, ready=bool(trial % 2)))
        times.append(await _time(consumers, "service-0", write_on_provider, ready=bool(trial % 2)))
    return statistics.median(floors), statistics.median(times)


async def _time(
    consumers: Sequence[Client], service: str, write: Callable[[bool], Awaitable[None]], *, ready: bool
) -> float:
    """How long after the write starts every consumer shows the Service's first endpoint as `ready`."""
    changed, labels = asyncio.Event(), f"{SERVICE_NAME_KEY}={service}"
    watches = [
        Informer(
            consumer,
            ENDPOINT_SLICES,
            _is_first_ready,
            lambda *_: changed.set(),
            namespace=_NAMESPACE,
            labels=labels,
        )
        for consumer in consumers
    ]
    async with asyncio.timeout(_TIMEOUT_SECONDS), asyncio.TaskGroup() as tasks:
        watching = [tasks.create_task(watch.run()) for watch in watches]
        await asyncio.gather(*(watch.current() for watch in watches))
        await asyncio.sleep(_PAUSE_SECONDS)
        start = time.perf_counter()
        await write(ready)
        while not all([*watch.values()] == [ready] for watch in watches):
            changed.clear()
            await changed.wait()
        took = time.perf_counter() - start
        for task in watching:
            task.cancel()
    return took


def _is_first_ready(obj: Obj) -> bool:
    return bool(obj["endpoints"][0]["conditions"]["ready"])
