"""The scheduler's inputs and results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from navarch.api.kinds.bindings import TargetCluster
from navarch.api.kinds.clusters import ApiEnablement, Cluster
from navarch.api.kinds.placement import Placement
from navarch.dialects.claims import selector_labels
from navarch.objects.identity import GroupKind
from navarch.planner.scheduling.room.cluster import NO_PODS, ClusterRoom
from navarch.planner.scheduling.room.needs import Needs, Pods

SUCCESS = "Success"
NO_CLUSTER_FIT = "NoClusterFit"
UNSCHEDULABLE = "Unschedulable"
SCHEDULER_ERROR = "SchedulerError"


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A cluster with its status parsed, which is done once for each change and not for each template."""

    cluster: Cluster
    versions: Mapping[GroupKind, frozenset[str]]
    capacity: ClusterRoom = field(compare=False)
    labels: Mapping[str, str]
    """The labels that BindingPolicies, Subscriptions and their patches select by."""

    @classmethod
    def of(cls, cluster: Cluster) -> "Candidate":
        return cls(
            cluster=cluster,
            versions=_versions(cluster.status.api_enablements),
            capacity=ClusterRoom(cluster.status),
            labels=selector_labels(cluster),
        )

    @property
    def leaving(self) -> bool:
        return self.cluster.metadata.deletion_timestamp is not None

    def room(self, needs: Needs, assumed: Pods = NO_PODS, released: Pods = NO_PODS) -> int:
        """How many more replicas fit, once the `assumed` pods run and the `released` ones have ended."""
        return self.capacity.count(needs, assumed, released)


@lru_cache(maxsize=64)  # Most clusters of a large fleet serve the same kinds.
def _versions(enablements: tuple[ApiEnablement, ...]) -> Mapping[GroupKind, frozenset[str]]:
    versions: dict[GroupKind, frozenset[str]] = {}
    for enablement in enablements:
        group, _, version = enablement.group_version.rpartition("/")
        for resource in enablement.resources:
            kind = GroupKind(group, resource.kind)
            versions[kind] = versions.get(kind, frozenset()) | {version}
    return versions


@dataclass(frozen=True, kw_only=True)
class Demand:
    """A request to schedule one template."""

    seed: str
    """What names the template. Ties go by its hash with each cluster's name."""
    group_kind: GroupKind
    versions: tuple[str, ...]
    """The versions that the hub serves. A cluster must serve one of them."""
    placement: Placement
    replicas: int | None = None
    """The replicas to place, or None for what is not a workload."""
    needs: Needs = field(default_factory=Needs)
    """What one replica needs, or all the components of a workload that has them and no replicas."""
    current: tuple[TargetCluster, ...] = ()
    present: Mapping[str, Pods] = field(default_factory=dict)
    """The pods of each current cluster that may not yet run what `needs` describes."""
    resizing: Mapping[str, int] = field(default_factory=dict)
    """The replicas of each cluster that are assumed at their new size, and still run at the old."""
    has_grown: bool = False
    """Whether the components need more than the current clusters were chosen for."""
    placement_changed: bool = False
    """Whether the placement differs from that of the last schedule that succeeded."""
    affinity_name: str = ""
    """The term in use."""
    evicted: frozenset[str] = frozenset()
    closed: Mapping[str, str] = field(default_factory=dict)
    """The clusters that are reserved for other namespaces, each with the reason."""
    ceilings: Mapping[str, int] = field(default_factory=dict)
    """The most replicas that some clusters may have, since further ones could not start there."""
    fresh: bool = False
    """Start from the first term, and give the current clusters no preference."""
    failed: bool = False
    """The last schedule failed, so `current` is only what was kept, even if it adds up."""
    now: datetime | None = None
    """The time, for tolerations with a limit. Without it, all of those have run out."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The clusters that the scheduler chose, and why."""

    clusters: tuple[TargetCluster, ...]
    """The chosen clusters, sorted by name. On failure, those that are kept."""
    reason: str
    message: str
    """The cause, for people. It stays the same while the cause does, so that status is not rewritten."""
    affinity_name: str
    verdicts: Mapping[str, tuple[str, ...]]
    """For every cluster, why it is or is not there. Worked out when read, from the scheduler's arguments."""
    is_outgrown: bool = False
    """Whether the components no longer fit a cluster that is kept, so that its copy must not grow."""

    @property
    def succeeded(self) -> bool:
        return self.reason == SUCCESS


class UnplacedError(Exception):
    """One affinity term cannot take the template."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
