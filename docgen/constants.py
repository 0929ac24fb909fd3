"""The references of labels and of conditions, from the docstrings of their constants.

Such a docstring begins with what the constant is and where it is found, as in "Label on copies."
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from docgen.markdown import table
from docgen.source import calls, documented_constants, strings

_DOCSTRING = re.compile(r"(Label|Annotation|Taint|Finalizer|Key|Condition) ((?:on|in) [^.]+)\.\s+(.+)", re.S)
_KEY = re.compile(r"([a-z-]+\.)*(navarch|karmada|kubestellar|clusternet)\.io/(?!v\d)[\w.-]*")


class Entry(NamedTuple):
    """One described label, annotation, taint, finalizer or condition."""

    constant: str
    value: str
    type: str
    place: str
    description: str


def labels_page(modules: Sequence[ast.Module]) -> Iterator[str]:
    yield "# Labels and annotations"
    yield "Navarch reads or writes these keys. Taints and finalizers are listed too."
    for heading, entries in _by_place(e for e in _entries(modules) if e.type != "Condition").items():
        yield heading
        yield table(("Key", "Type", "Meaning"), ((f"`{e.value}`", e.type, e.description) for e in entries))


def conditions_page(modules: Sequence[ast.Module]) -> Iterator[str]:
    yield "# Conditions"
    yield "These are the conditions of Navarch's own kinds. For those of templates, see [status](status.md)."
    for heading, entries in _by_place(e for e in _entries(modules) if e.type == "Condition").items():
        yield heading
        yield from (f"**`{entry.value}`**: {entry.description}" for entry in entries)


def undescribed_keys(modules: Sequence[ast.Module]) -> set[str]:
    """The keys that the source has under Navarch's or a dialect's domain, and that the page lacks."""
    return set(filter(_KEY.fullmatch, strings(modules))) - {entry.value for entry in _entries(modules)}


def undescribed_conditions(modules: Sequence[ast.Module]) -> set[str]:
    """The types that are set as a literal or as a constant that the page lacks, and unlisted reasons."""
    described = {e.constant: e for e in _entries(modules) if e.type == "Condition"}
    missing: set[str] = set()
    for call in calls(modules):
        if ast.unparse(call.func) not in ("condition", "Condition"):
            continue
        arguments = dict(zip(("type", "status", "reason"), call.args, strict=False))
        arguments |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        type_ = ast.unparse(arguments["type"]).rpartition(".")[2]
        if entry := described.get(type_):
            reasons = strings([arguments["reason"]] if "reason" in arguments else [])
            unlisted = (r for r in reasons if r != entry.value and f"`{r}`" not in entry.description)
            missing.update(f"{type_}: {reason}" for reason in unlisted)
        elif not type_.islower():  # A variable passes on a type that is named elsewhere.
            missing.add(type_)
    return missing


def _entries(modules: Sequence[ast.Module]) -> Iterator[Entry]:
    for constant in documented_constants(modules):
        if found := _DOCSTRING.fullmatch(constant.doc):
            yield Entry(constant.name, constant.value, found[1], found[2], found[3])


def _by_place(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    sections: dict[str, list[Entry]] = {}
    for entry in entries:
        title = "Taints" if entry.type == "Taint" else entry.place[0].upper() + entry.place[1:]
        sections.setdefault(f"## {title}", []).append(entry)
    return sections
