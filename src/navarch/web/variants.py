"""Compares a template's copies for the dashboard's panel."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from navarch.objects.identity import Obj
from navarch.preview.diffs.objects import diff, without_marks
from navarch.preview.diffs.yaml_lines import yaml_lines
from navarch.preview.render import Copies
from navarch.views.copies import Cell, CellState

_MAX_LINES, _MAX_LINE_LENGTH = 1000, 1000


class Variant(msgspec.Struct, frozen=True):
    """The clusters whose copies are alike."""

    clusters: list[str]
    role: Literal["base", "differs", "held"]
    lines: list[str]
    """The base's manifest, or a diff from it."""
    note: str = ""
    """Why these clusters do not hold what the hub renders for them."""


def variants_of(copies: Copies, cells: Mapping[str, Cell]) -> list[Variant]:
    """Groups equal copies, and gives the one nearest to the template in full, and the others as diffs.

    Secrets are masked after they are compared, or all would look alike.
    """
    sent: dict[tuple[bytes, str], list[str]] = {}
    held: dict[str, list[str]] = {}
    for name in sorted(copies.manifests.keys() | (copies.held.keys() & cells.keys())):
        cell = cells.get(name, Cell(CellState.PENDING))
        if name not in copies.manifests or (name in copies.held and cell.behind):
            held.setdefault(f"it stays as it was last sent: {copies.held[name]}", []).append(name)
        else:
            form = msgspec.json.encode(without_marks(copies.manifests[name]), order="sorted")
            sent.setdefault((form, _note(cell)), []).append(name)
    role: Literal["differs", "held"] = "differs" if sent else "held"
    return [*_compared(copies, sent), *(Variant(names, role, [], note) for note, names in held.items())]


def _note(cell: Cell) -> str:
    if cell.state is CellState.FAILED:
        return "the cluster has not taken this copy"
    return f"changed on the cluster: `{', '.join(cell.drift)}`" if cell.drift else ""


def _compared(copies: Copies, groups: Mapping[tuple[bytes, str], list[str]]) -> list[Variant]:
    template = _leaves(copies.template or {})

    def rank(group: tuple[str, list[str]]) -> tuple[int, bool, int]:
        note, names = group
        return len(_leaves(without_marks(copies.manifests[names[0]])) ^ template), bool(note), -len(names)

    variants: list[Variant] = []
    for note, names in sorted(((note, names) for (_, note), names in groups.items()), key=rank):
        manifest = copies.manifests[names[0]]
        if not variants:
            base, lines = manifest, yaml_lines(copies.mask.manifest(without_marks(manifest)))
        else:
            lines = diff(base, manifest, copies.mask).split("\n")[:-1]
        variants.append(Variant(names, "differs" if variants else "base", _cut(lines), note))
    return variants


def _leaves(manifest: Obj) -> set[tuple[object, ...]]:
    """Every scalar with its path. An override that adds, changes or removes one makes a copy less alike."""
    leaves: set[tuple[object, ...]] = set()
    pending: list[tuple[tuple[object, ...], object]] = [((), manifest)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*path, name), item) for name, item in items]
        else:
            leaves.add((*path, value))
    return leaves


def _cut(lines: list[str]) -> list[str]:
    shown = [line[:_MAX_LINE_LENGTH] + "…" * (len(line) > _MAX_LINE_LENGTH) for line in lines[:_MAX_LINES]]
    if rest := len(lines) - len(shown):
        shown.append(f"… {rest} more lines; navarch render prints the whole copy")
    return shown
