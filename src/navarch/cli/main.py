"""The command tree, and the one place where an error becomes a message and an exit code."""

import gc
import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_group

from navarch.cli.commands import COMMANDS
from navarch.cli.imports import import_command
from navarch.errors import NavarchError


class _LazyGroup(TyperGroup):
    """Imports only the command that is run, so that none pays for the libraries of the others."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        holder = typer.Typer(rich_markup_mode=None)
        holder.add_typer(import_command(COMMANDS[cmd_name].module).commands)
        return get_group(holder).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        summaries = [TyperCommand(name, help=entry.summary) for name, entry in COMMANDS.items()]
        TyperGroup(commands=summaries).format_commands(ctx, formatter)


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # It would be a fifth of the time that --help takes.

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
    # Caches and manifests are large and hold no cycles, so frequent collections would walk them in vain.
    gc.set_threshold(20_000, 20, 20)
    # Output is UTF-8 in any locale, as kubectl's is. Escapes would corrupt JSON and YAML.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app(prog_name="navarch")
    except NavarchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
