"""Keeps every member's ServiceImports, and declares the routes of their endpoints."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from navarch.api.services.exports import SERVICE_EXPORT, SERVICE_IMPORT, derived_name
from navarch.api.services.sharing import Origin
from navarch.errors import NavarchError
from navarch.hub.cache.tenancy.access import ClusterAccess
from navarch.hub.controllers.base import Controller
from navarch.hub.services.clustersets.scope import ExportScope
from navarch.hub.services.clustersets.watches import ExportWatches
from navarch.hub.services.clustersets.writer import ImportWriter
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube import ConflictError, Name, WorkQueue
from navarch.kube.errors import is_transient
from navarch.kube.runtime.signals import Signal
from navarch.planner.services.clustersets.decide import (
    ExportDecision,
    ExportInputs,
    ImportAction,
    decide_imports,
)
from navarch.planner.services.clustersets.routes import import_routes
from navarch.planner.services.routes import RouteKey

_ORIGINS = (Origin.CLUSTER_SET, Origin.SERVICE_IMPORT)
_SETTLE_SECONDS = 0.2


class _ImportKey(NamedTuple):
    cluster: str
    namespace: str
    name: str


@dataclass(frozen=True)
class _Decided:
    decision: ExportDecision
    routes: frozenset[RouteKey]


class ImportController(Controller):
    """Decides for one Service's name at a time, and then writes to each member in a lane of its own."""

    def __init__(
        self,
        hub_id: str,
        scope: ExportScope,
        watches: ExportWatches,
        access: ClusterAccess,
        routes: ServiceRoutes,
    ) -> None:
        self.problems: dict[str, dict[Name, str]] = {}
        """What keeps each member's imports from working."""
        self.progressed = Signal[[str]]()
        """This member may no longer be busy, or may have other problems."""
        self._hub_id, self._scope, self._watches, self._access, self._routes = (
            hub_id,
            scope,
            watches,
            access,
            routes,
        )
        self._decisions = WorkQueue[Name]("exports", self._decide_if_due, workers=1)
        self._writes = WorkQueue[_ImportKey]("imports", self._write, workers=4, lane=lambda key: key.cluster)
        self._settling = WorkQueue[Origin]("import routes", self._announce_settled, workers=1)
        self.queues = (self._decisions, self._writes, self._settling)
        self._due: dict[Name, set[str]] = {}
        """The names to decide again, each with the members where it has changed."""
        self._decided: dict[Name, _Decided] = {}
        self._by_derived: dict[Name, Name] = {}
        self._clusters: object = None

    def subscribe(self) -> None:
        watches = self._watches
        self._scope.subscribe()
        watches.subscribe()
        for origin in _ORIGINS:
            self._routes.register(origin, self._is_settled)
        self._scope.changed.connect(self._scope_changed)
        self._scope.placement_changed.connect(self._touch)
        self._access.closed_changed.connect(self._touch_namespace)
        watches.changed.connect(lambda cluster, name: self._touch(name, [cluster]))
        watches.service_changed.connect(self._service_changed)
        watches.namespace_changed.connect(
            lambda cluster, namespace: self._touch_namespace(namespace, cluster)
        )
        watches.reloaded.connect(self._reloaded)

    async def run(self) -> None:
        await asyncio.gather(super().run(), self._watches.run())

    def is_busy(self, cluster: str) -> bool:
        """Whether a decision or a write for the member is waiting or under way."""
        return bool(self._due) or any(key.cluster == cluster for key in self._writes)

    def _touch(self, name: Name, clusters: Iterable[str] = ()) -> None:
        self._due.setdefault(name, set()).update(clusters)
        self._decisions.add(name)

    def _touch_namespace(self, namespace: str, *clusters: str) -> None:
        for name in self._decided:
            if name[0] == namespace:
                self._touch(name, clusters)

    def _service_changed(self, cluster: str, name: Name) -> None:
        for affected in (name, self._by_derived.get(name)):
            if affected is not None and affected in self._decided:
                self._touch(affected, [cluster])

    def _scope_changed(self) -> None:
        if self._clusters != (clusters := (self._scope.sets, self._scope.unjoining)):
            self._clusters = clusters
            for name in self._decided:
                self._touch(name)
            self._settle()

    def _reloaded(self, cluster: str) -> None:
        caches = self._watches.caches(cluster)
        self.problems.pop(cluster, None)
        for name in {*self._decided, *(caches.names() if caches and caches.is_loaded else ())}:
            self._touch(name, [cluster])
        self._settle()
        self.progressed(cluster)

    async def _decide_if_due(self, name: Name) -> None:
        self._decide(name)

    def _decide(self, name: Name) -> None:
        if (changed := self._due.pop(name, None)) is None:
            return
        before, inputs = self._decided.get(name), self._read(name)
        decision = decide_imports(inputs)
        routes = import_routes(inputs, decision)
        decided = _Decided(decision, frozenset(route.key for route in routes))
        for key in before.routes - decided.routes if before else ():
            self._routes.retract(key)
        for route in routes:
            self._routes.declare(route)
        has_objects = any(seen.export or seen.imported or seen.derived for seen in inputs.seen.values())
        derived = name[0], derived_name(name[1])
        if has_objects or routes:
            self._decided[name], self._by_derived[derived] = decided, name
        elif self._decided.pop(name, None):
            self._by_derived.pop(derived, None)
        for cluster, orders in decision.orders.items():
            if cluster in changed or not before or orders != before.decision.orders.get(cluster):
                self._writes.add(_ImportKey(cluster, *name))
        self._settle()

    def _read(self, name: Name) -> ExportInputs:
        before = self._decided.get(name)
        return ExportInputs(
            namespace=name[0],
            name=name[1],
            sets=self._scope.sets,
            listed=self._scope.listed,
            seen={cluster: caches.seen(name) for cluster, caches in self._watches.loaded().items()},
            exports_placed=self._scope.placed(SERVICE_EXPORT, name),
            imports_placed=self._scope.placed(SERVICE_IMPORT, name),
            closed=self._access.closed_to(name[0]),
            heard=self._watches.heard,
            remembered=before.decision.exports if before else {},
        )

    async def _write(self, key: _ImportKey) -> None:
        name, problem = (key.namespace, key.name), ""
        self._decide(name)
        decided, caches = self._decided.get(name), self._watches.caches(key.cluster)
        try:
            if (
                decided
                and caches
                and caches.is_loaded
                and (orders := decided.decision.orders.get(key.cluster))
            ):
                seen = caches.seen(name)
                problem = await ImportWriter(caches, self._hub_id, name, seen, orders).write()
                if caches.seen(name) != seen:  # A cache does not announce the writes that it absorbs.
                    self._touch(name, [key.cluster])
        except NavarchError as error:
            is_passing = is_transient(error) or isinstance(error, ConflictError)
            old = self.problems.get(key.cluster, {}).get(name, "")
            problem = old if is_passing else f"{key.namespace}/{key.name}: {error}"
            self._touch(name)
            raise
        finally:
            if problem:
                self.problems.setdefault(key.cluster, {})[name] = problem
            else:
                self.problems.get(key.cluster, {}).pop(name, None)
            self.progressed(key.cluster)

    def _is_settled(self, key: RouteKey, _: str, consumer: str) -> bool:
        """Only a cluster that may import the Service can have a slice that is wanted after all."""
        name = key.namespace, key.name
        if consumer not in self._scope.sets and consumer not in self._scope.placed(SERVICE_IMPORT, name):
            return True
        caches, decided = self._watches.caches(consumer), self._decided.get(name)
        if caches is None or not caches.is_loaded or name in self._due:
            return False
        orders = decided.decision.orders.get(consumer) if decided else None
        if orders is None:
            return caches.imports.get(name) is None
        return orders.action is not ImportAction.HOLD

    def _settle(self) -> None:
        for origin in _ORIGINS:
            self._settling.add_after(origin, _SETTLE_SECONDS)

    async def _announce_settled(self, origin: Origin) -> None:
        self._routes.settled(origin)
