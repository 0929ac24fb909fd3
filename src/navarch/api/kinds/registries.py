"""ResourceRegistry: what search keeps in its cache."""

from typing import Annotated

from msgspec import Meta

from navarch.api.conditions import Condition
from navarch.api.fields import MAX_SELECTORS, Name
from navarch.api.kinds.selectors import ClusterAffinity
from navarch.api.model import Metadata, Model, Unsupported


class CachedKind(Model, frozen=True, kw_only=True):
    """CachedKind selects the objects of one kind for the search cache."""

    api_version: Name
    """API group and version of the objects."""
    kind: Name
    """Kind of the objects."""
    namespace: str = ""
    """Namespace to cache objects from. Empty means all namespaces."""


class RegistrySpec(Model, frozen=True, kw_only=True):
    """RegistrySpec describes which objects are cached, and from which clusters."""

    target_cluster: ClusterAffinity
    """Clusters to cache objects from."""
    resource_selectors: Annotated[tuple[CachedKind, ...], Meta(max_length=MAX_SELECTORS)]
    """Kinds of object to cache."""

    unsupported = (Unsupported("backendStore", "search keeps its cache in the hub's memory"),)


class RegistryStatus(Model, frozen=True, kw_only=True):
    """RegistryStatus is the observed state of a registry's cache."""

    conditions: tuple[Condition, ...] = ()
    """Conditions of the registry: Ready, which says whether the cache is complete."""


class ResourceRegistry(Model, frozen=True, kw_only=True):
    """ResourceRegistry selects objects on members for the hub to cache and serve through search."""

    metadata: Metadata
    spec: RegistrySpec
    """Kinds to cache, and the clusters to cache them from."""
    status: RegistryStatus = RegistryStatus()
    """Observed state of the cache."""
