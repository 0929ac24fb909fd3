"""What a binding records of affinity groups, priority, preserved state and descheduling."""

from datetime import datetime
from typing import Literal

from navarch.api.model import Model

REPLICAS_BLOCKED = "ReplicasBlocked"
"""Condition on a binding. True while replicas of a share by free capacity cannot start, and otherwise absent.

- `Waiting`: they move at the time in the message, unless they start first.
- `NoRoom`: they move once another cluster can take them.
- `Pinned`: they have bound claims, or a StatefulSet would stop a running pod before them.
- `Paused`: they move once dispatching is resumed, or a staged rollout is complete.
"""
STATE_PRESERVED = "StatePreserved"
"""Condition on a binding. Whether the copies that took over in a failover got all of the old ones' state.

- `Preserved`: they did.
- `ValueMissing`: the message names the rule and the cause.
- `NotTakenOver`: the values were read, but no new copy was made that could get them.
"""

BlockReason = Literal["Unschedulable", "QuotaExceeded"]
BlockPhase = Literal["Waiting", "NoRoom", "Pinned", "Paused"]


class AffinityGroups(Model, frozen=True, kw_only=True):
    """AffinityGroups names the groups that a template is in, each as key=value."""

    affinity_group: str = ""
    """Group whose templates share their clusters."""
    anti_affinity_group: str = ""
    """Group whose templates share no cluster."""


class BindingPriority(Model, frozen=True, kw_only=True):
    """BindingPriority is the priority with which a template competes for room and quota."""

    priority_class_name: str = ""
    """Name of the PriorityClass."""
    priority: int = 0
    """Value of the class. While the class is missing, the last value that the template had."""


class PreservedState(Model, frozen=True, kw_only=True):
    """PreservedState holds the values that were read from the status of one evicted copy."""

    from_cluster: str
    """Name of the cluster that the template was evicted from."""
    values: dict[str, str] = {}
    """Values, by aliasLabelName."""
    missing: dict[str, str] = {}
    """Human-readable reason why a rule gave no value, by aliasLabelName."""
    clusters: tuple[str, ...] = ()
    """Names of the clusters that took over, whose copies carry the values. Empty until one does."""


class BlockedShare(Model, frozen=True, kw_only=True):
    """BlockedShare is a cluster on which some of the template's replicas cannot start."""

    name: str
    """Name of the cluster."""
    reason: BlockReason
    """Why they cannot: no node fits them, or a ResourceQuota refuses them."""
    replicas: int
    """Number of replicas that cannot start."""
    running: int = 0
    """Number of replicas that have a node. The wait begins again when it rises."""
    due: datetime
    """Time from which they may move."""
    phase: BlockPhase = "Waiting"
    """What keeps them there, as in the reasons of the condition ReplicasBlocked."""


class ShareCeiling(Model, frozen=True, kw_only=True):
    """ShareCeiling limits the share of a cluster that replicas were descheduled from."""

    name: str
    """Name of the cluster."""
    replicas: int
    """Most replicas that it gets while other clusters have room."""
    reason: BlockReason
    """Why further ones could not start there."""
    retry_at: datetime | None = None
    """Time from which replicas that are blocked elsewhere may try it again, if no other cluster has room."""
    retries: int = 0
    """Number of times that replicas went above the ceiling and could not start. Each doubles the wait."""
