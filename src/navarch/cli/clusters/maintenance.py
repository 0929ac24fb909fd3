"""`navarch cordon`, `uncordon` and `drain`."""

import asyncio
import sys
import time
from collections.abc import Collection, Sequence
from typing import Annotated

import typer

from navarch.admin.membership import CLUSTERS, get_cluster
from navarch.api import marks
from navarch.api.kinds.clusters import DRAINING, Cluster, Taint
from navarch.api.model import dump
from navarch.cli.clusters.members import ClusterName
from navarch.cli.inspect import plan_output
from navarch.cli.inspect.preview import mute_logs
from navarch.cli.options import Context, DryRun, Kubeconfig, on_hub
from navarch.cli.output import count, line, show, warn
from navarch.cli.workloads.orders import list_bindings
from navarch.errors import NavarchError
from navarch.kube import Client, ConflictError
from navarch.objects.identity import Obj
from navarch.preview.maintenance import forecast_storing
from navarch.views.drain import DrainProgress, drain_progress

commands = typer.Typer()

_CORDONED = Taint(key=marks.CORDONED, effect="NoSchedule")
_MAX_SHOWN = 10


@commands.command()
def cordon(name: ClusterName, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Keep new templates and more replicas off a cluster. What is there stays."""
    on_hub(kubeconfig, context, lambda hub: _retaint(hub, name, add=[_CORDONED]))
    print(f"cluster {name} cordoned")


@commands.command()
def uncordon(name: ClusterName, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Undo cordon and drain, and karmadactl's cordon too."""
    keys = marks.CORDONED, marks.DRAINING, marks.KARMADA_CORDONED
    on_hub(kubeconfig, context, lambda hub: _retaint(hub, name, remove=keys))
    print(f"cluster {name} uncordoned")
    print("Replicas that moved away stay where they are; `navarch rebalance --all` brings them back.")


@commands.command()
def drain(
    name: ClusterName,
    force: Annotated[
        bool, typer.Option("--force", help="Go ahead even if a workload has nowhere to go. That one stays.")
    ] = False,
    dry_run: DryRun = False,
    timeout: Annotated[
        float, typer.Option(min=0, help="Seconds to wait. The drain goes on afterwards.")
    ] = 600,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Move the workloads off a cluster, each once its replacement is healthy. All else stays in place."""

    async def run(hub: Client) -> None:
        planned = await _show_plan(hub, name)
        if planned.stuck and not force:
            _list("Nowhere to go", planned.stuck)
            raise NavarchError(
                f"nothing was done, since {count(len(planned.stuck), 'workload')} cannot leave {name}; "
                "give each another cluster, or pass --force to drain the rest"
            )
        if dry_run:
            _list("Staying", [*planned.stuck, *planned.staying])
            return
        await _retaint(hub, name, add=[_CORDONED, DRAINING])
        print(f"cluster {name} cordoned")
        progress = await _follow(hub, name, time.monotonic() + timeout)
        _list("Staying", [*progress.stuck, *progress.staying])
        if left := progress.moving + ([] if force else progress.stuck):
            raise NavarchError(f"{len(left)} objects are still on {name} after {timeout:g} s")
        print(f"cluster {name} drained")

    mute_logs()
    on_hub(kubeconfig, context, run)


async def _show_plan(hub: Client, name: str) -> DrainProgress:
    cluster = await get_cluster(hub, name)
    drained: Obj = {"apiVersion": CLUSTERS.api_version, "kind": CLUSTERS.kind, **dump(cluster)}
    drained["spec"]["taints"] = _taints(cluster, add=[_CORDONED, DRAINING])
    plan, bindings = await forecast_storing(hub, drained)
    warn(plan.warnings)
    show(plan_output.as_text(plan, diffs=False))
    return drain_progress(name, bindings)


async def _follow(hub: Client, name: str, deadline: float) -> DrainProgress:
    shown = None
    while True:
        progress = drain_progress(name, await list_bindings(hub, ""))
        if progress.moving != shown:
            _list("Moving", shown := progress.moving)
        if not progress.moving or time.monotonic() > deadline:
            return progress
        await asyncio.sleep(1)


def _list(title: str, lines: Sequence[str]) -> None:
    if lines:
        more = [f"and {len(lines) - _MAX_SHOWN} more"] if len(lines) > _MAX_SHOWN else []
        show([line(f"{title} ({len(lines)}):"), *(line("  ", each) for each in (*lines[:_MAX_SHOWN], *more))])
        sys.stdout.flush()


def _taints(cluster: Cluster, *, add: Collection[Taint] = (), remove: Collection[str] = ()) -> list[Obj]:
    taints = [taint for taint in cluster.spec.taints if taint.key not in remove]
    taints += [new for new in add if all(taint.key != new.key for taint in taints)]
    return list(map(dump, taints))


async def _retaint(
    hub: Client, name: str, *, add: Collection[Taint] = (), remove: Collection[str] = ()
) -> None:
    while True:
        cluster = await get_cluster(hub, name)
        version = {"resourceVersion": cluster.metadata.resource_version}
        taints = _taints(cluster, add=add, remove=remove) or None
        try:
            await hub.patch(CLUSTERS, name, "", {"metadata": version, "spec": {"taints": taints}})
        except ConflictError:
            continue
        return
