"""Everything that the decision about one template depends on."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from navarch.api import marks
from navarch.api.compaction.ledger import copies_of, with_unhealthy_since
from navarch.api.delivery import Report, RoleLimit
from navarch.api.fields import DNS_LABEL
from navarch.api.kinds.bindings import Binding, Patch
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.dialects.claims import Claim
from navarch.dialects.karmada import PolicyMatch
from navarch.interpreters.interpreter import Interpreter
from navarch.objects.identity import Key, Obj, annotations_of
from navarch.objects.pointers import Path
from navarch.planner.model.charts import ChartInputs
from navarch.planner.model.groups import NO_PEERS, Peers
from navarch.planner.model.order import Order
from navarch.planner.model.quotas import QuotaState
from navarch.planner.model.releases import Related
from navarch.planner.model.revisions import Revision
from navarch.planner.scheduling import Candidate, Pods

SETTLING_TIME = timedelta(seconds=3)
"""One `kubectl apply` or Helm release reaches the hub as many changes, within about this time."""
DESCHEDULE_AFTER_SECONDS = 120
"""How long replicas stay unschedulable before they move. A cluster autoscaler needs a minute or two."""
_MAX_HUB_ID_LENGTH = 40
_NO_ORDER = Order()


class Hold(NamedTuple):
    """Why a copy is neither updated nor repaired."""

    reason: str
    message: str


class Ruling(Enum):
    """The deletion brake's ruling on one removal."""

    PASS = auto()
    HOLD = auto()


@dataclass(frozen=True, kw_only=True)
class Neighbours:
    """What other templates' bindings say that bears on this one."""

    workloads: Collection[Binding] = ()
    """Those of its namespace, or for a workload or a cluster-scoped template, all. It is a live view."""
    decided: bool = True
    """Whether those bindings are up to date with the policies and clusters."""
    policy_clusters: frozenset[str] = frozenset()
    """Where the workloads of its own propagation policy and namespace are placed."""
    data_clusters: frozenset[str] = frozenset()
    """For a Namespace, the clusters on which it holds claims."""


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What `decide` reads. The hub gathers it from its caches, and time is part of it."""

    # The template.
    key: Key
    template: Obj | None = None
    """None if it is deleted, or if `hold` says why it is unknown."""
    hold: Hold | None = None
    """Set when nothing about this template may change."""
    refused: Hold | None = None
    """Set when it is known to take too much work or quota, so that it is held without being scheduled."""
    pruned: frozenset[str] | None = None
    """Set if the template is deleted, and `template` is its saved form: the clusters that it had been on."""
    is_stand_in: bool = False
    """The template is deleted, and `template` is made from a revision that its rollout may still need."""
    is_parent_terminating: bool = False
    """Whether its Namespace or CRD is being deleted."""
    interpreter: Interpreter
    versions: Sequence[str] = ()
    """The versions in which the template can be sent, best first."""
    conversions: Mapping[str, Obj] = field(default_factory=dict)
    """The template in those of its other versions that some cluster needs."""
    defined_by: str = ""
    """The name of its kind's CRD."""
    chart: ChartInputs | None = None
    """Set for a HelmChart."""

    # Its binding.
    binding: Binding | None = None
    name_taken: bool = False
    """Whether another template's binding has the name that this one's would get."""
    name_in_use: bool = False
    """Whether the hub has an object of this name, even if that is not the binding's template."""
    revisions: Mapping[str, Revision] = field(default_factory=dict)
    """The stored revisions, by name."""
    rulings: Mapping[str, Ruling] | None = None
    """The deletion brake's, by cluster. None if the brake is off."""

    # The policies that select it.
    policy_match: PolicyMatch = field(default_factory=PolicyMatch)
    claims: Sequence[Claim] = ()
    """Placements from BindingPolicies and Subscriptions. The template goes to these clusters too."""
    removals: Sequence[Path] = ()
    """What CustomTransforms take out of every copy."""
    patches: Sequence[Patch] = ()
    properties: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """What each cluster's property ConfigMap holds."""
    overrides: Sequence[OverridePolicy] = ()
    existing_overrides: frozenset[str] = frozenset()
    """Those of the policy's dependentOverrides that exist."""
    rollout_policies: Sequence[RolloutPolicy] = ()
    closed: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For the namespace of each of those policies, the reserved clusters that do not admit it, and why."""
    quota: QuotaState | None = None
    """Set if its namespace has a FederatedResourceQuota."""
    max_replicas: int | None = None
    """Set while a quota has no room for more replicas than these."""
    priority_classes: Mapping[str, int | None] = field(default_factory=dict)
    """The value of the PriorityClass that it uses, or None if that is known to be missing."""
    state_objection: str = ""
    """Why its policy's statePreservation may not label its copies, if it may not."""

    # Other templates.
    dependents: Sequence[Binding] = ()
    """Bindings that may list this template as a dependency."""
    deleted_dependents: frozenset[str] = frozenset()
    """Those in the binding's requiredBy whose own template is deleted."""
    unfollowed_dependents: frozenset[str] = frozenset()
    """Those whose policy no longer propagates dependencies."""
    autoscalers: Mapping[str, Key] = field(default_factory=dict)
    """By cluster, an autoscaler that the hub has sent there to scale this template."""
    role_limit: RoleLimit | None = None
    """For a RoleBinding that is in no Envelope, what its role grants on the hub."""
    neighbours: Neighbours = Neighbours()
    peers: Peers = NO_PEERS
    order: Order = _NO_ORDER
    related: Related = field(default_factory=Related)

    # The hub and its members.
    now: datetime
    hub_id: str
    candidates: Mapping[str, Candidate]
    reports: Mapping[str, Report] = field(default_factory=dict)
    unhealthy_since: Mapping[str, datetime] = field(default_factory=dict)
    """When each cluster's copy last stopped being healthy, which the stored status may have missed."""
    assumed: Mapping[str, Pods] = field(default_factory=dict)
    """By cluster, the pods that are scheduled there and not yet reported."""
    cut_off: bool = False
    """So many clusters are unreachable that the hub itself may be the one that is cut off."""
    deschedule_after: int = DESCHEDULE_AFTER_SECONDS

    @property
    def is_deleted(self) -> bool:
        return self.pruned is not None or (self.template is None and self.hold is None)

    def has_settled(self, since: datetime | None) -> bool:
        """Whether the neighbours' bindings show all of a change that began at this time."""
        return self.neighbours.decided and (since is None or since + SETTLING_TIME <= self.now)

    def stored_copies(self) -> Mapping[str, CopyStatus]:
        return (
            with_unhealthy_since(copies_of(self.binding.status), self.unhealthy_since) if self.binding else {}
        )

    def is_member(self, cluster: str) -> bool:
        candidate = self.candidates.get(cluster)
        return candidate is not None and not candidate.cluster.metadata.deletion_timestamp


def new_hub_for(inputs: Inputs, cluster: str) -> str | Hold:
    """The id of the next hub. A hub ignores its own, so both can be given the same annotated template."""
    on_cluster = inputs.candidates[cluster].cluster.metadata.annotations.get(marks.HAND_OVER_TO, "")
    new_hub_id = annotations_of(inputs.template or {}).get(marks.HAND_OVER_TO) or on_cluster
    if new_hub_id in ("", inputs.hub_id):
        return ""
    if len(new_hub_id) > _MAX_HUB_ID_LENGTH or not re.fullmatch(DNS_LABEL, new_hub_id):
        return Hold("InvalidAnnotation", f"the annotation {marks.HAND_OVER_TO} must be a hub's id")
    return new_hub_id
