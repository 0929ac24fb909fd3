"""`navarch up` and `navarch down`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from navarch.errors import NavarchError
from navarch.sandbox import startup
from navarch.sandbox.binaries import find_binaries, find_helm
from navarch.sandbox.credentials import AGENT
from navarch.sandbox.folder import HUB, FleetFolder, Record, create_fleet, is_vacant, locked, read_fleet
from navarch.sandbox.launch import Launch
from navarch.sandbox.processes import Process, running, stop_all
from navarch.sandbox.programs import Programs

DEFAULT_MEMBERS = 3


@dataclass(frozen=True, kw_only=True)
class FleetOptions:
    """The flags of `navarch up`. For one that is not given, the folder's record or the default holds."""

    members: int | None = None
    pull: int | None = None
    agent_args: tuple[str, ...] | None = None
    hub_args: tuple[str, ...] | None = None
    bare: bool = False
    binaries: Path | None = None


async def bring_up(folder: Path, options: FleetOptions, say: Callable[[str], None]) -> Programs:
    """Start whatever is not running, and return when all is ready."""
    with _plain_errors(folder), locked(folder):
        programs = await _with_arguments(await _prepare(folder, options), options)
        fleet = programs.fleet
        async with startup.admin_clients(fleet) as clients, Launch(fleet, say) as launch:
            await startup.start_api_servers(launch, programs, clients)
            await startup.start_controllers(launch, programs, clients)
            await startup.start_hub(launch, programs, clients)
            if not fleet.record.joined:
                await startup.join_members(launch, programs, clients)
            await startup.start_agents(launch, programs, clients)
            await startup.wait_for_members(launch, programs, clients)
            # Binaries and arguments are remembered only once they have worked.
            binaries = str(options.binaries) if options.binaries else fleet.record.binaries
            FleetFolder(folder, replace(fleet.record, binaries=binaries, joined=True)).save()
    return programs


async def take_down(folder: Path, *, purge: bool) -> bool:
    """Stop the fleet's processes, and return whether there was a fleet."""
    with _plain_errors(folder):
        if is_vacant(folder):
            return False
        with locked(folder):
            if not (fleet := read_fleet(folder)):
                raise NavarchError(f"{folder} is not a fleet's folder; nothing was stopped or deleted")
            await stop_all(running(fleet))
            fleet.hub_pid.unlink(missing_ok=True)
            if purge:
                fleet.purge()
    return True


def conflict(record: Record, options: FleetOptions, *, is_running: bool) -> str | None:
    """Why an existing fleet cannot have these options."""
    anew = "use another --dir, or delete this fleet with `navarch down --purge`"
    if options.members not in (None, record.members):
        return f"was made with --members {record.members}; {anew}"
    if options.pull not in (None, record.pull):
        return f"was made with --pull {record.pull}; {anew}"
    if options.bare and not record.bare:
        return f"was made without --bare; {anew}"
    if is_running and options.binaries and str(options.binaries) != record.binaries:
        return "is running other binaries; stop it with `navarch down` first"
    return None


async def _prepare(folder: Path, options: FleetOptions) -> Programs:
    if not (fleet := read_fleet(folder)):
        members = DEFAULT_MEMBERS if options.members is None else options.members
        if (pull := options.pull or 0) > members:
            raise NavarchError(f"--pull {pull} is more than the {members} members")
        binaries, helm = await find_binaries(options.binaries), await find_helm(options.binaries)
        return Programs(create_fleet(folder, members=members, bare=options.bare, pull=pull), binaries, helm)
    if reason := conflict(fleet.record, options, is_running=bool(running(fleet))):
        raise NavarchError(f"the fleet in {folder} {reason}")
    named = options.binaries or (Path(fleet.record.binaries) if fleet.record.binaries else None)
    return Programs(fleet, await find_binaries(named), await find_helm(named))


async def _with_arguments(programs: Programs, options: FleetOptions) -> Programs:
    """Set the hub's and the agents' arguments. What runs with others is stopped, to be started again."""
    fleet, record = programs.fleet, programs.fleet.record
    if options.agent_args is not None and options.agent_args != record.agent_args:
        await stop_all(Process(fleet, f"{name}-{AGENT}") for name in fleet.agent_members)
        record = replace(record, agent_args=options.agent_args)
    if options.hub_args is not None and options.hub_args != record.hub_args:
        await stop_all([Process(fleet, HUB)])
        record = replace(record, hub_args=options.hub_args)
    return Programs(FleetFolder(fleet.folder, record), programs.binaries, programs.helm)


@contextmanager
def _plain_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NavarchError(f"cannot use {error.filename or folder}: {error.strerror or error}") from error
