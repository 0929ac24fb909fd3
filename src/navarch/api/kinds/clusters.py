"""Cluster, and the policy that taints one by its conditions."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, field

from navarch.api import marks
from navarch.api.conditions import Condition, find_condition
from navarch.api.fields import DNS_LABEL, FEW, LabelKey, LabelValue, Name, checked, filled
from navarch.api.kinds.selectors import ClusterAffinity
from navarch.api.model import Metadata, Model, Rule, Unsupported

NOT_READY_TAINT = "cluster.karmada.io/not-ready"
"""Taint on Clusters. `NoSchedule`, while `Ready` is False or absent."""
UNREACHABLE_TAINT = "cluster.karmada.io/unreachable"
"""Taint on Clusters. `NoSchedule`, while `Ready` is Unknown."""

TYPE_LABEL = "navarch.io/cluster-type"
"""Label on Clusters. `standard` or `edge`, from the agent's `--cluster-type`."""
REGISTRATION = "navarch.io/registration"
"""Annotation on Clusters. The id that its agent's certificate must carry."""
AGENT_SYNC_MODE = "navarch.io/agent-sync-mode"
"""Annotation on Clusters.

The `--sync-mode` that its agent last had. An edit of `spec.syncMode` stands until that changes.
"""

SAME_CLUSTER = "SameCluster"
"""Condition on a Cluster. Present only while the endpoint may not lead to the cluster that joined.

It is False with `AnotherCluster`, or Unknown with `CredentialsRefused`.
"""
COPIES_KNOWN = "CopiesKnown"
"""Condition on a Cluster. False while the member has orphans after `WentBackInTime` or `JoinedAgain`."""

SyncMode: TypeAlias = Literal["Push", "Pull", "Dual"]
ClusterType: TypeAlias = Literal["standard", "edge"]

_TAINTS = Meta(max_length=128)
_TAINTED_ONCE = checked(
    "self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))",
    "two taints have the same key and effect",
)
_HEADER_NAMES = checked("self.all(name, name.matches('^[-A-Za-z0-9_.]+$'))", "each key must be a header name")


class OrphanCause(StrEnum):
    """The reasons of CopiesKnown=False."""

    WENT_BACK = "WentBackInTime"
    JOINED_AGAIN = "JoinedAgain"


def _url(*schemes: str) -> Meta:
    return checked(
        "self == '' || isURL(self)"
        f" && url(self).getScheme() in {list(schemes)} && url(self).getHostname() != ''",
        f"must be a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}",
    )


_Endpoint = Annotated[str, Meta(max_length=2048), _url("https")]
_Proxy = Annotated[str, Meta(max_length=2048), _url("http", "https")]
_HeaderValue = Annotated[str, Meta(pattern=r"^[^\x00-\x08\x0a-\x1f\x7f]*$")]


class SecretReference(Model, frozen=True, kw_only=True):
    """A Secret on the hub."""

    namespace: Name
    """Its namespace."""
    name: Name
    """Its name."""


class Taint(Model, frozen=True, kw_only=True):
    """Keeps away the templates that do not tolerate it."""

    key: LabelKey
    """The taint's name."""
    effect: Literal["NoSchedule", "NoExecute"]
    """NoSchedule keeps new templates off; NoExecute also evicts those that are there."""
    value: LabelValue = ""
    """A value for tolerations to compare."""
    time_added: datetime | None = None
    """When a NoExecute taint was added. The hub fills it in."""


class ClusterSpec(Model, frozen=True, kw_only=True):
    """How to reach a member, and where it is."""

    sync_mode: SyncMode
    """Who writes to the member. Push: the hub. Pull: its agent. Dual: the hub, or else the agent."""
    id: str = ""
    """The UID of the member's kube-system namespace."""
    api_endpoint: _Endpoint = ""
    """The URL of the member's API server."""
    secret_ref: SecretReference | None = None
    """The Secret with the keys token and caBundle."""
    impersonator_secret_ref: SecretReference | None = None
    """The Secret with the token of an account that may only impersonate."""
    insecure_skip_tls_verification: bool = field(default=False, name="insecureSkipTLSVerification")
    """Do not verify the member's certificate."""
    proxy_url: _Proxy = field(default="", name="proxyURL")
    """An HTTP or HTTPS proxy on the way to the member."""
    proxy_header: Annotated[dict[str, _HeaderValue], FEW, _HEADER_NAMES] = {}
    """Headers for that proxy."""
    provider: LabelValue = ""
    """Who runs the cluster."""
    region: LabelValue = ""
    """Its region."""
    zones: Annotated[tuple[LabelValue, ...], FEW] = ()
    """Its zones."""
    zone: LabelValue = ""
    """The older way to give a single zone."""
    taints: Annotated[tuple[Taint, ...], _TAINTS, _TAINTED_ONCE] = ()
    """What keeps templates away."""

    rules = (
        Rule(
            f"!({filled('self.zone')} && {filled('self.zones')})",
            "zone and zones cannot be used together",
            "zone",
        ),
    )
    unsupported = (Unsupported("resourceModels", "capacity is taken from the resource summary", "array"),)

    @property
    def all_zones(self) -> tuple[str, ...]:
        return self.zones or ((self.zone,) if self.zone else ())


class ApiResource(Model, frozen=True, kw_only=True):
    """One served kind."""

    name: str
    """Its plural."""
    kind: str
    """The kind."""


class ApiEnablement(Model, frozen=True, kw_only=True):
    """What a member serves in one group and version."""

    group_version: str
    """The group and version."""
    resources: tuple[ApiResource, ...] = ()
    """The kinds."""


class NodeSummary(Model, frozen=True, kw_only=True):
    """A member's nodes."""

    total_num: int | None = None
    """How many there are."""
    ready_num: int | None = None
    """How many are Ready."""


class ResourceSummary(Model, frozen=True, kw_only=True):
    """A member's capacity and its use."""

    allocatable: dict[str, str | int] = {}
    """What all nodes offer."""
    allocated: dict[str, str | int] = {}
    """What unfinished pods on nodes request."""
    allocating: dict[str, str | int] = {}
    """What pods that wait for a node request."""


class ClusterStatus(Model, frozen=True, kw_only=True):
    """What the hub last learned of a member."""

    conditions: tuple[Condition, ...] = ()
    """Ready and CompleteAPIEnablements, and SameCluster and CopiesKnown while they do not hold.

    Conditions that others add are kept.
    """
    kubernetes_version: str = ""
    """The member's version."""
    api_enablements: tuple[ApiEnablement, ...] = ()
    """The kinds that it serves."""
    node_summary: NodeSummary | None = None
    """Its nodes."""
    resource_summary: ResourceSummary | None = None
    """Its capacity."""


class Cluster(Model, frozen=True, kw_only=True):
    """A member of the fleet."""

    metadata: Metadata
    spec: ClusterSpec
    """How to reach the member, and where it is."""
    status: ClusterStatus = ClusterStatus()
    """What the hub last learned of it."""

    rules = (
        Rule(
            f"size(self.metadata.name) <= 48 && self.metadata.name.matches('^{DNS_LABEL}$')",
            "metadata.name must be a DNS label of at most 48 characters",
        ),
    )

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def registration(self) -> str:
        """Empty unless an agent has joined."""
        return self.metadata.annotations.get(REGISTRATION, "")

    @property
    def ready(self) -> bool:
        found = find_condition(self.status.conditions, "Ready")
        return found is not None and found.status == "True"

    @property
    def problems(self) -> list[str]:
        """What is wrong with the member's copies as a whole, for people."""
        found = (find_condition(self.status.conditions, type_) for type_ in (SAME_CLUSTER, COPIES_KNOWN))
        return [problem.message for problem in found if problem and problem.status != "True"]


class ConditionMatch(Model, frozen=True, kw_only=True):
    """One test of a cluster's conditions. A condition that is absent never matches."""

    condition_type: Name
    """The condition."""
    operator: Literal["In", "NotIn"]
    """The test."""
    status_values: Annotated[tuple[Literal["True", "False", "Unknown"], ...], Meta(min_length=1)]
    """The statuses to look for."""


class PolicyTaint(Model, frozen=True, kw_only=True):
    """A taint to add or remove."""

    key: LabelKey
    """The taint's name."""
    effect: Literal["NoSchedule", "NoExecute"]
    """Its effect."""
    value: LabelValue = ""
    """Its value."""


class ClusterTaintSpec(Model, frozen=True, kw_only=True):
    """Which taints follow which conditions."""

    taints: Annotated[tuple[PolicyTaint, ...], Meta(min_length=1), _TAINTS, _TAINTED_ONCE]
    """The taints."""
    target_clusters: ClusterAffinity | None = None
    """The clusters. Unset means all."""
    add_on_conditions: Annotated[tuple[ConditionMatch, ...], FEW] = ()
    """Add the taints when all of these match."""
    remove_on_conditions: Annotated[tuple[ConditionMatch, ...], FEW] = ()
    """Remove the taints when all of these match."""


class ClusterTaintPolicy(Model, frozen=True, kw_only=True):
    """Adds and removes cluster taints as conditions change."""

    metadata: Metadata
    spec: ClusterTaintSpec
    """Which taints follow which conditions."""


DRAINING = Taint(key=marks.DRAINING, effect="NoExecute")
