"""A new local fleet, and the meters on its hub."""

import asyncio
import math
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from navarch.admin.discovery import resource_of
from navarch.api.gateway import PREFIX
from navarch.api.served import SERVED
from navarch.errors import NavarchError
from navarch.kube import Client, load_kubeconfig
from navarch.kube.resources import NAMESPACES
from navarch.sandbox.folder import HUB, FleetFolder, read_fleet
from navarch.sandbox.processes import Process

_WRITES = re.compile(
    r'^apiserver_request_total\{.*dry_run="".*,resource="(\w+)"'
    r'.*verb="(?:APPLY|DELETE|PATCH|POST|PUT)".*\} (\S+)$',
    re.MULTILINE,
)
_QUIET_SECONDS, _POLL_SECONDS, _REST_SECONDS = 4.0, 1.0, 20.0


async def writes_to(*clients: Client) -> int:
    """How many writes the servers had, refused ones too. Leases, Clusters and access reviews are left out."""
    counts = Counter[str]()
    for client in clients:
        for resource, count in _WRITES.findall((await client.read("/metrics")).decode()):
            counts[resource] += int(float(count))
    return sum(
        n for resource, n in counts.items() if not resource.endswith(("leases", "clusters", "reviews"))
    )


@dataclass
class Rig:
    """A running fleet, with clients for its hub and members."""

    fleet: FleetFolder
    hub: Client
    members: list[Client]
    _peak: int = 0

    @property
    def process(self) -> psutil.Process:
        return psutil.Process(int(self.fleet.hub_pid.read_text()))

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    @property
    def peak_mib(self) -> float:
        """The most resident memory that any hub process was seen with."""
        self._peak = max(self._peak, self.process.memory_info().rss)
        return self._peak / 2**20

    async def add_namespace(self, name: str, *, on_members: bool = False) -> None:
        for client in self.members if on_members else [self.hub]:
            await client.create(NAMESPACES, {"metadata": {"name": name}})

    async def until_quiet(self) -> tuple[int, float]:
        """The hub's writes so far, and about when the last was made."""
        count, since = await writes_to(self.hub), time.perf_counter()
        while time.perf_counter() - since < _QUIET_SECONDS:
            await asyncio.sleep(_POLL_SECONDS)
            if (now := await writes_to(self.hub)) != count:
                count, since = now, time.perf_counter()
        return count, since

    async def stored_bytes(self) -> int:
        """The size as JSON of all that the hub keeps beside the templates."""
        return sum([len(await self.hub.read(resource_of(kind).path(""))) for kind in SERVED])

    async def event_loop_lag(self) -> float:
        """The bound of the lowest bucket that holds every lag of the hub's event loop so far, in ms."""
        families = text_string_to_metric_families((await self.hub.read(f"{PREFIX}/metrics")).decode())
        [lag] = (family for family in families if family.name == "navarch_event_loop_lag_seconds")
        counts = {float(found.labels["le"]): found.value for found in lag.samples if "le" in found.labels}
        return 1000 * min(bound for bound, count in counts.items() if count == counts[math.inf])

    @property
    def lease_losses(self) -> int:
        """How often the running hub has stopped leading."""
        return self.fleet.log(HUB).read_text().count("no longer leading")

    async def percent_of_a_core(self) -> float:
        before = self.cpu_seconds
        await asyncio.sleep(_REST_SECONDS)
        return 100 * (self.cpu_seconds - before) / _REST_SECONDS

    async def stop_hub(self) -> None:
        await Process(self.fleet, HUB).stop()

    async def start_hub(self) -> None:
        await _navarch("up", "--dir", self.fleet.folder)

    async def watch_memory(self) -> None:
        while True:
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ValueError):  # It is being restarted.
                _ = self.peak_mib
            await asyncio.sleep(0.25)


@asynccontextmanager
async def local_rig(members: int, pull: int = 0) -> AsyncIterator[Rig]:
    async with fleet_folder() as folder, rig_in(folder, "--members", members, "--pull", pull) as rig:
        yield rig


@asynccontextmanager
async def fleet_folder() -> AsyncIterator[Path]:
    """An empty folder. A fleet that is started in it is stopped on exit."""
    with tempfile.TemporaryDirectory(prefix="navarch-bench-") as folder:
        try:
            yield Path(folder)
        finally:
            await _navarch("down", "--dir", folder, check=False)


@asynccontextmanager
async def rig_in(folder: Path, *flags: object) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        await _navarch("up", "--bare", "--dir", folder, *flags)
        fleet = read_fleet(folder)
        assert fleet is not None
        hub, *others = [
            await stack.enter_async_context(
                Client(await load_kubeconfig(fleet.kubeconfig(name)), manager="benchmark")
            )
            for name in fleet.clusters
        ]
        rig = Rig(fleet, hub, others)
        stack.callback(asyncio.create_task(rig.watch_memory()).cancel)
        yield rig


async def _navarch(*arguments: object, check: bool = True) -> None:
    command = sys.executable, "-m", "navarch", *map(str, arguments)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
    if await process.wait() and check:
        raise NavarchError(f"navarch {arguments[0]} failed")
