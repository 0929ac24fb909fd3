"""PropagationPolicy and its cluster-scoped twin."""

from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.fields import (
    MAX_SELECTORS,
    PER_CLUSTER,
    ClusterList,
    Count,
    Name,
    Positive,
    checked,
    filled,
    stored_default,
)
from navarch.api.kinds.placement import Placement
from navarch.api.kinds.selectors import ResourceSelector
from navarch.api.model import Metadata, Model, Rule, Unsupported

PurgeMode = Literal["Directly", "Gracefully", "Never", "Immediately", "Graciously"]

_STATE_PRESERVATION = Unsupported("statePreservation", "no status is carried from one cluster to the next")
_ONE_SCHEDULER = checked("self in ['', 'default-scheduler']", "schedulerName must be default-scheduler")


class DecisionConditions(Model, frozen=True, kw_only=True):
    """When a copy counts as failed."""

    toleration_seconds: Count = 300
    """How long it must be Unhealthy without a break."""


class ApplicationFailover(Model, frozen=True, kw_only=True):
    """Moves a workload off a cluster where it stays unhealthy."""

    decision_conditions: DecisionConditions
    """When to move it."""
    purge_mode: PurgeMode = "Gracefully"
    """When the failed copy goes: once its replacement is healthy, first of all, or never."""
    grace_period_seconds: Positive | None = None
    """Remove the failed copy after this long even with no healthy replacement. Unset means wait."""

    rules = (
        Rule(
            "!has(self.gracePeriodSeconds) || self.purgeMode in ['Gracefully', 'Graciously']",
            "gracePeriodSeconds needs purgeMode Gracefully",
            "gracePeriodSeconds",
        ),
    )
    unsupported = (_STATE_PRESERVATION,)


class ClusterFailover(Model, frozen=True, kw_only=True):
    """How a workload leaves a cluster with a NoExecute taint."""

    purge_mode: Literal["Directly", "Gracefully"] = "Gracefully"
    """Gracefully waits for a healthy replacement; Directly removes the old copy first."""

    unsupported = (_STATE_PRESERVATION,)


class Failover(Model, frozen=True, kw_only=True):
    """What happens when a cluster or a copy fails."""

    application: ApplicationFailover | None = None
    """Failover on bad health. Needs propagateDeps."""
    cluster: ClusterFailover | None = None
    """Failover on a NoExecute taint."""


class ClusterNames(Model, frozen=True, kw_only=True):
    """Some clusters."""

    cluster_names: ClusterList = ()
    """Their names."""


class Suspension(Model, frozen=True, kw_only=True):
    """Stops creation, updates and repair. Scheduling, status and deletion go on."""

    dispatching: bool = False
    """Suspend on every cluster."""
    dispatching_on_clusters: ClusterNames | None = None
    """Suspend on these clusters."""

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
    """What to propagate, and where."""

    resource_selectors: Annotated[tuple[ResourceSelector, ...], Meta(min_length=1, max_length=MAX_SELECTORS)]
    """The templates. One matching selector is enough."""
    placement: Placement = Placement()
    """The clusters, and each one's replicas."""
    priority: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1), stored_default(0)] = 0
    """Among policies that match an unclaimed template, the highest wins."""
    preemption: Literal["Always", "Never"] = "Never"
    """Whether to take templates from policies of lower priority."""
    activation_preference: Literal["Lazy"] | None = None
    """Lazy holds back changes to this policy until each template is next edited."""
    dependent_overrides: Annotated[tuple[Name, ...], PER_CLUSTER] = ()
    """Override policies that must exist before anything is sent."""
    propagate_deps: bool = False
    """Send the ConfigMaps, Secrets, ServiceAccounts and claims that a template uses along with it."""
    conflict_resolution: Literal["Abort", "Overwrite"] = "Abort"
    """Whether to leave or adopt an object that a member already has."""
    preserve_resources_on_deletion: bool = False
    """Leave the copies in place, unmanaged, when the template is deleted."""
    suspension: Suspension | None = None
    """Pauses delivery."""
    failover: Failover | None = None
    """Moves workloads away from failures."""
    scheduler_name: Annotated[str, _ONE_SCHEDULER] = "default-scheduler"
    """There is one scheduler, default-scheduler."""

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
    unsupported = (
        Unsupported("association", "use propagateDeps", "boolean"),
        Unsupported("schedulePriority", "templates are scheduled as they come"),
    )


class PropagationPolicy(Model, frozen=True, kw_only=True):
    """Places the templates that it selects on member clusters."""

    metadata: Metadata
    spec: PropagationSpec
    """What to propagate, and where."""

    @property
    def kind(self) -> str:
        return "PropagationPolicy" if self.metadata.namespace else "ClusterPropagationPolicy"
