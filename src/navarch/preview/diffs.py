"""Masks Secret values in copies, and compares copies without the hub's marks."""

import base64
import difflib
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from navarch.api import marks
from navarch.objects.documents import dump_yaml
from navarch.objects.identity import SECRET, Key, Obj, annotations_of, clone
from navarch.objects.pointers import Path, dig, drop

MASK = "***"
_MIN_QUOTED_LENGTH = 6


def masked(manifest: Obj, *, unlike: Obj | None = None, tag: str = "") -> Obj:
    """A manifest that is safe to show. A Secret value that differs from the one in `unlike` gets `tag`."""
    shown = clone(manifest)
    drop(shown, "metadata", "annotations", marks.LAST_APPLIED)
    if Key.of(shown).group_kind != SECRET:
        return shown
    for path in _secret_paths(shown):
        differs = unlike is not None and dig(unlike, *path) not in (None, dig(shown, *path))
        dig(shown, *path[:-1])[path[-1]] = f"{MASK} ({tag})" if differs else MASK
    return shown


def _secret_paths(secret: Obj) -> list[Path]:
    """The paths to mask: values, the digest that would confirm a guess, and annotations that quote them."""
    paths: list[Path] = []
    values: list[str] = []
    for field in ("data", "stringData"):
        if isinstance(entries := secret.get(field), dict):
            paths += [(field, name) for name in entries]
            values += map(str, entries.values())
        elif entries is not None:
            paths.append((field,))
    for value in list(values):
        with suppress(ValueError):
            values.append(base64.b64decode(value).decode())
    quotable = [value for value in values if len(value) >= _MIN_QUOTED_LENGTH]
    for name, text in annotations_of(secret).items():
        if name == marks.DIGEST or text.startswith("{") or any(value in text for value in quotable):
            paths.append(("metadata", "annotations", name))
    return paths


def without_marks(manifest: Obj, member_fields: Iterable[Path] = ()) -> Obj:
    """A copy without the hub's marks, and without the fields that are the member's."""
    result = clone(manifest)
    for path in member_fields:
        drop(result, *path)
    metadata = result["metadata"]
    for field in ("labels", "annotations"):
        entries = metadata.pop(field, None) or {}
        if declared := {name: value for name, value in entries.items() if not marks.is_mark(name)}:
            metadata[field] = declared
    return result


def diff(old: Obj | None, new: Obj | None) -> str:
    """A unified diff of two copies as YAML, without marks or Secret values. Empty if they are alike."""
    before = _lines(masked(without_marks(old), unlike=new, tag="before")) if old else []
    after = _lines(masked(without_marks(new), unlike=old, tag="after")) if new else []
    return "".join(list(difflib.unified_diff(before, after))[2:])


def _lines(manifest: Obj) -> list[str]:
    ordered = msgspec.json.decode(msgspec.json.encode(manifest, order="sorted"))
    return [f"{line}\n" for line in dump_yaml(ordered).removesuffix("\n").split("\n")]
