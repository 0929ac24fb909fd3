"""An explanation and the fleet's status, for a terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from navarch.cli.output import columns, count, line, some
from navarch.objects.identity import Key
from navarch.preview.explain.clusters import Explanation
from navarch.preview.explain.policies import PolicyVerdict
from navarch.views.overview import ClusterRow, ObjectRow, Overview

_FEWEST_ROWS = 3


def explanation_lines(explanation: Explanation) -> Iterator[Text]:
    title = Key("", explanation.kind, explanation.namespace, explanation.name)
    yield line((str(title), "bold"), f": {explanation.summary}")
    yield from _policies("Policies", explanation.policies)
    yield from _policies("Near misses", explanation.near_misses)
    rows = [
        [
            line(("  ✓ ", "green") if each.placed else ("  · ", "dim"), each.name) if not at else line(),
            line(reason),
        ]
        for each in explanation.clusters
        for at, reason in enumerate(each.reasons)
    ]
    yield from (line(), line(("Clusters", "bold")), *columns(rows))


def _policies(heading: str, policies: Sequence[PolicyVerdict]) -> Iterator[Text]:
    if policies:
        rows = [
            [line(("  ✓ ", "green") if each.claims else ("  · ", "dim"), each.policy), line(each.verdict)]
            for each in policies
        ]
        yield from (line(), line((heading, "bold")), *columns(rows))


def status_lines(overview: Overview, height: int | None) -> Iterator[Text]:
    """Within a height, rows are left off from the end, where those with no problem are."""
    clusters, objects = overview.clusters, overview.objects
    ready, troubled = sum(each.ready for each in clusters), sum(bool(each.problems) for each in objects)
    yield line(
        (
            f"{ready} of {count(len(clusters), 'cluster')} ready",
            "bold" if ready == len(clusters) else "bold red",
        ),
        f"; {count(len(objects), 'object')}, ",
        (f"{troubled} with problems", "bold red") if troubled else "none with problems",
    )
    if overview.restore:
        yield line((f"Restore mode: {overview.restore}. See `navarch restore plan`.", "bold red"))
    if overview.stale:
        yield line((f"Out of date: {overview.stale}", "bold red"))
    room = max(2 * _FEWEST_ROWS, height - 9) if height else len(clusters) + len(objects)
    for_clusters = min(len(clusters), max(room // 3, room - len(objects), _FEWEST_ROWS))
    cluster_rows = [_cluster_cells(each) for each in clusters[:for_clusters]]
    yield from _table("CLUSTER READY MODE VERSION NODES CPU MEMORY PROBLEMS", cluster_rows, clusters)
    object_rows = [_object_cells(each) for each in objects[: room - for_clusters]]
    yield from _table("OBJECT APPLIED HEALTHY CLUSTERS PROBLEMS", object_rows, objects)


def _table(
    headings: str, rows: list[list[Text]], everything: Sequence[ClusterRow] | Sequence[ObjectRow]
) -> Iterator[Text]:
    if everything:
        yield line()
        yield from columns([[line((each, "bold")) for each in headings.split()], *rows])
    if hidden := everything[len(rows) :]:
        troubled = sum(bool(each.problems) for each in hidden)
        yield line((f"and {len(hidden)} more, {troubled or 'none'} with problems; --all shows them", "dim"))


def _cluster_cells(row: ClusterRow) -> list[Text]:
    ready = line(("True", "green") if row.ready else ("False", "bold red"))
    facts = (line(each or "-") for each in (row.mode, row.version, row.nodes, row.cpu, row.memory))
    return [line(row.name), ready, *facts, line(("; ".join(row.problems), "red"))]


def _object_cells(row: ObjectRow) -> list[Text]:
    total = len(row.clusters)
    shares = [name if replicas is None else f"{name}={replicas}" for name, replicas in row.clusters.items()]
    shares += [f"{name} (retained)" for name in row.retained]
    tallies = (
        line((f"{each}/{total}", "" if each == total else "red")) for each in (row.applied, row.healthy)
    )
    return [line(row.title), *tallies, line(some(shares, 3) or "-"), line(("; ".join(row.problems), "red"))]
