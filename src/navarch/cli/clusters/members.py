"""`navarch join` and `navarch unjoin`, for clusters that the hub connects to and for any that leaves."""

import asyncio
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from navarch.admin import membership
from navarch.api.conditions import CLUSTER_READY, find_condition
from navarch.cli.options import ClusterName, hub_command, parse_labels, split_commas
from navarch.kube import Client, load_kubeconfig

commands = typer.Typer()

ClusterContext = Annotated[str | None, typer.Option(help="The context to use in the member's kubeconfig.")]
Labels = Annotated[
    list[str] | None,
    typer.Option("--labels", "--label", "--cluster-labels", help="key=value, comma-separated."),
]
Provider = Annotated[str, typer.Option("--provider", "--cluster-provider", help="Who runs the cluster.")]
Region = Annotated[str, typer.Option("--region", "--cluster-region", help="Its region.")]
Zones = Annotated[
    list[str] | None, typer.Option("--zones", "--zone", "--cluster-zones", help="Its zones, comma-separated.")
]
_READY_TIMEOUT_SECONDS = 10.0


@commands.command()
@hub_command
async def join(
    hub: Client,
    name: ClusterName,
    cluster_kubeconfig: Annotated[
        Path, typer.Option(help="An admin kubeconfig of the member. It is not stored.")
    ],
    cluster_context: ClusterContext = None,
    labels: Labels = None,
    provider: Provider = "",
    region: Region = "",
    zones: Zones = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Take the place of a member of this name that is not Ready.")
    ] = False,
) -> None:
    """Add a cluster that the hub can reach."""
    request = membership.JoinRequest(
        name=name, labels=parse_labels(labels), provider=provider, region=region, zones=split_commas(zones)
    )
    async with Client(await load_kubeconfig(cluster_kubeconfig, cluster_context)) as member:
        await membership.join(hub, member, request, replacing=replace)
    print(f"cluster {name} joined{await _readiness(hub, name)}")


async def _readiness(hub: Client, name: str) -> str:
    deadline = time.monotonic() + _READY_TIMEOUT_SECONDS
    while not (cluster := await membership.get_cluster(hub, name)).ready:
        if time.monotonic() > deadline:
            ready = find_condition(cluster.status.conditions, CLUSTER_READY)
            return f", but is not Ready yet: {ready.message if ready else 'is the hub running?'}"
        await asyncio.sleep(0.2)
    return ""


@commands.command()
@hub_command
async def unjoin(
    hub: Client,
    name: ClusterName,
    purge: Annotated[
        bool, typer.Option("--purge", help="Delete the copies. By default they stay, unmanaged.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Finish even if the member does not answer.")
    ] = False,
    wait: Annotated[
        float | None,
        typer.Option(min=0, help="Seconds to wait for the member. Default: 60, or 15 with --force."),
    ] = None,
    cluster_kubeconfig: Annotated[
        Path | None, typer.Option(help="Removes the hub's accounts from a member that the hub cannot reach.")
    ] = None,
    cluster_context: ClusterContext = None,
) -> None:
    """Take a cluster out of the fleet."""
    seconds = wait if wait is not None else 15 if force else 60
    connection = await load_kubeconfig(cluster_kubeconfig, cluster_context) if cluster_kubeconfig else None
    async with Client(connection) if connection else nullcontext() as member:
        left = await membership.unjoin(hub, name, member=member, purge=purge, force=force, wait=seconds)
    print(f"cluster {name} unjoined")
    if left:
        print("It did not answer, so these are left on it, with the hub's marks:", *left, sep="\n  ")
        print("So are any service accounts of the hub, kube-system/navarch-*, and their ClusterRoles.")
