"""ResourceBinding and its cluster-scoped twin: the hub's one record of where a template is."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from navarch.api.conditions import Condition
from navarch.api.kinds.clusternet import Override
from navarch.api.kinds.jobs import JobDivision
from navarch.api.kinds.placement import Placement
from navarch.api.kinds.propagation import Failover, PurgeMode, Suspension
from navarch.api.kinds.rollouts import Rollout, RolloutStatus
from navarch.api.kinds.selectors import LabelSelector
from navarch.api.model import Metadata, Model
from navarch.objects.identity import GroupKind, Key

Health = Literal["Healthy", "Unhealthy", "Unknown"]
Awaited = Literal["Report", "Replacement", "Workloads", "Users", "Agent"]
Unplaced = Literal["NowhereNew", "NoCluster"]


class ObjectReference(Model, frozen=True, kw_only=True):
    """A template."""

    api_version: str
    """Its group and version."""
    kind: str
    """Its kind."""
    name: str
    """Its name."""
    namespace: str = ""
    """Its namespace, if it has one."""
    uid: str = ""
    """Its UID."""

    @property
    def key(self) -> Key:
        return Key(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)


class TargetCluster(Model, frozen=True, kw_only=True):
    """A cluster that gets a copy."""

    name: str
    """The cluster."""
    replicas: int | None = None
    """Its share. Unset for kinds without replicas."""


class ReplicaRequirements(Model, frozen=True, kw_only=True):
    """What one replica needs."""

    resource_request: dict[str, str | int] = {}
    """The resources that it requests."""
    node_claim: dict[str, Any] | None = None
    """Its nodeSelector, tolerations and hardNodeAffinity."""
    namespace: str = ""
    """The namespace that it runs in."""
    priority_class_name: str = ""
    """Its priority class."""


class EvictionTask(Model, frozen=True, kw_only=True):
    """A cluster that the template is moving away from."""

    from_cluster: str
    """The cluster."""
    reason: str
    """TaintUntolerated or ApplicationFailure."""
    producer: str
    """What asked for the eviction."""
    purge_mode: PurgeMode = "Gracefully"
    """When the old copy goes."""
    message: str = ""
    """The cause, for people."""
    replicas: int | None = None
    """The share that the cluster had."""
    creation_timestamp: datetime | None = None
    """When the eviction began."""
    grace_period_seconds: int | None = None
    """When to give up waiting for a healthy replacement."""
    suppress_deletion: bool | None = None
    """True keeps the old copy. Set it to false to let the copy go."""


class Dependent(Model, frozen=True, kw_only=True):
    """A binding whose template uses this one."""

    name: str
    """The binding's name."""
    namespace: str = ""
    """Its namespace."""
    clusters: tuple[TargetCluster, ...] = ()
    """Where it needs this template."""
    cluster_mask: bytes = b""
    """In place of a long list: a deflated bitmap over the clusters that the binding names elsewhere."""


class Dependency(Model, frozen=True, kw_only=True):
    """Something that a template uses, by name or by labels."""

    api_version: str
    """Its group and version."""
    kind: str
    """Its kind."""
    namespace: str = ""
    """Its namespace."""
    name: str = ""
    """Its name."""
    label_selector: LabelSelector | None = None
    """Its labels, if it has no name."""

    @property
    def scope(self) -> Key:
        """The object's key. With a selector, the name is empty."""
        return Key(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)

    def covers(self, key: Key, labels: Mapping[str, str]) -> bool:
        if self.name or self.label_selector is None:
            return key == self.scope
        return key._replace(name="") == self.scope and self.label_selector.matches(labels)


class PlacedDependency(Dependency, frozen=True, kw_only=True):
    """Something that the copies use, and where."""

    clusters: tuple[str, ...] = ()
    """The clusters whose copy uses it, or may still use it."""
    cluster_mask: bytes = b""
    """In place of a long list: a deflated bitmap over the clusters that the binding names elsewhere."""
    propagate: bool = True
    """Whether it is sent to these clusters for this template's sake."""
    pinned: bool = False
    """A waiting wave, old pods or an active Job use it there, so it outlasts its own template."""
    runs: tuple[str, ...] = ()
    """The Jobs of a CronJob that were active when the CronJob stopped using it."""
    revision: str = ""
    """The stored revision that uses it. Such an entry lists no clusters."""


class PlacedClaim(Model, frozen=True, kw_only=True):
    """A wish for the template from something other than its propagation policy."""

    source: str
    """What made the wish: Kind/name or Kind/namespace/name of a policy, or Namespace."""
    uid: str = ""
    """The policy's UID."""
    clusters: tuple[TargetCluster, ...] = ()
    """Where it puts the template."""
    cluster_mask: bytes = b""
    """In place of a long list: a deflated bitmap over the clusters that the binding names elsewhere."""
    unplaced: int = 0
    """Replicas for which its clusters have no room."""
    drainable: bool = False
    """Whether it gives up a cluster that is drained."""
    stranded: bool = False
    """Taints bar all its clusters, so it keeps those that it had."""


class Patch(Model, frozen=True, kw_only=True):
    """A Globalization or a Localization."""

    source: str
    """Kind/name or Kind/namespace/name."""
    edition: str
    """Changes whenever it does."""
    rank: tuple[int, ...] = ()
    """Lower ranks apply first."""
    deferred: bool = False
    """Whether its policy is ApplyLater."""
    clusters: LabelSelector = LabelSelector()
    """Where it applies."""
    overrides: tuple[Override, ...] | None = None
    """What it changes. Not recorded for a Secret, nor if it is large."""


class PatchRecord(Model, frozen=True, kw_only=True):
    """The ApplyLater patches that the copies were last rendered with."""

    occasion: str
    """A hash of what has the template rendered anew when it changes."""
    patches: tuple[Patch, ...] = ()
    """The patches, as they were then."""


class PendingRemoval(Model, frozen=True, kw_only=True):
    """A cluster that is to give up its copy, and has not yet confirmed."""

    name: str
    """The cluster."""
    release: bool = False
    """The copy is to stay, unmanaged."""
    brake: Literal["Pending", "Held"] | None = None
    """Set while the deletion brake has yet to rule on the removal, or holds it."""
    wholesale: bool = False
    """The template went with its Namespace or CRD."""
    unplaced: Unplaced | None = None
    """For the brake: no other cluster takes the copy over, or its policy matches no cluster at all."""
    waiting_for: Awaited | None = None
    """The copy stays as it is until: the cluster reports whether it serves, its replacement is healthy,
    the workloads beside it have left, nothing uses it, or an upgraded agent can keep its claims."""
    since: datetime | None = None
    """When it began to wait."""
    delete_data: bool = False
    """The copy goes even if it holds data."""
    direct: bool = False
    """New copies wait until this one is gone, as purgeMode Directly asks."""

    @property
    def is_due(self) -> bool:
        """Whether the cluster is told to give up the copy now."""
        return not (self.brake or self.waiting_for)


class Retention(Model, frozen=True, kw_only=True):
    """A cluster that keeps the template's data, though the template is no longer placed there."""

    name: str
    """The cluster."""
    claims: tuple[str, ...] = ()
    """For a StatefulSet, which is itself removed: the first 100 of the claims that it left."""
    delete_with_template: bool = False
    """Those claims go when the template is deleted, as its retention policy asks."""


class BindingSuspension(Suspension, frozen=True, kw_only=True):
    """Pauses delivery or scheduling."""

    scheduling: bool = False
    """Keep the present clusters and shares."""


class BindingSpec(Model, frozen=True, kw_only=True):
    """Where a template goes, and on what terms."""

    resource: ObjectReference
    """The template."""
    clusters: tuple[TargetCluster, ...] = ()
    """The clusters that its propagation policy chose."""
    replicas: int | None = None
    """The template's replicas."""
    replica_requirements: ReplicaRequirements | None = None
    """What one replica needs."""
    placement: Placement | None = None
    """The policy's placement, as last activated."""
    failover: Failover | None = None
    """The policy's failover."""
    suspension: BindingSuspension | None = None
    """The policy's suspension."""
    propagate_deps: bool = False
    """Whether dependencies follow."""
    conflict_resolution: Literal["Abort", "Overwrite"] = "Abort"
    """Whether to leave or adopt an object that a member already has."""
    preserve_resources_on_deletion: bool = False
    """Whether copies outlive the template."""
    graceful_eviction_tasks: tuple[EvictionTask, ...] = ()
    """Clusters that the template is moving away from."""
    required_by: tuple[Dependent, ...] = ()
    """Bindings that pull this template along."""
    reschedule_triggered_at: datetime | None = None
    """Asks for a fresh schedule."""
    rescheduled_for: datetime | None = None
    """The last rescheduleTriggeredAt that was carried out."""
    affinity_name: str = ""
    """The entry of clusterAffinities that is in use."""
    unscheduled: bool = False
    """The last schedule failed, so the clusters are merely those that were kept."""
    claims: tuple[PlacedClaim, ...] = ()
    """Other wishes for this template. It goes to the union."""
    policy_uid: str = ""
    """The UID of its propagation policy, if that is not the policy's permanent id."""
    deferred_patches: PatchRecord | None = None
    """The ApplyLater patches that are in force."""
    dependencies: tuple[PlacedDependency, ...] = ()
    """What this template pulls along."""
    scales: tuple[PlacedDependency, ...] = ()
    """What an autoscaler's copies scale. On those clusters, that object's replicas are the member's."""
    job: JobDivision | None = None
    """Which cluster does which completions, if the template is a Job under a placement that divides."""
    rollout: Rollout | None = None
    """Which cluster runs which revision, if a RolloutPolicy selects the template."""
    leaving: tuple[PendingRemoval, ...] = ()
    """Clusters that have yet to confirm that their copy is gone."""
    replacements: tuple[str, ...] = ()
    """While a move waits: the clusters that take over, and have to be healthy first."""
    kept_shares: tuple[TargetCluster, ...] = ()
    """Clusters that keep their old, larger share until the replacements are healthy."""
    retained: tuple[Retention, ...] = ()
    """Clusters that keep the template's data."""
    delete_data: bool = False
    """The template or its policies have the annotation navarch.io/retain-data: "false"."""

    @property
    def is_rebalanced(self) -> bool:
        """Whether a fresh schedule is asked for, and not yet carried out."""
        return self.reschedule_triggered_at not in (None, self.rescheduled_for)

    def added_targets(self) -> list[TargetCluster]:
        """Where dependents and other claims put the template."""
        lists = [each.clusters for each in self.required_by] + [each.clusters for each in self.claims]
        return [target for targets in lists for target in targets]

    def wanted_clusters(self) -> set[str]:
        return {target.name for target in (*self.clusters, *self.added_targets())}

    def outgoing_clusters(self) -> set[str]:
        """The clusters that the template is being evicted or removed from."""
        evicting = {task.from_cluster for task in self.graceful_eviction_tasks}
        return evicting | {departure.name for departure in self.leaving}

    def named_clusters(self) -> set[str]:
        """Every cluster that may hold a copy. Nothing is sent to any other."""
        return self.wanted_clusters() | self.outgoing_clusters() | {kept.name for kept in self.retained}


class CopyStatus(Model, frozen=True, kw_only=True):
    """The state of one cluster's copy."""

    cluster_name: str
    """The cluster."""
    applied: bool = False
    """Whether the cluster holds the copy as it is rendered now."""
    applied_message: str = ""
    """Why not."""
    health: Health
    """Whether the copy works."""
    status: dict[str, Any] | None = None
    """The copy's own status."""
    digest: str = ""
    """The hash of the manifest that the copy was made from. Left out for Secrets."""
    drift: tuple[str, ...] = ()
    """Fields that were changed or added on the member."""
    stale: bool = False
    """The cluster is out of reach, so this is its last word."""
    finished: bool = False
    """The copy ran to its end, and is never created again."""
    unhealthy_since: datetime | None = None
    """When the copy turned Unhealthy, if application failover is on."""
    bound: bool = False
    """The copy is a claim or volume that has been bound."""
    waiting_for: str = ""
    """What the copy waits for before it leaves the cluster or shrinks."""


class Ledger(Model, frozen=True, kw_only=True):
    """Every copy's state, for the hub and its tools to read."""

    version: int
    """The format."""
    copies: bytes
    """A JSON list like aggregatedStatus, compressed with zlib."""
    omits: tuple[str, ...] = ()
    """What was left out to keep it small: status, then details, then digest."""


class Summary(Model, frozen=True, kw_only=True):
    """Totals over all the copies."""

    clusters: int
    """How many there are."""
    applied: int
    """Those that are as rendered now."""
    healthy: int
    """Those that are known to work."""
    unhealthy: int
    """Those that are known not to."""
    stale: int
    """Those whose cluster is out of reach."""
    drifted: int
    """Those with local changes."""
    in_trouble: int
    """Those that are not applied, unhealthy, stale or drifted, or have an error."""
    ledger: Ledger
    """Every copy's state."""


class BindingStatus(Model, frozen=True, kw_only=True):
    """What became of a template."""

    conditions: tuple[Condition, ...] = ()
    """Scheduled, FullyApplied, and while they apply, others such as Dispatching, Moving and Retained."""
    aggregated_status: tuple[CopyStatus, ...] = ()
    """Each cluster's copy, or if there is a summary, the few that are in the worst trouble."""
    summary: Summary | None = None
    """Set when the copies are too many or too large to list."""
    rollout: RolloutStatus | None = None
    """How the latest change fares, if a RolloutPolicy selects the template."""
    last_scheduled_time: datetime | None = None
    """When the binding was last scheduled."""
    scheduler_observed_generation: int | None = None
    """The generation that was last scheduled."""
    scheduler_observing_affinity_name: str = ""
    """The entry of clusterAffinities that is in use."""


class Binding(Model, frozen=True, kw_only=True):
    """Records where one template is placed and how its copies fare. Only the hub writes it."""

    metadata: Metadata
    spec: BindingSpec
    """Where the template goes, and on what terms."""
    status: BindingStatus = BindingStatus()
    """What became of it."""
