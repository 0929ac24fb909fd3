"""PropagationPolicy and ClusterPropagationPolicy."""

from typing import Annotated, Literal

from msgspec import Meta, field

from navarch.api.fields import (
    DNS_LABEL,
    PER_CLUSTER,
    ClusterList,
    Count,
    LabelKey,
    Name,
    Positive,
    checked,
    filled,
    stored_default,
)
from navarch.api.kinds.placement import Placement
from navarch.api.kinds.selectors import ResourceSelectors
from navarch.api.model import Metadata, Model, Rule, Unsupported
from navarch.api.problems import PolicyStatus
from navarch.objects.identity import GroupKind

PRIORITY_CLASS = GroupKind("scheduling.k8s.io", "PriorityClass")

PurgeMode = Literal["Directly", "Gracefully", "Never", "Immediately", "Graciously"]

_ZERO_IS_STORED = stored_default(0)
_SOME_CLUSTERS = checked("size(self) > 0", "an empty list is refused: name a cluster, or leave the field out")
_ONE_SCHEDULER = checked("self in ['', 'default-scheduler']", "schedulerName must be default-scheduler")
_IN_BRACES = checked(
    "self.matches('^[^{}]*([{][^{}]+[}][^{}]*)+$')",
    "jsonPath needs an expression in matching braces, as in {.jobStatus.jobId}",
)
_UNIQUE_ALIASES = checked(
    "self.all(a, self.exists_one(b, a.aliasLabelName == b.aliasLabelName))", "an aliasLabelName is used twice"
)


class StateRule(Model, frozen=True, kw_only=True):
    """StateRule carries one value from the status of an evicted copy to a label of its replacement."""

    alias_label_name: LabelKey
    """Key of the label. A value that no label can hold becomes an annotation with this key."""
    json_path: Annotated[str, Meta(max_length=512), _IN_BRACES]
    """JSONPath template as for kubectl, which starts inside the status, such as {.jobStatus.jobId}."""


class StatePreservation(Model, frozen=True, kw_only=True):
    """StatePreservation tells the copy that takes over in a failover where the old one had got to."""

    entries: Annotated[tuple[StateRule, ...], Meta(min_length=1, max_length=32), _UNIQUE_ALIASES] = field(
        name="rules"
    )
    """Values to carry over."""


class DecisionConditions(Model, frozen=True, kw_only=True):
    """DecisionConditions describes when a copy counts as failed."""

    toleration_seconds: Count = 300
    """Seconds that a copy must be continuously Unhealthy before it counts as failed."""


class ApplicationFailover(Model, frozen=True, kw_only=True):
    """ApplicationFailover moves a workload off a cluster on which it stays unhealthy."""

    decision_conditions: DecisionConditions
    """Conditions under which a copy counts as failed."""
    purge_mode: PurgeMode = "Gracefully"
    """When the failed copy is deleted. Gracefully (or Graciously): once its replacement is healthy. Directly
    (or Immediately): before it is replaced. Never: not at all.
    """
    grace_period_seconds: Positive | None = None
    """Seconds after which the failed copy is deleted with no healthy replacement. Unset means wait."""
    state_preservation: StatePreservation | None = None
    """Values from the failed copy's status that its replacement gets as labels."""

    rules = (
        Rule(
            "!has(self.gracePeriodSeconds) || self.purgeMode in ['Gracefully', 'Graciously']",
            "gracePeriodSeconds needs purgeMode Gracefully",
            "gracePeriodSeconds",
        ),
    )


class ClusterFailover(Model, frozen=True, kw_only=True):
    """ClusterFailover describes how a workload leaves a cluster that has a NoExecute taint."""

    purge_mode: Literal["Directly", "Gracefully"] = "Gracefully"
    """When the old copy is deleted. Gracefully: once its replacement is healthy. Directly: first."""
    state_preservation: StatePreservation | None = None
    """Values from the evicted copy's status that its replacement gets as labels."""


class Failover(Model, frozen=True, kw_only=True):
    """Failover describes what happens when a cluster or a copy fails."""

    application: ApplicationFailover | None = None
    """Failover of a copy that stays unhealthy. Requires propagateDeps."""
    cluster: ClusterFailover | None = None
    """Failover from a cluster that has a NoExecute taint."""

    @property
    def preserves_state(self) -> bool:
        return any(setting and setting.state_preservation for setting in (self.application, self.cluster))


class SchedulePriority(Model, frozen=True, kw_only=True):
    """SchedulePriority decides which templates get scarce room and quota first. Nothing is preempted."""

    priority_class_source: Literal["KubePriorityClass"]
    """Kind of the class. Only KubePriorityClass, which is Kubernetes' PriorityClass, is supported."""
    priority_class_name: Annotated[str, Meta(pattern=f"^{DNS_LABEL}([.]{DNS_LABEL})*$", max_length=253)]
    """Name of a PriorityClass on the hub, live or in an Envelope. Its value is the priority."""


class ClusterNames(Model, frozen=True, kw_only=True):
    """ClusterNames lists clusters by name."""

    cluster_names: Annotated[ClusterList, _SOME_CLUSTERS] = ()
    """Names of the clusters."""


class Suspension(Model, frozen=True, kw_only=True):
    """Suspension stops the creation, update and repair of copies. Scheduling, status and deletion go on."""

    dispatching: bool = False
    """Whether delivery is suspended on every cluster."""
    dispatching_on_clusters: ClusterNames | None = None
    """Clusters on which delivery is suspended."""

    rules = (
        Rule(
            "!self.?dispatching.orValue(false) || !has(self.dispatchingOnClusters)"
            f" || !{filled('self.dispatchingOnClusters.clusterNames')}",
            "dispatching: true and dispatchingOnClusters.clusterNames cannot be used together",
        ),
    )

    def covers(self, cluster: str) -> bool:
        some = self.dispatching_on_clusters
        return self.dispatching or (some is not None and cluster in some.cluster_names)


class PropagationSpec(Model, frozen=True, kw_only=True):
    """PropagationSpec describes which templates are propagated, and to which clusters."""

    resource_selectors: ResourceSelectors
    """Selectors for the templates to propagate, of which any may match."""
    placement: Placement = Placement()
    """Clusters that get a copy, and how many replicas each runs."""
    priority: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1), _ZERO_IS_STORED] = 0
    """Priority of the policy: the highest wins among those that match an unclaimed template."""
    preemption: Literal["Always", "Never"] = "Never"
    """Whether the policy takes over templates that a policy of lower priority has claimed."""
    activation_preference: Literal["Lazy"] | None = None
    """When changes to this policy take effect. Lazy: at each template's next edit. Unset: at once."""
    dependent_overrides: Annotated[tuple[Name, ...], PER_CLUSTER] = ()
    """Names of override policies that must exist before anything is propagated."""
    propagate_deps: bool = False
    """Whether to also propagate the ConfigMaps, Secrets, ServiceAccounts and claims a template uses."""
    conflict_resolution: Literal["Abort", "Overwrite"] = "Abort"
    """What to do if a member already has the object: Abort leaves it, Overwrite adopts it."""
    preserve_resources_on_deletion: bool = False
    """Whether the copies stay on the members, unmanaged, when the template is deleted."""
    suspension: Suspension | None = None
    """Suspension of the creation, update and repair of copies. Scheduling, status and deletion go on."""
    failover: Failover | None = None
    """Settings for moving workloads away from failed clusters and unhealthy copies."""
    scheduler_name: Annotated[str, _ONE_SCHEDULER] = "default-scheduler"
    """Name of the scheduler. Only default-scheduler is supported."""
    schedule_priority: SchedulePriority | None = None
    """Priority of the templates when they compete for room or quota. Unset means zero."""

    rules = (
        Rule(
            f"self.preemption != 'Always' || self.resourceSelectors.all(s, {filled('s.name')})",
            "with preemption: Always, every selector needs a name",
            "resourceSelectors",
        ),
        Rule(
            "!self.?failover.?application.hasValue() || self.?propagateDeps.orValue(false)",
            "failover.application needs propagateDeps: true",
            "propagateDeps",
        ),
    )
    unsupported = (Unsupported("association", "use propagateDeps", "boolean"),)


class PropagationPolicy(Model, frozen=True, kw_only=True):
    """A propagation policy places the templates that it selects on member clusters."""

    metadata: Metadata
    spec: PropagationSpec
    """Templates to propagate, and the clusters that get them."""
    status: PolicyStatus = PolicyStatus()
    """Problems of the policy, if it has any."""

    @property
    def kind(self) -> str:
        return "PropagationPolicy" if self.metadata.namespace else "ClusterPropagationPolicy"
