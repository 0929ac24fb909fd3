"""Where a template may go, and how its replicas are shared out."""

from typing import Literal

from navarch.api.model import Model
from navarch.api.selectors import ClusterAffinity


class OverflowAffinity(ClusterAffinity, frozen=True, kw_only=True):
    """A further tier of clusters, used once the tiers before it are full."""

    affinity_name: str
    """The tier's name."""


class AffinityTerm(ClusterAffinity, frozen=True, kw_only=True):
    """One group of clusters to try."""

    affinity_name: str
    """The group's name, shown in the binding while the group is in use."""
    overflow_affinities: tuple[OverflowAffinity, ...] = ()
    """Tiers that take the replicas for which this group has no room."""


class Toleration(Model, frozen=True, kw_only=True):
    """Lets a template onto, or stay on, a tainted cluster."""

    key: str = ""
    """The taint's key. Empty, with operator Exists, tolerates every key."""
    operator: Literal["", "Equal", "Exists"] = ""
    """Equal (the default) compares values; Exists takes any."""
    value: str = ""
    """The taint's value."""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    """The taint's effect. Empty tolerates every effect."""
    toleration_seconds: int | None = None
    """How long a copy may stay after a NoExecute taint was added. Unset means for ever."""


class SpreadConstraint(Model, frozen=True, kw_only=True):
    """Bounds how many groups of clusters are used. With neither field nor label, groups are clusters."""

    spread_by_field: Literal["cluster", "region", "zone", "provider"] | None = None
    """The field of the Cluster that forms the groups."""
    spread_by_label: str = ""
    """The label that forms the groups."""
    min_groups: int = 1
    """The fewest groups to use."""
    max_groups: int | None = None
    """The most groups to use. Unset or zero means no limit."""


class StaticWeight(Model, frozen=True, kw_only=True):
    """The weight of some clusters."""

    target_cluster: ClusterAffinity
    """The clusters, each of which gets this weight."""
    weight: int
    """Their weight. A cluster that several entries match takes the largest."""


class WeightPreference(Model, frozen=True, kw_only=True):
    """The proportions of a weighted split."""

    static_weight_list: tuple[StaticWeight, ...] = ()
    """Fixed weights. Clusters that no entry matches get nothing."""
    dynamic_weight: Literal["AvailableReplicas"] | None = None
    """Weigh clusters by their free capacity instead."""


class ReplicaScheduling(Model, frozen=True, kw_only=True):
    """How replicas are shared among the chosen clusters."""

    replica_scheduling_type: Literal["Duplicated", "Divided"] = "Divided"
    """Duplicated gives each cluster the full count; Divided splits it."""
    replica_division_preference: Literal["Aggregated", "Weighted"] | None = None
    """Weighted (the default) splits in proportion; Aggregated uses as few clusters as will do."""
    weight_preference: WeightPreference | None = None
    """The weights. Without them, all clusters weigh the same."""


class Placement(Model, frozen=True, kw_only=True):
    """Which clusters get a copy, and how many replicas each runs."""

    cluster_affinity: ClusterAffinity | None = None
    """The clusters that may be chosen."""
    cluster_affinities: tuple[AffinityTerm, ...] = ()
    """Groups of clusters to try in order, until one can take the template."""
    cluster_tolerations: tuple[Toleration, ...] = ()
    """The cluster taints that do not keep the template away."""
    spread_constraints: tuple[SpreadConstraint, ...] = ()
    """Bounds on the number of clusters, regions, zones, providers or label values used."""
    replica_scheduling: ReplicaScheduling | None = None
    """How replicas are shared. Unset means Duplicated."""
