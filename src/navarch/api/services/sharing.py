"""What the hub knows of a shared Service: who provides it, who consumes it, and what stands in the way.

It is served from memory and never stored, since the counts change with every pod.
"""

from enum import StrEnum

from navarch.api.model import Model


class Origin(StrEnum):
    """The API by which a Service is shared, named by the kind on the hub that asks for it."""

    MULTI_CLUSTER_SERVICE = "MultiClusterService"
    CLUSTER_SET = "ClusterSet"
    SERVICE_IMPORT = "ServiceImport"


class ProviderState(StrEnum):
    """Whether a provider's endpoints are passed on."""

    PUBLISHING = "Publishing"
    LOADING = "Loading"
    """Its endpoints have not been read yet. Consumers keep those that they have."""
    UNREACHABLE = "Unreachable"
    """Its endpoints cannot be read. Consumers keep those that they have."""
    EXPIRED = "Expired"
    """It has been unreachable for so long that consumers drop its endpoints, unless they are the last."""
    EXCLUDED = "Excluded"
    """It is no member, is closed to the namespace, or has someone else's Service of that name."""


class ConsumerState(StrEnum):
    """Whether a consumer has the endpoints that it should."""

    CURRENT = "Current"
    """It has had them since the route last changed. Pods that come and go do not change this state."""
    PENDING = "Pending"
    UNREACHABLE = "Unreachable"
    FAILED = "Failed"
    EXCLUDED = "Excluded"
    """It is no member, or is closed to the namespace."""


class ProviderStatus(Model, frozen=True, kw_only=True):
    """One cluster whose pods back the Service."""

    cluster: str
    state: ProviderState
    message: str = ""
    """The cause of any state but Publishing."""
    ready: int | None = None
    """Its ready endpoints, or None if they are not known."""
    total: int | None = None


class ConsumerStatus(Model, frozen=True, kw_only=True):
    """One cluster that can call the Service."""

    cluster: str
    state: ConsumerState
    message: str = ""
    """The cause of any state but Current."""
    ready: int | None = None
    """The ready endpoints that the hub has written there, or None if they are not known."""
    local: int = 0
    """The ready endpoints of its own pods, where the same name leads to those too."""
    why_none: str = ""
    """Why it has no ready endpoint at all, if so."""


class SharedService(Model, frozen=True, kw_only=True):
    """One Service, as one API shares it."""

    origin: Origin
    namespace: str
    name: str
    cluster_set: str = ""
    providers: tuple[ProviderStatus, ...] = ()
    consumers: tuple[ConsumerStatus, ...] = ()
    warnings: tuple[str, ...] = ()
    """Refused addresses and overlapping pod ranges."""

    @property
    def problems(self) -> list[str]:
        """All that is wrong, for a condition. It has no counts, so pod churn does not change it."""
        providers = (
            f"provider {found.cluster}: {found.message}" for found in self.providers if found.message
        )
        consumers = (
            f"consumer {found.cluster}: {found.message}" for found in self.consumers if found.message
        )
        return [*providers, *consumers, *self.warnings]
