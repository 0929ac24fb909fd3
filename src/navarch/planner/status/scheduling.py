"""Puts a binding's blocked replicas, ceilings and preserved state into words, for conditions and previews."""

import re
from collections.abc import Iterator, Mapping

from navarch.api.conditions import Condition, condition
from navarch.api.fields import LABEL_VALUE
from navarch.api.kinds.bindings import BindingSpec
from navarch.api.scheduling import (
    REPLICAS_BLOCKED,
    STATE_PRESERVED,
    BlockedShare,
    BlockPhase,
    BlockReason,
    PreservedState,
    ShareCeiling,
)
from navarch.objects.clock import format_time
from navarch.objects.text import name_some

_CAUSES: Mapping[BlockReason, str] = {
    "Unschedulable": "no node fits them",
    "QuotaExceeded": "a ResourceQuota refuses them",
}
_OUTLOOKS: Mapping[BlockPhase, str] = {
    "NoRoom": "they move once another cluster that the placement allows has room for them alone",
    "Pinned": "they stay, since moving them could leave a bound claim behind or stop a pod that runs",
    "Paused": "they stay while dispatching is suspended or a staged rollout is incomplete",
}


def is_label_value(value: str) -> bool:
    return re.fullmatch(LABEL_VALUE, value) is not None


def scheduling_conditions(spec: BindingSpec) -> Iterator[Condition]:
    if spec.blocked:
        stuck = next((wait for wait in spec.blocked if wait.phase != "Waiting"), spec.blocked[0])
        message = "; ".join(f"{wait.name}: {describe_blocked(wait)}" for wait in spec.blocked)
        yield condition(REPLICAS_BLOCKED, True, stuck.phase, message)
    if lacking := [state for state in spec.preserved_state if state.missing]:
        yield condition(STATE_PRESERVED, False, "ValueMissing", "; ".join(map(describe_missing, lacking)))
    elif unused := [state.from_cluster for state in spec.preserved_state if not state.clusters]:
        message = f"no new copy has been made that could get the values from {name_some(unused)}"
        yield condition(STATE_PRESERVED, False, "NotTakenOver", message)
    elif spec.preserved_state:
        sources = name_some([state.from_cluster for state in spec.preserved_state])
        yield condition(STATE_PRESERVED, True, "Preserved", f"every value was read from {sources}")


def scheduling_notes(spec: BindingSpec, cluster: str) -> Iterator[str]:
    """What descheduling and statePreservation have done, or will do, to one cluster's copy."""
    yield from (describe_blocked(wait) for wait in spec.blocked if wait.name == cluster)
    yield from (describe_ceiling(ceiling) for ceiling in spec.ceilings if ceiling.name == cluster)
    for state in spec.preserved_state:
        if cluster in state.clusters:
            yield from _describe_values(state)
            yield from [describe_missing(state)] if state.missing else []


def describe_blocked(wait: BlockedShare) -> str:
    outlook = _OUTLOOKS.get(wait.phase) or f"from {format_time(wait.due)} they may move to another cluster"
    counts = f"{wait.replicas} of its replicas cannot start ({wait.running} run)"
    return f"{counts}, since {_CAUSES[wait.reason]}, so it counts as having no room; {outlook}"


def describe_ceiling(ceiling: ShareCeiling) -> str:
    return (
        f"replicas were descheduled from it ({ceiling.reason}), so until a rebalance it gets more than "
        f"{ceiling.replicas} only if no other cluster has room"
    )


def describe_descheduling(wait: BlockedShare, share: int, moved: int) -> str:
    cause = _CAUSES[wait.reason]
    return f"moved {moved} of the {share} replicas on {wait.name} to other clusters, since {cause}"


def describe_missing(state: PreservedState) -> str:
    causes = ", ".join(f"{alias} ({why})" for alias, why in sorted(state.missing.items()))
    return f"the copy on {state.from_cluster} gave no value for {causes}"


def _describe_values(state: PreservedState) -> Iterator[str]:
    for alias, value in sorted(state.values.items()):
        if is_label_value(value):
            yield f"it has the label {alias}={value}, from the status of the copy on {state.from_cluster}"
        else:
            yield f"it has the annotation {alias}, from {state.from_cluster}, whose value no label can hold"
