"""Tells the fields that someone wrote from those that an API server added, which have no manager."""

import json

from navarch.objects.identity import Obj
from navarch.objects.pointers import dig


def is_declared(obj: Obj, *path: str | Obj) -> bool:
    """Whether any manager owns the field. Without managedFields, as in a file, every field is declared.

    Each step of the path is a field's name, or the keys of a list item.
    """
    entries = dig(obj, "metadata", "managedFields")
    return not entries or any(dig(entry, "fieldsV1", *map(_field_key, path)) is not None for entry in entries)


def _field_key(step: str | Obj) -> str:
    if isinstance(step, str):
        return f"f:{step}"
    return "k:" + json.dumps(step, sort_keys=True, separators=(",", ":"))
