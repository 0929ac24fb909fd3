"""`navarch up`, `down` and `demo`. The sandbox is imported late: no other command needs its libraries."""

import asyncio
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from platformdirs import user_state_path

from navarch.cli.interrupts import until_interrupted

if TYPE_CHECKING:
    from navarch.sandbox.programs import Programs

commands = typer.Typer()

T = TypeVar("T")

_MAX_MEMBERS = 100
DEFAULT_FOLDER = user_state_path("navarch") / "fleet"

Folder = Annotated[Path, typer.Option("--dir", resolve_path=True, help="The fleet's folder.")]
Binaries = Annotated[
    Path | None,
    typer.Option(
        envvar="NAVARCH_BINARIES",
        resolve_path=True,
        help="A folder with etcd, kube-apiserver, kube-controller-manager, kube-scheduler and kubectl. "
        "Default: install them from conda-forge.",
    ),
]


@commands.command()
def up(
    folder: Folder = DEFAULT_FOLDER,
    members: Annotated[
        int | None,
        typer.Option(min=0, max=_MAX_MEMBERS, help="How many members a new fleet has. Default: 3."),
    ] = None,
    pull: Annotated[
        int | None,
        typer.Option(min=0, help="How many of them, from the last, join through an agent. Default: 0."),
    ] = None,
    agent_args: Annotated[
        list[str] | None,
        typer.Option("--agent-arg", help="An argument for each agent. New ones restart the agents."),
    ] = None,
    hub_args: Annotated[
        list[str] | None,
        typer.Option("--hub-arg", help="An argument for the hub. New ones restart the hub."),
    ] = None,
    bare: Annotated[
        bool, typer.Option("--bare", help="Members run no workload controllers or scheduler.")
    ] = False,
    binaries: Binaries = None,
) -> None:
    """Start a local fleet, or whichever of its processes are not running.

    The control planes are real. The nodes are simulated, so no container runs.
    """
    from navarch.sandbox.lifecycle import FleetOptions, bring_up

    for_agents, for_hub = (tuple(filter(None, given)) if given else None for given in (agent_args, hub_args))
    options = FleetOptions(
        members=members, pull=pull, agent_args=for_agents, hub_args=for_hub, bare=bare, binaries=binaries
    )
    _describe(_run(bring_up(folder, options, typer.echo)))


@commands.command()
def down(
    folder: Folder = DEFAULT_FOLDER,
    purge: Annotated[bool, typer.Option("--purge", help="Also delete the fleet's data.")] = False,
) -> None:
    """Stop a local fleet."""
    from navarch.sandbox.lifecycle import take_down

    if not _run(take_down(folder, purge=purge)):
        typer.echo(f"There is no fleet in {folder}.")
    elif purge:
        typer.echo(f"Stopped and deleted the fleet in {folder}.")
    else:
        typer.echo(f"Stopped the fleet in {folder}. Its data is kept for the next `navarch up`.")


@commands.command()
def demo(folder: Folder = DEFAULT_FOLDER, binaries: Binaries = None) -> None:
    """Start a local fleet, spread an application over it, and watch a deleted copy come back."""
    from navarch.sandbox.demo import next_steps, run_demo, stop_command
    from navarch.sandbox.folder import RECORD_NAME
    from navarch.sandbox.lifecycle import FleetOptions, bring_up

    pull = None if (folder / RECORD_NAME).exists() else 1
    programs = _run(bring_up(folder, FleetOptions(pull=pull, binaries=binaries), typer.echo))
    _describe(programs)
    _run(run_demo(programs.fleet, typer.echo))
    typer.echo("\n   ".join(["\n3. The fleet is still running. Try these next:", *next_steps(programs)]))
    typer.echo(f"\nStop it with: {stop_command(folder)}")


def _describe(programs: "Programs") -> None:
    fleet = programs.fleet
    typer.echo("The fleet is ready. Its control planes are real; its nodes are simulated: no container runs.")
    for cluster in fleet.clusters:
        agent = "  (dials the hub through an agent)" if cluster in fleet.agent_members else ""
        typer.echo(f"   {cluster:<9} {fleet.kubeconfig(cluster)}{agent}")
    typer.echo(f"   {'kubectl':<9} {programs.binaries / 'kubectl'}")
    lacking = "not found, so no HelmChart can be installed; see https://helm.sh/docs/intro/install/"
    typer.echo(f"   {'helm':<9} {programs.helm or lacking}")


def _run(work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run(until_interrupted(work))
