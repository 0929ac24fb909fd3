"""Builds the dashboard's panel for one object, reading the hub on each request."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import TypeVar

import msgspec

from navarch.admin.discovery import binding_resource
from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.documents import dump_yaml
from navarch.objects.identity import Key, Obj
from navarch.preview.diffs import diff, masked, without_marks
from navarch.preview.explain import explain, read_copies
from navarch.views.copies import CellState, cells_of
from navarch.views.findings import findings_of
from navarch.web.server import View

T = TypeVar("T", bound=Hashable)

_MAX_LINES, _MAX_LINE_LENGTH = 1000, 1000


def views_of(client: Client) -> dict[str, View]:
    return {
        "status": partial(_status, client),
        "explanation": partial(_explanation, client),
        "copies": partial(_copies, client),
    }


async def _status(client: Client, row: str, key: Key) -> Obj:
    stored = await client.get(binding_resource(key.namespace), row.partition("/")[2], key.namespace)
    if stored is None:
        raise NavarchError(f"the hub no longer has a binding for {key}")
    return status_of(load(Binding, stored))


def status_of(binding: Binding) -> Obj:
    cells = cells_of(binding)
    groups = _group_equal(cells)
    worst_first = sorted(groups, key=lambda cell: (list(CellState).index(cell.state), not cell.drift))
    return {
        "findings": findings_of(binding, cells),
        "rollout": binding.status.rollout,
        "copies": [{"clusters": groups[cell], "cell": cell} for cell in worst_first],
    }


async def _explanation(client: Client, _: str, key: Key) -> Obj:
    found = await explain(client, key)
    verdicts = {cluster.name: (cluster.placed, tuple(cluster.reasons)) for cluster in found.clusters}
    groups = _group_equal(verdicts)
    return {
        "summary": found.summary,
        "warnings": found.warnings,
        "policies": found.policies + found.near_misses,
        "verdicts": [
            {"clusters": groups[placed, reasons], "placed": placed, "reasons": reasons}
            for placed, reasons in sorted(groups, key=lambda verdict: not verdict[0])
        ],
    }


async def _copies(client: Client, _: str, key: Key) -> list[Obj]:
    return variants_of((await read_copies(client, key)).manifests)


def variants_of(copies: Mapping[str, Obj]) -> list[Obj]:
    """Groups equal copies, and gives the commonest in full, and each other as a diff from it.

    Secrets are masked after they are compared, or all would look alike.
    """
    forms = {name: msgspec.json.encode(without_marks(copy), order="sorted") for name, copy in copies.items()}
    if not (groups := sorted(_group_equal(forms).values(), key=len, reverse=True)):
        return []
    base, *others = (copies[clusters[0]] for clusters in groups)
    texts = [dump_yaml(masked(without_marks(base))), *(diff(base, other) for other in others)]
    return [
        {"clusters": clusters, "lines": _lines(text)} for clusters, text in zip(groups, texts, strict=True)
    ]


def _lines(text: str) -> list[str]:
    lines = text.removesuffix("\n").split("\n")
    shown = [line[:_MAX_LINE_LENGTH] + "…" * (len(line) > _MAX_LINE_LENGTH) for line in lines[:_MAX_LINES]]
    if rest := len(lines) - len(shown):
        shown.append(f"… {rest} more lines; navarch render prints the whole copy")
    return shown


def _group_equal(by_cluster: Mapping[str, T]) -> dict[T, list[str]]:
    groups: dict[T, list[str]] = {}
    for cluster, value in by_cluster.items():
        groups.setdefault(value, []).append(cluster)
    return groups
