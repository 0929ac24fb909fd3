"""`navarch explain`, `render` and `status`: what is placed where, and why."""

from collections.abc import Iterator, Sequence
from contextlib import aclosing
from typing import Annotated

import typer
from rich.console import Console
from rich.live import Live
from rich.text import Text

from navarch.cli.options import Namespace, Template, hub_command, template_key
from navarch.cli.output import ManifestFormat, Part, TextOrData, count, line, show_as, show_data, table, warn
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.identity import Key
from navarch.objects.text import name_some
from navarch.preview.diffs import masked
from navarch.preview.explain import Explanation, explain, read_copies
from navarch.views.clusters import ClusterRow
from navarch.views.overview import ObjectRow, Overview, follow_fleet, read_fleet

commands = typer.Typer()

_MIN_ROWS = 3


@commands.command("explain")
@hub_command
async def print_explanation(
    hub: Client, template: Template, output: TextOrData = "text", namespace: Namespace = ""
) -> None:
    """Say which policies claim an object, and why it is or is not on each cluster."""
    explanation = await explain(hub, await template_key(hub, template, namespace))
    warn(explanation.warnings)
    show_as(output, explanation, explanation_lines(explanation))


@commands.command()
@hub_command
async def render(
    hub: Client,
    template: Template,
    cluster: Annotated[str, typer.Option(help="The cluster whose copy to print.")],
    show_secrets: Annotated[bool, typer.Option("--show-secrets", help="Do not mask Secret values.")] = False,
    output: ManifestFormat = "yaml",
    namespace: Namespace = "",
) -> None:
    """Print the exact copy of an object that a cluster is sent."""
    key = await template_key(hub, template, namespace)
    copies = await read_copies(hub, key)
    if cluster not in copies.clusters:
        known = name_some(copies.clusters, 8) or "none"
        raise NavarchError(f"the fleet has no cluster {cluster}, only {known}")
    held = copies.held.get(cluster)
    if cluster not in copies.manifests:
        why = f"its copy is held: {held}" if held else "it is not placed there; `navarch explain` says why"
        raise NavarchError(f"{key} is not being sent to {cluster}: {why}")
    warn([*copies.warnings, *([f"this copy is not being sent at present: {held}"] if held else [])])
    copy = copies.manifests[cluster]
    first = {name: copy[name] for name in ("apiVersion", "kind", "metadata")}
    show_data(first | copy if show_secrets else masked(first | copy), output)


@commands.command()
@hub_command
async def status(
    hub: Client,
    watch: Annotated[bool, typer.Option("-w", "--watch", help="Follow changes until interrupted.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Show every row, however many screens.")] = False,
    output: TextOrData = "text",
    namespace: Annotated[str, typer.Option("-n", "--namespace", help="Default: all namespaces.")] = "",
    _: Annotated[bool, typer.Option("-A", "--all-namespaces", hidden=True)] = False,
) -> None:
    """Show the clusters and the placed objects, problems first."""
    console = Console()
    fits_a_screen = console.is_terminal and not everything

    def print_once(overview: Overview) -> None:
        show_as(output, overview, status_lines(overview, console.height if fits_a_screen else None))

    if not watch:
        print_once(await read_fleet(hub, namespace))
        return
    async with aclosing(follow_fleet(hub, namespace)) as overviews:
        if output == "text" and fits_a_screen:
            with Live(console=console, auto_refresh=False) as screen:
                async for overview in overviews:
                    lines = status_lines(overview, console.height)
                    screen.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)
        async for overview in overviews:
            print_once(overview)
            print("---" if output == "yaml" else "", flush=True)


def explanation_lines(explanation: Explanation) -> Iterator[Text]:
    title = Key("", explanation.kind, explanation.namespace, explanation.name)
    yield line((str(title), "bold"), f": {explanation.summary}")
    for heading, policies in (("Policies", explanation.policies), ("Near misses", explanation.near_misses)):
        if policies:
            yield from (line(), line((heading, "bold")))
            yield from table([_ticked(policy.policy, policy.claims), policy.verdict] for policy in policies)
    yield from (line(), line(("Clusters", "bold")))
    yield from table(
        ["" if index else _ticked(cluster.name, cluster.placed), reason]
        for cluster in explanation.clusters
        for index, reason in enumerate(cluster.reasons)
    )


def _ticked(name: str, is_chosen: bool) -> Part:
    return (f"  ✓ {name}", "green") if is_chosen else f"  · {name}"


def status_lines(overview: Overview, height: int | None) -> Iterator[Text]:
    """The fleet's tables. To fit a `height`, the last rows are dropped, since problems come first."""
    clusters, objects = overview.clusters, overview.objects
    ready, troubled = sum(row.ready for row in clusters), sum(bool(row.problems) for row in objects)
    style = "bold" if ready == len(clusters) else "bold red"
    yield line(
        (f"{ready} of {count(len(clusters), 'cluster')} ready", style),
        f"; {count(len(objects), 'object')}, ",
        (f"{troubled} with problems", "bold red") if troubled else "none with problems",
    )
    if overview.restore:
        yield line((f"Restore mode: {overview.restore}. See `navarch restore plan`.", "bold red"))
    if overview.stale:
        yield line((f"Out of date: {overview.stale}", "bold red"))
    room = max(2 * _MIN_ROWS, height - 9) if height else len(clusters) + len(objects)
    for_clusters = min(len(clusters), max(room // 3, room - len(objects), _MIN_ROWS))
    cluster_rows = [_cluster_cells(row) for row in clusters[:for_clusters]]
    yield from _table("CLUSTER READY MODE VERSION NODES CPU MEMORY PROBLEMS", cluster_rows, clusters)
    object_rows = [_object_cells(row) for row in objects[: room - for_clusters]]
    yield from _table("OBJECT APPLIED HEALTHY CLUSTERS PROBLEMS", object_rows, objects)


def _table(
    headings: str, rows: list[list[Part]], everything: Sequence[ClusterRow] | Sequence[ObjectRow]
) -> Iterator[Text]:
    if everything:
        yield line()
        yield from table(rows, headings.split())
    if hidden := everything[len(rows) :]:
        troubled = sum(bool(row.problems) for row in hidden)
        yield line((f"and {len(hidden)} more, {troubled or 'none'} with problems; --all shows them", "dim"))


def _cluster_cells(row: ClusterRow) -> list[Part]:
    ready = ("True", "green") if row.ready else ("False", "bold red")
    facts = (fact or "-" for fact in (row.mode, row.version, row.nodes, row.cpu, row.memory))
    return [row.name, ready, *facts, ("; ".join(row.problems), "red")]


def _object_cells(row: ObjectRow) -> list[Part]:
    total = len(row.clusters)
    shares = [name if replicas is None else f"{name}={replicas}" for name, replicas in row.clusters.items()]
    shares += [f"{name} (retained)" for name in row.retained]
    tallies = ((f"{tally}/{total}", "" if tally == total else "red") for tally in (row.applied, row.healthy))
    title = Key("", row.kind, row.namespace, row.name)
    return [str(title), *tallies, name_some(shares, 3) or "-", ("; ".join(row.problems), "red")]
