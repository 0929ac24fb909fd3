"""The caches of templates. Only the kinds that some policy or binding needs are watched."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from functools import partial

from navarch.dialects.karmada import declared
from navarch.hub.cache.definitions import Definitions
from navarch.interpreters.registry import Interpreters
from navarch.kube import Catalog, Client, Informer, KubeError, Name, Resource
from navarch.kube.discovery import CatalogWatch
from navarch.kube.runtime.own_writes import OwnWrites
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import CRD, NAMESPACE, GroupKind, Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.model.eligibility import is_template_kind

_SWEEP_SECONDS = 60.0


class Templates:
    """One informer for each watched kind. A watch that is no longer `needed` ends within a minute."""

    def __init__(
        self,
        client: Client,
        interpreters: Interpreters,
        definitions: Definitions,
        needed: Callable[[], set[GroupKind]],
    ) -> None:
        self.changed = Signal[[Key, Obj | None, Obj | None]]()
        self.kind_changed = Signal[[GroupKind]]()
        """The kind was loaded, failed to load, was redefined or is gone."""
        self.catalog_changed = Signal[[]]()
        self._client, self._interpreters, self._needed = client, interpreters, needed
        self._definitions, self._own_writes = definitions, OwnWrites[Key]()
        self._kinds = CatalogWatch(client, self._catalog_changed)
        self._wanted = {NAMESPACE}
        self._caches: dict[GroupKind, tuple[Informer[Obj], asyncio.Task[None]]] = {}
        self._edited_at: dict[Key, int] = {}
        self._tasks = asyncio.TaskGroup()
        self._discovered = asyncio.Event()
        definitions.crd_changed.connect(self._kinds.refresh)
        definitions.reinterpreted.connect(
            lambda kind: self.kind_changed(kind) if kind in self._caches else None
        )

    @property
    def catalog(self) -> Catalog:
        return self._kinds.catalog

    async def run(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._kinds.run())
            self._kinds.refresh()
            while True:
                await asyncio.sleep(_SWEEP_SECONDS)
                self._wanted = self._needed() | {NAMESPACE}
                self._match_caches(self._wanted | self._caches.keys())

    async def synced(self) -> None:
        await self._discovered.wait()
        await self._caches[NAMESPACE][0].synced.wait()

    def watch(self, group_kind: GroupKind) -> None:
        """Starts to cache the kind, unless it is cached already. `kind_changed` says when it has loaded."""
        if group_kind not in self._wanted:
            self._wanted.add(group_kind)
            self._match_caches([group_kind])

    def watch_scope(self, scope: Key) -> Iterator[Key]:
        """Watches the scope's kind, and returns what is cached in the scope so far."""
        self.watch(scope.group_kind)
        return self.within(scope)

    def cache(self, group_kind: GroupKind) -> Informer[Obj] | None:
        """None if the kind is not watched, the hub does not serve it, or it cannot be a template."""
        return self._caches[group_kind][0] if group_kind in self._caches else None

    def is_loading(self, group_kind: GroupKind) -> bool:
        cache = self.cache(group_kind)
        return cache is not None and not cache.synced.is_set() and not cache.error

    def get(self, key: Key) -> Obj | None:
        cache = self.cache(key.group_kind)
        return cache.get((key.namespace, key.name)) if cache is not None else None

    def namespace(self, name: str) -> Obj | None:
        return self.get(Key(*NAMESPACE, "", name))

    def within(self, scope: Key) -> Iterator[Key]:
        cache: Collection[Name] = self.cache(scope.group_kind) or ()
        if scope.namespace and scope.name:
            names: Iterable[Name] = [(scope.namespace, scope.name)] if scope[2:] in cache else []
        else:
            names = (n for n in cache if scope.namespace in ("", n[0]) and scope.name in ("", n[1]))
        return (Key(scope.group, scope.kind, *name) for name in names)

    def crd_name(self, group_kind: GroupKind) -> str:
        """Empty for a built-in kind."""
        return crd.name if (crd := self._definitions.crd_of(group_kind)) else ""

    def terminating_parent(self, key: Key, *, custom: bool) -> Key | None:
        """The Namespace or CRD whose deletion takes this object along."""
        if key.namespace and dig(self.namespace(key.namespace), "metadata", "deletionTimestamp"):
            return Key(*NAMESPACE, "", key.namespace)
        if custom and ((crd := self._definitions.crd_of(key.group_kind)) is None or crd.is_terminating):
            return Key(*CRD, "", str(key.group_kind))
        return None

    def edited_at(self, key: Key) -> int:
        """The version of the last edit that this process saw, or zero."""
        return self._edited_at.get(key, 0)

    async def read_as(self, resource: Resource, key: Key) -> Obj | None:
        """Reads a template from the API server, bypassing the cache."""
        found = await self._client.get(resource, key.name, key.namespace)
        return self._trimmed(found) if found else None

    async def patch(self, resource: Resource, old: Obj, change: Obj, *, announce: bool = False) -> Obj:
        """Patches a template. The hub's own writes send no `changed`, unless they `announce` themselves."""
        key = Key.of(old)
        return await self._write(old, self._client.patch(resource, key.name, key.namespace, change), announce)

    async def set_status(self, resource: Resource, old: Obj, status: Obj) -> Obj:
        """With no status subresource the write raises the generation, so it is announced."""
        subresource = "status" if "status" in resource.subresources else ""
        new = {name: value for name, value in old.items() if name != "status"}
        request = self._client.replace(resource, new | {"status": status} if status else new, subresource)
        return await self._write(old, request, not subresource)

    async def _write(self, old: Obj, request: Awaitable[Obj], announce: bool) -> Obj:
        key = Key.of(old)
        written = self._trimmed(await self._own_writes.write(key, request))
        if (cache := self.cache(key.group_kind)) is not None:
            cache.absorb(written)
        if announce:
            self.changed(key, old, written)
        return written

    def _catalog_changed(self) -> None:
        self._match_caches(self._wanted | self._caches.keys())
        self.catalog_changed()
        self._discovered.set()

    def _match_caches(self, kinds: Iterable[GroupKind]) -> None:
        for group_kind in kinds:
            is_wanted = group_kind in self._wanted and is_template_kind(group_kind)
            resource = self.catalog.preferred(group_kind) if is_wanted else None
            if resource and not {"list", "watch", "delete"} <= resource.verbs:
                resource = None
            running = self._caches.get(group_kind)
            if resource == (running[0].resource if running else None):
                continue
            if running:
                self._caches.pop(group_kind)[1].cancel()
            if resource:
                changed = partial(self._template_changed, group_kind)
                informer = Informer(self._client, resource, self._trimmed, changed)
                self._caches[group_kind] = informer, self._tasks.create_task(self._fill(informer))
            elif group_kind in self._wanted:
                self.kind_changed(group_kind)

    async def _fill(self, informer: Informer[Obj]) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(informer.run())
            try:
                await informer.current()
            except KubeError:
                self.kind_changed(informer.resource.group_kind)
                await informer.synced.wait()
            self.kind_changed(informer.resource.group_kind)

    def _template_changed(self, group_kind: GroupKind, name: Name, old: Obj | None, new: Obj | None) -> None:
        key = Key(*group_kind, *name)
        version = new["metadata"]["resourceVersion"] if new else ""
        if new is None:
            self._edited_at.pop(key, None)
        elif old is not None and declared(old) != declared(new):
            self._edited_at[key] = int(version) if version.isdecimal() else 0
        self._own_writes.notify_unless_own(key, version, partial(self.changed, key, old, new))

    def _trimmed(self, template: Obj) -> Obj:
        """Drops managedFields, half of an object, unless the kind needs them to recognise defaults."""
        if not self._interpreters.get(Key.of(template).group_kind).reads_managed_fields:
            template["metadata"].pop("managedFields", None)
        return template


def only_status_changed(old: Obj | None, new: Obj | None) -> bool:
    return bool(old and new and _without_status(old) == _without_status(new))


def _without_status(template: Obj) -> Obj:
    metadata = template["metadata"] | {"resourceVersion": None, "managedFields": None}
    return template | {"metadata": metadata, "status": None}
