"""The bindings, indexed by their template and by what they depend on."""

from collections import Counter
from collections.abc import Awaitable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from navarch.api import marks, served
from navarch.api.compaction.masks import masked, unmasked
from navarch.api.kinds.bindings import Binding, BindingStatus
from navarch.api.kinds.envelopes import MADE_FOR_ENVELOPES, envelope_named_by
from navarch.dialects.karmada import author_of
from navarch.hub.cache.index import EVERY_KIND, Scope, ScopeIndex
from navarch.hub.cache.store import Store
from navarch.kube import Client, ConflictError, Name, NotFoundError
from navarch.kube.resources import NAMESPACES
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Key, Obj


class BindingStore(Store[Binding]):
    """Stores bindings masked, and can make one again without showing that it was gone."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, served.RESOURCE_BINDING, served.CLUSTER_RESOURCE_BINDING)
        self._frozen: dict[Name, Binding | None] = {}

    def __getitem__(self, name: Name) -> Binding:
        return self._frozen.get(name) or super().__getitem__(name)

    async def replacing(self, name: Name, work: Awaitable[Obj | None]) -> None:
        """Shows the binding as it is until the work returns what is stored instead, and then one change."""
        old = self._frozen[name] = self.get(name)
        try:
            if stored := await work:
                self._informers[bool(name[0])].absorb(stored)
        finally:
            del self._frozen[name]
            if (new := self.get(name)) is not old:
                self.indexed(name, old, new)
                self.changed(name, old, new)

    def _watched(self, name: Name, old: Binding | None, new: Binding | None) -> None:
        if name not in self._frozen:
            super()._watched(name, old, new)

    def _load(self, model: type[Binding], obj: Obj) -> Binding:
        return unmasked(super()._load(model, obj))

    def _dump(self, model: Binding) -> Obj:
        return super()._dump(masked(model))


class Bindings:
    """Caches the bindings of both scopes, with their masks expanded."""

    store_class = BindingStore

    def __init__(self, client: Client) -> None:
        self.store, self._client = self.store_class(client), client
        self.needs_changed = Signal[[Scope]]()
        """Some binding needs the templates in this scope somewhere else, or with other settings."""
        self.scaling_changed = Signal[[Key]]()
        """The clusters where an autoscaler scales this template have changed."""
        self.waiting_for_room: set[Key] = set()
        """The templates whose placement more capacity could change."""
        self._scaled = ScopeIndex[Name]()
        self._by_template: dict[Key, Binding] = {}
        self._needs = ScopeIndex[Name]()
        self._fetched = ScopeIndex[Name]()
        """The needs whose templates are propagated or saved. Only for those does the hub watch a kind."""
        self._named = Counter[str]()
        self._clusters: dict[Name, set[str]] = {}
        self.store.indexed.connect(self._index)

    def of(self, key: Key) -> Binding | None:
        return self._by_template.get(key)

    def templates(self) -> Iterable[Key]:
        return self._by_template.keys()

    def within(self, scope: Scope) -> list[Key]:
        kind, namespace, bound = scope.group_kind, scope.namespace, self._by_template
        return [k for k in bound if kind in (EVERY_KIND, k.group_kind) and namespace in ("", k.namespace)]

    def kinds(self) -> set[GroupKind]:
        return {key.group_kind for key in self._by_template} | self._fetched.kinds()

    def fetches(self, scope: Scope) -> bool:
        """Whether some binding needs these templates to be propagated or saved."""
        return bool(self._fetched.covering(Key(*scope)))

    def dependents(self, key: Key) -> list[Binding]:
        """The bindings that may list the template as a dependency."""
        return [self.store[name] for name in self._needs.covering(key)]

    def autoscalers(self, key: Key) -> dict[str, Key]:
        """For each cluster where an autoscaler scales the template, the first such autoscaler."""
        specs = (self.store[name].spec for name in sorted(self._scaled.covering(key), reverse=True))
        return {
            cluster: spec.resource.key
            for spec in specs
            for target in spec.scales
            if target.scope == key
            for cluster in target.clusters
        }

    def names_cluster(self, cluster: str) -> bool:
        return self._named[cluster] > 0

    def sends(self, key: Key, cluster: str) -> bool:
        """Whether the template's binding names the cluster."""
        binding = self.of(key)
        return binding is not None and cluster in self._clusters[key.namespace, binding.metadata.name]

    async def save(self, binding: Binding) -> None:
        """Stores its spec. For a wrapped template, the namespace is made if the hub lacks it."""
        binding = replace(binding, status=BindingStatus())
        try:
            await self.store.save(binding)
        except NotFoundError as error:
            if error.details.get("kind") != NAMESPACES.plural or not envelope_named_by(binding.metadata):
                raise
            metadata = {"name": binding.metadata.namespace, "annotations": {MADE_FOR_ENVELOPES: "true"}}
            with suppress(ConflictError):
                await self._client.create(NAMESPACES, NAMESPACES.manifest(metadata))
            await self.store.save(binding)

    async def remove(self, binding: Binding) -> None:
        """Deletes the binding, and on the next call drops the finalizer, which guards it until then."""
        metadata = binding.metadata
        if not metadata.deletion_timestamp:
            await self.store.delete(metadata, version=metadata.resource_version)
        elif marks.FINALIZER in metadata.finalizers:
            others = [other for other in metadata.finalizers if other != marks.FINALIZER]
            with suppress(NotFoundError):
                await self.store.patch(metadata, {"metadata": {"finalizers": others}})

    def _index(self, name: Name, old: Binding | None, new: Binding | None) -> None:
        # A binding speaks only for a template in its own namespace, whoever wrote it.
        old, new = (b if b and b.spec.resource.namespace == name[0] else None for b in (old, new))
        before, after = self._clusters.pop(name, set()), new.spec.named_clusters() if new else set()
        self._named.subtract(before - after)
        self._named.update(after - before)
        if old and self._by_template.get(old.spec.resource.key) is old:
            del self._by_template[old.spec.resource.key]
        if new:
            self._clusters[name] = after
            self._by_template[new.spec.resource.key] = new
        if old:
            self.waiting_for_room.discard(old.spec.resource.key)
        if new and new.spec.waits_for_room():
            self.waiting_for_room.add(new.spec.resource.key)
        scales = new.spec.scales if new else ()
        if scales != (old.spec.scales if old else ()):
            for target in self._scaled.assign(name, (use.scope for use in scales)):
                self.scaling_changed(Key(*target))
        if _needs(old) != _needs(new):
            uses = new.spec.dependencies if new else ()
            self._fetched.assign(name, (use.scope for use in uses if use.propagate or use.revision))
            for scope in self._needs.assign(name, (use.scope for use in uses)):
                self.needs_changed(scope)


def only_binding_status_changed(old: Binding | None, new: Binding | None) -> bool:
    if old is None or new is None or old.status == new.status:
        return False
    before, after = old.metadata, new.metadata
    return (before.generation, before.deletion_timestamp) == (after.generation, after.deletion_timestamp)


def _needs(binding: Binding | None) -> object:
    """What the decisions about a binding's dependencies read of it."""
    if binding is None or not (spec := binding.spec).dependencies:
        return None
    settings = spec.conflict_resolution, spec.preserve_resources_on_deletion
    return spec.dependencies, settings, author_of(binding)
