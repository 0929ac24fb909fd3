"""Cluster, and the policy that taints one by its conditions."""

from datetime import datetime
from typing import Literal

from msgspec import field

from navarch.api.conditions import Condition, find_condition
from navarch.api.model import Metadata, Model
from navarch.api.selectors import ClusterAffinity

NOT_READY_TAINT = "cluster.karmada.io/not-ready"
UNREACHABLE_TAINT = "cluster.karmada.io/unreachable"


class SecretReference(Model, frozen=True, kw_only=True):
    """A Secret on the hub."""

    namespace: str
    """Its namespace."""
    name: str
    """Its name."""


class Taint(Model, frozen=True, kw_only=True):
    """Keeps away the templates that do not tolerate it."""

    key: str
    """The taint's name."""
    effect: Literal["NoSchedule", "NoExecute"]
    """NoSchedule keeps new templates off; NoExecute also evicts those that are there."""
    value: str = ""
    """A value for tolerations to compare."""
    time_added: datetime | None = None
    """When a NoExecute taint was added. The hub fills it in."""


class ClusterSpec(Model, frozen=True, kw_only=True):
    """How to reach a member, and where it is."""

    sync_mode: Literal["Push"]
    """Push: the hub writes to the member's API server."""
    id: str = ""
    """The UID of the member's kube-system namespace."""
    api_endpoint: str = ""
    """The URL of the member's API server."""
    secret_ref: SecretReference | None = None
    """The Secret with the keys token and caBundle."""
    impersonator_secret_ref: SecretReference | None = None
    """The Secret with the token of an account that may only impersonate."""
    insecure_skip_tls_verification: bool = field(default=False, name="insecureSkipTLSVerification")
    """Do not verify the member's certificate."""
    proxy_url: str = field(default="", name="proxyURL")
    """An HTTP or HTTPS proxy on the way to the member."""
    proxy_header: dict[str, str] = {}
    """Headers for that proxy."""
    provider: str = ""
    """Who runs the cluster."""
    region: str = ""
    """Its region."""
    zones: tuple[str, ...] = ()
    """Its zones."""
    zone: str = ""
    """The older way to give a single zone."""
    taints: tuple[Taint, ...] = ()
    """What keeps templates away."""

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
    """Ready and CompleteAPIEnablements. Conditions that others add are kept."""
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

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def ready(self) -> bool:
        found = find_condition(self.status.conditions, "Ready")
        return found is not None and found.status == "True"


class ConditionMatch(Model, frozen=True, kw_only=True):
    """One test of a cluster's conditions. A condition that is absent never matches."""

    condition_type: str
    """The condition."""
    operator: Literal["In", "NotIn"]
    """The test."""
    status_values: tuple[Literal["True", "False", "Unknown"], ...]
    """The statuses to look for."""


class PolicyTaint(Model, frozen=True, kw_only=True):
    """A taint to add or remove."""

    key: str
    """The taint's name."""
    effect: Literal["NoSchedule", "NoExecute"]
    """Its effect."""
    value: str = ""
    """Its value."""


class ClusterTaintSpec(Model, frozen=True, kw_only=True):
    """Which taints follow which conditions."""

    taints: tuple[PolicyTaint, ...]
    """The taints."""
    target_clusters: ClusterAffinity | None = None
    """The clusters. Unset means all."""
    add_on_conditions: tuple[ConditionMatch, ...] = ()
    """Add the taints when all of these match."""
    remove_on_conditions: tuple[ConditionMatch, ...] = ()
    """Remove the taints when all of these match."""


class ClusterTaintPolicy(Model, frozen=True, kw_only=True):
    """Adds and removes cluster taints as conditions change."""

    metadata: Metadata
    spec: ClusterTaintSpec
    """Which taints follow which conditions."""
