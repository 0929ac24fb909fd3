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
