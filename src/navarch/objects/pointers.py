"""Reads and writes nested JSON by path or JSON pointer (RFC 6901), tolerating missing steps."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from navarch.errors import NavarchError
from navarch.objects.identity import Obj

Path: TypeAlias = tuple[str, ...]


def parse_pointer(pointer: str) -> Path:
    if not pointer.startswith("/"):
        raise NavarchError(f"{pointer!r} is not a JSON pointer: it must start with '/'")
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer[1:].split("/"))


def format_pointer(path: Iterable[str]) -> str:
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in path)


def dig(value: Any, *path: str) -> Any:
    """The value at the path, or None if any step is missing."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def put(root: Any, path: Sequence[str], value: Any) -> None:
    """Set a value in place. Missing maps on the way are made; missing list items are not."""
    *parents, last = path
    for step in parents:
        if isinstance(root, dict) and root.get(step) is None:
            root[step] = {}
        root = dig(root, step)
    if isinstance(root, dict):
        root[last] = value
    elif isinstance(root, list) and dig(root, last) is not None:
        root[int(last)] = value


def drop(root: Any, *path: str) -> None:
    """Remove a map's entry in place, if it is there."""
    if isinstance(parent := dig(root, *path[:-1]), dict):
        parent.pop(path[-1], None)


def pick(source: Obj, *fields: str) -> Obj:
    return {field: source[field] for field in fields if source.get(field) is not None}


def without_nulls(value: Any) -> Any:
    """The value without the fields that are null, which templates leave and an API server drops."""
    if isinstance(value, dict):
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def is_declared(obj: Obj, *path: str | Obj) -> bool:
    """Whether any manager owns the field. Without managedFields, as in a file, every field is declared.

    One that an API server added has no manager. A step of the path is a name, or the keys of a list item.
    """
    entries = dig(obj, "metadata", "managedFields")
    return not entries or any(dig(entry, "fieldsV1", *map(_field_key, path)) is not None for entry in entries)


def _field_key(step: str | Obj) -> str:
    if isinstance(step, str):
        return f"f:{step}"
    return "k:" + json.dumps(step, sort_keys=True, separators=(",", ":"))
