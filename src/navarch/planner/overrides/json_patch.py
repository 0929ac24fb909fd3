"""JSON Patch as Karmada has it: add, remove and replace, with negative list indices.

The jsonpatch library knows no negative index, and quotes the document, perhaps a Secret, in its errors.
"""

import re
from copy import deepcopy
from typing import Any

from navarch.api.kinds.overrides import Operator
from navarch.errors import NavarchError
from navarch.objects.pointers import Path, format_pointer, parse_pointer

_INDEX = re.compile(r"-?[0-9]{1,9}")


def patch(document: Any, operator: Operator, pointer: str, value: Any = None) -> None:
    """Make one change in place."""
    parent, slot = locate(document, pointer, adding=operator == "add")
    if operator == "remove":
        del parent[slot]
    elif operator == "add" and isinstance(parent, list):
        parent.insert(slot, deepcopy(value))
    else:
        parent[slot] = deepcopy(value)


def locate(document: Any, pointer: str, *, adding: bool = False) -> tuple[Any, Any]:
    """The map or list that holds what the pointer names, and the key or index within it."""
    path = parse_pointer(pointer)
    for length in range(1, len(path)):
        document = document[_slot(document, path[:length], adding=False)]
    return document, _slot(document, path, adding=adding)


def _slot(parent: Any, path: Path, *, adding: bool) -> str | int:
    step = path[-1]
    if isinstance(parent, dict):
        if adding or step in parent:
            return step
        raise NavarchError(f"{format_pointer(path)} does not exist")
    holder = format_pointer(path[:-1]) or "the document"
    if not isinstance(parent, list):
        raise NavarchError(f"{holder} is neither a map nor a list")
    places = len(parent) + adding
    if step == "-" and adding:
        return len(parent)
    if _INDEX.fullmatch(step) and -places <= int(step) < places:
        return int(step) % places
    raise NavarchError(f"{holder} is a list of length {len(parent)}, so it has no item {step!r}")
