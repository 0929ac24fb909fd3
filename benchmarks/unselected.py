"""What a hub spends on the objects of a selected kind that no policy selects."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence

from benchmarks import loads
from benchmarks.figures import Figure, require
from benchmarks.rig import Rig, local_rig
from benchmarks.workloads import DEPLOYMENTS, POLICIES, workloads, write
from navarch.kube import Resource
from navarch.kube.resources import CONFIG_MAPS
from navarch.objects.identity import Obj

_CONFIG_MAP_BYTES = 200_000
_POLL_SECONDS, _SAMPLE_SECONDS = 0.05, 0.01


async def unselected(config_maps: int = 1000, deployments: int = 10_000) -> AsyncIterator[Figure]:
    """One policy selects one object, beside ConfigMaps of 200 KB, and then beside Deployments."""
    require(1, config_maps=config_maps, deployments=deployments)
    async with local_rig(members=1) as rig:
        await rig.add_namespace("crowded")
        large = loads.random_config_maps("crowded", config_maps, _CONFIG_MAP_BYTES)
        for resource, objects in ((CONFIG_MAPS, large), (DEPLOYMENTS, workloads("crowded", deployments))):
            async for figure in _select_one(rig, resource, objects):
                yield figure


async def _select_one(rig: Rig, resource: Resource, objects: Sequence[Obj]) -> AsyncIterator[Figure]:
    await write([rig.hub], objects, resource)
    await rig.until_quiet()
    count, name, process = len(objects), objects[0]["metadata"]["name"], rig.process
    samples, cpu_before = [process.memory_info().rss], rig.cpu_seconds

    async def sample() -> None:
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            samples.append(process.memory_info().rss)

    sampling, began = asyncio.create_task(sample()), time.perf_counter()
    selectors = [resource.type_meta | {"name": name}]
    await rig.hub.create(POLICIES, loads.placing("crowded", resource.plural, resourceSelectors=selectors))
    while await rig.members[0].get(resource, name, "crowded") is None:  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)
    title = f"1 of {count:,} {resource.kind}s"
    yield Figure(f"{title}: delivered in, s", time.perf_counter() - began)
    await rig.until_quiet()
    sampling.cancel()
    yield Figure(f"{title}: hub CPU, s", rig.cpu_seconds - cpu_before, 0.5 + count / 4000)
    yield Figure(f"{title}: peak memory added, MiB", (max(samples) - samples[0]) / 2**20, 5 + count / 700)
