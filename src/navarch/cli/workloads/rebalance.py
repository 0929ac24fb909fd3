"""`navarch rebalance`."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from typing import Annotated

import typer

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.rebalancers import MAX_WORKLOADS, WorkloadRebalancer, WorkloadReference
from navarch.api.model import dump, load
from navarch.cli.inspect import plan_output
from navarch.cli.inspect.preview import mute_logs
from navarch.cli.options import Context, DryRun, Kubeconfig, OnlyNamespace, on_hub
from navarch.cli.output import count, show, warn
from navarch.cli.workloads.orders import Names, list_bindings
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.identity import Obj
from navarch.planner.model.workloads import is_workload
from navarch.preview.maintenance import forecast_storing

commands = typer.Typer()

_REBALANCERS = resource_of(served.WORKLOAD_REBALANCER)
_LIFETIME_SECONDS, _HUB_TIMEOUT_SECONDS = 600, 60


@commands.command()
def rebalance(
    names: Names = None,
    everything: Annotated[bool, typer.Option("--all", help="Rebalance all that can move.")] = False,
    dry_run: DryRun = False,
    namespace: OnlyNamespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Schedule workloads afresh, as after a drain. Each old copy stays until its replacement is healthy."""
    if bool(names) == everything:
        raise NavarchError("name what to rebalance, as TYPE/NAME, or else pass --all")

    async def run(hub: Client) -> None:
        bindings = [
            b for b in await list_bindings(hub, namespace or "", names or ()) if names or _can_move(b)
        ]
        if not bindings:
            print("Nothing to rebalance.")
            return
        starts = range(0, len(bindings), MAX_WORKLOADS)
        rebalancers = [_rebalancer(bindings[start : start + MAX_WORKLOADS]) for start in starts]
        plan, _ = await forecast_storing(hub, *rebalancers)
        warn(plan.warnings)
        show(plan_output.as_text(plan, diffs=False))
        if not dry_run:
            for rebalancer in rebalancers:
                await _carry_out(hub, rebalancer)
            print(f"{count(len(bindings), 'object')} rebalanced; `navarch moves` shows what is still moving")

    mute_logs()
    on_hub(kubeconfig, context, run)


def _can_move(binding: Binding) -> bool:
    """A workload can, and so can what went along with one to a later entry of clusterAffinities."""
    return not binding.metadata.deletion_timestamp and (
        is_workload(binding.spec) or bool(binding.spec.affinity_name)
    )


def _rebalancer(bindings: Sequence[Binding]) -> Obj:
    templates = (binding.spec.resource for binding in bindings)
    workloads = [
        dump(
            WorkloadReference(
                api_version=each.api_version, kind=each.kind, namespace=each.namespace, name=each.name
            )
        )
        for each in templates
    ]
    return {
        "apiVersion": _REBALANCERS.api_version,
        "kind": _REBALANCERS.kind,
        "metadata": {"name": f"navarch-{secrets.token_hex(4)}"},
        "spec": {"workloads": workloads, "ttlSecondsAfterFinished": _LIFETIME_SECONDS},
    }


async def _carry_out(hub: Client, rebalancer: Obj) -> None:
    name, deadline = rebalancer["metadata"]["name"], time.monotonic() + _HUB_TIMEOUT_SECONDS
    stored: Obj | None = await hub.create(_REBALANCERS, rebalancer)
    while stored and not load(WorkloadRebalancer, stored).status.finish_time:
        if time.monotonic() > deadline:
            raise NavarchError(
                f"the hub has not taken up the WorkloadRebalancer {name} after {_HUB_TIMEOUT_SECONDS} s; "
                "see `navarch doctor`"
            )
        await asyncio.sleep(0.2)
        stored = await hub.get(_REBALANCERS, name)
