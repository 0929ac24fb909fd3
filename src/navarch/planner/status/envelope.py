"""Builds an Envelope's conditions, and tells when a wrapped Job's time is up."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from navarch.api.conditions import (
    DISPATCHING,
    REMOVAL_HELD,
    ROLLED_OUT,
    SCHEDULED,
    Condition,
    condition,
    find_condition,
)
from navarch.api.kinds.bindings import BindingStatus
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.envelopes import CLASH, ENVELOPE_READY, envelope_of
from navarch.interpreters.status import conditions_of, status_of, whole_number
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.model.results import ExpectedState, Role
from navarch.planner.status.binding import by_cluster, placed_copies
from navarch.planner.status.copy_state import CopyHealth, copy_health, copy_state, describe_health

_JOB = GroupKind("batch", "Job")
_MAX_TTL_SECONDS = 2**31 - 1


def not_ready(reason: str, message: str) -> Condition:
    return condition(ENVELOPE_READY, False, reason, message)


def ready_condition(expected: ExpectedState, status: BindingStatus) -> Condition:
    """Whether all copies are current and healthy, from a binding's status that lists each of them."""
    for type_ in (SCHEDULED, DISPATCHING):
        if (found := find_condition(status.conditions, type_)) and found.status == "False":
            return not_ready(found.reason, found.message)
    if (held := find_condition(status.conditions, REMOVAL_HELD)) and any(
        target.hold and target.role is Role.PLACED for target in expected.targets
    ):
        return not_ready(REMOVAL_HELD, held.message)
    if not (copies := placed_copies(expected, status.aggregated_status)):
        return not_ready("NoClusterFit", "no cluster is targeted")
    if failing := [copy for copy in copies if _is_failing(copy, status)]:
        return not_ready("Failing", by_cluster((copy.cluster_name, _describe(copy)) for copy in failing))
    if behind := [copy for copy in copies if not copy.applied or copy_health(copy) is not CopyHealth.HEALTHY]:
        return not_ready("Progressing", by_cluster((copy.cluster_name, _describe(copy)) for copy in behind))
    if (rollout := find_condition(status.conditions, ROLLED_OUT)) and rollout.status == "False":
        return not_ready("Progressing", rollout.message)
    return condition(ENVELOPE_READY, True, "Available", "every cluster has a healthy copy")


def _is_failing(copy: CopyStatus, status: BindingStatus) -> bool:
    return copy_state(copy, status.conditions).is_error or copy_health(copy) is CopyHealth.FAILING


def _describe(copy: CopyStatus) -> str:
    unknown = "the cluster is not ready" if copy.stale else "its health is not known yet"
    return copy.applied_message or describe_health(copy) or unknown


def clash_condition(template: Obj, chosen: Obj, rivals: Sequence[Obj]) -> Condition:
    """For a wrapped template that shares its identity with `rivals`, of which one is `chosen`, or it is."""
    is_chosen = envelope_of(chosen) == envelope_of(template)
    name = envelope_of(rivals[0] if is_chosen else chosen)
    rival = f"the Envelope {name}" if name else "a live object on the hub"
    outcome = "this Envelope is delivered" if is_chosen else "that is delivered until you delete it"
    message = f"{rival} is also {Key.of(template)}, and {outcome}"
    return condition(CLASH, True, "OtherEnvelope" if name else "LiveTemplate", message)


def expiry_of(template: Obj) -> datetime | None:
    """When a finished Job is deleted, as its ttlSecondsAfterFinished asks."""
    seconds = whole_number(dig(template, "spec", "ttlSecondsAfterFinished"))
    if Key.of(template).group_kind != _JOB or seconds is None or not 0 <= seconds <= _MAX_TTL_SECONDS:
        return None
    conditions = conditions_of(status_of(template))
    endings = (conditions.get(type_, {}) for type_ in ("Complete", "Failed"))
    ended_at = next((end.get("lastTransitionTime") for end in endings if end.get("status") == "True"), None)
    return datetime.fromisoformat(ended_at) + timedelta(seconds=seconds) if ended_at else None
