"""Shows a fault in the status of a binding or a BindingPolicy."""

from datetime import datetime

from msgspec.structs import replace

from navarch.api.conditions import (
    POLICY_READY,
    STATUS_AGGREGATED,
    SYNCED,
    clip,
    condition,
    set_transition_times,
)
from navarch.api.kinds.bindings import Binding, BindingStatus
from navarch.api.kinds.kubestellar import BindingPolicy, BindingPolicyStatus
from navarch.planner.placement.options import validate_annotations


def with_aggregation_error(
    binding: Binding, status: BindingStatus, error: str, now: datetime
) -> BindingStatus:
    """The binding's new status, saying why the template's could not be written, if it could not."""
    if not error:
        return status
    failed = [condition(STATUS_AGGREGATED, False, "AggregationFailed", error)]
    added = set_transition_times(failed, binding.status.conditions, now)
    return replace(status, conditions=status.conditions + added)


def with_annotation_error(
    policy: BindingPolicy, status: BindingPolicyStatus, now: datetime
) -> BindingPolicyStatus:
    """The policy's new status, which is neither Synced nor Ready if one of its annotations is invalid."""
    _, error = validate_annotations(policy.metadata.annotations)
    if not error:
        return status
    conditions = (
        replace(found, status="False", reason="InvalidAnnotation", message=clip(error))
        if found.type in (SYNCED, POLICY_READY)
        else found
        for found in status.conditions
    )
    return replace(
        status,
        errors=(clip(error), *status.errors),
        conditions=set_transition_times(conditions, policy.status.conditions, now),
    )
