"""Starting a local fleet for tests, and breaking parts of it."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from navarch.sandbox.binaries import find_binaries
from navarch.sandbox.folder import create_fleet, read_fleet
from navarch.sandbox.launch import Launch
from navarch.sandbox.processes import Process, running, stop_all
from navarch.sandbox.programs import Programs
from navarch.sandbox.startup import admin_clients, start_api_servers, start_controllers
from tests.support.server import Server


@cache
def binaries():
    """The folder with kubectl and the servers."""
    given = os.environ.get("NAVARCH_BINARIES")
    return asyncio.run(find_binaries(Path(given) if given else None))


def navarch(*arguments, stdin=None, **options):
    """Run the command as a user would."""
    command = [sys.executable, "-m", "navarch", *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=600, check=False, **options
    )


class LocalFleet:
    """Its processes are `hub`, `etcd`, `nodes`, and CLUSTER-apiserver, -controller-manager, -scheduler
    and -agent.
    """

    def __init__(self, folder: Path):
        self.folder = folder
        self._fleet = read_fleet(folder)
        assert self._fleet, f"{folder} holds no fleet"
        self.hub, *self.members = (
            Server(self._fleet.kubeconfig(name), binaries()) for name in self._fleet.clusters
        )

    def navarch(self, *arguments, **options):
        """Run a command against the hub."""
        return navarch(*arguments, "--kubeconfig", self.hub.kubeconfig, **options)

    def pids(self):
        return {process.name: process.pid for process in running(self._fleet)}

    def log(self, process):
        return self._fleet.log(process).read_text()

    def stop(self, process, how=signal.SIGTERM):
        assert process in self.pids()
        asyncio.run(Process(self._fleet, process).stop(how))

    def kill(self, process):
        self.stop(process, signal.SIGKILL)

    def restart(self, *options):
        """Start whatever is not running, and wait until every member is Ready."""
        result = navarch("up", "--dir", self.folder, *options)
        assert result.returncode == 0, result.stderr

    @contextmanager
    def without(self, process, how=signal.SIGKILL):
        """The process is down inside the block, and back after it even if the test fails."""
        self.stop(process, how)
        try:
            yield
        finally:
            self.restart()


@contextmanager
def local_fleet(folder, *options):
    """A fleet from `navarch up` with these options."""
    try:
        result = navarch("up", "--dir", folder, *options)
        assert result.returncode == 0, result.stderr
        yield LocalFleet(folder)
    finally:
        navarch("down", "--dir", folder)


@contextmanager
def control_planes(folder, *, members=0, bare=True):
    """A fleet's Kubernetes with no hub process: no CRD is installed and no member is joined."""
    fleet = create_fleet(folder, members=members, bare=bare)
    try:
        start_planes(fleet)
        yield LocalFleet(folder)
    finally:
        asyncio.run(stop_all(running(fleet)))


def start_planes(fleet):
    programs = Programs(fleet, binaries())

    async def start():
        async with admin_clients(fleet) as clients, Launch(fleet, print) as launch:
            await start_api_servers(launch, programs, clients)
            await start_controllers(launch, programs, clients)

    asyncio.run(start())
