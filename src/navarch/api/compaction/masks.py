"""A stored binding spells out each cluster's name once. A long list that would repeat names is a mask.

A mask is a little-endian bitmap over the binding's roster, deflated. The hub works with whole lists, and
masks them only on their way to the API server.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from navarch.api.fields import MOST_LISTED
from navarch.api.kinds.bindings import (
    Binding,
    BindingSpec,
    Dependent,
    PlacedClaim,
    PlacedDependency,
    TargetCluster,
)
from navarch.api.kinds.rollouts import RevisionUse

Wish = TypeVar("Wish", PlacedClaim, Dependent)
Use = TypeVar("Use", PlacedDependency, RevisionUse)


def masked(binding: Binding) -> Binding:
    spec = binding.spec
    if not _repeats(spec) or len(roster := _roster(spec)) <= MOST_LISTED:
        return binding
    places = {name: place for place, name in enumerate(roster)}
    spelled = {target.name for target in spec.clusters}

    def mask(names: Sequence[str]) -> bytes:
        if len(names) <= MOST_LISTED or not places.keys() >= set(names) or [*names] != sorted(set(names)):
            return b""
        bits = sum(1 << places[name] for name in names)
        return zlib.compress(bits.to_bytes(len(roster) // 8 + 1, "little"))

    def wish(each: Wish) -> Wish:
        names = [target.name for target in each.clusters]
        bare = all(target.replicas is None for target in each.clusters)
        if bare and spelled.issuperset(names) and (bits := mask(names)):
            return replace(each, clusters=(), cluster_mask=bits)
        spelled.update(names)
        return each

    def use(each: Use) -> Use:
        return replace(each, clusters=(), cluster_mask=bits) if (bits := mask(each.clusters)) else each

    return _rewritten(binding, wish, use)


def unmasked(binding: Binding) -> Binding:
    spec = binding.spec
    if not any(each.cluster_mask for each in _repeats(spec)):
        return binding
    roster = _roster(spec)
    targets = {name: TargetCluster(name=name) for name in roster}

    def names(mask: bytes) -> tuple[str, ...]:
        bits = int.from_bytes(zlib.decompressobj().decompress(mask, len(roster) // 8 + 1), "little")
        return tuple(sorted(name for place, name in enumerate(roster) if bits >> place & 1))

    def wish(each: Wish) -> Wish:
        if not each.cluster_mask:
            return each
        return replace(each, clusters=tuple(targets[n] for n in names(each.cluster_mask)), cluster_mask=b"")

    def use(each: Use) -> Use:
        return replace(each, clusters=names(bits), cluster_mask=b"") if (bits := each.cluster_mask) else each

    return _rewritten(binding, wish, use)


def _rewritten(binding: Binding, wish: Callable[[Any], Any], use: Callable[[Any], Any]) -> Binding:
    spec = binding.spec
    spec = replace(
        spec,
        claims=tuple(map(wish, spec.claims)),
        required_by=tuple(map(wish, spec.required_by)),
        dependencies=tuple(map(use, spec.dependencies)),
        scales=tuple(map(use, spec.scales)),
        rollout=spec.rollout and replace(spec.rollout, revisions=tuple(map(use, spec.rollout.revisions))),
    )
    return replace(binding, spec=spec)


def _repeats(spec: BindingSpec) -> tuple[PlacedClaim | Dependent | PlacedDependency | RevisionUse, ...]:
    revisions = spec.rollout.revisions if spec.rollout else ()
    return *spec.claims, *spec.required_by, *spec.dependencies, *spec.scales, *revisions


def _roster(spec: BindingSpec) -> list[str]:
    """Masking leaves it the same. Evictions come last, since they are what a person may edit."""
    settled = spec.wanted_clusters() | {each.name for each in spec.leaving}
    return sorted(settled) + sorted({task.from_cluster for task in spec.graceful_eviction_tasks} - settled)
