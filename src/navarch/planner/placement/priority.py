"""Gives a binding the value of its PriorityClass, and tells what a decision competes with others for."""

from collections.abc import Mapping
from enum import Enum, auto

from msgspec.structs import replace

from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.api.problems import ProblemReason
from navarch.objects.quantities import parse_resources
from navarch.planner.model.inputs import Hold
from navarch.planner.model.workloads import is_workload
from navarch.planner.placement.binding_metadata import was_scheduled
from navarch.planner.scheduling.placements import method_of


class Appetite(Enum):
    """What a decision takes that another template might need."""

    NONE = auto()
    LOCAL = auto()
    """Quota or a group's clusters, which only its own namespace competes for."""
    ROOM = auto()
    """Those, and room that it would do without if another had taken it."""
    REPLACEMENT = auto()
    """The same, for a workload that is being evicted and may be down meanwhile."""


def appetite_of(stored: Binding | None, binding: Binding) -> Appetite:
    spec = binding.spec
    before = stored.spec if stored else BindingSpec(resource=spec.resource)
    if not (is_workload(spec) or spec.workload_affinity_groups):
        return Appetite.NONE
    old, new = ({target.name: target.replicas or 0 for target in it.clusters} for it in (before, spec))
    if any(replicas > old.get(name, -1) for name, replicas in new.items()):
        if spec.graceful_eviction_tasks:
            return Appetite.REPLACEMENT
        placement = spec.placement
        goes_by_room = placement and (method_of(placement).needs_room or placement.spread_constraints)
        return Appetite.ROOM if goes_by_room else Appetite.LOCAL
    had, has = (parse_resources(it.usage.total if it.usage else None) for it in (before, spec))
    return Appetite.LOCAL if any(amount > had.get(name, 0) for name, amount in has.items()) else Appetite.NONE


def with_priority(spec: BindingSpec, classes: Mapping[str, int | None]) -> BindingSpec:
    """While the class is missing or cannot be read, the last value stays."""
    priority = spec.schedule_priority
    if priority is None or (value := classes.get(priority.priority_class_name)) is None:
        return spec
    return replace(spec, schedule_priority=replace(priority, priority=value))


def missing_class(binding: Binding, classes: Mapping[str, int | None]) -> Hold | None:
    """What a template that was never placed waits for, since it might take what a higher one needs."""
    if (priority := binding.spec.schedule_priority) is None or was_scheduled(binding):
        return None
    name, reason = priority.priority_class_name, ProblemReason.UNKNOWN_PRIORITY_CLASS.value
    # A tenant's preview cannot read the classes, and goes by what the hub last found.
    was_missing = any(found.reason == reason for found in binding.status.conditions)
    if classes[name] is None if name in classes else was_missing:
        return Hold(
            reason, f"waiting for the PriorityClass {name}, which its policy's schedulePriority names"
        )
    return None
