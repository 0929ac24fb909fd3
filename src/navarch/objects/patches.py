"""JSON merge patches (RFC 7386)."""

from navarch.objects.identity import Obj


def merge_patch(old: Obj, new: Obj) -> Obj:
    """The patch that turns one object into the other."""
    patch: Obj = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value != old.get(key):
            nested = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = merge_patch(old[key], value) if nested else value
    return patch


def apply_merge_patch(target: Obj, patch: Obj) -> Obj:
    """The target with the patch applied. Neither is changed, and the result shares parts with both."""
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = apply_merge_patch(merged.get(key, {}), value) if isinstance(value, dict) else value
    return merged
