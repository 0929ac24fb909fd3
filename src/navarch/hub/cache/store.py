"""A typed cache of one of Navarch's kinds, or of a namespaced kind and its cluster-scoped twin."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar, cast

from msgspec.structs import replace

from navarch.admin.discovery import resource_of
from navarch.api.model import Metadata, Model, dump, load
from navarch.api.served_kind import ServedKind
from navarch.kube import Client, Informer, Name, Resource
from navarch.kube.runtime.own_writes import OwnWrites
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Obj

M = TypeVar("M", bound=Model)


class _Composite(Protocol):
    async def run(self) -> None: ...

    async def synced(self) -> None: ...


Cache: TypeAlias = _Composite | Informer[Any]
"""Anything that `run` keeps current, and that is of no use until it has synced."""


class _Stored(Protocol):
    metadata: Metadata
    status: object


class Store(Mapping[Name, M]):
    """Caches models by namespace and name.

    Writes go through the store, so that whoever reads next sees them. Each carries the version read.
    """

    def __init__(self, client: Client, *kinds: ServedKind[M]) -> None:
        self.changed = Signal[[Name, M | None, M | None]]()
        """Sent for others' writes, and for deletions."""
        self.indexed = Signal[[Name, M | None, M | None]]()
        """Sent exactly once for every change, ours too, and before `changed`."""
        self.kinds = {kind.group_kind for kind in kinds}
        self._client, self._own_writes = client, OwnWrites[Name]()
        self._informers = {
            kind.namespaced: Informer(
                client, resource_of(kind), partial(self._load, kind.model), self._watched
            )
            for kind in kinds
        }

    def __getitem__(self, name: Name) -> M:
        return self._informers[bool(name[0])][name]

    def __iter__(self) -> Iterator[Name]:
        return (name for informer in self._informers.values() for name in informer)

    def __len__(self) -> int:
        return sum(map(len, self._informers.values()))

    async def run(self) -> None:
        await asyncio.gather(*(informer.run() for informer in self._informers.values()))

    async def synced(self) -> None:
        for informer in self._informers.values():
            await informer.synced.wait()

    async def save(self, model: M, subresource: str = "") -> None:
        """Creates the object, or replaces it if it has a version."""
        obj, metadata = self._dump(model), cast("_Stored", model).metadata
        resource = self._resource(metadata)
        obj |= {"apiVersion": resource.api_version, "kind": resource.kind}
        if "resourceVersion" in obj["metadata"]:
            await self._write(metadata, self._client.replace(resource, obj, subresource))
        else:
            await self._write(metadata, self._client.create(resource, obj))

    async def update_status(self, model: M, status: object) -> None:
        """Writes the status, unless the object has it already."""
        if status != cast("_Stored", model).status:
            await self.save(replace(model, status=status), "status")

    async def patch(self, read: Metadata, change: Obj, subresource: str = "") -> None:
        resource, version = self._resource(read), read.resource_version
        change = change | {"metadata": change.get("metadata", {}) | {"resourceVersion": version}}
        await self._write(read, self._client.patch(resource, read.name, read.namespace, change, subresource))

    async def delete(self, read: Metadata, *, version: str = "") -> None:
        resource = self._resource(read)
        await self._client.delete(resource, read.name, read.namespace, uid=read.uid, version=version)

    def _load(self, model: type[M], obj: Obj) -> M:
        return load(model, obj)

    def _dump(self, model: M) -> Obj:
        return dump(model)

    def _resource(self, metadata: Metadata) -> Resource:
        return self._informers[bool(metadata.namespace)].resource

    async def _write(self, metadata: Metadata, request: Awaitable[Obj]) -> None:
        name = metadata.namespace, metadata.name
        obj = await self._own_writes.write(name, request)
        old = self.get(name)
        self._informers[bool(name[0])].absorb(obj)
        if (new := self.get(name)) is not old:
            self.indexed(name, old, new)

    def _watched(self, name: Name, old: M | None, new: M | None) -> None:
        self.indexed(name, old, new)
        version = cast("_Stored", new).metadata.resource_version if new else ""
        self._own_writes.notify_unless_own(name, version, partial(self.changed, name, old, new))
