"""What the page shows of one object, read from the hub when it is asked for."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import TypeVar

import msgspec

from navarch.admin.discovery import resource_of
from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from navarch.api.served import CLUSTER_RESOURCE_BINDING, RESOURCE_BINDING
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.documents import dump_yaml
from navarch.objects.identity import Key, Obj
from navarch.preview.diffs import diff, masked, substance
from navarch.preview.explain.clusters import explain
from navarch.preview.render import read_copies
from navarch.views.copies import State, cells_of
from navarch.views.findings import findings_of
from navarch.web.server import View

T = TypeVar("T", bound=Hashable)

_MOST_LINES, _LONGEST_LINE = 1000, 1000


def views_of(client: Client) -> dict[str, View]:
    return {
        "status": partial(_status, client),
        "explanation": partial(_explanation, client),
        "copies": partial(_copies, client),
    }


async def _status(client: Client, row: str, key: Key) -> Obj:
    kind = RESOURCE_BINDING if key.namespace else CLUSTER_RESOURCE_BINDING
    stored = await client.get(resource_of(kind), row.partition("/")[2], key.namespace)
    if stored is None:
        raise NavarchError(f"the hub no longer has a binding for {key}")
    return status_of(load(Binding, stored))


def status_of(binding: Binding) -> Obj:
    cells = cells_of(binding)
    groups = _alike(cells)
    worst_first = sorted(groups, key=lambda cell: (list(State).index(cell.state), not cell.drift))
    return {
        "findings": findings_of(binding, cells),
        "rollout": binding.status.rollout,
        "copies": [{"clusters": groups[cell], "cell": cell} for cell in worst_first],
    }


async def _explanation(client: Client, _: str, key: Key) -> Obj:
    found = await explain(client, key)
    groups = _alike({each.name: (each.placed, tuple(each.reasons)) for each in found.clusters})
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
    """Equal copies grouped: the commonest in full, and each other as a diff from it.

    Secrets are masked after they are compared, or all would look alike.
    """
    forms = {name: msgspec.json.encode(substance(copy), order="sorted") for name, copy in copies.items()}
    if not (groups := sorted(_alike(forms).values(), key=len, reverse=True)):
        return []
    base, *others = (copies[clusters[0]] for clusters in groups)
    texts = [dump_yaml(masked(substance(base))), *(diff(base, other) for other in others)]
    return [{"clusters": each, "lines": _lines(text)} for each, text in zip(groups, texts, strict=True)]


def _lines(text: str) -> list[str]:
    lines = text.removesuffix("\n").split("\n")
    shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines]
    if len(shown) > _MOST_LINES:
        shown[_MOST_LINES:] = [
            f"… {len(shown) - _MOST_LINES} more lines; navarch render prints the whole copy"
        ]
    return shown


def _alike(by_cluster: Mapping[str, T]) -> dict[T, list[str]]:
    groups: dict[T, list[str]] = {}
    for cluster, value in by_cluster.items():
        groups.setdefault(value, []).append(cluster)
    return groups
