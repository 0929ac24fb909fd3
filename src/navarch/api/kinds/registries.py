"""ResourceRegistry: what search keeps in its cache."""

from typing import Annotated

from msgspec import Meta

from navarch.api.conditions import Condition
from navarch.api.fields import MAX_SELECTORS, Name
from navarch.api.kinds.selectors import ClusterAffinity
from navarch.api.model import Metadata, Model, Unsupported


class CachedKind(Model, frozen=True, kw_only=True):
    """A kind to cache."""

    api_version: Name
    """Its group and version."""
    kind: Name
    """The kind."""
    namespace: str = ""
    """Only objects in this namespace."""


class RegistrySpec(Model, frozen=True, kw_only=True):
    """What to cache, and from where."""

    target_cluster: ClusterAffinity
    """The members."""
    resource_selectors: Annotated[tuple[CachedKind, ...], Meta(max_length=MAX_SELECTORS)]
    """The kinds."""

    unsupported = (Unsupported("backendStore", "search keeps its cache in the hub's memory"),)


class RegistryStatus(Model, frozen=True, kw_only=True):
    """Whether the cache is complete."""

    conditions: tuple[Condition, ...] = ()
    """Ready."""


class ResourceRegistry(Model, frozen=True, kw_only=True):
    """Has the hub cache objects from members, for search."""

    metadata: Metadata
    spec: RegistrySpec
    """What to cache, and from where."""
    status: RegistryStatus = RegistryStatus()
    """Whether the cache is complete."""
