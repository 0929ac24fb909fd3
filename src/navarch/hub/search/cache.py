"""What the ResourceRegistries ask for, kept from every member that they name."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from navarch.api import served
from navarch.api.kinds.registries import ResourceRegistry
from navarch.errors import NavarchError
from navarch.hub.cache.store import Store
from navarch.hub.search.reflector import MemberKind, Reflector, within
from navarch.hub.search.watch_cache import MemoryBudget, WatchCache
from navarch.hub.state.hub_state import HubState
from navarch.hub.state.member_clients import MemberClient
from navarch.kube import Resource
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import SECRET, GroupKind
from navarch.planner.scheduling.affinity import matches

_LOADING_WAIT = 3.0


@dataclass(frozen=True)
class _Source:
    """A change in any of this calls for reading the member afresh."""

    namespaces: frozenset[str]
    reach: MemberClient | None
    ready: bool


@dataclass
class _Supply:
    source: _Source
    feeds: list[Reflector]
    tasks: list[asyncio.Task[None]]

    def problem(self, namespace: str) -> str:
        feeds = [feed for feed in self.feeds if not namespace or feed.namespace in ("", namespace)]
        if not feeds:
            return ""
        if self.source.reach is None:
            return "it is not connected to the hub"
        unready = "" if self.source.ready else "it is not Ready"
        return next((feed.problem for feed in feeds if feed.problem), unready)


@dataclass
class KindCache:
    """One kind: its objects, and where they come from."""

    kind: MemberKind
    watch_cache: WatchCache
    resource: Resource | None
    """Unknown until the hub or some member is seen to serve the kind."""
    supplies: dict[str, _Supply] = field(default_factory=dict)

    def coverage(self) -> dict[str, list[str]]:
        """The namespaces that are cached from each cluster. An empty name stands for all."""
        return {cluster: sorted(each.source.namespaces) for cluster, each in self.supplies.items()}

    def problems(self, namespace: str = "") -> dict[str, str]:
        found = ((cluster, supply.problem(namespace)) for cluster, supply in sorted(self.supplies.items()))
        return {cluster: problem for cluster, problem in found if problem}


class SearchCache:
    def __init__(self, state: HubState, *, allow_secrets: bool, limit: int) -> None:
        self.registries = Store(state.client, served.RESOURCE_REGISTRY)
        self.stocks: dict[MemberKind, KindCache] = {}
        self.changed = Signal[[]]()
        """What is cached, or how well, has changed."""
        self._state, self._allow_secrets, self._room = state, allow_secrets, MemoryBudget(limit)
        self._outdated = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        for signal in (self.registries.indexed, state.fleet.reshaped, state.member_clients.changed):
            signal.connect(lambda *_: self._outdated.set())

    def refuses(self, kind: MemberKind) -> bool:
        return GroupKind.of(*kind) == SECRET and not self._allow_secrets

    def clusters(self, registry: ResourceRegistry | None = None) -> list[str]:
        affinity, candidates = (
            registry.spec.target_cluster if registry else None,
            self._state.fleet.candidates,
        )
        return sorted(name for name, each in candidates.items() if matches(affinity, each.cluster))

    async def loaded(self, stocks: Iterable[KindCache]) -> None:
        """Give feeds that have just started a moment. Those that need longer make a warning."""
        supplies = [each for stock in stocks for each in stock.supplies.values() if each.source.ready]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LOADING_WAIT):
                for feed in (feed for supply in supplies if supply.tasks for feed in supply.feeds):
                    await feed.tried.wait()

    async def run(self) -> None:
        async with self._tasks:
            while await self._outdated.wait():
                self._outdated.clear()
                self._replan()
                self.changed()

    def _wishes(self) -> Iterator[tuple[MemberKind, str, list[str]]]:
        for registry in self.registries.values():
            clusters = self.clusters(registry)
            for selector in registry.spec.resource_selectors:
                if not self.refuses(kind := MemberKind(selector.api_version, selector.kind)):
                    yield kind, selector.namespace, clusters

    def _replan(self) -> None:
        wanted: dict[MemberKind, dict[str, set[str]]] = {}
        for kind, namespace, clusters in self._wishes():
            sources = wanted.setdefault(kind, {})
            for cluster in clusters:
                sources.setdefault(cluster, set()).add(namespace)
        self._room.members = len({cluster for sources in wanted.values() for cluster in sources})
        for kind in wanted.keys() - self.stocks.keys():
            self.stocks[kind] = KindCache(
                kind, WatchCache(self._room), self._state.templates.catalog.find(*kind)
            )
        for kind, stock in list(self.stocks.items()):
            sources = wanted.get(kind, {})
            for cluster in sources.keys() | stock.supplies.keys():
                self._resupply(stock, cluster, sources.get(cluster, set()))
            if kind not in wanted:
                self.stocks.pop(kind).watch_cache.close()

    def _resupply(self, stock: KindCache, cluster: str, wanted: set[str]) -> None:
        namespaces = frozenset({""} if "" in wanted else wanted)
        source = _Source(
            namespaces, self._state.member_clients.get(cluster), self._state.fleet.is_ready(cluster)
        )
        if old := stock.supplies.get(cluster):
            if old.source == source:
                return
            for task in stock.supplies.pop(cluster).tasks:
                task.cancel()
            for place in [place for place in stock.watch_cache.entries if place.cluster == cluster]:
                if not any(within(place, namespace) for namespace in namespaces):
                    stock.watch_cache.remove(place)
        if not namespaces:
            return
        agree = partial(self._agree, stock)
        feeds = [
            Reflector(stock.watch_cache, stock.kind, cluster, each, self.changed, agree)
            for each in sorted(namespaces)
        ]
        tasks = [self._tasks.create_task(feed.run(source.reach.client)) for feed in feeds if source.reach]
        stock.supplies[cluster] = _Supply(source, feeds, tasks)

    def _agree(self, stock: KindCache, offered: Resource) -> None:
        """The hub's idea of a kind holds, or else that of the members that are being read already."""
        feeds = (feed for supply in stock.supplies.values() for feed in supply.feeds)
        settled = next((feed.resource for feed in feeds if feed.resource), offered)
        stock.resource = self._state.templates.catalog.find(*stock.kind) or settled
        if _shape(offered) != _shape(stock.resource):
            raise NavarchError(
                f"it serves {stock.kind} as {_shape(offered)}, not as {_shape(stock.resource)}"
            )


def _shape(resource: Resource) -> str:
    return f"{'namespaced' if resource.namespaced else 'cluster-scoped'} {resource.plural}"
