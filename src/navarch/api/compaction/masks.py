"""Replaces long lists of cluster names in a binding with masks, so that each name is stored once.

A mask is a little-endian bitmap over all the names in the binding, deflated. The hub works with whole lists,
and masks them only on their way to the API server.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from navarch.api.fields import MAX_LISTED
from navarch.api.kinds import bindings
from navarch.api.kinds.rollouts import RevisionUse

_Placed = TypeVar("_Placed", bindings.PlacedClaim, bindings.Dependent)
_Used = TypeVar("_Used", bindings.PlacedDependency, RevisionUse)


def masked(binding: bindings.Binding) -> bindings.Binding:
    spec = binding.spec
    if not _maskable(spec) or len(all_names := _all_names(spec)) <= MAX_LISTED:
        return binding
    places = {name: place for place, name in enumerate(all_names)}
    spelled = {target.name for target in spec.clusters}

    def mask(names: Sequence[str]) -> bytes:
        if len(names) <= MAX_LISTED or not places.keys() >= set(names) or [*names] != sorted(set(names)):
            return b""
        bits = sum(1 << places[name] for name in names)
        return zlib.compress(bits.to_bytes(len(all_names) // 8 + 1, "little"))

    def on_targets(entry: _Placed) -> _Placed:
        names = [target.name for target in entry.clusters]
        bare = all(target.replicas is None for target in entry.clusters)
        if bare and spelled.issuperset(names) and (bits := mask(names)):
            return replace(entry, clusters=(), cluster_mask=bits)
        spelled.update(names)
        return entry

    def on_names(entry: _Used) -> _Used:
        return replace(entry, clusters=(), cluster_mask=bits) if (bits := mask(entry.clusters)) else entry

    return _rewritten(binding, on_targets, on_names)


def unmasked(binding: bindings.Binding) -> bindings.Binding:
    spec = binding.spec
    if not any(entry.cluster_mask for entry in _maskable(spec)):
        return binding
    all_names = _all_names(spec)
    targets = {name: bindings.TargetCluster(name=name) for name in all_names}

    def names(mask: bytes) -> tuple[str, ...]:
        bits = int.from_bytes(zlib.decompressobj().decompress(mask, len(all_names) // 8 + 1), "little")
        return tuple(sorted(name for place, name in enumerate(all_names) if bits >> place & 1))

    def on_targets(entry: _Placed) -> _Placed:
        if not entry.cluster_mask:
            return entry
        return replace(entry, clusters=tuple(targets[n] for n in names(entry.cluster_mask)), cluster_mask=b"")

    def on_names(entry: _Used) -> _Used:
        bits = entry.cluster_mask
        return replace(entry, clusters=names(bits), cluster_mask=b"") if bits else entry

    return _rewritten(binding, on_targets, on_names)


def _rewritten(
    binding: bindings.Binding, on_targets: Callable[[Any], Any], on_names: Callable[[Any], Any]
) -> bindings.Binding:
    spec = binding.spec
    spec = replace(
        spec,
        claims=tuple(map(on_targets, spec.claims)),
        required_by=tuple(map(on_targets, spec.required_by)),
        dependencies=tuple(map(on_names, spec.dependencies)),
        scales=tuple(map(on_names, spec.scales)),
        rollout=spec.rollout
        and replace(spec.rollout, revisions=tuple(map(on_names, spec.rollout.revisions))),
    )
    return replace(binding, spec=spec)


def _maskable(
    spec: bindings.BindingSpec,
) -> tuple[bindings.PlacedClaim | bindings.Dependent | bindings.PlacedDependency | RevisionUse, ...]:
    revisions = spec.rollout.revisions if spec.rollout else ()
    return *spec.claims, *spec.required_by, *spec.dependencies, *spec.scales, *revisions


def _all_names(spec: bindings.BindingSpec) -> list[str]:
    """The names that a mask's bits stand for. Evictions come last, since a user may edit those.

    Masking a binding does not change this list.
    """
    settled = spec.wanted_clusters() | {removal.name for removal in spec.leaving}
    return sorted(settled) + sorted({task.from_cluster for task in spec.graceful_eviction_tasks} - settled)
