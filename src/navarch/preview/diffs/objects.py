"""Compares copies without the hub's marks, and shows no Secret's value. Pure."""

from collections.abc import Iterable

from navarch.api import marks
from navarch.interpreters.masking import Mask
from navarch.objects.identity import Obj, clone
from navarch.objects.pointers import Path, drop
from navarch.preview.diffs.unified import unified_diff
from navarch.preview.diffs.yaml_lines import yaml_lines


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


def diff(old: Obj | None, new: Obj | None, mask: Mask | None = None) -> str:
    """A unified diff of two copies as YAML. The `mask` must know both; by default it knows only them."""
    mask = mask or Mask([old, new])
    before, after = (
        yaml_lines(mask.manifest(without_marks(copy), unlike=other, tag=tag), sort=True) if copy else []
        for copy, other, tag in ((old, new, "before"), (new, old, "after"))
    )
    return unified_diff(before, after)
