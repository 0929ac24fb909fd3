"""`navarch restore` and `navarch export`."""

import asyncio
import time
from typing import Annotated

import typer

from navarch.admin.restore import Phase, Restore, begin_restore, read_restore
from navarch.cli.inspect.plan_output import EXIT_CHANGES, EXIT_ERROR, print_plan
from navarch.cli.options import Context, Full, Kubeconfig, MemberTimeout, Yes, hub_command, on_hub
from navarch.cli.output import PlanFormat, TextOrJson, confirm, errors_exit_with, line, show, show_data, warn
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.clock import format_time, utc_now
from navarch.objects.documents import dump_yaml
from navarch.objects.text import count
from navarch.recovery import restore_plan
from navarch.recovery.export import export_objects, left_behind
from navarch.recovery.inventory import LIST_TIMEOUT_SECONDS, read_hub_id
from navarch.recovery.restore_plan import RestorePlan

commands = typer.Typer()
restore = typer.Typer(no_args_is_help=True, help="Hold, review and release writes to members.")
commands.add_typer(restore, name="restore")

_POLL_SECONDS = 0.1


@restore.command()
@hub_command
async def hold(
    hub: Client,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for a leader to confirm.")] = 20,
) -> None:
    """Put the hub in restore mode, whether or not its process is running."""
    found = await _read(hub)
    if not found.holds:
        found = await begin_restore(hub, f"{format_time(utc_now())}.{len(found.names) + 1}")
    deadline = time.monotonic() + wait
    while found.phase is Phase.REQUESTED and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
        found = await read_restore(hub)
    _print_state(found)


@restore.command()
@hub_command
async def status(hub: Client, output: TextOrJson = "text") -> None:
    """Show whether the hub is in restore mode."""
    found = await _read(hub)
    if output == "json":
        state = {"holds": found.holds, "phase": found.phase, "name": found.name, "since": found.since}
        show_data(state | {"cause": found.cause if found.holds else ""}, output)
    else:
        _print_state(found)


@restore.command()
def plan(
    full: Full = False,
    output: PlanFormat = "text",
    timeout: MemberTimeout = LIST_TIMEOUT_SECONDS,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Compare the hub with what members hold. Exits 0 for no change, 1 for changes, 2 on error or a gap."""
    with errors_exit_with(EXIT_ERROR):
        found = on_hub(kubeconfig, context, lambda hub: restore_plan.plan_restore(hub, timeout)).plan
        _print_plan(found, output, full=full)
        _check_reached(found, "")
    raise typer.Exit(EXIT_CHANGES if found.changes else 0)


@restore.command()
def release(
    yes: Yes = False,
    force: Annotated[bool, typer.Option("--force", help="Even if members are unreachable.")] = False,
    timeout: MemberTimeout = LIST_TIMEOUT_SECONDS,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the plan once more, and let the hub carry it out."""

    async def plan_if_held(hub: Client) -> restore_plan.PlannedRestore | None:
        return await restore_plan.plan_restore(hub, timeout) if (await _read(hub)).holds else None

    if (found := on_hub(kubeconfig, context, plan_if_held)) is None:
        print("No restore holds.")
        return
    _print_plan(found.plan)
    if not force:
        _check_reached(found.plan, "; wait for that, or pass --force")
    confirm("Release the restore?", yes=yes)
    on_hub(kubeconfig, context, lambda hub: restore_plan.release(hub, found))
    show([line(f"Restore {found.restore.name} is released.")])


@commands.command()
@hub_command
async def export(hub: Client) -> None:
    """Print a Navarch or Karmada hub's policies and placed templates, Secrets included, for another hub."""
    objects = await export_objects(hub)
    warn(await left_behind(hub))
    print(*map(dump_yaml, objects), sep="---\n", end="")


async def _read(hub: Client) -> Restore:
    await read_hub_id(hub)  # Or any cluster would pass for a hub that is not in restore mode.
    return await read_restore(hub)


def _print_state(found: Restore) -> None:
    if found.phase is Phase.REQUESTED and not found.cause:
        text = f"Restore {found.name} is recorded. No leader has confirmed it yet; one that starts will hold."
    elif found.holds:
        text = f"Restore mode: {found.notice}. See `navarch restore plan`."
    else:
        text = "No restore holds."
    show([line(text)])


def _print_plan(found: RestorePlan, output: PlanFormat = "text", *, full: bool = False) -> None:
    print_plan(found, output, full=full)
    if output == "text":
        print(f"Kept in place, with at most their marks changed: {count(found.unchanged, 'object')}.")


def _check_reached(found: RestorePlan, advice: str) -> None:
    if found.unreached:
        warn(f"{name} is left out: {why}" for name, why in found.unreached.items())
        raise NavarchError(f"the plan leaves out {count(len(found.unreached), 'cluster')}{advice}")
