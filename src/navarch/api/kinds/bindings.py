"""ResourceBinding and ClusterResourceBinding: the hub's record of where one template is placed."""

from bisect import bisect_left
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from navarch.api.conditions import Condition
from navarch.api.fields import stored_default
from navarch.api.kinds.clusternet import Override
from navarch.api.kinds.copies import CopyStatus, Summary
from navarch.api.kinds.placement import Placement
from navarch.api.kinds.propagation import Failover, PurgeMode, Suspension
from navarch.api.kinds.rollouts import Rollout, RolloutStatus
from navarch.api.kinds.selectors import LabelSelector
from navarch.api.kinds.tenancy import Usage
from navarch.api.model import Metadata, Model
from navarch.api.removals import PendingDrop, PendingRemoval, Retention
from navarch.api.scheduling import AffinityGroups, BindingPriority, BlockedShare, PreservedState, ShareCeiling
from navarch.objects.identity import GroupKind, Key


class ObjectReference(Model, frozen=True, kw_only=True):
    """ObjectReference identifies a template on the hub."""

    api_version: str
    """API group and version of the template."""
    kind: str
    """Kind of the template."""
    name: str
    """Name of the template."""
    namespace: str = ""
    """Namespace of the template. Empty if it is cluster-scoped."""
    uid: str = ""
    """UID of the template."""

    @property
    def key(self) -> Key:
        return Key(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)


class TargetCluster(Model, frozen=True, kw_only=True):
    """TargetCluster is a cluster that gets a copy of the template."""

    name: str
    """Name of the cluster."""
    replicas: int | None = None
    """Number of replicas assigned to the cluster. Unset for kinds without replicas."""


class ReplicaRequirements(Model, frozen=True, kw_only=True):
    """ReplicaRequirements describes what one replica needs in order to run."""

    resource_request: dict[str, str | int] = {}
    """Compute resources that one replica requests."""
    node_claim: dict[str, Any] | None = None
    """Node constraints of the replica: nodeSelector, tolerations and hardNodeAffinity."""
    namespace: str = ""
    """Namespace that the replica runs in."""
    priority_class_name: str = ""
    """Name of the replica's PriorityClass."""
    pod_spec: dict[str, Any] | None = None
    """Parts of the pod's spec that a member's LimitRanges, ResourceQuotas and RuntimeClasses act on."""


class Component(Model, frozen=True, kw_only=True):
    """Component is one of the pod templates of a workload that has several."""

    name: str
    """Name of the component."""
    replicas: int
    """Number of pods that are made from this template."""
    replica_requirements: ReplicaRequirements | None = None
    """Resources and node constraints that one of them needs."""


class EvictionTask(Model, frozen=True, kw_only=True):
    """EvictionTask tracks the eviction of the template from one cluster."""

    from_cluster: str
    """Name of the cluster that the template is evicted from."""
    reason: str
    """Machine-readable cause of the eviction: TaintUntolerated or ApplicationFailure."""
    producer: str
    """Component that started the eviction."""
    purge_mode: PurgeMode = "Gracefully"
    """When the old copy is deleted: after its replacement is healthy, before it is made, or never."""
    message: str = ""
    """Human-readable cause of the eviction."""
    replicas: int | None = None
    """Number of replicas that the cluster had."""
    creation_timestamp: datetime | None = None
    """Time at which the eviction began."""
    grace_period_seconds: int | None = None
    """Seconds to wait for a healthy replacement before the old copy is deleted anyway."""
    suppress_deletion: bool | None = None
    """Whether the old copy is kept. Set it to false to have the copy deleted."""
    preserved_label_state: dict[str, str] = {}
    """Values that the policy's statePreservation took from the old copy's status, by label key."""
    clusters_before_failover: tuple[str, ...] = ()
    """Names of the clusters that had the template when the eviction began. Set only with such values."""


class Dependent(Model, frozen=True, kw_only=True):
    """Dependent is a binding whose template depends on this one."""

    name: str
    """Name of the dependent binding."""
    namespace: str = ""
    """Namespace of the dependent binding."""
    clusters: tuple[TargetCluster, ...] = ()
    """Clusters on which the dependent needs this template."""
    cluster_mask: bytes = b""
    """Compact form of a long clusters list: a deflated bitmap over the binding's other cluster names."""


class Dependency(Model, frozen=True, kw_only=True):
    """Dependency selects objects that a template uses, by name or by labels."""

    api_version: str
    """API group and version of the dependency."""
    kind: str
    """Kind of the dependency."""
    namespace: str = ""
    """Namespace of the dependency."""
    name: str = ""
    """Name of the dependency."""
    label_selector: LabelSelector | None = None
    """Label selector for the dependencies. Used only if name is empty."""

    @property
    def scope(self) -> Key:
        """The object's key. With a selector, the name is empty."""
        return Key(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)

    def covers(self, key: Key, labels: Mapping[str, str]) -> bool:
        if self.name or self.label_selector is None:
            return key == self.scope
        return key._replace(name="") == self.scope and self.label_selector.matches(labels)


class PlacedDependency(Dependency, frozen=True, kw_only=True):
    """PlacedDependency is a dependency, with the clusters on which it is used."""

    clusters: tuple[str, ...] = ()
    """Names of the clusters whose copy uses the dependency, or may still use it."""
    cluster_mask: bytes = b""
    """Compact form of a long clusters list: a deflated bitmap over the binding's other cluster names."""
    propagate: bool = True
    """Whether the dependency is propagated to these clusters because of this template."""
    pinned: bool = False
    """Whether it outlasts its own template, since a waiting wave, old pods or an active Job use it."""
    runs: tuple[str, ...] = ()
    """Jobs of a CronJob that were active when the CronJob stopped using the dependency."""
    revision: str = ""
    """Name of the stored revision that uses the dependency. Such an entry lists no clusters."""


class Prerequisite(Model, frozen=True, kw_only=True):
    """Prerequisite is a template that this one names in its annotation navarch.io/depends-on."""

    group: str = ""
    """API group of the template."""
    kind: str
    """Kind of the template."""
    namespace: str = ""
    """Namespace of the template. Empty if it is cluster-scoped."""
    name: str
    """Name of the template."""
    allowed: bool = True
    """Whether this template may depend on it. If not, it does not wait for this one before it leaves."""

    @classmethod
    def of(cls, key: Key, *, allowed: bool = True) -> "Prerequisite":
        return cls(group=key.group, kind=key.kind, namespace=key.namespace, name=key.name, allowed=allowed)

    @property
    def key(self) -> Key:
        return Key(self.group, self.kind, self.namespace, self.name)


class PlacedClaim(Model, frozen=True, kw_only=True):
    """PlacedClaim is a placement of the template by something other than its propagation policy."""

    source: str
    """Origin of the placement: a policy, as Kind/name or Kind/namespace/name, or Namespace."""
    uid: str = ""
    """UID of the policy."""
    clusters: tuple[TargetCluster, ...] = ()
    """Clusters that the source places the template on."""
    cluster_mask: bytes = b""
    """Compact form of a long clusters list: a deflated bitmap over the binding's other cluster names."""
    unplaced: int = 0
    """Number of replicas for which the source's clusters have no room."""
    drainable: bool = False
    """Whether the placement leaves a cluster that is drained."""
    stranded: bool = False
    """Whether taints exclude all of the source's clusters, so that it keeps those that it had."""


class Patch(Model, frozen=True, kw_only=True):
    """Patch is the recorded state of a Globalization or Localization."""

    source: str
    """Origin of the patch, as Kind/name or Kind/namespace/name."""
    edition: str
    """Opaque version of the source, which changes whenever the source does."""
    rank: tuple[int, ...] = ()
    """Sort key of the patch. Lower ranks apply first."""
    deferred: bool = False
    """Whether the source's overridePolicy is ApplyLater."""
    clusters: LabelSelector = LabelSelector()
    """Label selector for the clusters that the patch applies to."""
    overrides: tuple[Override, ...] | None = None
    """Changes that the patch makes. Not recorded for a Secret, or if they are large."""


class PatchRecord(Model, frozen=True, kw_only=True):
    """PatchRecord holds the ApplyLater patches that the copies were last rendered with."""

    occasion: str
    """Hash of the template and its placement. ApplyLater patches take effect when it changes."""
    patches: tuple[Patch, ...] = ()
    """Patches as they were when the hash last changed."""


class JobPart(Model, frozen=True, kw_only=True):
    """JobPart is one cluster's part of a divided Job."""

    name: str
    """Name of the cluster."""
    completions: int
    """Number of completions assigned to the cluster's copy."""
    phase: Literal["Leaving", "Stopping"] | None = None
    """Phase of a part that must move. Leaving: runs until a cluster is free. Stopping: parallelism 0."""
    stopped_at: datetime | None = None
    """Time at which the cluster reported that no pod was left."""


class JobDivision(Model, frozen=True, kw_only=True):
    """JobDivision records how a Job's completions are divided among clusters."""

    completions: int
    """Number of completions that the template asks for."""
    indexed: bool = False
    """Whether the Job is Indexed, and so has only one part."""
    parts: tuple[JobPart, ...] = ()
    """Part of each cluster, sorted by cluster name."""
    succeeded: int = 0
    """Number of completions done by copies that have since been removed."""

    def part_of(self, cluster: str) -> JobPart | None:
        index = bisect_left(self.parts, cluster, key=lambda part: part.name)
        return self.parts[index] if index < len(self.parts) and self.parts[index].name == cluster else None


class BindingSuspension(Suspension, frozen=True, kw_only=True):
    """BindingSuspension pauses the delivery or the scheduling of a template."""

    scheduling: bool = False
    """Whether scheduling is suspended, which keeps the present clusters and their replicas."""


class BindingSpec(Model, frozen=True, kw_only=True):
    """BindingSpec describes where a template is placed and how its copies are handled."""

    resource: ObjectReference
    """Reference to the template."""
    clusters: tuple[TargetCluster, ...] = ()
    """Clusters that were scheduled under the template's propagation policy."""
    replicas: int | None = None
    """Number of replicas that the template asks for."""
    replica_requirements: ReplicaRequirements | None = None
    """Resources and node constraints that one replica needs."""
    components: tuple[Component, ...] = ()
    """Pod templates of a workload that has several. It has no replicas, and each cluster gets all of it."""
    previous_components: tuple[Component, ...] = ()
    """Pods that the clusters had room for and may still run, while the template asks for others."""
    placement: Placement | None = None
    """Placement of the propagation policy, as last activated."""
    failover: Failover | None = None
    """Failover settings of the propagation policy."""
    suspension: BindingSuspension | None = None
    """Suspension of delivery or scheduling, taken from the propagation policy."""
    propagate_deps: bool = False
    """Whether the template's dependencies are propagated with it."""
    conflict_resolution: Annotated[Literal["Abort", "Overwrite"], stored_default("Abort")] = "Abort"
    """What to do if a member already has the object: Abort leaves it, Overwrite adopts it."""
    preserve_resources_on_deletion: Annotated[bool, stored_default(False)] = False
    """Whether the copies stay on the members when the template is deleted."""
    graceful_eviction_tasks: tuple[EvictionTask, ...] = ()
    """Evictions in progress, one for each cluster that the template is evicted from."""
    preserved_state: tuple[PreservedState, ...] = ()
    """Values from the status of evicted copies, and the clusters whose copies carry them."""
    workload_affinity_groups: AffinityGroups | None = None
    """Groups that the template is in, by its labels and the placement's workloadAffinity."""
    schedule_priority: BindingPriority | None = None
    """Priority with which the template competes for room and quota."""
    blocked: tuple[BlockedShare, ...] = ()
    """Clusters on which some replicas cannot start, and when those may move."""
    ceilings: tuple[ShareCeiling, ...] = ()
    """Clusters that replicas were descheduled from. They take more only when no other cluster can."""
    required_by: tuple[Dependent, ...] = ()
    """Bindings whose templates depend on this one. The template goes to their clusters too."""
    reschedule_triggered_at: datetime | None = None
    """Time of the last request to schedule the template from scratch."""
    rescheduled_for: datetime | None = None
    """Last value of rescheduleTriggeredAt that was carried out."""
    affinity_name: str = ""
    """Name of the entry of placement.clusterAffinities that is in use."""
    unscheduled: bool = False
    """Whether the last scheduling attempt failed, so that clusters lists only those that were kept."""
    claims: tuple[PlacedClaim, ...] = ()
    """Placements from BindingPolicies and Subscriptions. The template goes to these clusters too."""
    policy_uid: str = ""
    """UID of the propagation policy, if it differs from the policy's permanent id."""
    deferred_patches: PatchRecord | None = None
    """ApplyLater patches that are in force."""
    dependencies: tuple[PlacedDependency, ...] = ()
    """Objects that the template depends on, with the clusters that use them."""
    prerequisites: tuple[Prerequisite, ...] = ()
    """Templates that must be healthy on a cluster before this one goes there, and that leave after it."""
    scales: tuple[PlacedDependency, ...] = ()
    """Scale targets of an autoscaler's copies. On those clusters, the member owns their replicas."""
    job: JobDivision | None = None
    """Division of a Job's completions among clusters, if its placement is Divided."""
    usage: Usage | None = None
    """What the copies use. Set for a workload whose namespace has a FederatedResourceQuota."""
    rollout: Rollout | None = None
    """Revision that each cluster runs, if a RolloutPolicy selects the template."""
    leaving: tuple[PendingRemoval, ...] = ()
    """Clusters that have not yet confirmed the removal or release of their copy."""
    drops: tuple[PendingDrop, ...] = ()
    """Clusters whose release of a HelmChart has yet to get an edit that takes objects out of it."""
    replacements: tuple[str, ...] = ()
    """Names of the clusters that take over in a move, and must be healthy before it goes on."""
    kept_shares: tuple[TargetCluster, ...] = ()
    """Clusters that keep their old, larger number of replicas until the replacements are healthy."""
    retained: tuple[Retention, ...] = ()
    """Clusters that keep the template's data, although it is no longer placed there."""
    delete_data: bool = False
    """Whether data is deleted with a copy, as the annotation navarch.io/retain-data: "false" asks."""

    @property
    def is_rebalanced(self) -> bool:
        """Whether rescheduling from scratch is requested, and not yet carried out."""
        return self.reschedule_triggered_at not in (None, self.rescheduled_for)

    def added_targets(self) -> list[TargetCluster]:
        """The targets that dependents and other claims add to the propagation policy's."""
        lists = [user.clusters for user in self.required_by] + [claim.clusters for claim in self.claims]
        return [target for targets in lists for target in targets]

    def wanted_clusters(self) -> set[str]:
        return {target.name for target in (*self.clusters, *self.added_targets())}

    def waits_for_room(self) -> bool:
        """Whether more capacity on some cluster could change the placement."""
        return bool(self.unscheduled or self.blocked or any(claim.unplaced for claim in self.claims))

    def evicting_clusters(self) -> set[str]:
        return {task.from_cluster for task in self.graceful_eviction_tasks}

    def outgoing_clusters(self) -> set[str]:
        """The clusters that the template is being evicted or removed from."""
        return self.evicting_clusters() | {removal.name for removal in self.leaving}

    def named_clusters(self) -> set[str]:
        """Every cluster that may hold a copy. Nothing is sent to any other."""
        return self.wanted_clusters() | self.outgoing_clusters() | {kept.name for kept in self.retained}


class BindingStatus(Model, frozen=True, kw_only=True):
    """BindingStatus is the observed state of a template's scheduling and copies."""

    conditions: tuple[Condition, ...] = ()
    """Conditions: Scheduled, FullyApplied and, while they apply, others such as Moving and Retained."""
    aggregated_status: tuple[CopyStatus, ...] = ()
    """State of each cluster's copy. If summary is set, only of those with the worst problems."""
    summary: Summary | None = None
    """Totals over all copies. Set when the copies are too many or too large to list."""
    rollout: RolloutStatus | None = None
    """Progress of the latest change, if a RolloutPolicy selects the template."""
    last_scheduled_time: datetime | None = None
    """Time at which the binding was last scheduled."""
    scheduler_observed_generation: int | None = None
    """Generation of the binding that was last scheduled."""
    scheduler_observing_affinity_name: str = ""
    """Name of the entry of spec.placement.clusterAffinities that is in use."""


class Binding(Model, frozen=True, kw_only=True):
    """A binding records where one template is placed and the state of its copies. Only the hub writes it."""

    metadata: Metadata
    spec: BindingSpec
    """Clusters that the template is placed on, and how its copies are handled."""
    status: BindingStatus = BindingStatus()
    """Observed state of the template's scheduling and copies."""
