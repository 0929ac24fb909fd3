"""The command tree, and the one place where an error becomes a message and an exit code."""

import gc
import importlib
import io
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from navarch.errors import NavarchError

_MODULES = (
    ("programs.fleet", ("demo", "up", "down")),
    ("programs.hub", ("hub",)),
    ("clusters.members", ("join", "unjoin")),
    ("programs.agent", ("agent",)),
    ("clusters.join_requests", ("token", "requests", "approve", "deny")),
    ("clusters.maintenance", ("cordon", "uncordon", "drain")),
    ("workloads.rebalance", ("rebalance",)),
    ("workloads.orders", ("moves", "retained")),
    ("workloads.wrap", ("wrap",)),
    ("workloads.promote", ("promote",)),
    ("inspect.plan", ("plan",)),
    ("inspect.explain", ("explain", "render")),
    ("inspect.status", ("status",)),
    ("workloads.rollouts", ("rollout",)),
    ("workloads.orders", ("brake",)),
    ("inspect.doctor", ("doctor",)),
    ("workloads.restore", ("restore", "export")),
    ("workloads.orphans", ("orphans",)),
    ("live.get", ("get", "events")),
    ("live.describe", ("describe",)),
    ("live.top", ("top",)),
    ("live.logs", ("logs",)),
    ("live.execute", ("exec",)),
    ("clusters.access", ("kubeconfig", "credential")),
    ("programs.dashboard", ("ui",)),
    ("inspect.interpret", ("interpret",)),
    ("programs.chart", ("chart",)),
)
_MODULE_OF = {name: module for module, names in _MODULES for name in names}


class _LazyGroup(TyperGroup):
    """Imports only the command that is run, so that none pays for the libraries of the others."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _MODULE_OF:
            return None
        module = importlib.import_module(f"navarch.cli.{_MODULE_OF[cmd_name]}")
        holder = typer.Typer(rich_markup_mode=None)
        holder.add_typer(module.commands)
        return get_group(holder).commands[cmd_name]


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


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


def _import_structlog_alone() -> None:
    """structlog would import Rich and Pygments for tracebacks that are never used, at 3 MiB and 0.1 s."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]


def main() -> None:
    # Caches and manifests are large and hold no cycles, so frequent collections would walk them in vain.
    gc.set_threshold(20_000, 20, 20)
    # Output is UTF-8 in any locale, as kubectl's is. Escapes would corrupt JSON and YAML.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    _import_structlog_alone()
    try:
        app(prog_name="navarch")
    except NavarchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
