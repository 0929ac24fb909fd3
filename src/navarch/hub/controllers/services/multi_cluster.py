"""Declares each MultiClusterService's route, and writes its conditions."""

import time
from dataclasses import dataclass

from msgspec.structs import replace

from navarch.api.conditions import Condition, set_transition_times
from navarch.api.services.multi_cluster import MultiClusterService
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.templates import Templates
from navarch.hub.cache.tenancy.access import ClusterAccess
from navarch.hub.controllers.base import Controller
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.expected import ExpectedStates
from navarch.hub.state.services.multi_cluster import MultiClusterServices
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube import Name, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.identity import SERVICE, Key
from navarch.planner.services import multi_cluster
from navarch.planner.services.multi_cluster import ORIGIN
from navarch.planner.services.routes import RouteKey

_DEBOUNCE_SECONDS = 0.5
_START_SECONDS = 15.0
"""How long a new leader leaves the conditions that it found, while members connect and report."""


@dataclass
class MultiClusterServiceController(Controller):
    """Keeps a route for each MultiClusterService. One whose Service cannot be shared has no providers."""

    shared: MultiClusterServices
    routes: ServiceRoutes
    templates: Templates
    fleet: Clusters
    access: ClusterAccess
    dispatch: Dispatcher
    expected: ExpectedStates

    def __post_init__(self) -> None:
        self._routing = WorkQueue[Name]("MultiClusterService routes", self._route, workers=1)
        self._statuses = WorkQueue[Name]("MultiClusterService status", self._update_status, workers=2)
        self.queues = (self._routing, self._statuses)
        self._obstacles: dict[Name, str] = {}
        """For each that has been looked at, why its Service cannot be shared, if it cannot."""
        self._inherited: dict[Name, int] = {}
        self._started = 0.0

    def subscribe(self) -> None:
        self.routes.register(ORIGIN, self._is_settled)
        self.shared.store.changed.connect(lambda name, *_: self._routing.add(name))
        self.templates.changed.connect(lambda key, *_: self._service_changed(key))
        self.expected.progressed.connect(self._service_changed)
        self.templates.kind_changed.connect(lambda kind: self._route_all() if kind == SERVICE else None)
        self.shared.placement_changed.connect(self._route_all)
        self.fleet.changed.connect(self._route_all)
        self.access.closed_changed.connect(self._route_all)
        self.routes.outcome_changed.connect(self._outcome_changed)

    async def run(self) -> None:
        stored = self.shared.store.items()
        self._inherited = {name: _observed_generation(shared) for name, shared in stored}
        self._started = time.monotonic()
        await super().run()

    def _is_settled(self, key: RouteKey, *_: str) -> bool:
        names = (
            [(key.namespace, key.name)]
            if key.name
            else [it for it in self.shared.store if it[0] == key.namespace]
        )
        return all(name in self._obstacles or self.shared.get(name) is None for name in names)

    def _service_changed(self, key: Key) -> None:
        if key.kind == SERVICE.kind and (key.namespace, key.name) in self.shared.store:
            self._routing.add((key.namespace, key.name))

    def _route_all(self, namespace: str = "") -> None:
        for name in self.shared.store:
            if namespace in ("", name[0]):
                self._routing.add(name)

    def _outcome_changed(self, key: RouteKey) -> None:
        if key.origin is ORIGIN:
            self._statuses.add_after((key.namespace, key.name), _DEBOUNCE_SECONDS)

    async def _route(self, name: Name) -> None:
        key, route_key = Key(*SERVICE, *name), RouteKey(ORIGIN, "", *name)
        if (shared := self.shared.get(name)) is None:
            self._obstacles.pop(name, None)
            self.routes.retract(route_key)
            self.routes.settled(ORIGIN)
            return
        service, cache = self.templates.get(key), self.templates.cache(SERVICE)
        if service is None and (cache is None or not cache.synced.is_set()):
            return  # It is queued again once Services have loaded.
        is_first, obstacle = name not in self._obstacles, self.shared.why_unshared(key)
        closed = self.access.closed_to(key.namespace)
        everyone = [it for it, found in self.fleet.candidates.items() if not (found.leaving or it in closed)]
        if service is None or obstacle:
            route = multi_cluster.blocked_route(shared, everyone, obstacle)
        else:
            reports, notes = self.dispatch.reports(key), self.shared.mistakes(shared, service)
            route = multi_cluster.route_of(shared, service, everyone, reports, notes)
        self._obstacles[name] = obstacle  # Only now: slices that are settled with no route are deleted.
        self.routes.declare(route)
        if is_first:
            self.routes.settled(ORIGIN)
        self._statuses.add_after(name, _DEBOUNCE_SECONDS)

    async def _update_status(self, name: Name) -> None:
        if (shared := self.shared.get(name)) is None or name not in self._obstacles:
            return
        generation, left = shared.metadata.generation, self._started + _START_SECONDS - time.monotonic()
        if name in self._routing:
            return  # That queues it again.
        if left > 0 and self._inherited.get(name) == generation:
            self._statuses.add_after(name, left)
            return
        observed = (
            replace(found, observed_generation=generation) for found in self._conditions(name, shared)
        )
        conditions = set_transition_times(observed, shared.status.conditions, utc_now())
        await self.shared.store.update_status(shared, replace(shared.status, conditions=conditions))

    def _conditions(self, name: Name, shared: MultiClusterService) -> tuple[Condition, Condition]:
        obstacle, route_key = self._obstacles[name], RouteKey(ORIGIN, "", *name)
        status = self.expected.claim_status(Key(*SERVICE, *name), multi_cluster.claim_of(shared))
        route = self.routes.get(route_key)
        clusters = {*route.providers, *route.consumers} if route else set()
        return (
            multi_cluster.applied_condition(obstacle, clusters, status, self.fleet.candidates.keys()),
            multi_cluster.dispatched_condition(obstacle, self.routes.outcome(route_key)),
        )


def _observed_generation(shared: MultiClusterService) -> int:
    return min((found.observed_generation or 0 for found in shared.status.conditions), default=0)
