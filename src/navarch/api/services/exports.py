"""ServiceExport and ServiceImport: Kubernetes' Multi-Cluster Services API (KEP-1645).

Its versions v1alpha1 and v1beta1 have the same fields.
"""

from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.conditions import Condition
from navarch.api.model import Metadata, Model
from navarch.objects.digests import digest
from navarch.objects.identity import GroupKind

MCS_GROUP = "multicluster.x-k8s.io"
SERVICE_EXPORT = GroupKind(MCS_GROUP, "ServiceExport")
SERVICE_IMPORT = GroupKind(MCS_GROUP, "ServiceImport")
MCS_CRDS = {kind: f"{kind.kind.lower()}s.{MCS_GROUP}" for kind in (SERVICE_EXPORT, SERVICE_IMPORT)}
"""The name of each kind's CRD."""

GENERATED_BY = "navarch.io/generated-by"
"""Label on other objects of a member.

The id of the hub that made a ServiceImport, a derived Service or one of the two CRDs for a ClusterSet.
"""
DERIVED_FROM = "navarch.io/derived-from"
"""Annotation on a derived Service. The name of its ServiceImport."""
EXPORTS = "navarch.io/exports"
"""Annotation on a ServiceImport.

The exports that it was made from, as JSON. A hub that starts while an exporter is unreachable reads it there.
"""
PREINSTALLED = "navarch.io/preinstalled"
"""Label on the hub's CRDs of ServiceExport and ServiceImport. Only a selector with its name selects one."""
IMPORT_NAME = "multicluster.kubernetes.io/service-name"
"""Label on imported EndpointSlices. The name of the ServiceImport."""
SOURCE_CLUSTER = "multicluster.kubernetes.io/source-cluster"
"""Label on imported EndpointSlices. The name of the exporting cluster."""

EXPORT_VALID = "Valid"
"""Condition on a ServiceExport. Whether its Service can be exported.

- `Valid`: it can.
- `NoService`: the cluster has no Service of that name.
- `InvalidServiceType`: it is of the type ExternalName.
"""
EXPORT_READY = "Ready"
"""Condition on a ServiceExport. Whether the Service is exported as the export asks.

- `Exported`: it is.
- `Pending`: the Service does not exist yet.
- `Failed`: the Service's type is invalid, a ClusterAccessPolicy closes the cluster to the namespace, or some
  exported labels or annotations are left out.
"""
EXPORT_CONFLICT = "Conflict"
"""Condition on a ServiceExport. Whether the exports of one Service disagree.

If so, every one of them has it, and the reason lists, with commas, those of `TypeConflict`, `PortConflict`,
`IPFamilyConflict`, `SessionAffinityConflict`, `SessionAffinityConfigConflict`,
`InternalTrafficPolicyConflict`, `TrafficDistributionConflict`, `LabelsConflict` and `AnnotationsConflict`
that apply. Otherwise it is `NoConflicts`.
"""
IMPORT_READY = "Ready"
"""Condition on a ServiceImport. Whether the Service can be called in this cluster.

- `Ready`: it can.
- `Pending`: its derived Service is not there or has other ports, or nothing exports it to this cluster.
- `NoLocalEndpoints`: its `internalTrafficPolicy` is `Local`, and this cluster does not export it.
- `IPFamilyNotSupported`: the cluster has no Service addresses of the import's IP family.
- `Conflict`: a Service that is not Navarch's has the derived Service's name.
- `Failed`: the cluster refused the derived Service.
"""

DERIVED_PREFIX = "derived-"
_MAX_SERVICE_NAME = 63
_HASH_LENGTH = 8
_PAIR = Meta(max_length=2)
_ATOMIC = Meta(extra_json_schema={"x-kubernetes-list-type": "atomic"})
_BY_CLUSTER = Meta(
    extra_json_schema={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["cluster"]}
)


class ServiceExportSpec(Model, frozen=True, kw_only=True):
    """ServiceExportSpec describes what is exported besides the Service."""

    exported_labels: dict[str, str] = {}
    """Labels for the ServiceImport. The Service's own labels are not exported."""
    exported_annotations: dict[str, str] = {}
    """Annotations for the ServiceImport. The Service's own annotations are not exported."""


class ServiceExportStatus(Model, frozen=True, kw_only=True):
    """ServiceExportStatus is the observed state of an export."""

    conditions: tuple[Condition, ...] = ()
    """Conditions of the export: Valid, Ready and Conflict."""


class ServiceExport(Model, frozen=True, kw_only=True):
    """ServiceExport offers the Service of the same namespace and name to other clusters."""

    metadata: Metadata
    spec: ServiceExportSpec = ServiceExportSpec()
    """Labels and annotations to export."""
    status: ServiceExportStatus = ServiceExportStatus()
    """Observed state of the export."""


class ImportedPort(Model, frozen=True, kw_only=True):
    """ImportedPort is one port of an imported Service."""

    name: str = ""
    """Name of the port, as in its EndpointSlices."""
    protocol: str = ""
    """Protocol of the port: TCP, UDP or SCTP. Unset means TCP."""
    app_protocol: str = ""
    """Application protocol of the port, as a Service gives it."""
    port: int
    """Number of the port."""

    @property
    def socket(self) -> tuple[str, int]:
        """The protocol and number, which no two ports of a Service share."""
        return self.protocol or "TCP", self.port


class ClientIpAffinity(Model, frozen=True, kw_only=True):
    """ClientIpAffinity configures the session affinity ClientIP."""

    timeout_seconds: int | None = None
    """Seconds for which a client stays with one endpoint."""


class SessionAffinityConfig(Model, frozen=True, kw_only=True, rename={"client_ip": "clientIP"}):
    """SessionAffinityConfig configures a session affinity."""

    client_ip: ClientIpAffinity | None = None
    """Settings of the affinity ClientIP."""


class ServiceImportSpec(Model, frozen=True, kw_only=True):
    """ServiceImportSpec describes how an imported Service is called."""

    type: Literal["ClusterSetIP", "Headless"]
    """ClusterSetIP for a Service with an address of its own, or Headless for one whose pods are called."""
    ports: Annotated[tuple[ImportedPort, ...], _ATOMIC]
    """Ports of the Service: the union of those that are exported."""
    ips: Annotated[tuple[str, ...], _PAIR] = ()
    """Addresses of the Service in this cluster, one for each of ipFamilies."""
    ip_families: Annotated[tuple[str, ...], _PAIR] = ()
    """IP families of the Service: IPv4, IPv6 or both."""
    session_affinity: str = ""
    """Session affinity, as a Service gives it: None or ClientIP."""
    session_affinity_config: SessionAffinityConfig | None = None
    """Settings of the session affinity."""
    internal_traffic_policy: str = ""
    """Internal traffic policy, as a Service gives it: Cluster or Local."""
    traffic_distribution: str = ""
    """Preference among endpoints, as a Service gives it, such as PreferClose."""

    @property
    def is_headless(self) -> bool:
        return self.type == "Headless"


class ExportingCluster(Model, frozen=True, kw_only=True):
    """ExportingCluster names one source of an import."""

    cluster: str
    """Name of the cluster."""


class ServiceImportStatus(Model, frozen=True, kw_only=True):
    """ServiceImportStatus is the observed state of an import."""

    clusters: Annotated[tuple[ExportingCluster, ...], _BY_CLUSTER] = ()
    """Clusters that export the Service."""
    endpoint_slice_objects: Literal["Present", "Absent"] | None = None
    """Whether the cluster gets EndpointSlices for the import. With Navarch it always does."""
    conditions: tuple[Condition, ...] = ()
    """Conditions of the import: Ready."""


class ServiceImport(Model, frozen=True, kw_only=True):
    """ServiceImport stands for a Service that one or more clusters export."""

    metadata: Metadata
    spec: ServiceImportSpec | None = None
    """Type, ports and addresses of the Service."""
    status: ServiceImportStatus = ServiceImportStatus()
    """Observed state of the import."""


def derived_name(name: str) -> str:
    """The name of an import's Service. One that would be too long, or have dots, ends in a hash."""
    plain = DERIVED_PREFIX + name
    if len(plain) <= _MAX_SERVICE_NAME and "." not in name:
        return plain
    return f"{plain.replace('.', '-')[: _MAX_SERVICE_NAME - _HASH_LENGTH - 1]}-{digest(name, _HASH_LENGTH)}"
