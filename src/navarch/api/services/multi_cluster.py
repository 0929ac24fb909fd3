"""Karmada's MultiClusterService."""

from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.conditions import Condition
from navarch.api.fields import DNS_LABEL, PER_CLUSTER, SHORT, ClusterList, checked, filled
from navarch.api.model import Metadata, Model, Rule

SERVICE_APPLIED = "ServiceApplied"
"""Condition on a MultiClusterService. Whether every provider and consumer has the Service.

The reason is `ServiceAppliedSucceed`, or `ServiceAppliedFailed` with the clusters and causes in the message.
"""
SLICES_DISPATCHED = "EndpointSliceDispatched"
"""Condition on a MultiClusterService. Whether every consumer is being given every provider's endpoints.

The reason is `EndpointSliceDispatchedSucceed`, or `EndpointSliceDispatchedFailed` with the causes in the
message. It does not say that there are any endpoints, since pods that come and go cause no write on the hub.
"""

_ONLY_CROSS_CLUSTER = checked(
    "!('LoadBalancer' in self)",
    "LoadBalancer is not supported: only CrossCluster is. Propagate a Service of type LoadBalancer instead",
)
_UNIQUE_NAMES = checked(
    f"self.all(a, !{filled('a.name')} || self.exists_one(b, has(b.name) && a.name == b.name))",
    "two ports have the same name",
)


def _replaced(field: str, is_used: str, successor: str) -> Rule:
    return Rule(f"!({is_used})", f"{field} is not supported: use {successor}", field)


class ClusterReference(Model, frozen=True, kw_only=True):
    """ClusterReference names a cluster."""

    name: Annotated[str, Meta(pattern=f"^{DNS_LABEL}$", max_length=48)]
    """Name of the Cluster."""


class ExposedPort(Model, frozen=True, kw_only=True):
    """ExposedPort picks a port of the Service."""

    port: Annotated[int, Meta(ge=1, le=65535)]
    """Number of the Service's port, not of its target port."""
    name: Annotated[str, Meta(pattern=f"^({DNS_LABEL})?$", max_length=63)] = ""
    """Name of that port in the Service. If it is set, it must match too."""


class ExposureRange(Model, frozen=True, kw_only=True):
    """ExposureRange is an older way to choose clusters."""

    cluster_names: ClusterList = ()
    """Not supported: use providerClusters and consumerClusters."""


class MultiClusterServiceSpec(Model, frozen=True, kw_only=True):
    """MultiClusterServiceSpec says which clusters provide a Service, and which can call it."""

    types: Annotated[
        tuple[Literal["CrossCluster", "LoadBalancer"], ...],
        Meta(min_length=1, max_length=2),
        _ONLY_CROSS_CLUSTER,
    ]
    """How the Service is exposed. Only CrossCluster is supported."""
    provider_clusters: Annotated[tuple[ClusterReference, ...], PER_CLUSTER] = ()
    """Clusters whose pods back the Service. Empty means all, later ones included."""
    consumer_clusters: Annotated[tuple[ClusterReference, ...], PER_CLUSTER] = ()
    """Clusters that can call the providers' pods. Empty means all, later ones included."""
    ports: Annotated[tuple[ExposedPort, ...], SHORT, _UNIQUE_NAMES] = ()
    """Ports that lead to other clusters. Empty means all. Any other port leads to local pods only."""
    range: ExposureRange | None = None
    """Not supported: use providerClusters and consumerClusters."""
    service_provision_clusters: ClusterList = ()
    """Not supported: use providerClusters."""
    service_consumption_clusters: ClusterList = ()
    """Not supported: use consumerClusters."""

    rules = (
        _replaced(
            "range",
            f"has(self.range) && {filled('self.range.clusterNames')}",
            "providerClusters and consumerClusters",
        ),
        _replaced("serviceProvisionClusters", filled("self.serviceProvisionClusters"), "providerClusters"),
        _replaced(
            "serviceConsumptionClusters", filled("self.serviceConsumptionClusters"), "consumerClusters"
        ),
    )


class MultiClusterServiceStatus(Model, frozen=True, kw_only=True):
    """MultiClusterServiceStatus says whether a Service is shared as asked."""

    conditions: tuple[Condition, ...] = ()
    """Conditions of the sharing: ServiceApplied and EndpointSliceDispatched."""


class MultiClusterService(Model, frozen=True, kw_only=True):
    """MultiClusterService lets some clusters call the pods of others, through the Service of the same name.

    Pod addresses must already be routable between the clusters.
    """

    metadata: Metadata
    spec: MultiClusterServiceSpec
    """Providers, consumers and ports."""
    status: MultiClusterServiceStatus = MultiClusterServiceStatus()
    """Most recently observed state of the sharing."""

    rules = (
        Rule(
            "size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",
            "metadata.name must be that of a Service: a DNS label that starts with a letter",
        ),
    )
