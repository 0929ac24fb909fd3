"""Cluster and ClusterTaintPolicy."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, field

from navarch.api import marks
from navarch.api.capacity.resource_models import AllocatableModeling, ResourceModels
from navarch.api.capacity.summary import RoomSummary
from navarch.api.conditions import Condition, find_condition
from navarch.api.fields import DNS_LABEL, SHORT, LabelKey, LabelValue, Name, checked, filled
from navarch.api.kinds.selectors import ClusterAffinity
from navarch.api.model import Metadata, Model, Rule

NOT_READY_TAINT = "cluster.karmada.io/not-ready"
"""Taint on Clusters. `NoSchedule`, while `Ready` is False or absent."""
UNREACHABLE_TAINT = "cluster.karmada.io/unreachable"
"""Taint on Clusters. `NoSchedule`, while `Ready` is Unknown."""

TYPE_LABEL = "navarch.io/cluster-type"
"""Label on Clusters. `standard` or `edge`, from the agent's `--cluster-type`."""
REGISTRATION = "navarch.io/registration"
"""Annotation on Clusters. The id that the certificate of the cluster's agent must carry."""
AGENT_SYNC_MODE = "navarch.io/agent-sync-mode"
"""Annotation on Clusters. The agent's last `--sync-mode`.

An edit of `spec.syncMode` stands until that changes.
"""

OWN_ENDPOINT = "navarch.io/own-endpoint"
"""Annotation on Clusters. `true` if `join` was given another endpoint than its kubeconfig's.

Joining again then needs `--cluster-api-endpoint` too.
"""

SAME_CLUSTER = "SameCluster"
"""Condition on a Cluster. Present only while the endpoint may not lead to the cluster that joined.

It is False with `AnotherCluster`, or Unknown with `CredentialsRefused`.
"""
COPIES_KNOWN = "CopiesKnown"
"""Condition on a Cluster. False while a member that went back in time, or joined again, has orphans.

The reason is `WentBackInTime` or `JoinedAgain`. Otherwise the condition is absent.
"""

SyncMode: TypeAlias = Literal["Push", "Pull", "Dual"]
ClusterType: TypeAlias = Literal["standard", "edge"]

_TAINTS = Meta(max_length=128)
_UNIQUE_TAINTS = checked(
    "self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))",
    "two taints have the same key and effect",
)
_BOTH_ZONE_FORMS = f"{filled('self.zone')} && {filled('self.zones')}"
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
_Proxy = Annotated[str, Meta(max_length=2048), _url("http", "https", "socks5")]
_HeaderValue = Annotated[str, Meta(pattern=r"^[^\x00-\x08\x0a-\x1f\x7f]*$")]


class SecretReference(Model, frozen=True, kw_only=True):
    """SecretReference refers to a Secret on the hub."""

    namespace: Name
    """Namespace of the Secret."""
    name: Name
    """Name of the Secret."""


class Taint(Model, frozen=True, kw_only=True):
    """Taint keeps templates that do not tolerate it off a cluster."""

    key: LabelKey
    """Key of the taint."""
    effect: Literal["NoSchedule", "NoExecute"]
    """Effect of the taint. NoSchedule keeps new templates off. NoExecute also evicts those there."""
    value: LabelValue = ""
    """Value of the taint, which tolerations compare."""
    time_added: datetime | None = None
    """Time at which a NoExecute taint was added. Set by the hub."""


class ClusterSpec(Model, frozen=True, kw_only=True):
    """ClusterSpec describes how to connect to a member, its location and its taints."""

    sync_mode: SyncMode
    """Which side writes to the member. Push: the hub. Pull: its agent. Dual: the hub, else the agent."""
    id: str = ""
    """Unique ID of the member: the UID of its kube-system namespace."""
    api_endpoint: _Endpoint = ""
    """URL of the member's API server."""
    secret_ref: SecretReference | None = None
    """Secret with the hub's credentials for the member, under the keys token and caBundle.

    The key proxyURL can repeat spec.proxyURL with a user and password. It is ignored if the rest differs.
    """
    impersonator_secret_ref: SecretReference | None = None
    """Secret with the token of a member's account that may only impersonate."""
    insecure_skip_tls_verification: bool = field(default=False, name="insecureSkipTLSVerification")
    """Whether to skip verification of the member's serving certificate."""
    tls_server_name: Annotated[str, Meta(max_length=253)] = ""
    """Name to ask for in the TLS handshake and to verify, if it is not the host of apiEndpoint."""
    proxy_url: _Proxy = field(default="", name="proxyURL")
    """URL of an HTTP, HTTPS or SOCKS5 proxy through which to connect to the member."""
    proxy_header: Annotated[dict[str, _HeaderValue], SHORT, _HEADER_NAMES] = {}
    """HTTP headers to send to the proxy at proxyURL."""
    provider: LabelValue = ""
    """Name of the cloud provider that runs the cluster."""
    region: LabelValue = ""
    """Region that the cluster is in."""
    zones: Annotated[tuple[LabelValue, ...], SHORT] = ()
    """Zones that the cluster spans."""
    zone: LabelValue = ""
    """Zone of the cluster: the older form of zones, which it cannot be used with."""
    taints: Annotated[tuple[Taint, ...], _TAINTS, _UNIQUE_TAINTS] = ()
    """Taints of the cluster. They keep off templates that do not tolerate them."""
    resource_models: ResourceModels = ()
    """Karmada's grades of nodes. They have no effect, since room is counted node by node."""

    rules = (Rule(f"!({_BOTH_ZONE_FORMS})", "zone and zones cannot be used together", "zone"),)

    @property
    def all_zones(self) -> tuple[str, ...]:
        return self.zones or ((self.zone,) if self.zone else ())


class ApiResource(Model, frozen=True, kw_only=True):
    """ApiResource is a resource that a member serves."""

    name: str
    """Plural name of the resource."""
    kind: str
    """Kind of the resource."""


class ApiEnablement(Model, frozen=True, kw_only=True):
    """ApiEnablement lists the resources that a member serves in one API group and version."""

    group_version: str
    """API group and version."""
    resources: tuple[ApiResource, ...] = ()
    """Resources served in this group and version."""


class NodeSummary(Model, frozen=True, kw_only=True):
    """NodeSummary counts a member's nodes."""

    total_num: int | None = None
    """Number of nodes."""
    ready_num: int | None = None
    """Number of nodes that are Ready."""


class ResourceSummary(Model, frozen=True, kw_only=True):
    """ResourceSummary holds a member's compute resources and their use."""

    allocatable: dict[str, str | int] = {}
    """Allocatable resources of the nodes that are Ready and schedulable, summed."""
    allocated: dict[str, str | int] = {}
    """Resources requested by unfinished pods that are bound to those nodes."""
    allocating: dict[str, str | int] = {}
    """Resources requested by pods that are waiting for a node."""
    allocatable_modelings: tuple[AllocatableModeling, ...] = ()
    """Number of nodes in each grade of spec.resourceModels. Only Karmada sets it."""


class ClusterStatus(Model, frozen=True, kw_only=True):
    """ClusterStatus is the most recently observed state of a member."""

    conditions: tuple[Condition, ...] = ()
    """Conditions of the member: Ready, CompleteAPIEnablements and, while they are not True, SameCluster and
    CopiesKnown. Conditions that others add are kept.
    """
    kubernetes_version: str = ""
    """Kubernetes version of the member."""
    api_enablements: tuple[ApiEnablement, ...] = ()
    """API resources that the member serves."""
    node_summary: NodeSummary | None = None
    """Counts of the member's nodes."""
    resource_summary: ResourceSummary | None = None
    """Compute resources of the member, and how much of them is requested."""
    room: RoomSummary | None = None
    """What each node and ResourceQuota has left. Without it, room is counted from resourceSummary."""
    remedy_actions: tuple[str, ...] = ()
    """Actions that Karmada's Remedies call for. Only Karmada sets it."""


class Cluster(Model, frozen=True, kw_only=True):
    """Cluster is a member of the fleet: a Kubernetes cluster that templates can be propagated to."""

    metadata: Metadata
    spec: ClusterSpec
    """Connection settings, location and taints of the member."""
    status: ClusterStatus = ClusterStatus()
    """Most recently observed state of the member."""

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
        """The id in the agent's certificate. Empty unless an agent has joined."""
        return self.metadata.annotations.get(REGISTRATION, "")

    @property
    def ready(self) -> bool:
        found = find_condition(self.status.conditions, "Ready")
        return found is not None and found.status == "True"

    @property
    def problems(self) -> list[str]:
        """The messages of SameCluster and CopiesKnown, which concern all of the member's copies."""
        found = (find_condition(self.status.conditions, type_) for type_ in (SAME_CLUSTER, COPIES_KNOWN))
        return [problem.message for problem in found if problem and problem.status != "True"]


class ConditionMatch(Model, frozen=True, kw_only=True):
    """ConditionMatch tests one condition of a cluster. An absent condition never matches."""

    condition_type: Name
    """Type of the condition to test."""
    operator: Literal["In", "NotIn"]
    """Relation of the condition's status to statusValues."""
    status_values: Annotated[tuple[Literal["True", "False", "Unknown"], ...], Meta(min_length=1)]
    """Statuses to compare with."""


class PolicyTaint(Model, frozen=True, kw_only=True):
    """PolicyTaint is a taint that a ClusterTaintPolicy adds or removes."""

    key: LabelKey
    """Key of the taint."""
    effect: Literal["NoSchedule", "NoExecute"]
    """Effect of the taint. NoSchedule keeps new templates off. NoExecute also evicts those there."""
    value: LabelValue = ""
    """Value of the taint."""


class ClusterTaintSpec(Model, frozen=True, kw_only=True):
    """ClusterTaintSpec describes taints and the conditions that add and remove them."""

    taints: Annotated[tuple[PolicyTaint, ...], Meta(min_length=1), _TAINTS, _UNIQUE_TAINTS]
    """Taints to add and remove."""
    target_clusters: ClusterAffinity | None = None
    """Clusters that the policy applies to. Unset means all clusters."""
    add_on_conditions: Annotated[tuple[ConditionMatch, ...], SHORT] = ()
    """Conditions that must all match for the taints to be added."""
    remove_on_conditions: Annotated[tuple[ConditionMatch, ...], SHORT] = ()
    """Conditions that must all match for the taints to be removed."""


class ClusterTaintPolicy(Model, frozen=True, kw_only=True):
    """ClusterTaintPolicy adds and removes the taints of clusters as their conditions change."""

    metadata: Metadata
    spec: ClusterTaintSpec
    """Taints, and the conditions that add and remove them."""


DRAINING = Taint(key=marks.DRAINING, effect="NoExecute")
