"""Where a template may go, and how its replicas are shared out."""

from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.fields import FEW, LABEL_KEY, PER_CLUSTER, Count, checked, filled
from navarch.api.kinds.selectors import ClusterAffinity
from navarch.api.model import Model, Rule, Unsupported

AffinityName = Annotated[str, Meta(pattern=LABEL_KEY, max_length=32)]

_NAMED_ONCE = checked(
    "self.all(a, self.exists_one(b, a.affinityName == b.affinityName))", "an affinityName is used twice"
)
# The field that each constraint spreads by, leaving out those that spread by label.
_SPREAD_FIELDS = f"self.filter(c, !{filled('c.spreadByLabel')}).map(c, c.?spreadByField.orValue('cluster'))"
_EACH_FIELD_ONCE = checked(
    f"['cluster', 'region', 'zone', 'provider'].all(field, size({_SPREAD_FIELDS}.filter(f, f == field)) < 2)",
    "a spreadByField is used twice",
)
_CLUSTERS_BOUNDED = checked(
    f"size({_SPREAD_FIELDS}) == 0 || 'cluster' in {_SPREAD_FIELDS}",
    "spreading by region, zone or provider also needs a constraint with spreadByField: cluster",
)


class OverflowAffinity(ClusterAffinity, frozen=True, kw_only=True):
    """A further tier of clusters, used once the tiers before it are full."""

    affinity_name: AffinityName
    """The tier's name."""


class AffinityTerm(ClusterAffinity, frozen=True, kw_only=True):
    """One group of clusters to try."""

    affinity_name: AffinityName
    """The group's name, shown in the binding while the group is in use."""
    overflow_affinities: Annotated[tuple[OverflowAffinity, ...], Meta(max_length=32), _NAMED_ONCE] = ()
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
    toleration_seconds: Annotated[int, Meta(ge=0)] | None = None
    """How long a copy may stay after a NoExecute taint was added. Unset means for ever."""

    rules = (
        Rule(
            f"self.?operator.orValue('') != 'Exists' || !{filled('self.value')}",
            "operator Exists takes no value",
            "value",
        ),
    )


class SpreadConstraint(Model, frozen=True, kw_only=True):
    """Bounds how many groups of clusters are used. With neither field nor label, groups are clusters."""

    spread_by_field: Literal["cluster", "region", "zone", "provider"] | None = None
    """The field of the Cluster that forms the groups."""
    spread_by_label: Annotated[str, Meta(pattern=f"^$|{LABEL_KEY}")] = ""
    """The label that forms the groups."""
    min_groups: Count = 1
    """The fewest groups to use."""
    max_groups: Count | None = None
    """The most groups to use. Unset or zero means no limit."""

    rules = (
        Rule(
            f"!has(self.spreadByField) || !{filled('self.spreadByLabel')}",
            "spreadByField and spreadByLabel cannot be used together",
        ),
        Rule(
            "self.?maxGroups.orValue(0) == 0 || self.maxGroups >= self.minGroups",
            "maxGroups cannot be less than minGroups",
            "maxGroups",
        ),
    )


class StaticWeight(Model, frozen=True, kw_only=True):
    """The weight of some clusters."""

    target_cluster: ClusterAffinity
    """The clusters, each of which gets this weight."""
    weight: Annotated[int, Meta(ge=1)]
    """Their weight. A cluster that several entries match takes the largest."""


class WeightPreference(Model, frozen=True, kw_only=True):
    """The proportions of a weighted split."""

    static_weight_list: Annotated[tuple[StaticWeight, ...], PER_CLUSTER] = ()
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
    cluster_affinities: Annotated[tuple[AffinityTerm, ...], FEW, _NAMED_ONCE] = ()
    """Groups of clusters to try in order, until one can take the template."""
    cluster_tolerations: Annotated[tuple[Toleration, ...], PER_CLUSTER] = ()
    """The cluster taints that do not keep the template away."""
    spread_constraints: Annotated[tuple[SpreadConstraint, ...], FEW, _EACH_FIELD_ONCE, _CLUSTERS_BOUNDED] = ()
    """Bounds on the number of clusters, regions, zones, providers or label values used."""
    replica_scheduling: ReplicaScheduling | None = None
    """How replicas are shared. Unset means Duplicated."""

    rules = (
        Rule(
            f"!has(self.clusterAffinity) || !{filled('self.clusterAffinities')}",
            "clusterAffinity and clusterAffinities cannot be used together",
        ),
        Rule(
            "!has(self.clusterAffinities)"
            f" || self.clusterAffinities.all(a, !{filled('a.overflowAffinities')})"
            " || has(self.replicaScheduling) && self.replicaScheduling.replicaSchedulingType == 'Divided'"
            " && (self.replicaScheduling.?replicaDivisionPreference.orValue('') == 'Aggregated'"
            " || self.replicaScheduling.?weightPreference.?dynamicWeight.hasValue())",
            "overflowAffinities needs a Divided replicaScheduling that is Aggregated or has a dynamicWeight",
            "clusterAffinities",
        ),
    )
    unsupported = (
        Unsupported("workloadAffinity", "give the workloads matching or disjoint clusterAffinity"),
    )
