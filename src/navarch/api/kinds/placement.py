"""Placement: the clusters that a template may go to, and how its replicas are divided."""

from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.fields import LABEL_KEY, PER_CLUSTER, SHORT, Count, LabelKey, checked, filled
from navarch.api.kinds.selectors import ClusterAffinity
from navarch.api.model import Model, Rule

AffinityName = Annotated[str, Meta(pattern=LABEL_KEY, max_length=32)]

_UNIQUE_NAMES = checked(
    "self.all(a, self.exists_one(b, a.affinityName == b.affinityName))", "an affinityName is used twice"
)
# The field that each constraint spreads by, leaving out those that spread by label.
_SPREAD_FIELDS = f"self.filter(c, !{filled('c.spreadByLabel')}).map(c, c.?spreadByField.orValue('cluster'))"
_UNIQUE_FIELDS = checked(
    f"['cluster', 'region', 'zone', 'provider'].all(field, size({_SPREAD_FIELDS}.filter(f, f == field)) < 2)",
    "a spreadByField is used twice",
)
_CLUSTERS_BOUNDED = checked(
    f"size({_SPREAD_FIELDS}) == 0 || 'cluster' in {_SPREAD_FIELDS}",
    "spreading by region, zone or provider also needs a constraint with spreadByField: cluster",
)


class OverflowAffinity(ClusterAffinity, frozen=True, kw_only=True):
    """OverflowAffinity is a further tier of clusters, used once the tiers before it are full."""

    affinity_name: AffinityName
    """Name of the tier."""


class AffinityTerm(ClusterAffinity, frozen=True, kw_only=True):
    """AffinityTerm is one group of clusters for the scheduler to try."""

    affinity_name: AffinityName
    """Name of the group, shown in the binding while the group is in use."""
    overflow_affinities: Annotated[tuple[OverflowAffinity, ...], Meta(max_length=32), _UNIQUE_NAMES] = ()
    """Further tiers of clusters, which take the replicas that this group has no room for."""


class Toleration(Model, frozen=True, kw_only=True):
    """Toleration lets a template be scheduled on, or stay on, a cluster with a matching taint."""

    key: str = ""
    """Taint key to match. Empty, with operator Exists, matches every key."""
    operator: Literal["", "Equal", "Exists"] = ""
    """How the taint's value is matched. Equal (the default) compares it. Exists matches any value."""
    value: str = ""
    """Taint value to match."""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    """Taint effect to match. Empty matches every effect."""
    toleration_seconds: Annotated[int, Meta(ge=0)] | None = None
    """Seconds that a copy may stay after a NoExecute taint was added. Unset means forever."""

    rules = (
        Rule(
            f"self.?operator.orValue('') != 'Exists' || !{filled('self.value')}",
            "operator Exists takes no value",
            "value",
        ),
    )


class SpreadConstraint(Model, frozen=True, kw_only=True):
    """SpreadConstraint bounds the number of groups of clusters used. By default, a group is one cluster."""

    spread_by_field: Literal["cluster", "region", "zone", "provider"] | None = None
    """Field of the Cluster by which clusters are grouped."""
    spread_by_label: Annotated[str, Meta(pattern=f"^$|{LABEL_KEY}")] = ""
    """Label key by which clusters are grouped."""
    min_groups: Count = 1
    """Minimum number of groups to use."""
    max_groups: Count | None = None
    """Maximum number of groups to use. Unset or zero means no limit."""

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
    """StaticWeight gives a fixed weight to the clusters that it selects."""

    target_cluster: ClusterAffinity
    """Clusters that each get this weight."""
    weight: Annotated[int, Meta(ge=1)]
    """Weight of each cluster. A cluster that several entries match takes the largest."""


class WeightPreference(Model, frozen=True, kw_only=True):
    """WeightPreference sets the proportions of a Weighted division."""

    static_weight_list: Annotated[tuple[StaticWeight, ...], PER_CLUSTER] = ()
    """Fixed weights of the clusters. A cluster that no entry matches gets no replicas."""
    dynamic_weight: Literal["AvailableReplicas"] | None = None
    """Source of dynamic weights, used instead of fixed ones. AvailableReplicas is free capacity."""


class ReplicaScheduling(Model, frozen=True, kw_only=True):
    """ReplicaScheduling describes how replicas are assigned to the chosen clusters."""

    replica_scheduling_type: Literal["Duplicated", "Divided"] = "Divided"
    """How replicas are assigned. Duplicated gives each cluster the full count. Divided splits it."""
    replica_division_preference: Literal["Aggregated", "Weighted"] | None = None
    """How to divide. Weighted (the default): in proportion. Aggregated: on the fewest clusters."""
    weight_preference: WeightPreference | None = None
    """Weights of the clusters. Unset means equal weights."""


class GroupTerm(Model, frozen=True, kw_only=True):
    """GroupTerm groups the templates of one namespace by the value of a label."""

    group_by_label_key: LabelKey
    """Key of the label. A template that lacks it is in no group."""


class WorkloadAffinity(Model, frozen=True, kw_only=True):
    """WorkloadAffinity keeps templates together or apart. It moves nothing that is placed."""

    affinity: GroupTerm | None = None
    """Groups that stay together: a template goes only to clusters that have all the others."""
    anti_affinity: GroupTerm | None = None
    """Groups that stay apart: a template goes only to clusters that have none of the others."""

    rules = (
        Rule(
            "!has(self.affinity) || !has(self.antiAffinity)"
            " || self.affinity.groupByLabelKey != self.antiAffinity.groupByLabelKey",
            "affinity and antiAffinity cannot have the same groupByLabelKey",
        ),
    )


class Placement(Model, frozen=True, kw_only=True):
    """Placement describes which clusters get a copy, and how many replicas each runs."""

    cluster_affinity: ClusterAffinity | None = None
    """Clusters that may be chosen. Cannot be used with clusterAffinities."""
    cluster_affinities: Annotated[tuple[AffinityTerm, ...], SHORT, _UNIQUE_NAMES] = ()
    """Groups of clusters to try in order, until one can take the template."""
    cluster_tolerations: Annotated[tuple[Toleration, ...], PER_CLUSTER] = ()
    """Tolerations for cluster taints."""
    spread_constraints: Annotated[tuple[SpreadConstraint, ...], SHORT, _UNIQUE_FIELDS, _CLUSTERS_BOUNDED] = ()
    """Bounds on the number of clusters, regions, zones, providers or label values used."""
    replica_scheduling: ReplicaScheduling | None = None
    """How replicas are assigned to the chosen clusters. Unset means Duplicated."""
    workload_affinity: WorkloadAffinity | None = None
    """Groups of templates that share their clusters, or that share none."""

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
