"""The caches of templates, live and wrapped. Only the kinds that something needs are watched."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from functools import partial
from http import HTTPStatus

from navarch.admin.discovery import ENVELOPES
from navarch.admin.wrapped_kinds import with_wrapped_kinds
from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import DATA_SECRET_TYPE, envelope_named_by, envelope_of
from navarch.dialects.karmada import declared
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.definitions import Definitions
from navarch.hub.cache.envelopes import Envelopes
from navarch.hub.cache.summaries.informer import SummarizingInformer
from navarch.hub.cache.summaries.summary import Summary, can_summarize
from navarch.hub.cache.wildcards import WildcardKinds, Wildcards
from navarch.interpreters.registry import Interpreters
from navarch.kube import Catalog, Client, Informer, KubeError, Name, NotFoundError, Resource
from navarch.kube.discovery import CatalogWatch
from navarch.kube.runtime.memory import share_unchanged
from navarch.kube.runtime.own_writes import OwnWrites
from navarch.kube.runtime.signals import Signal
from navarch.kube.runtime.tasks import BackgroundTasks
from navarch.objects.identity import CRD, EVERY_KIND, NAMESPACE, SECRET, GroupKind, Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.lookup import choose_template
from navarch.planner.model.eligibility import is_template_kind
from navarch.planner.model.inputs import Hold
from navarch.planner.model.wildcards import wildcard_kinds

_SWEEP_SECONDS = 60.0
_NEEDED_VERBS = {"list", "watch", "delete"}


class Templates:
    """One informer for each watched kind. A watch that is no longer `needed` ends within a minute.

    With `is_wanted`, an object that is not wanted is a `Summary`, to readers and in `changed` alike.
    """

    def __init__(
        self,
        client: Client,
        interpreters: Interpreters,
        definitions: Definitions,
        needed: Callable[[], set[GroupKind]],
        bindings: Bindings,
        fleet: Clusters,
        is_wanted: Callable[[Key, Obj], bool] | None = None,
    ) -> None:
        self.changed = Signal[[Key, Obj | None, Obj | None]]()
        self.kind_changed = Signal[[GroupKind]]()
        """The kind was loaded, failed to load, was redefined or is gone."""
        self.catalog_changed = Signal[[]]()
        self.envelopes = Envelopes(client)
        self.catalog = Catalog()
        """The kinds that a template can have: those that the hub serves, and those in Envelopes."""
        self._client, self._interpreters, self._needed = client, interpreters, needed
        self._bindings, self._fleet, self._is_wanted = bindings, fleet, is_wanted
        self._definitions, self._own_writes = definitions, OwnWrites[Key]()
        self._kinds = CatalogWatch(client, self._catalog_changed)
        self._wanted = {NAMESPACE}
        self._caches: dict[GroupKind, tuple[Informer[Obj], asyncio.Task[None]]] = {}
        self._edited_at: dict[Key, int] = {}
        self._tasks = BackgroundTasks()
        self._discovered = asyncio.Event()
        self.wildcards = Wildcards(client, self._tasks.create_task, self._wildcard_kinds)
        self.wildcards.matched.connect(self.watch)
        definitions.crd_changed.connect(self.wildcards.refresh)
        definitions.crd_changed.connect(self._kinds.refresh)
        definitions.reinterpreted.connect(self._reinterpreted)
        self.envelopes.changed.connect(self._wrapped_changed)
        self.envelopes.kinds_changed.connect(self._update_catalog)
        self.envelopes.secrets_loaded.connect(partial(self.kind_changed, SECRET))
        bindings.store.indexed.connect(self._fetch_bound)
        fleet.changed.connect(self._update_catalog)
        fleet.kind_changed.connect(lambda kind: self._update_catalog() if self.envelopes.keys(kind) else None)

    @property
    def served(self) -> Catalog:
        """The kinds that the hub's API server serves."""
        return self._kinds.catalog

    async def run(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._kinds.run())
            self._tasks.create_task(self.envelopes.run())
            self._kinds.refresh()
            while True:
                await asyncio.sleep(_SWEEP_SECONDS)
                self._wanted = self._needed() | {NAMESPACE, *self.envelopes.kinds()}
                self._match_caches(self._wanted | self._caches.keys())

    async def synced(self) -> None:
        await self._discovered.wait()
        await self._caches[NAMESPACE][0].synced.wait()
        await self.envelopes.synced()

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
        """The live objects. None if the kind is not watched, is not served, or cannot be a template."""
        return self._caches[group_kind][0] if group_kind in self._caches else None

    def is_loading(self, group_kind: GroupKind) -> bool:
        if group_kind == EVERY_KIND:
            return self.wildcards.is_loading or any(map(self.is_loading, (SECRET, *self._caches)))
        if group_kind == SECRET and self.envelopes.is_loading_secrets:
            return True
        cache = self.cache(group_kind)
        return cache is not None and not cache.synced.is_set() and not cache.error

    def expect(self, key: Key) -> None:
        """Notes that the template is queued, so that those which are wanted can be fetched together."""
        if isinstance(cache := self.cache(key.group_kind), SummarizingInformer):
            cache.expect((key.namespace, key.name))

    def fetch_if_wanted(self, key: Key) -> bool:
        """Returns whether the template is a summary that is being fetched. `changed` follows."""
        cache = self.cache(key.group_kind)
        return isinstance(cache, SummarizingInformer) and cache.fetch_if_wanted((key.namespace, key.name))

    def is_fetching(self, namespace: str = "") -> bool:
        """Whether a template in the namespace, or in any, cannot be decided until it has been fetched."""
        caches = (cache for cache, _ in self._caches.values() if isinstance(cache, SummarizingInformer))
        return any(cache.is_fetching(namespace) for cache in caches)

    def get(self, key: Key) -> Obj | None:
        """The template, whether it is live or wrapped."""
        if not self.envelopes.holding(key):
            return self.live(key)
        return choose_template(self.candidates(key), self._bindings.of(key))

    def live(self, key: Key) -> Obj | None:
        cache = self.cache(key.group_kind)
        return cache.get((key.namespace, key.name)) if cache is not None else None

    def candidates(self, key: Key) -> list[Obj]:
        """Every object of this identity, live or wrapped."""
        return list(filter(None, (self.live(key), *self.envelopes.holding(key))))

    def fault(self, template: Obj) -> Hold | None:
        """What keeps a wrapped template from being sent. An API server would have refused a live one."""
        if not (name := envelope_of(template)) or (cached := self.envelopes.get(name)) is None:
            return None
        key = Key.of(template)
        if self.is_namespace_terminating(key.namespace):
            return Hold("Terminating", "the namespace is being deleted")
        if (resource := self.catalog.preferred(key.group_kind)) and resource.namespaced != bool(
            key.namespace
        ):
            remedy = "needs a namespace" if resource.namespaced else "must have no namespace"
            return Hold("InvalidManifest", f"the manifest of a {key.kind} {remedy}")
        if cached.is_malformed:
            return Hold(
                "InvalidManifest", f"a field of the manifest does not have the form that a {key.kind} needs"
            )
        if self.envelopes.lacks_secret(cached):
            secret = f"{marks.SYSTEM_NAMESPACE}/{cached.secret_name}"
            return Hold("SecretMissing", f"there is no Secret {secret} of the type {DATA_SECRET_TYPE}")
        return None

    def is_namespace_terminating(self, name: str) -> bool:
        return bool(dig(self.live(Key(*NAMESPACE, "", name)), "metadata", "deletionTimestamp"))

    def namespace(self, name: str) -> Obj | None:
        return self.get(Key(*NAMESPACE, "", name))

    def matched_by_wildcards(self) -> set[GroupKind]:
        """The cached kinds in which some wildcard has a match, or may have."""
        return {
            kind
            for kind, (cache, _) in (self._caches.items() if self.wildcards else ())
            if self.is_loading(kind)
            or any(self.wildcards.selects(Key(*kind, *name), cache[name]) for name in cache)
        }

    def within(self, scope: Key) -> Iterator[Key]:
        """The cached templates in the scope."""
        if scope.group_kind == EVERY_KIND:
            for kind in sorted({*self._caches, *self.envelopes.kinds()}):
                yield from self.within(Key(*kind, scope.namespace, scope.name))
            return
        cache: Collection[Name] = self.cache(scope.group_kind) or ()
        if scope.namespace and scope.name:
            names: Iterable[Name] = [(scope.namespace, scope.name)] if scope[2:] in cache else []
        else:
            names = (n for n in cache if scope.namespace in ("", n[0]) and scope.name in ("", n[1]))
        yield from (Key(scope.group, scope.kind, *name) for name in names)
        wrapped = self.envelopes.keys(scope.group_kind)
        if scope.namespace and scope.name:
            wrapped = [Key(*scope)] if scope in wrapped else []
        for key in wrapped:
            if (
                scope.namespace in ("", key.namespace)
                and scope.name in ("", key.name)
                and key[2:] not in cache
            ):
                yield key

    def crd_name(self, group_kind: GroupKind) -> str:
        """Empty for a kind that no CRD of the hub's defines."""
        return crd.name if (crd := self._definitions.live_crd_of(group_kind)) else ""

    def terminating_parent(self, key: Key, *, custom: bool) -> Key | None:
        """The Namespace or CRD whose deletion takes this object along."""
        if key.namespace and self.is_namespace_terminating(key.namespace):
            return Key(*NAMESPACE, "", key.namespace)
        is_wrapped = (binding := self._bindings.of(key)) and envelope_named_by(binding.metadata)
        stored_as = ENVELOPES.group_kind if is_wrapped else key.group_kind
        if custom and ((crd := self._definitions.live_crd_of(stored_as)) is None or crd.is_terminating):
            return Key(*CRD, "", str(stored_as))
        return None

    def edited_at(self, key: Key) -> int:
        """The version of the last edit that this process saw, or zero."""
        return self._edited_at.get(key, 0)

    async def whole(self, key: Key) -> Obj | None:
        """As `get`, but it asks the API server in place of returning a summary."""
        found = self.get(key)
        return await self.read_as(self._resource(found), key) if isinstance(found, Summary) else found

    async def read_as(self, resource: Resource, key: Key) -> Obj | None:
        """Reads a template from the API server, bypassing the cache."""
        found = await self._client.get(resource, key.name, key.namespace)
        return self._trimmed(found) if found else None

    def has_status(self, template: Obj) -> bool:
        """Whether the template's status is a subresource, as that of an Envelope is."""
        return bool(envelope_of(template)) or "status" in self._resource(template).subresources

    async def patch(self, old: Obj, change: Obj, *, announce: bool = False) -> Obj:
        """Patches a template's metadata. The hub's own writes send `changed` only if they `announce` it."""
        key = Key.of(old)
        if not envelope_of(old):
            request = self._client.patch(self._resource(old), key.name, key.namespace, change)
            return await self._write(old, request, announce)
        written = await self.envelopes.patch(old, change)
        if announce:
            self.changed(key, old, written)
        return written

    async def set_status(self, old: Obj, status: Obj) -> Obj:
        """With no status subresource the write raises the generation, so it is announced."""
        if envelope_of(old):
            return await self.envelopes.set_object_status(old, status)
        resource, subresource = self._resource(old), "status" if self.has_status(old) else ""
        new = {name: value for name, value in old.items() if name != "status"}
        request = self._client.replace(resource, new | {"status": status} if status else new, subresource)
        return await self._write(old, request, not subresource)

    def _resource(self, live: Obj) -> Resource:
        if (cache := self.cache(Key.of(live).group_kind)) is None:
            raise NotFoundError(HTTPStatus.NOT_FOUND, {"message": f"{live['kind']} is no longer watched"})
        return cache.resource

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
        self._update_catalog()
        self._discovered.set()

    def _update_catalog(self) -> None:
        clusters = (candidate.cluster for candidate in self._fleet.candidates.values())
        catalog = with_wrapped_kinds(self.served, self.envelopes.samples(), clusters)
        if catalog != self.catalog:
            self.catalog = catalog
            self.catalog_changed()

    def _reinterpreted(self, group_kind: GroupKind) -> None:
        if group_kind in self._caches or self.envelopes.keys(group_kind):
            self.kind_changed(group_kind)

    def _wrapped_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        self.watch(key.group_kind)  # A live object of the same name would clash.
        if key.group_kind == CRD and not only_status_changed(old, new):
            wrapped = self.envelopes.holding(key)
            self._definitions.set_wrapped(
                key.name, choose_template(wrapped, self._bindings.of(key)) if wrapped else None
            )
            self._update_catalog()
        self._note_edit(key, old, new)
        self._notify(key, old, new)

    def _notify(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        """Sends `changed` for one object of the key. If another is the template, it may only now be that."""
        template = self.get(key)
        if template and (known := new or old) and envelope_of(template) != envelope_of(known):
            old, new = None, template
        self.changed(key, old, new)

    def _match_caches(self, kinds: Iterable[GroupKind]) -> None:
        for group_kind in kinds:
            is_wanted = group_kind in self._wanted and is_template_kind(group_kind)
            resource = self.served.preferred(group_kind) if is_wanted else None
            if resource and not resource.verbs >= _NEEDED_VERBS:
                resource = None
            running = self._caches.get(group_kind)
            if resource == (running[0].resource if running else None):
                continue
            if running:
                self._caches.pop(group_kind)[1].cancel()
            if resource:
                informer = self._new_informer(resource)
                self._caches[group_kind] = informer, self._tasks.create_task(self._fill(informer))
            elif group_kind in self._wanted:
                self.kind_changed(group_kind)
        self.wildcards.refresh()

    def _fetch_bound(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        """No decision asks for a newly bound template on a standby."""
        key = new.spec.resource.key if new and not old else None
        if key and isinstance(cache := self.cache(key.group_kind), SummarizingInformer):
            cache.start_if_wanted((key.namespace, key.name))

    def _new_informer(self, resource: Resource) -> Informer[Obj]:
        changed = partial(self._template_changed, resource.group_kind)
        if self._is_wanted is None or not can_summarize(resource):
            return Informer(self._client, resource, self._trimmed, changed)
        return SummarizingInformer(self._client, resource, self._trimmed, changed, self._is_wanted)

    def _wildcard_kinds(self) -> WildcardKinds:
        served = self.served.kinds
        return {
            kind: None if kind in self._caches else served[kind][0]
            for kind in wildcard_kinds(served, self._definitions.live_crd_of)
            if served[kind][0].verbs >= _NEEDED_VERBS
        }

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
        self._note_edit(key, old, new)
        version = new["metadata"]["resourceVersion"] if new else ""
        self._own_writes.notify_unless_own(key, version, partial(self._notify, key, old, new))

    def _note_edit(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            self._edited_at.pop(key, None)
        elif old is not None and _are_whole(old, new) and declared(old) != declared(new):
            version = new["metadata"]["resourceVersion"]
            self._edited_at[key] = int(version) if version.isdecimal() else 0

    def _trimmed(self, template: Obj) -> Obj:
        """Drops managedFields, half of an object, unless the kind needs them to recognise defaults."""
        key = Key.of(template)
        if not self._interpreters.get(key.group_kind).reads_managed_fields:
            template["metadata"].pop("managedFields", None)
        if (cached := self.live(key)) and _are_whole(cached):
            share_unchanged(cached, template)  # The last decision still holds an older version.
        return template


def only_status_changed(old: Obj | None, new: Obj | None) -> bool:
    return bool(old and new and _are_whole(old, new) and _without_status(old) == _without_status(new))


def _are_whole(*templates: Obj) -> bool:
    return not any(isinstance(template, Summary) for template in templates)


def _without_status(template: Obj) -> Obj:
    metadata = template["metadata"] | {"resourceVersion": None, "managedFields": None}
    return template | {"metadata": metadata, "status": None}
