"""Measures delivery on a new local fleet, against writing the same copies straight to the members."""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from navarch.api import served
from navarch.hub.store import resource_of
from navarch.kube import Client, Informer, Resource, load_kubeconfig
from navarch.kube.resources import NAMESPACES
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
WRITERS, SAMPLES, QUIET_SECONDS = 16, 30, 3


def workload(namespace: str, number: int, release: int = 0) -> Obj:
    name = f"service-{number}"
    variables = [{"name": f"OPTION_{n}", "value": str(n)} for n in range(10)]
    container = {"name": "main", "image": f"service:{release}", "env": variables}
    labels = {"service": name}
    pods = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return {
        "apiVersion": DEPLOYMENTS.api_version,
        "kind": DEPLOYMENTS.kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, "template": pods},
    }


async def write(clients: Iterable[Client], objects: list[Obj]) -> None:
    async def writer(client: Client, share: list[Obj]) -> None:
        for obj in share:
            await client.apply(DEPLOYMENTS, obj)

    await asyncio.gather(*(writer(c, objects[n::WRITERS]) for c in clients for n in range(WRITERS)))


async def writes_to(client: Client) -> float:
    lines = (await client.read("/metrics")).decode().splitlines()
    requests = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
    return sum(
        sample.value
        for family in text_string_to_metric_families(requests)
        for sample in family.samples
        if sample.labels["verb"] in ("APPLY", "DELETE", "PATCH", "POST", "PUT")
        and not sample.labels["resource"].endswith(("leases", "clusters", "reviews"))
    )


async def until_quiet(hub: Client) -> float:
    before, now = -1.0, await writes_to(hub)
    while now != before:
        await asyncio.sleep(QUIET_SECONDS)
        before, now = now, await writes_to(hub)
    return now


class Stopwatch:
    """Times an action until the members have seen so many changes of image."""

    def __init__(self, members: list[Client]) -> None:
        self._due, self._done = 0, asyncio.Event()
        self.watches = [Informer(member, DEPLOYMENTS, self._image, self._seen) for member in members]

    async def time(self, action: Awaitable[object], changes: int) -> float:
        self._due, start = changes, time.perf_counter()
        self._done.clear()
        await action
        await self._done.wait()
        return time.perf_counter() - start

    async def median_ms(self, action: Callable[[int], Awaitable[object]], changes: int) -> float:
        samples = []
        for number in range(SAMPLES):
            samples.append(await self.time(action(number), changes))
            await asyncio.sleep(0.2)
        return statistics.median(samples) * 1000

    @staticmethod
    def _image(deployment: Obj) -> str:
        return str(dig(deployment, "spec", "template", "spec", "containers", "0", "image"))

    def _seen(self, _: object, old: str | None, new: str | None) -> None:
        self._due -= new not in (old, None)
        if not self._due:
            self._done.set()


async def measure(
    hub: Client, members: list[Client], process: psutil.Process, count: int
) -> dict[str, float]:
    clock, copies = Stopwatch(members), count * len(members)
    watching = asyncio.gather(*(watch.run() for watch in clock.watches))
    for client, name in ((hub, "placed"), *((member, "direct") for member in members)):
        await client.create(NAMESPACES, {"metadata": {"name": name}})
    floor = await clock.time(write(members, [workload("direct", n) for n in range(count)]), copies)
    floor_edit = await clock.median_ms(lambda n: write(members, [workload("direct", n, 1)]), len(members))

    await write([hub], [workload("placed", n) for n in range(count)])
    hub_writes, cpu = await until_quiet(hub), sum(process.cpu_times()[:2])
    member_writes = sum([await writes_to(member) for member in members])
    policies = resource_of(served.PROPAGATION_POLICY)
    policy = {
        "apiVersion": policies.api_version,
        "kind": policies.kind,
        "metadata": {"name": "everything", "namespace": "placed"},
        "spec": {"resourceSelectors": [{"apiVersion": DEPLOYMENTS.api_version, "kind": DEPLOYMENTS.kind}]},
    }
    delivery = await clock.time(hub.create(policies, policy), copies)
    figures = {
        "floor, s": floor,
        "delivery, times the floor": delivery / floor,
        "hub writes per object": (await until_quiet(hub) - hub_writes) / count,
        "member writes per copy": (sum([await writes_to(each) for each in members]) - member_writes) / copies,
        "hub CPU per copy, ms": (sum(process.cpu_times()[:2]) - cpu) * 1000 / copies,
        "hub memory, MiB": process.memory_info().rss / 2**20,
        "floor for one edit, ms": floor_edit,
        "one edit, ms": await clock.median_ms(
            lambda n: write([hub], [workload("placed", n, 1)]), len(members)
        ),
        "repair, ms": await clock.median_ms(
            lambda n: members[0].delete(DEPLOYMENTS, f"service-{n}", "placed"), 1
        ),
    }
    watching.cancel()
    await asyncio.wait([watching])
    return figures


async def run(folder: Path, count: int) -> None:
    process = psutil.Process(int((folder / "hub.pid").read_text()))
    async with AsyncExitStack() as stack:
        hub, *members = [
            await stack.enter_async_context(Client(await load_kubeconfig(path), manager="benchmark"))
            for path in sorted(folder.glob("*.kubeconfig"))  # noqa: ASYNC240
        ]
        for name, value in (await measure(hub, members, process, count)).items():
            print(f"{name:28}{value:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `navarch up`.")
    parser.add_argument("--objects", type=int, default=1000, help=f"at least {SAMPLES}")
    arguments, fleet_options = parser.parse_known_args()
    navarch = [sys.executable, "-m", "navarch"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*navarch, "up", "--bare", "--dir", folder, *fleet_options], check=True, stdout=sys.stderr
        )
        try:
            asyncio.run(run(Path(folder), max(arguments.objects, SAMPLES)))
        finally:
            subprocess.run([*navarch, "down", "--dir", folder], check=False, stdout=sys.stderr)


if __name__ == "__main__":
    main()
