"""Formats the output of `navarch explain` and `navarch status` for a terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from navarch.cli.output import Part, count, line, table
from navarch.objects.identity import Key
from navarch.objects.text import name_some
from navarch.preview.explain import Explanation
from navarch.views.clusters import ClusterRow
from navarch.views.overview import ObjectRow, Overview

_MIN_ROWS = 3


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
    return [row.title, *tallies, name_some(shares, 3) or "-", ("; ".join(row.problems), "red")]
