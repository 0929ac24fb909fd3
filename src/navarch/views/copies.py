"""Reads each copy of a template from its binding: its state, the reason, and its replicas."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from navarch.api.compaction.ledger import copies_of
from navarch.api.compaction.masks import unmasked
from navarch.api.conditions import DISPATCHING, FULLY_APPLIED, SCHEDULED, Condition
from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.planner.placement.eviction import is_direct
from navarch.planner.placement.overlap import shares
from navarch.planner.removal.retention import describe_retention
from navarch.planner.status.copy_state import (
    CopyHealth,
    CopyState,
    copy_health,
    copy_state,
    describe_dropped,
    describe_health,
)

_READY_FIELDS = ("readyReplicas", "numberReady", "succeeded")
_STARTED_FIELDS = ("replicas", "active", "failed")
_COUNTING_GROUPS = ("", "apps", "batch")
"""Their workloads are known to report their counts in these fields."""


class CellState(StrEnum):
    """A copy's state on the dashboard, worst first. It joins `CopyState` with health and placement."""

    FAILED = "failed"
    UNHEALTHY = "unhealthy"
    STALE = "stale"
    HELD = "held"
    LEAVING = "leaving"
    PENDING = "pending"
    PROGRESSING = "progressing"
    RETAINED = "retained"
    APPLIED = "applied"
    HEALTHY = "healthy"


_BY_HEALTH = {
    CopyHealth.HEALTHY: CellState.HEALTHY,
    CopyHealth.PROGRESSING: CellState.PROGRESSING,
    CopyHealth.FAILING: CellState.UNHEALTHY,
    CopyHealth.UNKNOWN: CellState.APPLIED,
}


class Cell(NamedTuple):
    """One copy, as a cell of the dashboard's matrix."""

    state: CellState
    message: str = ""
    ready: int | None = None
    share: int | None = None
    drift: tuple[str, ...] = ()
    behind: bool = False
    """Whether the cluster lacks the copy as it is rendered now."""


def cells_of(binding: Binding) -> dict[str, Cell]:
    """The cell of every cluster that may hold a copy."""
    spec = binding.spec
    reported = copies_of(binding.status)
    replicas, leaving = replicas_by_cluster(binding), _reasons_for_leaving(spec)
    retained = {kept.name: describe_retention(spec.resource.key, kept) for kept in spec.retained}
    cells = {}
    for cluster in sorted(spec.named_clusters()):
        copy = reported.get(cluster) or CopyStatus(cluster_name=cluster, health="Unknown")
        if cluster in retained:
            cells[cluster] = Cell(CellState.RETAINED, retained[cluster])
        elif cluster in leaving:
            message = "; ".join(filter(None, (leaving[cluster], copy.waiting_for))) or copy.applied_message
            cells[cluster] = Cell(CellState.LEAVING, message)
        else:
            ready, share = _counts(copy, replicas.get(cluster), binding)
            state = _state(copy, binding.status.conditions)
            cause = describe_health(copy) if copy.causes else ""
            message = "; ".join(filter(None, (cause, copy.applied_message, describe_dropped(copy))))
            cells[cluster] = Cell(state, message, ready, share, copy.drift, not copy.applied)
    return cells


def replicas_by_cluster(binding: Binding) -> dict[str, int | None]:
    """The replicas that the planner gives each cluster where the template is placed."""
    spec = unmasked(binding).spec
    shared = shares(spec)
    return {
        name: share.replicas if (share := shared.get(name)) else spec.replicas
        for name in sorted(spec.wanted_clusters())
    }


def waiting_copies(binding: Binding) -> dict[str, str]:
    """What each copy waits for before it leaves or shrinks. The spec has a wait before the status does."""
    spec = binding.spec
    recorded = [
        *(task.from_cluster for task in spec.graceful_eviction_tasks if not is_direct(task)),
        *(kept.name for kept in spec.kept_shares),
        *(removal.name for removal in spec.leaving if removal.waiting_for and not removal.brake),
    ]
    copies = copies_of(binding.status).items()
    return dict.fromkeys(recorded, "waiting") | {
        name: it.waiting_for for name, it in copies if it.waiting_for
    }


def repeated_conditions(binding: Binding) -> set[str]:
    """The types of the false conditions that only follow from another, so that a cause is given once."""
    conditions, placed = binding.status.conditions, binding.spec.wanted_clusters()
    reasons = {found.type: found.reason for found in conditions if found.status == "False"}
    repeated = set()
    if SCHEDULED in reasons and reasons[SCHEDULED] == reasons.get(DISPATCHING):
        repeated.add(DISPATCHING)
    if FULLY_APPLIED in reasons and (reasons.keys() & {SCHEDULED, DISPATCHING} or binding.spec.drops):
        copies = (copy for name, copy in copies_of(binding.status).items() if name in placed)
        settled = CopyState.APPLIED, CopyState.HELD
        if all(copy_state(copy, conditions) in settled and not copy.dropped for copy in copies):
            repeated.add(FULLY_APPLIED)
    return repeated


def _reasons_for_leaving(spec: BindingSpec) -> dict[str, str]:
    reasons = {removal.name: "" for removal in spec.leaving}
    reasons |= {task.from_cluster: task.message or task.reason for task in spec.graceful_eviction_tasks}
    return {cluster: reasons[cluster] for cluster in reasons.keys() - spec.wanted_clusters()}


def _state(copy: CopyStatus, conditions: Iterable[Condition]) -> CellState:
    if copy.stale:
        return CellState.STALE
    state = copy_state(copy, conditions)
    if state is CopyState.HANDED_OVER:
        return CellState.LEAVING
    if state.is_error:
        return CellState.FAILED
    health = copy_health(copy)
    if state is CopyState.APPLIED or health is CopyHealth.FAILING:
        return _BY_HEALTH[health]
    return CellState.HELD if state is CopyState.HELD else CellState.PENDING


def _counts(copy: CopyStatus, share: int | None, binding: Binding) -> tuple[int | None, int | None]:
    """The ready and the wanted replicas, or a Job's completions. Kubernetes omits a count of zero."""
    status = copy.status or {}
    if copy.wanted is not None:
        share = copy.wanted
    if share is None and type(scheduled := status.get("desiredNumberScheduled")) is int:
        share = scheduled
    if share is None or copy.stale:
        return None, share
    has_started = any(type(status.get(field)) is int for field in _STARTED_FIELDS)
    is_unready = copy_health(copy) in (CopyHealth.FAILING, CopyHealth.PROGRESSING)
    # A ledger that is too large keeps only the generations of a status.
    is_whole = binding.status.summary is None or bool(status.keys() - {"generation", "observedGeneration"})
    has_no_pods = is_unready and is_whole and binding.spec.resource.key.group in _COUNTING_GROUPS
    implied = 0 if has_started or has_no_pods else None
    return next((status[field] for field in _READY_FIELDS if type(status.get(field)) is int), implied), share
