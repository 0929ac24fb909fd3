"""How long the commands take on a large hub, from the start of their process to its end."""

import asyncio
import statistics
import sys
import time
from collections.abc import AsyncIterator

import msgspec

from benchmarks.figures import Figure, require
from benchmarks.rig import Rig, local_rig
from benchmarks.workloads import POLICIES, policy, workload, workloads, write
from navarch.cli.inspect.plan_output import EXIT_CHANGES
from navarch.errors import NavarchError
from navarch.sandbox.folder import HUB

_NAMESPACE = "placed"


async def commands(objects: int = 10_000, runs: int = 5) -> AsyncIterator[Figure]:
    """`--help`, and `explain` and `plan` for one of many Deployments that share a namespace and a policy."""
    require(1, objects=objects, runs=runs)
    yield Figure("navarch --help, s", await _median_seconds(runs, "--help"), 0.3)
    async with local_rig(members=1) as rig:
        await rig.add_namespace(_NAMESPACE)
        await rig.hub.create(POLICIES, policy(_NAMESPACE))
        await write([rig.hub], workloads(_NAMESPACE, objects))
        await rig.until_quiet()
        async for figure in _previews(rig, objects, runs):
            yield figure


async def _previews(rig: Rig, objects: int, runs: int) -> AsyncIterator[Figure]:
    hub, stored = ("--kubeconfig", rig.fleet.kubeconfig(HUB)), workload(_NAMESPACE, objects // 2)
    name = f"deployment/{stored['metadata']['name']}"
    seconds = await _median_seconds(runs, "explain", name, "-n", _NAMESPACE, *hub)
    yield Figure(f"explain one of {objects}, s", seconds, 3)
    plans = {
        "an edit": (workload(_NAMESPACE, objects // 2, release=1), ()),
        "a new one": (workload(_NAMESPACE, objects), ()),
        "a deletion": (stored, ("--delete",)),
    }
    for title, (manifest, flags) in plans.items():
        (file := rig.fleet.folder / "planned.json").write_bytes(msgspec.json.encode(manifest))
        seconds = await _median_seconds(runs, "plan", "-f", file, *flags, *hub, exit_code=EXIT_CHANGES)
        yield Figure(f"plan {title}, s", seconds, 3)


async def _median_seconds(runs: int, *arguments: object, exit_code: int = 0) -> float:
    command, seconds = (sys.executable, "-m", "navarch", *map(str, arguments)), []
    for _ in range(runs):
        began = time.perf_counter()
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
        if await process.wait() != exit_code:
            raise NavarchError(f"navarch {arguments[0]} exited with {process.returncode}, not {exit_code}")
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)
