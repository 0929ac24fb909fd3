"""How each copy of a template fares, as one word and its reason."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from navarch.api.compaction.ledger import copies_of
from navarch.api.compaction.masks import unmasked
from navarch.api.conditions import Condition
from navarch.api.kinds.bindings import Binding, CopyStatus
from navarch.planner.placement.overlap import shares
from navarch.planner.removal.retention import describe_retention
from navarch.planner.status.copy_state import CopyState, copy_state

_READY_FIELDS = ("readyReplicas", "numberReady", "succeeded")


class State(StrEnum):
    FAILED = "failed"
    UNHEALTHY = "unhealthy"
    STALE = "stale"
    HELD = "held"
    LEAVING = "leaving"
    PENDING = "pending"
    RETAINED = "retained"
    APPLIED = "applied"
    HEALTHY = "healthy"


class Cell(NamedTuple):
    state: State
    message: str = ""
    ready: int | None = None
    share: int | None = None
    drift: tuple[str, ...] = ()


def cells_of(binding: Binding) -> dict[str, Cell]:
    """By cluster, for every cluster that may hold a copy."""
    spec = binding.spec
    reported = copies_of(binding.status)
    replicas, departures = replicas_by_cluster(binding), _departures(binding)
    retained = {each.name: describe_retention(spec.resource.key, each) for each in spec.retained}
    cells = {}
    for cluster in sorted(spec.named_clusters()):
        copy = reported.get(cluster) or CopyStatus(cluster_name=cluster, health="Unknown")
        if cluster in retained:
            cells[cluster] = Cell(State.RETAINED, retained[cluster])
        elif cluster in departures:
            message = "; ".join(filter(None, (departures[cluster], copy.waiting_for))) or copy.applied_message
            cells[cluster] = Cell(State.LEAVING, message)
        else:
            ready, share = _counts(copy, replicas.get(cluster))
            state = _state(copy, binding.status.conditions)
            cells[cluster] = Cell(state, copy.applied_message, ready, share, copy.drift)
    return cells


def replicas_by_cluster(binding: Binding) -> dict[str, int | None]:
    """The replicas that the planner gives each cluster where the template is placed."""
    spec = unmasked(binding).spec
    shared = shares(spec)
    return {
        name: share.replicas if (share := shared.get(name)) else spec.replicas
        for name in sorted(spec.wanted_clusters())
    }


def _departures(binding: Binding) -> dict[str, str]:
    spec = binding.spec
    reasons = {each.name: "" for each in spec.leaving}
    reasons |= {task.from_cluster: task.message or task.reason for task in spec.graceful_eviction_tasks}
    return {cluster: reasons[cluster] for cluster in reasons.keys() - spec.wanted_clusters()}


def _state(copy: CopyStatus, conditions: Iterable[Condition]) -> State:
    if copy.stale:
        return State.STALE
    state = copy_state(copy, conditions)
    if state is CopyState.HANDED_OVER:
        return State.LEAVING
    if state.is_error:
        return State.FAILED
    if copy.health == "Unhealthy":
        return State.UNHEALTHY
    if state is CopyState.APPLIED:
        return State.HEALTHY if copy.health == "Healthy" else State.APPLIED
    return State.HELD if state is CopyState.HELD else State.PENDING


def _counts(copy: CopyStatus, share: int | None) -> tuple[int | None, int | None]:
    """The ready and the wanted replicas. Kubernetes leaves out a count of zero, so that is implied."""
    status = copy.status or {}
    if share is None and type(scheduled := status.get("desiredNumberScheduled")) is int:
        share = scheduled
    if share is None or copy.stale:
        return None, share
    implied = 0 if type(status.get("replicas")) is int else None
    return next((status[each] for each in _READY_FIELDS if type(status.get(each)) is int), implied), share
