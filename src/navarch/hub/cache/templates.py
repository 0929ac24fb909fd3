"""Caches of the kinds that some policy or binding needs, and of no others."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from navarch.dialects.karmada import declared
from navarch.interpreters.registry import Interpreters
from navarch.kube import Catalog, Client, Informer, KubeError, Name, Resource
from navarch.kube.resources import CRDS
from navarch.kube.runtime.catalog_watch import CatalogWatch
from navarch.kube.runtime.own_writes import OwnWrites
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import CRD, NAMESPACE, GroupKind, Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.model.eligibility import is_template_kind

_SWEEP_EVERY = 60.0


class Templates:
    def __init__(
        self, client: Client, interpreters: Interpreters, needed: Callable[[], set[GroupKind]]
    ) -> None:
        self.changed = Signal[[Key, Obj | None, Obj | None]]()
        self.kind_changed = Signal[[GroupKind]]()
        """The kind was loaded, failed to load, was redefined or is gone."""
        self.catalog_changed = Signal[[]]()
        self.own_writes = OwnWrites[Key]()
        self._client, self._interpreters, self._needed = client, interpreters, needed
        self._kinds = CatalogWatch(client, self._catalog_changed)
        self._crds = Informer(client, CRDS, self._learn_definition, self._definition_changed)
        self._definitions: dict[GroupKind, str] = {}
        self._terminating: set[GroupKind] = set()
        self._wanted = {NAMESPACE}
        self._caches: dict[GroupKind, tuple[Informer[Obj], asyncio.Task[None]]] = {}
        self._edited_at: dict[Key, int] = {}
        self._tasks = asyncio.TaskGroup()
        self._discovered = asyncio.Event()

    @property
    def catalog(self) -> Catalog:
        return self._kinds.catalog

    async def run(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._crds.run())
            self._tasks.create_task(self._kinds.run())
            self._kinds.refresh()
            while True:
                await asyncio.sleep(_SWEEP_EVERY)
                self._wanted = self._needed() | {NAMESPACE}
                self._match_caches(list(self._caches))

    async def synced(self) -> None:
        await self._crds.synced.wait()
        await self._discovered.wait()
        await self._caches[NAMESPACE][0].synced.wait()

    def need(self, group_kind: GroupKind) -> None:
        if group_kind not in self._wanted:
            self._wanted.add(group_kind)
            self._match_caches([group_kind])

    def cache(self, group_kind: GroupKind) -> Informer[Obj] | None:
        """None if the hub does not serve the kind, or it cannot be a template."""
        self.need(group_kind)
        return self._caches[group_kind][0] if group_kind in self._caches else None

    def is_loading(self, group_kind: GroupKind) -> bool:
        cache = self.cache(group_kind)
        return cache is not None and not cache.synced.is_set() and not cache.error

    def get(self, key: Key) -> Obj | None:
        cache = self.cache(key.group_kind)
        return cache.get((key.namespace, key.name)) if cache is not None else None

    def within(self, scope: Key) -> Iterator[Key]:
        """The cached objects in a scope that names a kind."""
        cache: Collection[Name] = self.cache(scope.group_kind) or ()
        if scope.namespace and scope.name:
            names: Iterable[Name] = [(scope.namespace, scope.name)] if scope[2:] in cache else []
        else:
            names = (n for n in cache if scope.namespace in ("", n[0]) and scope.name in ("", n[1]))
        return (Key(scope.group, scope.kind, *name) for name in names)

    def definition(self, group_kind: GroupKind) -> str:
        """The name of the kind's CRD, or nothing for a built-in kind."""
        return self._definitions.get(group_kind, "")

    def terminating_parent(self, key: Key, *, custom: bool) -> Key | None:
        """The Namespace or CRD whose deletion takes this object along."""
        namespace = Key(*NAMESPACE, "", key.namespace)
        if key.namespace and dig(self.get(namespace), "metadata", "deletionTimestamp"):
            return namespace
        if custom and (key.group_kind in self._terminating or key.group_kind not in self._definitions):
            return Key(*CRD, "", str(key.group_kind))
        return None

    def edited_at(self, key: Key) -> int:
        """The version of the last edit that this process saw, or zero."""
        return self._edited_at.get(key, 0)

    def absorb(self, written: Obj) -> Obj:
        """Take in the answer to the hub's own write."""
        if (cache := self.cache(Key.of(written).group_kind)) is not None:
            cache.absorb(written)
        return self._slim(written)

    def _catalog_changed(self) -> None:
        self._match_caches(self._wanted | self._caches.keys())
        self.catalog_changed()
        self._discovered.set()

    def _match_caches(self, kinds: Iterable[GroupKind]) -> None:
        for group_kind in kinds:
            resource = self.catalog.preferred(group_kind) if group_kind in self._wanted else None
            if resource and not (
                is_template_kind(group_kind) and {"list", "watch", "delete"} <= resource.verbs
            ):
                resource = None
            running = self._caches.get(group_kind)
            if resource == (running[0].resource if running else None):
                continue
            if running:
                self._caches.pop(group_kind)[1].cancel()
            if resource:
                informer = Informer(
                    self._client, resource, self._slim, partial(self._template_changed, group_kind)
                )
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
        self.own_writes.tell(key, version, partial(self.changed, key, old, new))

    def _learn_definition(self, crd: Obj) -> GroupKind:
        group_kind = GroupKind(crd["spec"]["group"], crd["spec"]["names"]["kind"])
        self._definitions[group_kind] = crd["metadata"]["name"]
        (self._terminating.add if crd["metadata"].get("deletionTimestamp") else self._terminating.discard)(
            group_kind
        )
        if self._interpreters.set_definition(crd) and group_kind in self._caches:
            self.kind_changed(group_kind)
        return group_kind

    def _definition_changed(self, name: Name, old: GroupKind | None, new: GroupKind | None) -> None:
        if old and old != new and self._definitions.get(old) == name[1]:
            del self._definitions[old]
            self._interpreters.drop_definition(old)
        self._kinds.refresh()

    async def read_as(self, resource: Resource, key: Key) -> Obj | None:
        """Straight from the API server."""
        found = await self._client.get(resource, key.name, key.namespace)
        return self._slim(found) if found else None

    def _slim(self, template: Obj) -> Obj:
        """managedFields are half of an object. A few kinds need them, to tell a default from a choice."""
        if not self._interpreters.get(Key.of(template).group_kind).reads_managed_fields:
            template["metadata"].pop("managedFields", None)
        return template
