"""Reads long lists from the API server's watch cache, which costs it a fraction of a list from etcd."""

from msgspec import Raw, Struct, json

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, Resource
from navarch.kube.client import JSON, METADATA_ONLY
from navarch.kube.runtime.cursor import version_order
from navarch.objects.identity import Key
from navarch.simulator.narrow.outlines import Outline, outline_of

BINDINGS = resource_of(served.RESOURCE_BINDING)


class _Metadata(Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    remaining_item_count: int = 0
    owner_references: tuple[Raw, ...] = ()


class _Object(Struct, gc=False):
    metadata: _Metadata


class _List(_Object):
    items: list[Raw] | None = None

    @property
    def count(self) -> int:
        return len(self.items or ()) + self.metadata.remaining_item_count


class NotListedError(NavarchError):
    """The watch cache gave no list that can be used."""


class CachedLists:
    """Reads each namespace's bindings once. The empty name stands for all namespaces."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._outlines: dict[str, list[Outline]] = {}

    async def count(self, namespace: str) -> int:
        return (await self._read(BINDINGS, namespace, JSON, limit="1")).count

    async def outlines(self, namespace: str) -> list[Outline]:
        """The bindings, in the order of an ordinary list."""
        if namespace not in self._outlines:
            stored = await self._list(BINDINGS, namespace, JSON)
            try:
                self._outlines[namespace] = sorted(map(outline_of, stored), key=lambda it: "/".join(it.name))
            except (ValueError, KeyError, RecursionError):
                raise NotListedError("a binding is not valid") from None
        return self._outlines[namespace]

    async def owned(self, resource: Resource, namespace: str) -> list[Key]:
        """The objects that have an owner."""
        items = await self._list(resource, namespace, METADATA_ONLY)
        found = (json.decode(stored, type=_Object).metadata for stored in items)
        return [Key(*resource.group_kind, it.namespace, it.name) for it in found if it.owner_references]

    async def _list(self, resource: Resource, namespace: str, accept: str) -> list[Raw]:
        """The list as the hub's own watches know it, since the same cache feeds them.

        A cache's version is that of its last change, so an older one than etcd's need not be behind.
        """
        current = await self._read(resource, namespace, accept, limit="1")
        cached = await self._read(resource, namespace, accept, resourceVersion="0")
        wanted, reached = (version_order(it.metadata.resource_version) for it in (current, cached))
        if not 0 < wanted <= reached and cached.count != current.count:
            raise NotListedError("the watch cache is behind")
        return cached.items or []

    async def _read(self, resource: Resource, namespace: str, accept: str, **query: str) -> _List:
        path, headers = resource.path(namespace), {"Accept": accept}
        try:
            request = self._client.transport.open("GET", path, query=query, headers=headers, compress=True)
            async with request as response:
                return json.decode(await response.read(), type=_List)
        except (ApiError, ValueError, RecursionError) as error:
            raise NotListedError(str(error)) from None
