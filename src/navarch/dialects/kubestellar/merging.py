"""Merges several clusters' statuses for wantMultiWECReportedState. The least advanced value wins."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from navarch.objects.identity import GroupKind, Obj

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


class _Rule(NamedTuple):
    least: tuple[str, ...]
    most: tuple[str, ...] = ()
    alarm: Mapping[str, str] | None = None
    """The first condition that has these values is kept."""


_COUNTS = ("replicas", "readyReplicas", "availableReplicas", "observedGeneration")
_DAEMON_COUNTS = ("currentNumberScheduled", "desiredNumberScheduled", "updatedNumberScheduled")
_RULES = {
    GroupKind("apps", "Deployment"): _Rule(
        (*_COUNTS, "updatedReplicas"),
        ("unavailableReplicas",),
        {"type": "Progressing", "reason": "ProgressDeadlineExceeded"},
    ),
    GroupKind("apps", "ReplicaSet"): _Rule(
        (*_COUNTS, "fullyLabeledReplicas"), (), {"type": "ReplicaFailure"}
    ),
    GroupKind("apps", "DaemonSet"): _Rule(
        (*_DAEMON_COUNTS, "numberReady", "numberAvailable", "observedGeneration"), ("numberMisscheduled",)
    ),
}
# The API server refuses a status in which the first of a pair exceeds the second.
_BOUNDS = (
    ("updatedReplicas", "replicas"),
    ("currentReplicas", "replicas"),
    ("fullyLabeledReplicas", "replicas"),
    ("readyReplicas", "replicas"),
    ("availableReplicas", "readyReplicas"),
)


def merge_statuses(group_kind: GroupKind, statuses: Sequence[Obj]) -> Obj:
    """Merge the statuses. A cluster that omits a field does not count for that field."""
    rule = _RULES.get(group_kind)
    merged = _by_rule(rule, statuses) if rule else _merge_maps(statuses)
    if group_kind.group == "apps":
        for part, whole in _BOUNDS:
            if part in merged:
                merged[part] = min(merged[part], merged.get(whole, 0))
    return merged


def _by_rule(rule: _Rule, statuses: Sequence[Obj]) -> Obj:
    merged = _extremes(min, rule.least, statuses) | _extremes(max, rule.most, statuses)
    conditions = (found for status in statuses for found in status.get("conditions") or ())
    alarms = [found for found in conditions if rule.alarm and rule.alarm.items() <= found.items()]
    return merged | {"conditions": alarms[:1]} if alarms else merged


def _extremes(pick: Callable[[list[int]], int], fields: Iterable[str], statuses: Sequence[Obj]) -> Obj:
    found = {field: [status[field] for status in statuses if field in status] for field in fields}
    return {field: pick(values) for field, values in found.items() if values}


def _merge_maps(maps: Sequence[Obj]) -> Obj:
    merged = {}
    for field in sorted({field for status in maps for field in status}):
        values = [status[field] for status in maps if status.get(field) is not None]
        lists = (status.get(field) or [] for status in maps)
        if (value := _merge_conditions(list(lists)) if field == "conditions" else _merge(values)) is not None:
            merged[field] = value
    return merged


def _merge(values: Sequence[Any]) -> Any:
    """Merge the values of one field, or return None if they have nothing in common."""
    types = {type(value) for value in values}
    if all(value == values[0] for value in values):
        return next(iter(values), None)
    if types in ({bool}, {int}, {float}, {int, float}):
        return min(values)
    if types == {dict}:
        return _merge_maps(values)
    if types == {str} and all(map(_TIME.fullmatch, values)):
        return max(values)
    return None


def _merge_conditions(lists: Sequence[Any]) -> Any:
    if not all(isinstance(items, list) and all(isinstance(item, dict) for item in items) for items in lists):
        return _merge(lists)
    by_type: dict[str, list[Obj]] = {}
    for items in lists:
        for item in items:
            by_type.setdefault(str(item.get("type")), []).append(item)
    return [_worst(items, everywhere=len(items) >= len(lists)) for items in by_type.values()] or None


def _worst(conditions: Sequence[Obj], *, everywhere: bool) -> Obj:
    """The worst of one type's conditions. One that only some clusters report as True is Unknown."""
    found = min(conditions, key=lambda entry: (entry.get("status") != "False", entry.get("status") == "True"))
    return found | {"status": "Unknown"} if found.get("status") == "True" and not everywhere else found
