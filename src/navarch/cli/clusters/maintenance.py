"""`navarch cordon`, `uncordon` and `drain`: they taint a Cluster, and the hub does the rest."""

import asyncio
import time
from collections.abc import Collection, Sequence
from typing import Annotated

import typer

from navarch.admin.membership import CLUSTERS, get_cluster
from navarch.api import marks
from navarch.api.kinds.clusters import DRAINING, Cluster, Taint
from navarch.api.model import dump
from navarch.cli.bindings import read_bindings
from navarch.cli.inspect.plan_output import print_plan
from navarch.cli.liveness import relying_on_hub
from navarch.cli.options import ClusterName, DryRun, hub_command
from navarch.cli.output import line, show
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.kube.runtime.retry import retry_on_conflict
from navarch.objects.identity import Obj
from navarch.objects.text import count
from navarch.preview.plan import plan_storing
from navarch.views.drain import DrainProgress, drain_progress

commands = typer.Typer()

_CORDONED = Taint(key=marks.CORDONED, effect="NoSchedule")
_MAX_SHOWN = 10


@commands.command()
@hub_command
async def cordon(hub: Client, name: ClusterName) -> None:
    """Keep new templates and more replicas off a cluster. What is there stays."""
    await _edit_taints(hub, name, add=[_CORDONED])
    print(f"cluster {name} cordoned")


@commands.command()
@hub_command
async def uncordon(hub: Client, name: ClusterName) -> None:
    """Undo a cordon or a drain, or karmadactl's cordon."""
    await _edit_taints(hub, name, remove=(marks.CORDONED, marks.DRAINING, marks.KARMADA_CORDONED))
    print(f"cluster {name} uncordoned")
    print("Any replicas that moved away stay where they are; `navarch rebalance --all` brings them back.")


@commands.command()
@hub_command
async def drain(
    hub: Client,
    name: ClusterName,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Go ahead even if a workload has nowhere to go. It stays, with what it may need."
        ),
    ] = False,
    dry_run: DryRun = False,
    seconds: Annotated[
        float, typer.Option("--timeout", min=0, help="Seconds to wait. The drain goes on afterwards.")
    ] = 600,
) -> None:
    """Move the workloads off a cluster, each once its replacement is healthy. All else stays in place."""
    planned = await _show_plan(hub, name)
    if planned.stuck and not force:
        _print_list("Nowhere to go", planned.stuck)
        raise NavarchError(
            f"nothing was done, since {count(len(planned.stuck), 'workload')} cannot leave {name}; "
            "give each another cluster, or pass --force to drain the rest"
        )
    if dry_run:
        _print_list("Staying", [*planned.stuck, *planned.staying])
        return
    await _edit_taints(hub, name, add=[_CORDONED, DRAINING])
    print(f"cluster {name} cordoned")
    async with relying_on_hub(hub):
        progress = await _follow(hub, name, time.monotonic() + seconds)
    _print_list("Staying", [*progress.stuck, *progress.staying])
    if left := progress.moving + ([] if force else progress.stuck):
        raise NavarchError(f"{len(left)} objects are still on {name} after {seconds:g} s")
    print(describe_drained(name, progress))


def describe_drained(name: str, progress: DrainProgress) -> str:
    """The last line of a drain. If it names an exception, it counts all that are listed as staying."""
    if not progress.stuck:
        return f"cluster {name} drained"
    others = f", and {len(progress.staying)} more listed above" if progress.staying else ""
    stuck = count(len(progress.stuck), "workload")
    return f"cluster {name} drained, except for {stuck} with nowhere to go{others}"


async def _show_plan(hub: Client, name: str) -> DrainProgress:
    cluster = await get_cluster(hub, name)
    drained: Obj = {"apiVersion": CLUSTERS.api_version, "kind": CLUSTERS.kind, **dump(cluster)}
    drained["spec"]["taints"] = _taints(cluster, add=[_CORDONED, DRAINING])
    plan, bindings = await plan_storing(hub, drained)
    print_plan(plan, diffs=False)
    return drain_progress(name, bindings)


async def _follow(hub: Client, name: str, deadline: float) -> DrainProgress:
    shown = None
    while True:
        progress = drain_progress(name, await read_bindings(hub, None))
        if progress.moving != shown:
            _print_list("Moving", shown := progress.moving)
        if not progress.moving or time.monotonic() > deadline:
            return progress
        await asyncio.sleep(1)


def _print_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        rest = [f"and {len(lines) - _MAX_SHOWN} more"] if lines[_MAX_SHOWN:] else []
        show([line(f"{title} ({len(lines)}):"), *(line("  ", text) for text in (*lines[:_MAX_SHOWN], *rest))])


def _taints(cluster: Cluster, *, add: Collection[Taint] = (), remove: Collection[str] = ()) -> list[Obj]:
    taints = [taint for taint in cluster.spec.taints if taint.key not in remove]
    taints += [new for new in add if all(taint.key != new.key for taint in taints)]
    return list(map(dump, taints))


async def _edit_taints(
    hub: Client, name: str, *, add: Collection[Taint] = (), remove: Collection[str] = ()
) -> None:
    async def attempt() -> None:
        cluster = await get_cluster(hub, name)
        version = {"resourceVersion": cluster.metadata.resource_version}
        taints = _taints(cluster, add=add, remove=remove) or None
        await hub.patch(CLUSTERS, name, "", {"metadata": version, "spec": {"taints": taints}})

    await retry_on_conflict(attempt)
