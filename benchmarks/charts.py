"""One chart through the hub, against the floor: Helm run straight on all members at once."""

import asyncio
import json
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from benchmarks.figures import Figure, require
from benchmarks.rig import Rig, local_rig, writes_to
from benchmarks.workloads import workload
from navarch.errors import NavarchError
from navarch.kube import Client, Informer, Resource
from navarch.kube.resources import SECRETS
from navarch.objects.identity import Obj
from navarch.sandbox.binaries import find_helm

_GROUP = "apps.clusternet.io"
_CHARTS = Resource(_GROUP, "v1alpha1", "HelmChart", "helmcharts")
_SUBSCRIPTIONS = Resource(_GROUP, "v1alpha1", "Subscription", "subscriptions")
_TIMEOUT_SECONDS = 300


async def charts(
    members: int = 10, pull: int = 0, objects: int = 10, trials: int = 9
) -> AsyncIterator[Figure]:
    """The time from a new HelmChart until its release is deployed on every member, against Helm's own."""
    require(1, members=members, objects=objects, trials=trials)
    if (helm := await find_helm()) is None:
        raise NavarchError("this benchmark needs Helm")
    floors, times = list[float](), list[float]()
    with tempfile.TemporaryDirectory(prefix="navarch-bench-") as folder:
        await _package(helm, home := Path(folder), objects)
        async with _repository(home) as url, local_rig(members, pull) as rig:
            for trial in range(trials):
                direct, placed = f"direct-{trial}", f"placed-{trial}"
                await rig.add_namespace(direct, on_members=True)
                await rig.add_namespace(placed)
                await rig.until_quiet()
                floors.append(await _time(rig, direct, _install(rig, helm, home, url, direct)))
                await rig.until_quiet()
                times.append(await _time(rig, placed, _subscribe(rig.hub, url, placed)))
            floor, took = statistics.median(floors), statistics.median(times)
            yield Figure(f"floor: Helm on {members} members at once, s", floor)
            yield Figure("through the hub, s", took)
            yield Figure("one chart, times the floor", took / floor, 1.5)
            yield Figure("hub memory at its peak, without Helm, MiB", rig.peak_mib)
            await rig.until_quiet()
            written = await writes_to(*rig.members)
            await rig.stop_hub()
            await rig.start_hub()
            await rig.until_quiet()
            yield Figure("member writes after a restart", await writes_to(*rig.members) - written, 0)


async def _time(rig: Rig, namespace: str, action: Awaitable[object]) -> float:
    """How long after the action starts every member has a deployed release in the namespace."""
    changed, labels = asyncio.Event(), "owner=helm,status=deployed"
    watches = [
        Informer(member, SECRETS, bool, lambda *_: changed.set(), namespace=namespace, labels=labels)
        for member in rig.members
    ]
    async with asyncio.timeout(_TIMEOUT_SECONDS), asyncio.TaskGroup() as tasks:
        watching = [tasks.create_task(watch.run()) for watch in watches]
        await asyncio.gather(*(watch.current() for watch in watches))
        start = time.perf_counter()
        await action
        while not all(watches):
            changed.clear()
            await changed.wait()
        took = time.perf_counter() - start
        for task in watching:
            task.cancel()
    return took


async def _install(rig: Rig, helm: Path, home: Path, url: str, namespace: str) -> None:
    """Each Helm keeps its caches from one trial to the next, as a person's would."""
    install = "install", "shop", f"{url}/shop-1.0.0.tgz", f"--namespace={namespace}"
    kubeconfigs = map(rig.fleet.kubeconfig, rig.fleet.clusters[1:])
    await asyncio.gather(*(_helm(helm, home, *install, f"--kubeconfig={path}") for path in kubeconfigs))


async def _subscribe(hub: Client, url: str, namespace: str) -> None:
    metadata = {"name": "shop", "namespace": namespace}
    spec: Obj = {"feeds": [_CHARTS.type_meta | metadata], "subscribers": [{"clusterAffinity": {}}]}
    await hub.create(_SUBSCRIPTIONS, _SUBSCRIPTIONS.manifest(metadata, spec=spec))
    spec = {"repo": url, "chart": "shop", "version": "1.0.0", "targetNamespace": namespace}
    await hub.create(_CHARTS, _CHARTS.manifest(metadata, spec=spec))


async def _package(helm: Path, home: Path, objects: int) -> None:
    def write() -> None:
        (templates := home / "shop" / "templates").mkdir(parents=True)
        (home / "shop" / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
        for number in range(objects):
            manifest = workload("{{ .Release.Namespace }}", number, 0)
            (templates / f"{number}.yaml").write_text(json.dumps(manifest))

    write()
    await _helm(helm, home, "package", "shop", "--destination=repository")
    await _helm(helm, home, "repo", "index", "repository")


@asynccontextmanager
async def _repository(home: Path) -> AsyncIterator[str]:
    app = web.Application()
    app.router.add_static("/", home / "repository")
    await (runner := web.AppRunner(app, access_log=None)).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _helm(helm: Path, home: Path, *arguments: str) -> None:
    process = await asyncio.create_subprocess_exec(
        helm, *arguments, cwd=home, env={"HOME": str(home)}, stdout=asyncio.subprocess.DEVNULL
    )
    if await process.wait():
        raise NavarchError(f"helm {arguments[0]} failed")
