"""Tells the fields that someone wrote from those that an API server added, which have no manager."""

import json
from typing import Any

from navarch.objects.identity import Obj
from navarch.objects.pointers import dig


def is_declared(obj: Obj, *path: str | Obj) -> bool:
    """Whether any manager owns the field. Without managedFields, as in a file, every field is declared.

    Each step of the path is a field's name, or the keys of a list item.
    """
    entries = dig(obj, "metadata", "managedFields")
    return not entries or any(_owns(entry.get("fieldsV1"), path) for entry in entries)


def _owns(fields: Any, path: tuple[str | Obj, ...]) -> bool:
    for step in path:
        if isinstance(step, str):
            fields = dig(fields, f"f:{step}")
        else:
            fields = dig(fields, "k:" + json.dumps(step, sort_keys=True, separators=(",", ":")))
    return fields is not None
