"""`navarch restore` and `navarch export`."""

import asyncio
import time
from typing import Annotated, Literal

import typer

from navarch.admin.restore import Phase, Restore, begin_restore, read_restore
from navarch.cli.inspect import plan_output
from navarch.cli.inspect.preview import CHANGES, ERROR, PlanFormat, errors_exit_with, mute_logs, print_plan
from navarch.cli.options import Context, Kubeconfig, MemberTimeout, Yes, on_hub
from navarch.cli.output import confirm, count, line, show, show_data, warn
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.clock import format_time, utc_now
from navarch.objects.documents import dump_yaml
from navarch.recovery import restore_plan
from navarch.recovery.export import export as export_objects
from navarch.recovery.export import left_behind
from navarch.recovery.inventory import PATIENCE, read_hub_id
from navarch.recovery.restore_plan import RestorePlan

commands = typer.Typer()
restore = typer.Typer(
    no_args_is_help=True, help="Hold all writes to members, see what is due, and release it."
)
commands.add_typer(restore, name="restore")

_POLL = 0.1


@restore.command()
def hold(
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for a leader to confirm.")] = 20,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put the hub in restore mode, whether or not its process is running."""

    async def run(hub: Client) -> Restore:
        found = await _read(hub)
        if not found.holds:
            found = await begin_restore(hub, f"{format_time(utc_now())}.{len(found.names) + 1}")
        deadline = time.monotonic() + wait
        while found.phase is Phase.REQUESTED and time.monotonic() < deadline:
            await asyncio.sleep(_POLL)
            found = await read_restore(hub)
        return found

    _print_state(on_hub(kubeconfig, context, run))


@restore.command()
def status(
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")] = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say whether a restore holds."""
    found = on_hub(kubeconfig, context, _read)
    if output == "json":
        show_data(
            {
                "holds": found.holds,
                "phase": found.phase,
                "name": found.name,
                "since": found.since,
                "cause": found.cause if found.holds else "",
            },
            output,
        )
    else:
        _print_state(found)


@restore.command()
def plan(
    full: Annotated[bool, typer.Option("--full", help="Show each new copy whole.")] = False,
    output: Annotated[PlanFormat, typer.Option("--output", "-o", help="The format.")] = PlanFormat.TEXT,
    timeout: MemberTimeout = PATIENCE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Compare the hub with what members hold. Exits 0 for no change, 1 for changes, 2 on error or a gap."""
    with errors_exit_with(ERROR):
        found = on_hub(kubeconfig, context, lambda hub: restore_plan.plan_restore(hub, timeout)).plan
        print_plan(found, output, full=full)
        if output is PlanFormat.TEXT:
            _print_unchanged(found)
        _check_reached(found, "")
    raise typer.Exit(CHANGES if found.changes else 0)


@restore.command()
def release(
    yes: Yes = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also if some members could not be compared.")
    ] = False,
    timeout: MemberTimeout = PATIENCE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the plan once more, and let the hub carry it out."""

    async def look(hub: Client) -> restore_plan.Reckoning | None:
        return await restore_plan.plan_restore(hub, timeout) if (await _read(hub)).holds else None

    mute_logs()
    if (found := on_hub(kubeconfig, context, look)) is None:
        print("No restore holds.")
        return
    warn(found.plan.warnings)
    show(plan_output.as_text(found.plan, full=False))
    _print_unchanged(found.plan)
    if not force:
        _check_reached(found.plan, "; wait for that, or pass --force")
    confirm("Release the restore?", yes=yes)
    on_hub(kubeconfig, context, lambda hub: restore_plan.release(hub, found))
    show([line(f"Restore {found.restore.name} is released.")])


@commands.command()
def export(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Print a Navarch or Karmada hub's policies and placed templates, Secrets included, for another hub."""

    async def run(hub: Client) -> None:
        objects = await export_objects(hub)
        warn(await left_behind(hub))
        print(*map(dump_yaml, objects), sep="---\n", end="")

    on_hub(kubeconfig, context, run)


async def _read(hub: Client) -> Restore:
    await read_hub_id(hub)  # Or a stray kubeconfig would pass for a hub on which nothing holds.
    return await read_restore(hub)


def _print_state(found: Restore) -> None:
    if found.phase is Phase.REQUESTED and not found.cause:
        words = (
            f"Restore {found.name} is recorded. No leader has confirmed it yet; one that starts will hold."
        )
    elif found.holds:
        words = f"Restore mode: {found.notice}. See `navarch restore plan`."
    else:
        words = "No restore holds."
    show([line(words)])


def _print_unchanged(found: RestorePlan) -> None:
    print(f"Kept in place, with at most their marks changed: {count(found.unchanged, 'object')}.")


def _check_reached(found: RestorePlan, advice: str) -> None:
    if found.unreached:
        warn(f"{name} is left out: {why}" for name, why in found.unreached.items())
        raise NavarchError(f"the plan leaves out {count(len(found.unreached), 'cluster')}{advice}")
