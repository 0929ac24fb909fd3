"""`navarch cordon`, `uncordon` and `drain`."""

import asyncio
import time
from collections.abc import Collection
from typing import Annotated

import typer

from navarch.api import marks
from navarch.api.bindings import Binding
from navarch.api.clusters import Taint
from navarch.api.model import dump
from navarch.cli.members import ClusterName
from navarch.cli.options import Context, Kubeconfig, on_hub
from navarch.errors import NavarchError
from navarch.hub.membership import CLUSTERS, bindings_naming, get_cluster
from navarch.kube import Client, ConflictError
from navarch.plan.draining import DRAINING, Progress, drain_progress

commands = typer.Typer()

_CORDONED = Taint(key=marks.CORDONED, effect="NoSchedule")
_MOST_SHOWN = 10


@commands.command()
def cordon(name: ClusterName, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Keep new templates off a cluster. What is there stays."""
    on_hub(kubeconfig, context, lambda hub: _retaint(hub, name, add=[_CORDONED]))
    print(f"cluster {name} cordoned")


@commands.command()
def uncordon(name: ClusterName, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Undo cordon and drain."""
    on_hub(kubeconfig, context, lambda hub: _retaint(hub, name, remove=[_CORDONED.key, DRAINING.key]))
    print(f"cluster {name} uncordoned")


@commands.command()
def drain(
    name: ClusterName,
    timeout: Annotated[
        float, typer.Option(min=0, help="Seconds to wait. The drain goes on afterwards.")
    ] = 600,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Move everything off a cluster. Each copy stays until its replacement is healthy."""

    async def run(hub: Client) -> Progress:
        await _retaint(hub, name, add=[_CORDONED, DRAINING])
        print(f"cluster {name} cordoned")
        return await _follow(hub, name, time.monotonic() + timeout)

    progress = on_hub(kubeconfig, context, run)
    _list("Staying", progress.staying)
    if progress.moving:
        raise NavarchError(f"{len(progress.moving)} objects are still on {name} after {timeout:g} s")
    print(f"cluster {name} drained")


async def _follow(hub: Client, name: str, deadline: float) -> Progress:
    shown = None
    while True:
        bindings: list[Binding] = await bindings_naming(hub, name)
        progress = drain_progress(name, bindings)
        if progress.moving != shown:
            _list("Moving", shown := progress.moving)
        if not progress.moving or time.monotonic() > deadline:
            return progress
        await asyncio.sleep(1)


def _list(title: str, lines: Collection[str]) -> None:
    if lines:
        more = [f"and {len(lines) - _MOST_SHOWN} more"] if len(lines) > _MOST_SHOWN else []
        print(f"{title} ({len(lines)}):", *list(lines)[:_MOST_SHOWN], *more, sep="\n  ", flush=True)


async def _retaint(
    hub: Client, name: str, *, add: Collection[Taint] = (), remove: Collection[str] = ()
) -> None:
    while True:
        cluster = await get_cluster(hub, name)
        taints = [taint for taint in cluster.spec.taints if taint.key not in remove]
        taints += [new for new in add if all(taint.key != new.key for taint in taints)]
        version = {"resourceVersion": cluster.metadata.resource_version}
        try:
            await hub.patch(
                CLUSTERS, name, "", {"metadata": version, "spec": {"taints": list(map(dump, taints)) or None}}
            )
        except ConflictError:
            continue
        return
