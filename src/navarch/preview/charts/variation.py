"""Finds what in a chart's output is random, or comes from a Secret, by comparing two outputs. Pure.

No search could find those: a template may hash a password, or cut it short.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from navarch.api.helm import HOOK
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

RANDOM = "(random)"


class Output(NamedTuple):
    """One object, and the template that it came from."""

    source: str
    manifest: Obj

    @property
    def is_hook(self) -> bool:
        return is_hook(self.manifest)


def is_hook(manifest: Obj | None) -> bool:
    return bool(dig(manifest, "metadata", "annotations", HOOK))


def without_variation(outputs: Sequence[Output], others: Sequence[Output], label: str) -> list[Output]:
    """The outputs with the label wherever the others differ. They are paired by position, not by name."""
    twins = dict(_numbered(others))
    return [
        output._replace(manifest=_common(output.manifest, twins[place].manifest, label))
        if place in twins
        else output._replace(manifest=_outline(output.manifest, label))
        for place, output in _numbered(outputs)
    ]


def labelled_like(value: Any, other: Any, labels: Sequence[str]) -> Any:
    """The value with the other's strings wherever those hold a label, for what is not rendered here."""
    if isinstance(value, dict) and isinstance(other, dict):
        return {key: labelled_like(item, other.get(key), labels) for key, item in value.items()}
    if isinstance(value, list) and isinstance(other, list):
        return [labelled_like(item, dig(other, str(at)), labels) for at, item in enumerate(value)]
    return other if isinstance(other, str) and any(label in other for label in labels) else value


def _numbered(outputs: Sequence[Output]) -> Iterator[tuple[tuple[str, str, int], Output]]:
    counts: dict[tuple[str, str], int] = {}
    for output in outputs:
        place = output.source, output.manifest["kind"]
        counts[place] = counts.get(place, 0) + 1
        yield (*place, counts[place]), output


def _outline(manifest: Obj, label: str) -> Obj:
    return {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": {"name": label}}


def _common(value: Any, other: Any, label: str) -> Any:
    if value == other:
        return value
    if isinstance(value, dict):
        others = other if isinstance(other, dict) else {}
        kept = {key: _common(item, others[key], label) for key, item in value.items() if key in others}
        return kept if len(kept) == len(value) else kept | {label: label}
    if isinstance(value, list):
        theirs = other if isinstance(other, list) else []
        return [
            _common(item, theirs[at], label) if at < len(theirs) else label for at, item in enumerate(value)
        ]
    if isinstance(value, str) and isinstance(other, str) and "\n" in value:  # A file keeps its other lines.
        stable = set(other.split("\n"))
        runs = groupby(value.split("\n"), key=stable.__contains__)
        return "\n".join(line for is_stable, lines in runs for line in (lines if is_stable else [label]))
    return label
