"""What the ResourceRegistries ask for, kept from every member that they name."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from navarch.api import served
from navarch.api.kinds.registries import ResourceRegistry
from navarch.errors import NavarchError
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.hub.search.reflector import MemberKind, Reflector, within
from navarch.hub.search.watch_cache import MemoryBudget, WatchCache
from navarch.hub.state.member_clients import MemberClient, MemberClients
from navarch.kube import Client, Resource
from navarch.kube.runtime.signals import Signal
from navarch.kube.runtime.tasks import BackgroundTasks
from navarch.objects.identity import SECRET, GroupKind
from navarch.planner.scheduling.affinity import matches

_LOADING_TIMEOUT_SECONDS = 3.0


@dataclass(frozen=True)
class _Source:
    """A change in any of this calls for reading the member afresh."""

    namespaces: frozenset[str]
    clients: MemberClient | None
    ready: bool


@dataclass
class _MemberWatch:
    source: _Source
    reflectors: list[Reflector]
    tasks: list[asyncio.Task[None]]

    def problem(self, namespace: str) -> str:
        covering = [found for found in self.reflectors if not namespace or found.namespace in ("", namespace)]
        if not covering:
            return ""
        if self.source.clients is None:
            return "it is not connected to the hub"
        unready = "" if self.source.ready else "it is not Ready"
        return next((reflector.problem for reflector in covering if reflector.problem), unready)


@dataclass
class KindCache:
    """One kind: its objects, and where they come from."""

    kind: MemberKind
    watch_cache: WatchCache
    resource: Resource | None
    """Unknown until the hub or some member is seen to serve the kind."""
    watches: dict[str, _MemberWatch] = field(default_factory=dict)

    def coverage(self, scope: str = "") -> dict[str, list[str]]:
        """The namespaces, or only `scope`, that are cached from each cluster. An empty name means all."""
        cached = {cluster: watch.source.namespaces for cluster, watch in self.watches.items()}
        if not scope:
            return {cluster: sorted(namespaces) for cluster, namespaces in cached.items()}
        if self.resource and not self.resource.namespaced:
            return {}
        return {cluster: [scope] for cluster, namespaces in cached.items() if namespaces & {"", scope}}

    def problems(self, namespace: str = "") -> dict[str, str]:
        found = ((cluster, watch.problem(namespace)) for cluster, watch in sorted(self.watches.items()))
        return {cluster: problem for cluster, problem in found if problem}


@dataclass(eq=False)
class SearchCache:
    """Runs a reflector for each kind, cluster and namespace that some registry selects."""

    client: Client
    templates: Templates
    fleet: Clusters
    members: MemberClients
    budget: MemoryBudget
    allow_secrets: bool

    def __post_init__(self) -> None:
        self.registries = Store(self.client, served.RESOURCE_REGISTRY)
        self.kinds: dict[MemberKind, KindCache] = {}
        self.changed = Signal[[]]()
        """What is cached, or how well, has changed."""
        self._outdated = asyncio.Event()
        for signal in (self.registries.indexed, self.fleet.changed, self.members.changed):
            signal.connect(lambda *_: self._outdated.set())

    def refuses(self, kind: MemberKind) -> bool:
        return GroupKind.of(*kind) == SECRET and not self.allow_secrets

    def clusters(self, registry: ResourceRegistry | None = None) -> list[str]:
        affinity = registry.spec.target_cluster if registry else None
        candidates = self.fleet.candidates.items()
        return sorted(name for name, candidate in candidates if matches(affinity, candidate.cluster))

    async def loaded(self, caches: Iterable[KindCache]) -> None:
        """Waits a moment for reflectors that have just started. Those that need longer make a warning."""
        watches = [watch for cache in caches for watch in cache.watches.values() if watch.source.ready]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LOADING_TIMEOUT_SECONDS):
                for reflector in (found for watch in watches if watch.tasks for found in watch.reflectors):
                    await reflector.tried.wait()

    async def run(self) -> None:
        async with BackgroundTasks() as self._tasks:
            while await self._outdated.wait():
                self._outdated.clear()
                self._update_watches()
                self.changed()

    def _update_watches(self) -> None:
        wanted: dict[MemberKind, dict[str, set[str]]] = {}
        for registry in self.registries.values():
            clusters = self.clusters(registry)
            for selector in registry.spec.resource_selectors:
                if not self.refuses(kind := MemberKind(selector.api_version, selector.kind)):
                    sources = wanted.setdefault(kind, {})
                    for cluster in clusters:
                        sources.setdefault(cluster, set()).add(selector.namespace)
        self.budget.members = len({cluster for sources in wanted.values() for cluster in sources})
        for kind in wanted.keys() - self.kinds.keys():
            self.kinds[kind] = KindCache(kind, WatchCache(self.budget), self.templates.served.find(*kind))
        for kind, cache in list(self.kinds.items()):
            sources = wanted.get(kind, {})
            for cluster in sources.keys() | cache.watches.keys():
                self._update_watch(cache, cluster, sources.get(cluster, set()))
            if kind not in wanted:
                self.kinds.pop(kind).watch_cache.close()

    def _update_watch(self, cache: KindCache, cluster: str, wanted: set[str]) -> None:
        namespaces = frozenset({""} if "" in wanted else wanted)
        source = _Source(namespaces, self.members.get(cluster), self.fleet.is_ready(cluster))
        if old := cache.watches.get(cluster):
            if old.source == source:
                return
            for task in cache.watches.pop(cluster).tasks:
                task.cancel()
            for place in [place for place in cache.watch_cache.entries if place.cluster == cluster]:
                if not any(within(place, namespace) for namespace in namespaces):
                    cache.watch_cache.remove(place)
        if not namespaces:
            return
        check = partial(self._check_resource, cache)
        reflectors = [
            Reflector(cache.watch_cache, cache.kind, cluster, namespace, self.changed, check)
            for namespace in sorted(namespaces)
        ]
        member = source.clients
        tasks = [self._tasks.create_task(reflector.run(member.client)) for reflector in reflectors if member]
        cache.watches[cluster] = _MemberWatch(source, reflectors, tasks)

    def _check_resource(self, cache: KindCache, offered: Resource) -> None:
        """Raises if a member serves the kind otherwise than the hub, or else the members read so far."""
        reflectors = (reflector for watch in cache.watches.values() for reflector in watch.reflectors)
        settled = next((reflector.resource for reflector in reflectors if reflector.resource), offered)
        cache.resource = self.templates.served.find(*cache.kind) or settled
        if (shape := _shape(offered)) != _shape(cache.resource):
            raise NavarchError(f"it serves {cache.kind} as {shape}, not as {_shape(cache.resource)}")


def _shape(resource: Resource) -> str:
    return f"{'namespaced' if resource.namespaced else 'cluster-scoped'} {resource.plural}"
