"""`navarch rebalance`: creates WorkloadRebalancers, and waits for the hub to carry them out."""

import asyncio
import secrets
import time
from collections.abc import Sequence

import typer

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.rebalancers import MAX_WORKLOADS, WorkloadRebalancer
from navarch.api.model import dump, load
from navarch.cli.bindings import read_bindings
from navarch.cli.inspect.plan_output import print_plan
from navarch.cli.liveness import relying_on_hub
from navarch.cli.options import DryRun, Everything, Names, OnlyNamespace, hub_command, require_names_or_all
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.identity import Obj
from navarch.objects.pointers import pick
from navarch.objects.text import count
from navarch.planner.model.workloads import is_workload
from navarch.preview.plan import plan_storing

commands = typer.Typer()

_REBALANCERS = resource_of(served.WORKLOAD_REBALANCER)
_LIFETIME_SECONDS, _HUB_TIMEOUT_SECONDS = 600, 60


@commands.command()
@hub_command
async def rebalance(
    hub: Client,
    names: Names = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    namespace: OnlyNamespace = None,
) -> None:
    """Schedule workloads afresh, as after a drain. Each old copy stays until its replacement is healthy."""
    require_names_or_all("rebalance", names, everything)
    stored = await read_bindings(hub, namespace, names)
    bindings = [binding for binding in stored if names or _can_move(binding)]
    if not bindings:
        print("Nothing to rebalance.")
        return
    starts = range(0, len(bindings), MAX_WORKLOADS)
    rebalancers = [_rebalancer(bindings[start : start + MAX_WORKLOADS]) for start in starts]
    plan, _ = await plan_storing(hub, *rebalancers)
    print_plan(plan, diffs=False)
    if not dry_run:
        async with relying_on_hub(hub):
            for rebalancer in rebalancers:
                await _create_and_wait(hub, rebalancer)
        print(f"{count(len(bindings), 'object')} rebalanced; `navarch moves` shows what is still moving")


def _can_move(binding: Binding) -> bool:
    """Whether it is a workload, or something that followed one to a later entry of clusterAffinities."""
    spec = binding.spec
    return not binding.metadata.deletion_timestamp and (is_workload(spec) or bool(spec.affinity_name))


def _rebalancer(bindings: Sequence[Binding]) -> Obj:
    templates = (dump(binding.spec.resource) for binding in bindings)
    workloads = [pick(template, "apiVersion", "kind", "namespace", "name") for template in templates]
    return {
        "apiVersion": _REBALANCERS.api_version,
        "kind": _REBALANCERS.kind,
        "metadata": {"name": f"navarch-{secrets.token_hex(4)}"},
        "spec": {"workloads": workloads, "ttlSecondsAfterFinished": _LIFETIME_SECONDS},
    }


async def _create_and_wait(hub: Client, rebalancer: Obj) -> None:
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
