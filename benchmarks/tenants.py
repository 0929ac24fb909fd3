"""One namespace's edits, while another writes the costliest things that it can."""

import asyncio
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Callable, Sequence

import psutil

from benchmarks import loads
from benchmarks.figures import Figure, require
from benchmarks.rig import Rig, local_rig
from benchmarks.sightings import Edition, Sightings, watching
from benchmarks.workloads import POLICIES, policy, workload, write
from navarch.api import marks
from navarch.kube import Client, Resource, discover
from navarch.kube.resources import LEASES
from navarch.objects.identity import Obj

_LOADS: dict[str, Callable[[str], list[Obj]]] = {
    "2,000 selectors and objects": loads.many_selectors,
    "1,000 policies": loads.many_policies,
    "20,000 costly selectors": loads.unindexed_selectors,
    "2,000 weights and tolerations": loads.heavy_placement,
    "30 objects of 1 MB": lambda namespace: loads.megabytes(namespace, objects=30),
    "100 templates of 1 s each": lambda namespace: loads.embedded(namespace, 3, objects=100),
}
_WRITERS, _SETTLING_SECONDS = 4, 25
_MAX_KEPT_MIB = {"hub": 18, "agent": 10}
_releases = itertools.count(1)


async def tenants(seconds: int = 20, only: int = 0) -> AsyncIterator[Figure]:
    """Memory after large objects, then edits under each load. `only` picks one of these, from 1."""
    require(1, seconds=seconds)
    async with local_rig(members=2, pull=1) as rig, watching(rig.members) as seen:
        await rig.add_namespace("quiet")
        await rig.hub.create(POLICIES, policy("quiet"))
        await _edit(rig, seen)
        if only in (0, 1):
            async for figure in _memory(rig):
                yield figure
        for number, (name, load) in enumerate(_LOADS.items(), start=2):
            if only in (0, number):
                edits = await _edits_under(rig, seen, f"busy-{number}", load, seconds)
                yield Figure(f"{name}: median edit elsewhere, s", statistics.median(edits))
                yield Figure(f"{name}: the slowest, s", max(edits), 2)
        lease = await rig.hub.get(LEASES, marks.HUB_LEASE, marks.SYSTEM_NAMESPACE) or {}
        yield Figure("times that the Lease was lost", lease["spec"].get("leaseTransitions", 0), 0)
        began = time.perf_counter()
        await rig.stop_hub()
        yield Figure("the hub stops on SIGTERM, s", time.perf_counter() - began, 3)


async def _edit(rig: Rig, seen: Sightings) -> float:
    release = next(_releases)
    action = write([rig.hub], [workload("quiet", 0, release)])
    return await seen.time(action, Edition("quiet", release), len(rig.members))


async def _edits_under(
    rig: Rig, seen: Sightings, namespace: str, load: Callable[[str], list[Obj]], seconds: int
) -> list[float]:
    """The load is written over and over, with a change each time. It is left there, with its backlog."""
    await rig.add_namespace(namespace)
    objects, edits = load(namespace), []

    async def keep_writing() -> None:
        for round_ in itertools.count():
            marked = {"annotations": {"round": str(round_)}}
            await _apply(rig.hub, [obj | {"metadata": obj["metadata"] | marked} for obj in objects])

    async with asyncio.TaskGroup() as tasks:
        writing, deadline = tasks.create_task(keep_writing()), time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            edits.append(await _edit(rig, seen))
            await asyncio.sleep(0.3)
        writing.cancel()
    return edits


async def _memory(rig: Rig) -> AsyncIterator[Figure]:
    programs = {"hub": rig.process, "agent": _agent(rig)}
    before = {name: _mib(process) for name, process in programs.items()}
    await rig.add_namespace("large")
    await _apply(rig.hub, objects := loads.megabytes("large", objects=30))
    await rig.until_quiet()
    during = {name: _mib(process) for name, process in programs.items()}
    for obj in objects[1:]:
        await rig.hub.delete(Resource("", "v1", "ConfigMap", "configmaps"), obj["metadata"]["name"], "large")
    await rig.until_quiet()
    await asyncio.sleep(_SETTLING_SECONDS)
    for name, process in programs.items():
        yield Figure(f"{name} memory at first, MiB", before[name])
        yield Figure(f"{name} memory with 30 objects of 1 MB", during[name])
        yield Figure(f"{name} memory after their deletion", _mib(process), before[name] + _MAX_KEPT_MIB[name])


async def _apply(hub: Client, objects: Sequence[Obj]) -> None:
    catalog = await discover(hub)

    async def writer(share: Sequence[Obj]) -> None:
        for obj in share:
            resource = catalog.find(obj["apiVersion"], obj["kind"])
            assert resource is not None
            await hub.apply(resource, obj)

    await asyncio.gather(*(writer(objects[n::_WRITERS]) for n in range(_WRITERS)))


def _agent(rig: Rig) -> psutil.Process:
    processes = psutil.process_iter(["cmdline"])
    commands = ((process, process.info["cmdline"] or []) for process in processes)
    return next(p for p, words in commands if "agent" in words and str(rig.fleet.folder) in " ".join(words))


def _mib(process: psutil.Process) -> float:
    return float(process.memory_info().rss / 2**20)
