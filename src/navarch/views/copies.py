"""How each copy of a template fares, as one word and its reason."""

from enum import StrEnum
from typing import NamedTuple

from navarch.api.compaction.ledger import copies_of
from navarch.api.conditions import find_condition
from navarch.api.kinds.bindings import Binding, CopyStatus
from navarch.planner.removal.retention import describe_retention
from navarch.planner.status.binding import PENDING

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
    dispatching = find_condition(binding.status.conditions, "Dispatching")
    holds = dispatching.message if dispatching and dispatching.status == "False" else ""
    shares, departures = _shares(binding), _departures(binding)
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
            ready, share = _counts(copy, shares.get(cluster))
            cells[cluster] = Cell(_state(copy, holds), copy.applied_message, ready, share, copy.drift)
    return cells


def _shares(binding: Binding) -> dict[str, int]:
    """A cluster has one copy, so of several claims the largest counts."""
    shares: dict[str, int] = {}
    for target in (*binding.spec.clusters, *binding.spec.added_targets(), *binding.spec.kept_shares):
        if target.replicas is not None:
            shares[target.name] = max(target.replicas, shares.get(target.name, 0))
    return shares


def _departures(binding: Binding) -> dict[str, str]:
    spec = binding.spec
    reasons = {each.name: "" for each in spec.leaving}
    reasons |= {task.from_cluster: task.message or task.reason for task in spec.graceful_eviction_tasks}
    return {cluster: reasons[cluster] for cluster in reasons.keys() - spec.wanted_clusters()}


def _state(copy: CopyStatus, holds: str) -> State:
    if copy.stale:
        return State.STALE
    message = copy.applied_message
    if message.removeprefix("being ").startswith("handed over to hub "):
        return State.LEAVING
    held = bool(message) and message in holds
    underway = message in ("", PENDING) or message.startswith("waiting for ")
    if not (copy.applied or held or underway):
        return State.FAILED
    if copy.health == "Unhealthy":
        return State.UNHEALTHY
    if not copy.applied:
        return State.HELD if held else State.PENDING
    return State.HEALTHY if copy.health == "Healthy" else State.APPLIED


def _counts(copy: CopyStatus, share: int | None) -> tuple[int | None, int | None]:
    """The ready and the wanted replicas. Kubernetes leaves out a count of zero, so that is implied."""
    status = copy.status or {}
    if share is None and type(scheduled := status.get("desiredNumberScheduled")) is int:
        share = scheduled
    if share is None or copy.stale:
        return None, share
    implied = 0 if type(status.get("replicas")) is int else None
    return next((status[each] for each in _READY_FIELDS if type(status.get(each)) is int), implied), share
