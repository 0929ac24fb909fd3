"""Clusternet's kinds."""

from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.conditions import Condition
from navarch.api.fields import FEW, PER_CLUSTER, Count, Name, checked, filled
from navarch.api.kinds.placement import Toleration
from navarch.api.kinds.selectors import LabelSelector
from navarch.api.model import Metadata, Model, Rule, Unsupported
from navarch.objects.identity import GroupKind, Key

_NO_HELM = "render the chart with helm template, and use its objects as feeds"
_ONE_SCHEDULER = checked("self in ['', 'default']", "schedulerName must be default")
_NO_PREEMPTION = checked(
    "self == 'PreemptNever'", "preemptionPolicy PreemptLowerPriority is not supported: nothing is preempted"
)
_USE_SUBGROUPS = "use schedulingBySubGroup"


class Feed(Model, frozen=True, kw_only=True):
    """One object on the hub."""

    api_version: Annotated[Name, Meta(max_length=317)]
    """Its group, and any version that the hub serves."""
    kind: Annotated[Name, Meta(max_length=63)]
    """Its kind."""
    name: Name
    """Its name."""
    namespace: str = ""
    """Its namespace. In a Subscription, the default is the Subscription's own."""

    rules = (
        Rule(
            "self.kind != 'HelmChart' || !self.apiVersion.startsWith('apps.clusternet.io/')",
            f"HelmChart feeds are not supported: {_NO_HELM}",
            "kind",
        ),
    )

    def keys(self, default_namespace: str = "") -> tuple[Key, Key]:
        """What it names if its kind is namespaced, and if not."""
        key = Key(*GroupKind.of(self.api_version, self.kind), self.namespace or default_namespace, self.name)
        return key, key._replace(namespace="")


class SubGroupStrategy(Model, frozen=True, kw_only=True):
    """How many of a subscriber's clusters are used."""

    min_clusters: Count = 0
    """Exactly this many, or all if there are fewer."""


class Subscriber(Model, frozen=True, kw_only=True):
    """Some clusters."""

    cluster_affinity: LabelSelector
    """Their labels."""
    weight: Count = 0
    """Each one's weight in Static dividing. A cluster that several subscribers match adds theirs up."""
    sub_group_strategy: SubGroupStrategy | None = None
    """How many of them to use, with schedulingBySubGroup."""


class DynamicDividing(Model, frozen=True, kw_only=True):
    """Dividing by free capacity."""

    strategy: Literal["Spread", "Binpack"] = "Spread"
    """Spread grows in proportion to free capacity; Binpack uses as few clusters as will do."""

    unsupported = (
        Unsupported("minClusters", _USE_SUBGROUPS, "integer"),
        Unsupported("maxClusters", _USE_SUBGROUPS, "integer"),
        Unsupported("preferredClusters", "use Static dividing with weights", "array"),
        Unsupported("topologySpreadConstraints", _USE_SUBGROUPS, "array"),
    )


class DividingScheduling(Model, frozen=True, kw_only=True):
    """How replicas are divided."""

    type: Literal["Static", "Dynamic"] = "Static"
    """By the subscribers' weights, or by free capacity."""
    dynamic_dividing: DynamicDividing | None = None
    """The settings for Dynamic."""

    rules = (
        Rule(
            "self.type != 'Dynamic' || has(self.dynamicDividing)",
            "type Dynamic needs dynamicDividing",
            "dynamicDividing",
        ),
    )


class SubscriptionSpec(Model, frozen=True, kw_only=True):
    """Which objects go to which clusters."""

    feeds: Annotated[tuple[Feed, ...], PER_CLUSTER]
    """The objects. While one is missing, all are held back."""
    subscribers: Annotated[tuple[Subscriber, ...], PER_CLUSTER]
    """The clusters. One matching subscriber is enough."""
    cluster_tolerations: Annotated[tuple[Toleration, ...], FEW] = ()
    """The cluster taints that do not keep the feeds away."""
    scheduling_strategy: Literal["Replication", "Dividing"] = "Replication"
    """Whole copies, or a share of each Deployment's, StatefulSet's and ReplicaSet's replicas."""
    dividing_scheduling: DividingScheduling | None = None
    """How replicas are divided."""
    scheduling_by_sub_group: bool = False
    """Use only so many of each subscriber's clusters."""
    priority: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)] = 0
    """Above zero, a change to this Subscription goes ahead of other waiting work."""
    preemption_policy: Annotated[Literal["PreemptLowerPriority", "PreemptNever"], _NO_PREEMPTION] = (
        "PreemptNever"
    )
    """Nothing is ever preempted."""
    scheduler_name: Annotated[str, _ONE_SCHEDULER] = "default"
    """There is one scheduler, default."""

    rules = (
        Rule(
            "!self.?schedulingBySubGroup.orValue(false) || self.subscribers.all(s, has(s.subGroupStrategy))",
            "with schedulingBySubGroup, every subscriber needs a subGroupStrategy",
            "subscribers",
        ),
    )


class ReplicaStatus(Model, frozen=True, kw_only=True):
    """Counts from the status of a Deployment, StatefulSet or Job."""

    observed_generation: int = 0
    """The copy's observedGeneration. In a summary, the largest."""
    replicas: int = 0
    """Pods that exist."""
    updated_replicas: int = 0
    """Pods of the latest revision."""
    current_replicas: int = 0
    """Pods of a StatefulSet's current revision."""
    ready_replicas: int = 0
    """Pods that are ready."""
    available_replicas: int = 0
    """Pods that are available."""
    unavailable_replicas: int = 0
    """Pods that are lacking."""
    active: int = 0
    """A Job's running pods."""
    succeeded: int = 0
    """A Job's pods that succeeded."""
    failed: int = 0
    """A Job's pods that failed."""


class FeedState(Model, frozen=True, kw_only=True):
    """How a feed fares."""

    available: bool | None = None
    """Whether its copies are applied and reported on. This says nothing of their health."""
    replica_status: ReplicaStatus | None = None
    """Its pods."""


class FeedDetail(FeedState, frozen=True, kw_only=True):
    """How a feed fares on one cluster."""

    cluster_name: str = ""
    """The cluster."""
    cluster_id: str = ""
    """The cluster's id."""


class FeedStatus(Feed, frozen=True, kw_only=True):
    """One feed's copies."""

    feed_status_summary: FeedState = FeedState()
    """All clusters together."""
    feed_status_details: tuple[FeedDetail, ...] = ()
    """Each cluster."""


class SubscriptionStatus(Model, frozen=True, kw_only=True):
    """Where the feeds are, and how they fare."""

    binding_clusters: tuple[str, ...] = ()
    """The clusters, as namespace/name, in order."""
    replicas: dict[str, tuple[int, ...]] = {}
    """Each divided feed's shares, in the order of bindingClusters."""
    spec_hash: int = 0
    """A hash of the spec that this describes."""
    desired_releases: int = 0
    """How many clusters are bound."""
    completed_releases: int = 0
    """How many of them have every feed."""
    aggregated_statuses: Annotated[tuple[FeedStatus, ...], PER_CLUSTER] = ()
    """Each feed's copies."""
    conditions: tuple[Condition, ...] = ()
    """Synced and Ready."""


class Subscription(Model, frozen=True, kw_only=True):
    """Sends a set of objects to the clusters that subscribe to it."""

    metadata: Metadata
    spec: SubscriptionSpec
    """Which objects go to which clusters."""
    status: SubscriptionStatus = SubscriptionStatus()
    """Where they are, and how they fare."""


class Override(Model, frozen=True, kw_only=True):
    """One patch."""

    name: str = ""
    """A name for it in messages."""
    type: Literal["Helm", "JSONPatch", "MergePatch", "FieldJSONPatch", "FieldMergePatch"]
    """RFC 6902 or RFC 7386, on the object or on a document inside one of its strings."""
    value: str
    """The patch, as YAML or JSON. A blank one is skipped."""
    field_path: Annotated[str, Meta(max_length=4096)] = ""
    """For the Field types, the slash-separated path of the string."""
    field_format: Literal["YAML", "JSON"] | None = None
    """For the Field types, how the string is written."""

    rules = (
        Rule("self.type != 'Helm'", f"Helm overrides are not supported: {_NO_HELM}", "type"),
        Rule(
            "!(self.type in ['FieldJSONPatch', 'FieldMergePatch'])"
            f" || {filled('self.fieldPath')} && has(self.fieldFormat)",
            "FieldJSONPatch and FieldMergePatch need fieldPath and fieldFormat",
        ),
    )
    unsupported = (Unsupported("overrideChart", _NO_HELM, "boolean"),)


class LocalizationSpec(Model, frozen=True, kw_only=True):
    """What to patch, and how."""

    feed: Feed
    """The object."""
    overrides: Annotated[tuple[Override, ...], Meta(max_length=256)] = ()
    """The patches, in order."""
    priority: Annotated[int, Meta(ge=0, le=1000)] = 500
    """A higher priority is applied later, and so wins."""
    override_policy: Literal["ApplyNow", "ApplyLater"] = "ApplyLater"
    """Whether a change here reaches the copies at once, or when the feed is next rendered."""


class GlobalizationSpec(LocalizationSpec, frozen=True, kw_only=True):
    """What to patch, where, and how."""

    cluster_affinity: LabelSelector = LabelSelector()
    """The clusters' labels. Unset means all."""


class Localization(Model, frozen=True, kw_only=True):
    """Patches one object on the cluster that this namespace's cluster-name label names."""

    metadata: Metadata
    spec: LocalizationSpec
    """What to patch, and how."""


class Globalization(Model, frozen=True, kw_only=True):
    """Patches one object on many clusters."""

    metadata: Metadata
    spec: GlobalizationSpec
    """What to patch, where, and how."""
