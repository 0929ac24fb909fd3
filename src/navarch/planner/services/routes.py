"""A route: the request that one Service's endpoints go from some clusters to others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from navarch.api.model import OwnerReference
from navarch.api.services.sharing import Origin

IP_FAMILIES = frozenset({"IPv4", "IPv6"})


class RouteKey(NamedTuple):
    """Names a route by the providers' Service."""

    origin: Origin
    cluster_set: str
    """Tells apart the routes of one origin and Service, or is empty. No cluster may consume two of them."""
    namespace: str
    name: str


@dataclass(frozen=True, kw_only=True)
class Provider:
    """How one cluster's endpoints are published."""

    ports: Mapping[str, str] | None = None
    """The names of the Service's ports to publish, each with its name on consumers. None is all, as named."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """For the slices that are made from this provider's."""
    waiting: str = ""
    """Why its `ports` are not known. Its slices stay as they are, and expire if it is unreachable."""
    refused: str = ""
    """Why its endpoints are not published at all."""


@dataclass(frozen=True, kw_only=True)
class Consumer:
    """How slices are written on one cluster."""

    owner: OwnerReference | None = None
    families: frozenset[str] = IP_FAMILIES
    waiting: str = ""
    """Why no slice can be made there yet. Those that are there keep their owner, and are kept current."""


@dataclass(frozen=True, kw_only=True)
class ServiceRoute:
    """Asks for the endpoints of every provider on every consumer.

    The relay itself leaves out clusters that are no members, or that are closed to the namespace.
    """

    key: RouteKey
    providers: Mapping[str, Provider]
    consumers: Mapping[str, Consumer]
    labels: Mapping[str, str]
    """For every slice: the name of the Service or import that it belongs to, and who manages it."""
    name_prefix: str = ""
    """A slice is named by this, its provider, a dash and the name of the provider's slice."""
    joins_local: bool = False
    """The slices join the consumer's own Service, so a cluster is not sent its own endpoints."""
    keeps_hostnames: bool = False
    """DNS tells the providers apart. Otherwise, if there are several, a hostname ends in its cluster."""
    bystanders: Mapping[str, str] = field(default_factory=dict)
    """Clusters that would be consumers but for a reason that is no problem, each with that reason."""
    notes: tuple[str, ...] = ()
    """What its source knows to be wrong, for screens. They join the warnings."""
