"""Measures how soon a standby does all that the leader did: `python -m tests.chaos.takeover`."""

import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tests.chaos.model import MEMBERS, PULL, PUSH
from tests.chaos.rig import OUTAGE, RECOVERY_TIMEOUT_SECONDS, REPLICAS, rigged
from tests.support.gateway import SEARCH, proxy, registry
from tests.support.manifests import config_map, namespace_named, propagation_policy
from tests.support.server import Server
from tests.support.waits import eventually

_NAMESPACE = "takeover"
_AS_IF_ON_ANOTHER_MACHINE = (
    "import runpy, navarch.kube.lease as lease; lease._has_exited = lambda _: False; "
    "runpy.run_module('navarch', run_name='__main__')"
)
_COLUMNS = "PUSH", "AGENT", "PROXY", "SEARCH"


class _ShortTimeoutServer(Server):
    """A request that reached a paused leader would otherwise wait there for a minute."""

    def __init__(self, kubeconfig, binaries):
        super().__init__(kubeconfig, binaries)
        self._pool.connection_pool_kw |= {"timeout": 1, "retries": False}


def main(trials: Annotated[int, typer.Option(min=1, max=100, help="For each signal.")] = 3):
    """Signal the leader, edit a template, and print the seconds until the edit shows in each place."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="navarch-takeover-") as folder, rigged(Path(folder)) as rig:
        for name in REPLICAS:
            program = rig.programs[name]
            command = [sys.executable, "-c", _AS_IF_ON_ANOTHER_MACHINE, *program.command[3:]]
            rig.programs[name] = replace(program, command=command)
            _restart(rig, name)
        template = config_map(_NAMESPACE)
        searched = registry(_NAMESPACE, ("v1", "ConfigMap", _NAMESPACE), clusters=MEMBERS)
        rig.hub.create(namespace_named(_NAMESPACE), template, propagation_policy(template), searched)
        typer.echo(_row("SIGNAL", _COLUMNS))
        for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP):
            for _ in range(trials):
                typer.echo(_row(how.name, (f"{seconds:.1f}" for seconds in _trial(rig, template, how))))


def _trial(rig, template, how):
    _time_an_edit(rig, template, time.monotonic())
    leader, began = rig.replica("leader"), time.monotonic()
    os.kill(rig.pid(leader), how)
    seconds = _time_an_edit(rig, template, began)
    if how == signal.SIGSTOP:
        _wake(rig, leader, template)
    else:
        _restart(rig, leader)
    return seconds


def _time_an_edit(rig, template, began):
    hub, greeting = _ShortTimeoutServer(rig.hub.kubeconfig, rig.binaries), str(began)
    rig.hub.patch(template, {"data": {"greeting": greeting}})
    looks = (
        (lambda: [rig.servers[PUSH].get(template)], 1),
        (lambda: [rig.servers[PULL].get(template)], 1),
        (lambda: [hub.request("GET", proxy(rig.servers[PULL]) + hub.path(template))], 1),
        (lambda: hub.request("GET", SEARCH + hub.collection_path(template))["items"], len(MEMBERS)),
    )

    def seconds_until_shown(look, copies):
        def is_shown():
            with suppress(*OUTAGE):
                return sum(copy["data"].get("greeting") == greeting for copy in look()) == copies

        eventually(is_shown, "the edit to show", seconds=RECOVERY_TIMEOUT_SECONDS)
        return time.monotonic() - began

    with ThreadPoolExecutor(len(looks)) as pool:
        return list(pool.map(lambda pair: seconds_until_shown(*pair), looks))


def _wake(rig, leader, template):
    """It still holds the older form of the template, and sees the newer copies as drift."""

    def copies():
        return [rig.servers[member].get(template) for member in MEMBERS]

    before, standbys = copies(), rig.log(leader).count("standing by")
    os.kill(rig.pid(leader), signal.SIGCONT)
    eventually(lambda: rig.log(leader).count("standing by") > standbys, "the old leader to stand by")
    assert copies() == before, "the woken leader wrote to a copy"


def _restart(rig, name):
    rig.stop(name, signal.SIGTERM)
    rig.start(name)
    rig.wait_at_work(name)


def _row(head, cells):
    return f"{head:<8}" + "".join(f"{cell:>8}" for cell in cells)


if __name__ == "__main__":
    typer.run(main)
