"""Forgiving readers of one object's status. A custom kind may hold anything there."""

from typing import Any

from navarch.api.marks import TEMPLATE_GENERATION
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig, pick

MAX_REPORT_BYTES = 32 * 1024
"""The limit of one copy's reported status, since a binding stores one for each cluster."""

GENERATION_FIELDS = ("generation", "resourceTemplateGeneration")


def status_of(obj: Obj) -> Obj:
    status = obj.get("status")
    return status if isinstance(status, dict) else {}


def whole_number(value: Any) -> int | None:
    """Read an integer, also from text, which is how annotations and some controllers hold a generation."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def count(root: Any, *path: str) -> int:
    return whole_number(dig(root, *path)) or 0


def conditions_of(status: Obj) -> dict[str, Obj]:
    listed = status.get("conditions")
    if not isinstance(listed, list):
        return {}
    return {found["type"]: found for found in listed if isinstance(dig(found, "type"), str)}


def holds(status: Obj, type_: str) -> bool:
    return bool(conditions_of(status).get(type_, {}).get("status") == "True")


def is_behind(status: Obj, generation: int) -> bool:
    """Whether a status or a condition says that it describes an earlier generation."""
    observed = whole_number(status.get("observedGeneration"))
    return observed is not None and observed < generation


def generations(copy: Obj) -> Obj:
    """What a report needs beside observedGeneration: the copy's generation, and its template's."""
    values = dig(copy, "metadata", "generation"), whole_number(annotations_of(copy).get(TEMPLATE_GENERATION))
    return pick(dict(zip(GENERATION_FIELDS, values, strict=True)), *GENERATION_FIELDS)
