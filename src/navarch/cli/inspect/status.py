"""`navarch status`: the fleet on one screen, problems first."""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Annotated, Any, TypeVar

import typer
from msgspec.structs import replace
from rich.console import Console
from rich.live import Live
from rich.text import Text

from navarch.api.problems import PolicyProblem
from navarch.cli.inspect.services import SERVICE_HEADINGS, service_cells
from navarch.cli.options import hub_command
from navarch.cli.output import Part, TextOrData, line, show_as, table
from navarch.kube import Client
from navarch.objects.identity import Key
from navarch.objects.text import count, name_some
from navarch.views.autoscalers import AutoscalerRow, ScheduleRow
from navarch.views.clusters import ClusterRow
from navarch.views.liveness import Liveness
from navarch.views.objects import ObjectRow
from navarch.views.overview import Overview, follow_fleet, read_fleet
from navarch.views.policies import PolicyRow
from navarch.views.quotas import QuotaRow
from navarch.views.services import ServiceRow
from navarch.views.watches import open_view

R = TypeVar("R", ClusterRow, ObjectRow, PolicyRow, QuotaRow, AutoscalerRow, ScheduleRow, ServiceRow)

commands = typer.Typer()

_MIN_ROWS = 2
_LINES_AROUND_A_TABLE = 3
_REPEAT_SECONDS = 60
_ADVICE = {Liveness.DOWN: " See `navarch doctor`.", Liveness.HELD: " See `navarch restore plan`."}


@commands.command()
@hub_command
async def status(
    hub: Client,
    watch: Annotated[bool, typer.Option("-w", "--watch", help="Follow changes until interrupted.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Show every row, however many screens.")] = False,
    output: TextOrData = "text",
    namespace: Annotated[
        str, typer.Option("-n", "--namespace", help="Default: all, or for a tenant the context's.")
    ] = "",
    _: Annotated[bool, typer.Option("-A", "--all-namespaces", hidden=True)] = False,
) -> None:
    """Show clusters, objects, quotas and autoscalers, problems first. Exits 1 if the hub is dead or held."""
    hub, namespace = await open_view(hub, namespace)
    console = Console()
    fits_a_screen = console.is_terminal and not everything

    def lines(overview: Overview) -> Iterator[Text]:
        return status_lines(overview, console.height if fits_a_screen else None, namespace)

    if not watch:
        overview = await read_fleet(hub, namespace)
        show_as(output, overview, lines(overview))
        raise typer.Exit(1 if overview.stale else 0)
    async with aclosing(follow_fleet(hub, namespace)) as overviews:
        if output == "text" and fits_a_screen:
            with Live(console=console, auto_refresh=False) as screen:
                async for overview in overviews:
                    text = Text("\n", no_wrap=True, overflow="ellipsis").join(lines(overview))
                    screen.update(text, refresh=True)
        async for overview in _without_ticks(overviews):
            show_as(output, overview, lines(overview))
            print("---" if output == "yaml" else "", flush=True)


async def _without_ticks(overviews: AsyncIterator[Overview]) -> AsyncIterator[Overview]:
    """Passes on an overview in which only the age has changed once a minute, so as not to flood a log."""
    last, due = None, 0.0
    async for overview in overviews:
        hub = overview.hub and replace(overview.hub, as_of=None, age_seconds=None)
        gist = replace(overview, hub=hub, stale=""), bool(overview.stale)
        if gist != last or time.monotonic() > due:
            last, due = gist, time.monotonic() + _REPEAT_SECONDS
            yield overview


def status_lines(overview: Overview, height: int | None, namespace: str = "") -> Iterator[Text]:
    """The fleet's tables. To fit a `height`, the last rows are dropped, since problems come first."""
    notices = list(_notices(overview))
    tables: tuple[tuple[str, Sequence[Any], Callable[[Any], list[Part]]], ...] = (
        ("CLUSTER READY MODE VERSION NODES CPU MEMORY PROBLEMS", overview.clusters, _cluster_cells),
        ("OBJECT APPLIED HEALTHY CLUSTERS PROBLEMS", overview.objects, _object_cells),
        ("POLICY PROBLEMS", overview.policies, _policy_cells),
        ("QUOTA USED PROBLEMS", overview.quotas, _quota_cells),
        ("AUTOSCALER TARGET REPLICAS METRICS PROBLEMS", overview.autoscalers, _autoscaler_cells),
        ("SCHEDULE TARGET NEXT PROBLEMS", overview.schedules, _schedule_cells),
        (SERVICE_HEADINGS, overview.services, service_cells),
    )
    room = [len(rows) for _, rows, _ in tables]
    if height:
        room = _shares(room, height - len(notices) - 2 - _LINES_AROUND_A_TABLE * sum(map(bool, room)))
    body = [_summary(overview, namespace)]
    for (headings, rows, cells), shown in zip(tables, room, strict=True):
        body += _table(headings, rows, cells, shown)
    yield from notices
    yield from (Text(text.plain, "dim") for text in body) if overview.stale else body


def _table(headings: str, rows: Sequence[R], cells: Callable[[R], list[Part]], room: int) -> Iterator[Text]:
    if rows:
        yield line()
        yield from table(map(cells, rows[:room]), headings.split())
    if hidden := rows[room:]:
        troubled = sum(bool(row.problems) for row in hidden)
        yield line((f"and {len(hidden)} more, {troubled or 'none'} with problems; --all shows them", "dim"))


def _shares(sizes: Sequence[int], room: int) -> list[int]:
    """Divides the room evenly among tables, and passes what a short one leaves on to the longer."""
    shares = [0] * len(sizes)
    for place, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], max(_MIN_ROWS, room // (len(sizes) - place)))
        room -= shares[index]
    return shares


def _notices(overview: Overview) -> Iterator[Text]:
    state = overview.hub.state if overview.hub else None
    if overview.stale:
        yield line((f"Out of date: {overview.stale}.{_ADVICE.get(state, '') if state else ''}", "bold red"))
    if overview.restore and state is not Liveness.HELD:
        yield line((f"Restore mode: {overview.restore}. See `navarch restore plan`.", "bold red"))
    if overview.services_unknown and not overview.stale:
        yield line((f"Warning: {overview.services_unknown}", "yellow"))
    if overview.withheld:
        yield line((f"Not shown, since you may not list them: {', '.join(overview.withheld)}", "yellow"))


def _summary(overview: Overview, namespace: str) -> Text:
    clusters, objects = overview.clusters, overview.objects
    ready, troubled = sum(row.ready for row in clusters), sum(bool(row.problems) for row in objects)
    parts: list[Part] = ["Last known: "] if overview.stale else []
    if clusters or not (overview.stale or "clusters" in overview.withheld):
        style = "bold" if ready == len(clusters) else "bold red"
        parts += [(f"{ready} of {count(len(clusters), 'cluster')} ready", style), "; "]
    parts.append(count(len(objects), "object") + (f" in {namespace}, " if namespace else ", "))
    parts.append((f"{troubled} with problems", "bold red") if troubled else "none with problems")
    if busy := sum(bool(row.progress and not row.problems) for row in objects):
        parts += [", ", (f"{busy} in progress", "cyan")]
    if faulty := len(overview.policies) + sum(bool(row.problems) for row in overview.quotas):
        parts += ["; ", (f"{faulty} {'policy' if faulty == 1 else 'policies'} with problems", "bold red")]
    if failing := sum(
        bool(row.problems) for rows in (overview.autoscalers, overview.schedules) for row in rows
    ):
        parts += ["; ", (f"{count(failing, 'autoscaler')} with problems", "bold red")]
    if cut := sum(bool(row.problems) for row in overview.services):
        parts += ["; ", (f"{count(cut, 'shared Service')} with problems", "bold red")]
    return line(*parts)


def _cluster_cells(row: ClusterRow) -> list[Part]:
    ready = ("True", "green") if row.ready else ("False", "bold red")
    facts = (fact or "-" for fact in (row.mode, row.version, row.nodes, row.cpu, row.memory))
    return [row.name, ready, *facts, ("; ".join(row.problems), "red")]


def _object_cells(row: ObjectRow) -> list[Part]:
    total, style = len(row.clusters), "red" if row.problems else "cyan" if row.progress else ""
    shares = [name if replicas is None else f"{name}={replicas}" for name, replicas in row.clusters.items()]
    shares += [f"{name} (retained)" for name in row.retained]
    tallies = ((f"{tally}/{total}", "" if tally == total else style) for tally in (row.applied, row.healthy))
    account = "; ".join(row.problems) or (f"none yet: {'; '.join(row.progress)}" if row.progress else "")
    return [_title(row), *tallies, name_some(shares, 3) or "-", (account, style)]


def _policy_cells(row: PolicyRow) -> list[Part]:
    return [_title(row), (_joined(row.problems), "red")]


def _quota_cells(row: QuotaRow) -> list[Part]:
    full = row.shortage and f"used up ({row.shortage})"
    account = "; ".join(filter(None, (_joined(row.problems), full)))
    used = ", ".join(map(str, row.overall)) or "-"
    return [f"{row.namespace}/{row.name}", used, (account, "red" if row.problems else "yellow")]


def _autoscaler_cells(row: AutoscalerRow) -> list[Part]:
    replicas = f"{'?' if row.replicas is None else row.replicas} ({row.min_replicas}-{row.max_replicas})"
    account = (_joined(row.problems), "red") if row.problems else (row.note and f"none: {row.note}", "cyan")
    return [f"{row.namespace}/{row.name}", row.target, replicas, ", ".join(map(str, row.metrics)), account]


def _schedule_cells(row: ScheduleRow) -> list[Part]:
    return [f"{row.namespace}/{row.name}", row.target, row.next or "-", (_joined(row.problems), "red")]


def _title(row: ObjectRow | PolicyRow) -> str:
    return str(Key("", row.kind, row.namespace, row.name))


def _joined(problems: Sequence[PolicyProblem]) -> str:
    return "; ".join(f"{problem.reason}: {problem.message}" for problem in problems)
