"""Standard status conditions, and the types that Navarch sets.

The manual's reference is generated from the docstring of each type. Its first sentence says where it is set.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from navarch.api.model import Model

MESSAGE_LIMIT = 2048

SCHEDULED = "Scheduled"
"""Condition on a binding. Whether the placement could be met.

- `Success`: it could.
- `NoClusterFit`: no cluster passes the filters.
- `Unschedulable`: the clusters have too little room.
- `SchedulerError`: the spread constraints cannot be met.
- `QuotaExceeded`: a FederatedResourceQuota has no room for all of it.
- `WorkBudgetExceeded`: deciding it takes too much work.
- `SchedulingSuspended`: the binding's `spec.suspension` asks for that.
- `UnknownPriorityClass`: it was never placed, and the class that its policy names is missing.
- `ClaimWaiting`: a claim cannot be evaluated, such as a Subscription with a missing feed.
- `InvalidAnnotation`, `InterpreterError`: the message names the annotation or script.
"""
FULLY_APPLIED = "FullyApplied"
"""Condition on a binding. Whether every target holds the copy as it is rendered now.

- `FullyAppliedSuccess`: every target does.
- `FullyAppliedFailed`: the message names the clusters and causes.
- `FieldsDropped`: every target has the copy, but some did not store the fields that the message names.
"""
FIELDS_DROPPED = "FieldsDropped"
DISPATCHING = "Dispatching"
"""Condition on a binding. False while some copies are held, and otherwise absent.

The reason says why, as `SuspendDispatching`, `NoPolicy`, `ClusterReserved`, `DependentOverridesMissing`,
`RenderFailed` and `InterpreterError` do.
"""
DRIFTED = "Drifted"
"""Condition on a binding. Whether some copies have local changes.

With `LocalChanges`, the message names clusters and fields, and never values. Otherwise it is `InSync`, or
absent.
"""
MOVING = "Moving"
"""Condition on a binding. True, with `OldCopyStays`, while a copy waits before it leaves or shrinks."""
RETAINED = "Retained"
"""Condition on a binding. True, with `HoldsData`, while a cluster retains the template's data."""
REMOVAL_HELD = "RemovalHeld"
"""Condition on a binding. True, with `TooManyRemovals`, while the deletion brake holds a removal."""
ROLLED_OUT = "RolledOut"
"""Condition on a binding. Whether its staged rollout is complete. The reason is the rollout's phase."""
CLAIMS_DISAGREE = "ClaimsDisagree"
"""Condition on a binding. True, with `ConflictingClaims`, while policies want different things of a copy."""
STATUS_AGGREGATED = "StatusAggregated"
"""Condition on a binding. False, with `AggregationFailed`, while the template's status cannot be made."""

CLUSTER_READY = "Ready"
"""Condition on a Cluster. Whether the member's API server can be used.

- `ClusterReady`: it can.
- `ClusterNotReachable`: it does not answer, or its certificate is not trusted.
- `ClusterNotReady`: `/readyz` fails, the endpoint leads to another cluster than the one that joined, or its
  agent cannot renew its Lease.
- `StatusCollectionFailed`: the Secret is missing or wrong, or its account lacks rights.
- `ClusterStatusUnknown`, `ClusterStatusNeverUpdated`: its agent is not connected. The status is Unknown.
"""
COMPLETE_API_ENABLEMENTS = "CompleteAPIEnablements"
"""Condition on a Cluster. Whether every API group answered discovery: `Complete` or `Partial`."""

SYNCED = "Synced"
"""Condition on a BindingPolicy or Subscription. Whether every copy is applied: `Applied` or `Pending`."""
POLICY_READY = "Ready"
"""Condition on a BindingPolicy or Subscription. Whether all are healthy too: `Available` or `Unavailable`."""
COLLECTORS_AVAILABLE = "StatusCollectorsAvailable"
"""Condition on a BindingPolicy. Whether every StatusCollector that it names exists and has no errors.

If not, the reason is `MissingStatusCollectors`.
"""

REGISTRY_READY = "Ready"
"""Condition on a ResourceRegistry. Whether all that it selects is cached.

- `Cached`: it is. A member that lacks a kind has none of it, and is read once it has the kind.
- `Incomplete`: the message names each member that is not being read, and why.
- `KindNotServed`: neither the hub nor any selected member serves a kind.
- `NoClusters`: `targetCluster` matches no cluster.
- `SecretsNotAllowed`: it selects Secrets, and the hub runs without `--search-secrets`. Its other kinds are
  cached.
"""
CUSTOMIZATION_READY = "Ready"
"""Condition on a ResourceInterpreterCustomization. Whether its scripts work.

The reason is `ScriptsLoaded`, or `ScriptFailed` with the function and line in the message.
"""


class Condition(Model, frozen=True, kw_only=True):
    """Condition describes one aspect of an object's current state."""

    type: str
    """Type of the condition, in CamelCase."""
    status: Literal["True", "False", "Unknown"]
    """Status of the condition: True, False or Unknown."""
    reason: str = ""
    """Machine-readable reason for the status, in CamelCase."""
    message: str = ""
    """Human-readable details of the status."""
    last_transition_time: datetime | None = None
    """Time at which the status last changed."""
    observed_generation: int | None = None
    """Generation of the object that the condition describes."""


def condition(type_: str, holds: bool, reason: str, message: str = "") -> Condition:
    return Condition(type=type_, status="True" if holds else "False", reason=reason, message=clip(message))


def clip(message: str) -> str:
    return message if len(message) <= MESSAGE_LIMIT else message[: MESSAGE_LIMIT - 1] + "…"


def find_condition(conditions: Iterable[Condition], type_: str) -> Condition | None:
    return next((found for found in conditions if found.type == type_), None)


def set_transition_times(
    fresh: Iterable[Condition], previous: tuple[Condition, ...], now: datetime
) -> tuple[Condition, ...]:
    """Set lastTransitionTime. An unchanged status keeps its time, so that it causes no write."""
    times = {(old.type, old.status): old.last_transition_time for old in previous}
    return tuple(replace(new, last_transition_time=times.get((new.type, new.status)) or now) for new in fresh)
