"""Selects and orders the override policies of a copy, and applies them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from navarch.api.kinds.clusters import Cluster
from navarch.api.kinds.overrides import OverridePolicy, OverrideRule
from navarch.errors import NavarchError
from navarch.objects.identity import Key, Obj, clone, labels_of
from navarch.objects.pointers import dig
from navarch.planner.overrides.overriders import steps
from navarch.planner.scheduling.affinity import matches

_RBAC_GROUP = "rbac.authorization.k8s.io"
_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))
_STRING_MAPS = ("labels", "annotations")


class OverrideError(NavarchError):
    """An override failed. The message names the policy, rule, overrider and path, and never a value."""


@dataclass(frozen=True)
class Overridden:
    """A manifest after its overrides."""

    manifest: Obj
    applied: tuple[str, ...] = ()
    """The rules that changed something, in order."""


def select_overrides(key: Key, policies: Iterable[OverridePolicy]) -> tuple[OverridePolicy, ...]:
    """The policies that could apply to this object, whatever its labels and on whichever cluster."""
    return tuple(policy for policy in policies if _may_change(policy, key) and _may_select(policy, key))


def apply_overrides(manifest: Obj, policies: Sequence[OverridePolicy], cluster: Cluster) -> Overridden:
    """One cluster's version of the manifest, which is the same object if nothing changes it."""
    if not policies:
        return Overridden(manifest)
    applied = []
    for kind in ("ClusterOverridePolicy", "OverridePolicy"):
        for policy in _in_order(manifest, (policy for policy in policies if policy.kind == kind)):
            for name, rule in _named_rules(policy):
                if not matches(rule.target_cluster, cluster):
                    continue
                changed = _apply_rule(manifest, name, rule)
                # As JSON, because Python takes true for 1.
                if msgspec.json.encode(changed) != msgspec.json.encode(manifest):
                    manifest = changed
                    applied.append(name)
    return Overridden(manifest, tuple(applied))


def _may_change(policy: OverridePolicy, key: Key) -> bool:
    # A member takes RBAC objects with the hub's full rights, so a tenant must not get to rewrite them.
    namespace = policy.metadata.namespace
    return not namespace or (namespace == key.namespace and key.group != _RBAC_GROUP)


def _may_select(policy: OverridePolicy, key: Key) -> bool:
    selectors = policy.spec.resource_selectors
    return not selectors or any(
        selector.kind == key.kind
        and selector.group_kind.group == key.group
        and selector.namespace in ("", key.namespace)
        and selector.name in ("", key.name)
        for selector in selectors
    )


def _in_order(manifest: Obj, policies: Iterable[OverridePolicy]) -> list[OverridePolicy]:
    """The policies that select the manifest as it is now. The most precise comes last, and so wins."""
    key, labels = Key.of(manifest), labels_of(manifest)

    def precision(policy: OverridePolicy) -> int:
        selectors = policy.spec.resource_selectors
        return max((selector.precision(key, labels) for selector in selectors), default=1)

    selecting = (policy for policy in policies if _may_change(policy, key) and precision(policy))
    return sorted(selecting, key=lambda policy: (precision(policy), policy.metadata.name))


def _named_rules(policy: OverridePolicy) -> Iterator[tuple[str, OverrideRule]]:
    spec, metadata = policy.spec, policy.metadata
    title = str(Key("", policy.kind, metadata.namespace, metadata.name))
    for at, rule in enumerate(spec.override_rules):
        yield f"{title}, overrideRules[{at}]", rule
    if spec.overriders and not spec.override_rules:
        legacy = OverrideRule(overriders=spec.overriders, target_cluster=spec.target_cluster)
        yield f"{title}, overriders", legacy


def _apply_rule(manifest: Obj, name: str, rule: OverrideRule) -> Obj:
    draft = clone(manifest)
    # Policies written for Karmada count on both maps being there, since it marks every template.
    for field in _STRING_MAPS:
        draft["metadata"][field] = draft["metadata"].get(field) or {}
    for step in steps(rule.overriders):
        try:
            step.run(draft)
            check_overridden(draft, manifest)
        except (NavarchError, RecursionError) as error:
            where = f"{step.name} at {step.path}" if step.path else step.name
            why = "values are nested too deeply" if isinstance(error, RecursionError) else error
            raise OverrideError(f"{name}, {where}: {why}") from None
    for field in _STRING_MAPS:
        if not draft["metadata"].get(field) and manifest["metadata"].get(field) != {}:
            draft["metadata"].pop(field, None)
    return draft


def check_overridden(draft: Obj, original: Obj) -> None:
    for path in _IDENTITY:
        if dig(draft, *path) != dig(original, *path):
            raise NavarchError(f"an override cannot change an object's identity ({'.'.join(path)})")
    for field in _STRING_MAPS:
        entries = draft["metadata"].get(field)
        if not isinstance(entries, dict | None):
            raise NavarchError(f"metadata.{field} must be a map")
        for key, value in (entries or {}).items():
            if not isinstance(value, str):
                raise NavarchError(f"the value of {key!r} in metadata.{field} must be a string")
