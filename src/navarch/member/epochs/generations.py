"""Compares the template generation that a copy carries with its intent's. Pure."""

from datetime import datetime

import msgspec

from navarch.api import marks
from navarch.api.delivery import Intent
from navarch.api.epochs import NewerCopy
from navarch.objects.identity import Key, Obj, annotations_of, managed_fields
from navarch.objects.pointers import dig

_MAX_DIGITS = 18


class _Head(msgspec.Struct):
    """All that is parsed of a manifest."""

    metadata: Obj


def step(intent: Intent, live: Obj) -> int:
    """How many generations the intent is ahead of the copy. Zero if the two cannot be compared."""
    wanted = {"metadata": msgspec.json.decode(intent.manifest, type=_Head).metadata}
    (uid, after), (live_uid, before) = _source(wanted), _source(live)
    return after - before if uid == live_uid and after and before else 0


def as_newer(key: Key, live: Obj, manager: str) -> NewerCopy | None:
    """None unless this field manager wrote the generation. One that was edited on the member is drift."""
    for entry in managed_fields(live):
        owned = dig(entry, "fieldsV1", "f:metadata", "f:annotations") or ()
        if entry.get("manager") == manager and f"f:{marks.TEMPLATE_GENERATION}" in owned and "time" in entry:
            return NewerCopy(key, *_source(live), datetime.fromisoformat(entry["time"]).timestamp())
    return None


def _source(obj: Obj) -> tuple[str, int]:
    annotations = annotations_of(obj)
    text = annotations.get(marks.TEMPLATE_GENERATION, "")
    generation = int(text) if text.isdecimal() and len(text) <= _MAX_DIGITS else 0
    return annotations.get(marks.TEMPLATE_UID, ""), generation
