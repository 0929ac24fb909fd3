"""The caches of one hub's copies on one member."""

import asyncio
from collections.abc import Callable
from functools import partial

import msgspec

from navarch.api import marks
from navarch.kube import Catalog, Client, Informer, Name, Resource
from navarch.objects.identity import GroupKind, Key, Obj


class CachedCopy(msgspec.Struct, frozen=True, gc=False):
    """A copy as JSON, which is a fifth of the size of the parsed form."""

    version: str
    json: bytes

    @classmethod
    def of(cls, copy: Obj) -> "CachedCopy":
        return cls(copy["metadata"]["resourceVersion"], msgspec.json.encode(copy))


class CopyWatches:
    """One informer for each kind in use."""

    def __init__(
        self,
        client: Client,
        hub_id: str,
        tasks: asyncio.TaskGroup,
        changed: Callable[[Key, CachedCopy | None, CachedCopy | None], None],
    ) -> None:
        self._client, self._labels, self._tasks, self._changed = (
            client,
            f"{marks.HUB}={hub_id}",
            tasks,
            changed,
        )
        self._watches: dict[Resource, tuple[Informer[CachedCopy], asyncio.Task[None]]] = {}

    def watch(self, resource: Resource) -> Informer[CachedCopy]:
        if resource not in self._watches:
            changed = partial(self._notify, resource.group_kind)
            informer = Informer(self._client, resource, CachedCopy.of, changed, labels=self._labels)
            self._watches[resource] = informer, self._tasks.create_task(informer.run())
        return self._watches[resource][0]

    def get(self, key: Key) -> Obj | None:
        for resource, (watch, _) in self._watches.items():
            if resource.group_kind == key.group_kind and (cached := watch.get((key.namespace, key.name))):
                return parse_cached(cached)
        return None

    def drop_outdated(self, catalog: Catalog) -> list[GroupKind]:
        """Ends the watches of resources that the member no longer serves so, and returns their kinds."""
        outdated = [known for known in self._watches if catalog.find(known.api_version, known.kind) != known]
        for resource in outdated:
            self._watches.pop(resource)[1].cancel()
        return [resource.group_kind for resource in outdated]

    def _notify(
        self, group_kind: GroupKind, name: Name, old: CachedCopy | None, new: CachedCopy | None
    ) -> None:
        self._changed(Key(*group_kind, *name), old, new)


def parse_cached(cached: CachedCopy | None) -> Obj | None:
    return msgspec.json.decode(cached.json) if cached else None
