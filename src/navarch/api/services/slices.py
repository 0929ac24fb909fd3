"""The parts of an EndpointSlice that pass between clusters, and the marks on a slice that the hub wrote."""

from navarch.api.model import Model

RELAYED_BY = "navarch.io/relayed-by"
"""Label on other objects of a member. On a shared Service's EndpointSlice, the writing hub's id."""
RELAYED_FROM = "navarch.io/relayed-from"
"""Annotation on other objects of a member.

On such a slice, where it comes from: the kind that shares the Service, the Service, the provider and the
provider's slice, with slashes.
"""
PROVISION_CLUSTER = "endpointslice.karmada.io/provision-cluster"
"""Annotation on other objects of a member. On such a slice, the provider, as Karmada writes it."""

SERVICE_NAME_KEY = "kubernetes.io/service-name"
MANAGED_BY_KEY = "endpointslice.kubernetes.io/managed-by"
KARMADA_DISPATCHER = "endpointslice-dispatch-controller.karmada.io"
KARMADA_MANAGERS = (KARMADA_DISPATCHER, "endpointslice-controller.karmada.io")


class EndpointConditions(Model, frozen=True, kw_only=True):
    """The state of an endpoint. One that does not say whether it is ready counts as ready."""

    ready: bool | None = None
    serving: bool | None = None
    terminating: bool | None = None


class Hint(Model, frozen=True, kw_only=True):
    """A zone or node that should use an endpoint."""

    name: str


class Hints(Model, frozen=True, kw_only=True):
    """Which clients should use an endpoint."""

    for_zones: tuple[Hint, ...] = ()
    for_nodes: tuple[Hint, ...] = ()


class TargetReference(Model, frozen=True, kw_only=True):
    """The object behind an endpoint, usually a pod."""

    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class Endpoint(Model, frozen=True, kw_only=True):
    """One backend of a Service."""

    addresses: tuple[str, ...]
    conditions: EndpointConditions = EndpointConditions()
    hostname: str = ""
    node_name: str = ""
    zone: str = ""
    target_ref: TargetReference | None = None
    hints: Hints | None = None

    @property
    def is_ready(self) -> bool:
        return self.conditions.ready is not False

    @property
    def pod_uid(self) -> str:
        return self.target_ref.uid if self.target_ref and self.target_ref.kind == "Pod" else ""


class EndpointPort(Model, frozen=True, kw_only=True):
    """A port of all of a slice's endpoints. Its name is that of the Service's port."""

    name: str = ""
    protocol: str = "TCP"
    port: int | None = None
    app_protocol: str = ""


class SliceBody(Model, frozen=True, kw_only=True):
    """An EndpointSlice without its metadata."""

    address_type: str
    ports: tuple[EndpointPort, ...] | None = None
    endpoints: tuple[Endpoint, ...] | None = None
