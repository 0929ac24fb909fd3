"""The command tree, and the one place where an error becomes a message and an exit code."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from navarch.cli import (
    agents,
    brake,
    dashboard,
    fleet,
    foresight,
    gateway,
    hub,
    interpret,
    maintenance,
    members,
    rollouts,
)
from navarch.errors import NavarchError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

for command in (
    fleet.demo,
    fleet.up,
    fleet.down,
    hub.hub,
    members.join,
    members.unjoin,
    interpret.interpret,
    maintenance.cordon,
    maintenance.uncordon,
    maintenance.drain,
    brake.brake,
):
    app.command()(command)
for group in (agents, gateway, foresight, rollouts, dashboard):
    app.add_typer(group.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"navarch {version('navarch')}")
        raise typer.Exit


@app.callback()
def navarch(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run one set of Kubernetes objects across many clusters."""


def main() -> None:
    try:
        app(prog_name="navarch")
    except NavarchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
