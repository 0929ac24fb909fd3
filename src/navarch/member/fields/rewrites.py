"""Tells what a member's API server made of a manifest from what someone changed afterwards. Pure.

Normalisation, feature gates, CRD pruning and mutating webhooks all store something other than what was sent.
To send it again would not help, so it is no drift. A field that was lost so is reported as dropped.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from navarch.interpreters.builtin.omitted import EMPTY_IS_SET, ZERO_IS_UNSET
from navarch.member.drift import Drift
from navarch.member.fields.managers import owns
from navarch.member.fields.values import is_custom, is_empty, is_respelled, surplus
from navarch.objects.identity import Obj, clone
from navarch.objects.pointers import Path, dig, drop, format_pointer, put

_RETENTION = "spec", "persistentVolumeClaimRetentionPolicy"
_GATED_DEFAULTS: Mapping[tuple[str, Path], tuple[object, ...]] = {
    ("CSIDriver", ("spec", "seLinuxMount")): (False,),
    ("Job", ("spec", "podReplacementPolicy")): ("TerminatingOrFailed",),
    ("StatefulSet", (*_RETENTION, "whenDeleted")): ("Retain",),
    ("StatefulSet", (*_RETENTION, "whenScaled")): ("Retain",),
    ("StatefulSet", ("spec", "updateStrategy", "rollingUpdate", "maxUnavailable")): (1,),
}
"""Defaults of a newer API server. An older one drops them, and behaves as they say."""


@dataclass(frozen=True, slots=True)
class Rewrites:
    """What a member stores where that is not what the manifest says."""

    values: Mapping[Path, Any] = field(default_factory=dict)
    expires_at: float = math.inf

    @staticmethod
    def seen(manifest: Obj, changed: Mapping[Path, Any], recheck_at: float) -> "Rewrites":
        """From the answer to a write or a dry run, which has these values at these paths."""
        if not changed:
            return _NONE
        return Rewrites(changed, recheck_at if dropped_fields(manifest, changed) else math.inf)

    @staticmethod
    def probed(
        manifest: Obj, stored: Obj, changed: Mapping[Path, Any], drift: Drift, recheck_at: float
    ) -> "Rewrites":
        """From a dry run that was made to judge this drift. Its answer, `stored`, has these changes."""
        grown = {path: dig(stored, *path) for path in drift.grown}
        return Rewrites.seen(manifest, {**changed, **grown}, recheck_at)

    @staticmethod
    def inferred(manifest: Obj, copy: Obj, drift: Drift, manager: str, recheck_at: float) -> "Rewrites":
        """From managedFields, with no request: whoever else changes a field takes it from the manager."""
        untouched = {
            path: have for path, have in drift.changed.items() if owns(manager, copy, manifest, path)
        }
        unknown = dict.fromkeys(drift.grown)  # So that they can judge these: as drift.
        return Rewrites(unknown | untouched, recheck_at)

    def can_judge(self, drift: Drift, now: float) -> bool:
        """Whether they are recent, and hold the stored form of every atomic value that has grown."""
        return now < self.expires_at and drift.grown <= self.values.keys()

    def discount(self, drift: Drift, manifest: Obj) -> tuple[str, ...]:
        """Takes the member's own rewrites out of the drift, and returns the dropped fields among them."""
        rewritten = {
            path: have
            for path, have in drift.changed.items()
            if path in self.values and _is_same(self.values[path], drift, path, custom=is_custom(manifest))
        }
        drift.forgive(rewritten)
        return dropped_fields(manifest, rewritten)

    def kept_in(self, manifest: Obj, before: Obj, copy: Obj) -> Obj:
        """The manifest with the member's value wherever it had rewritten what the edit leaves as `before`."""
        kept = clone(manifest)
        for path, value in self.values.items():
            if dig(copy, *path) == value and dig(before, *path) == dig(manifest, *path):
                if value is None:
                    drop(kept, *path)
                else:
                    put(kept, path, value)
        return kept


_NONE = Rewrites()


def dropped_fields(manifest: Obj, changed: Mapping[Path, Any]) -> tuple[str, ...]:
    """The pointers of the changes that lose something, for people."""
    missing = (path for path, have in changed.items() if have is None)
    return tuple(sorted(format_pointer(path) for path in missing if _matters(manifest, path)))


def without_newer_defaults(manifest: Obj) -> Obj:
    """The manifest for a member that refuses those defaults, since it has never heard of their fields."""
    older = clone(manifest)
    for _, path in _GATED_DEFAULTS:
        if _is_gated_default(manifest, path):
            drop(older, *path)
    return older


def _is_gated_default(manifest: Obj, path: Path) -> bool:
    defaults = _GATED_DEFAULTS.get((manifest.get("kind", ""), path), ())
    if defaults and path[-1] == "podReplacementPolicy" and dig(manifest, "spec", "podFailurePolicy"):
        defaults = ("Failed",)
    return not is_custom(manifest) and dig(manifest, *path) in defaults


def _is_same(stored: Any, drift: Drift, path: Path, *, custom: bool) -> bool:
    have = drift.changed[path]
    if custom and path in drift.grown:
        return all(is_respelled(*extra, is_resaved=drift.is_resaved) for extra in surplus(stored, have, path))
    return bool(stored == have)


def _matters(manifest: Obj, path: Path) -> bool:
    """Whether the object means something else without this field."""
    value, name = dig(manifest, *path), path[-1]
    is_server_set = path[0] == "status" or (path[0] == "metadata" and len(path) == 2)
    if is_server_set:
        return False
    if is_custom(manifest):  # A webhook that is written in Go drops every empty value.
        return not is_empty(value)
    if _is_gated_default(manifest, path):
        return False
    if isinstance(value, int):
        is_of_disk = name == "partition" and "rollingUpdate" not in path  # The name has two meanings.
        return bool(value) or not (name in ZERO_IS_UNSET or is_of_disk)
    return not is_empty(value) or (value == "" and name in EMPTY_IS_SET)
