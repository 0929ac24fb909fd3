"""A hub with an etcd of its own, so that it can be restored or lost while its members live on."""

import asyncio
import json
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from typer.testing import CliRunner

from navarch.cli.main import app
from navarch.errors import NavarchError
from navarch.sandbox.credentials import component_kubeconfig
from navarch.sandbox.folder import create_fleet, read_fleet
from navarch.sandbox.processes import running
from tests.support.agents import agent
from tests.support.fleets import LocalFleet, binaries, start_planes
from tests.support.manifests import cluster, condition_of, unique
from tests.support.server import Refused
from tests.support.stored_keys import StoredKeys
from tests.support.waits import becomes, eventually

HUB_ID = "restored"
MODES = {"member1": "Push", "member2": "Dual", "member3": "Pull"}


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(server, *arguments):
    """In this process, which saves a second of imports on each call."""
    result = CliRunner().invoke(app, [*map(str, arguments), "--kubeconfig", str(server.kubeconfig)])
    if isinstance(result.exception, NavarchError):
        return Outcome(1, result.stdout, f"{result.stderr}error: {result.exception}\n")
    if not isinstance(result.exception, SystemExit | None):
        raise result.exception
    return Outcome(result.exit_code, result.stdout, result.stderr)


def succeed(server, *arguments):
    outcome = command(server, *arguments)
    assert outcome.code == 0, outcome
    return outcome


class Site:
    def __init__(self, folder, members):
        self._folder, self.members = folder, members
        self._fleet = self._process = None
        self._agents = ExitStack()

    def build(self, *options):
        """From nothing: a new CA and an empty etcd. The members join it."""
        (folder := self._folder / unique("hub")).mkdir()
        self._fleet = create_fleet(folder, members=0, bare=True)
        start_planes(self._fleet)
        self.hub = LocalFleet(self._fleet.folder).hub
        self.start_hub("--hub-id", HUB_ID, *options)
        joining = shlex.split(succeed(self.hub, "token", "create", "--auto-approve").out)[1:]
        for member in reversed(self.members):  # The agents start up while the first member joins.
            name, mode = member.name, MODES[member.name]
            if mode == "Push":
                succeed(self.hub, "join", name, "--cluster-kubeconfig", member.kubeconfig)
            else:
                log = self._fleet.log(f"{name}-agent")
                started = agent(log, member, *joining, "--name", name, "--sync-mode", mode)
                self._agents.callback(self._agents.enter_context(started).process.kill)
        self.wait_for_members()

    def lose(self):
        self._crash()
        self._agents.close()

    def start_hub(self, *options):
        kubeconfig, log = component_kubeconfig(self._fleet, "hub", "hub"), self._fleet.log("hub")
        arguments = [sys.executable, "-m", "navarch", "hub", "--kubeconfig", kubeconfig, *options]
        with log.open("w") as output:
            self._process = subprocess.Popen(arguments, stderr=output)

        def is_running():
            assert self._process.poll() is None, log.read_text()
            return "the hub is running" in log.read_text()

        eventually(is_running)

    def kill_hub(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def hub_paused(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    @property
    def keys(self):
        return StoredKeys(self._fleet, "hub")

    def wait_for_members(self):
        """Ready may be left over from before, so each must also answer through the hub's process."""
        for member in self.members:
            eventually(lambda: self._reaches(member.name), f"the hub to reach {member.name}")  # noqa: B023
            becomes(lambda: condition_of(self.hub.get(cluster(member.name)), "Ready")["status"], "True")  # noqa: B023

    def snapshot(self):
        path, pki = self._folder / unique("snapshot"), self._fleet.pki("etcd")
        access = {"cacert": pki / "ca.crt", "cert": pki / "client.crt", "key": pki / "client.key"}
        _etcdctl("snapshot", "save", path, endpoints=self._fleet.url("etcd"), **access)
        return path

    def restore(self, snapshot, *options):
        """The agents run on throughout."""
        self._crash()
        data, peers = self._fleet.folder / "etcd", self._fleet.url("etcd-peer")
        shutil.rmtree(data)
        members = {"name": "fleet", "initial_cluster": f"fleet={peers}", "initial_advertise_peer_urls": peers}
        _etcdctl("snapshot", "restore", snapshot, data_dir=data, **members)
        start_planes(self._fleet)
        self.start_hub(*options)
        self.wait_for_members()

    def _crash(self):
        self.kill_hub()
        if self._fleet:
            _kill_all(self._fleet)

    def _reaches(self, name):
        try:
            return self.hub.request("GET", f"/apis/gateway.navarch.io/v1alpha1/clusters/{name}/proxy/version")
        except Refused:
            return None


@contextmanager
def site(folder, planes):
    """The members of `planes` go down with it, quickly."""
    built = Site(folder, planes.members)
    try:
        built.build()
        yield built
    finally:
        built.lose()
        _kill_all(read_fleet(planes.folder))


def _kill_all(fleet):
    async def kill():
        await asyncio.gather(*(each.stop(signal.SIGKILL) for each in running(fleet)))

    asyncio.run(kill())


def _etcdctl(*arguments, **flags):
    options = (f"--{name.replace('_', '-')}={value}" for name, value in flags.items())
    result = subprocess.run([binaries() / "etcdctl", *arguments, *options], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
