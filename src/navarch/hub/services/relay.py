"""Moves endpoints: reads providers' EndpointSlices and writes consumers', for every declared route.

The hub does both through its own connection to each member, whatever the sync mode. So a member's endpoints
can only ever count as its own, and none is stored on the hub.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import NamedTuple

from navarch.api.services.sharing import ConsumerState, Origin, ProviderState, SharedService
from navarch.errors import NavarchError, PendingError
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.tenancy.access import ClusterAccess
from navarch.hub.services.members import RelayHooks, RelayMember
from navarch.hub.state.member_clients import MemberClients
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube import ApiError, Client, ConflictError, Name, WorkQueue
from navarch.kube.runtime.tasks import BackgroundTasks
from navarch.planner.services.changes import ConsumerInputs, SliceChanges, plan_slices
from navarch.planner.services.outcome import Receipt, describe_route, find_collision
from navarch.planner.services.routes import RouteKey, ServiceRoute
from navarch.planner.services.supply import Offer, Supply

_TICK_SECONDS, _REVIEW_SECONDS = 1.0, 0.3
_COLLISION_SECONDS = 3600.0
"""How long two pods with one address are remembered, so that pod churn does not flip a condition."""
_LOADING = "its endpoints are being read"


class _Delivery(NamedTuple):
    """One route on one consumer."""

    consumer: str
    origin: Origin
    namespace: str
    name: str

    @classmethod
    def of(cls, consumer: str, key: RouteKey) -> "_Delivery":
        return cls(consumer, key.origin, key.namespace, key.name)

    @property
    def key(self) -> RouteKey:
        return RouteKey(self.origin, "", self.namespace, self.name)


class EndpointRelay:
    """Keeps each consumer's slices. Each has its own workers, and a burst of changes becomes one write."""

    def __init__(
        self,
        hub_id: str,
        routes: ServiceRoutes,
        fleet: Clusters,
        clients: MemberClients,
        access: ClusterAccess,
        verify: Callable[[str, Client], Awaitable[None]],
        timeout: float,
    ) -> None:
        self._hub_id, self._routes, self._fleet, self._clients = hub_id, routes, fleet, clients
        self._access, self._timeout = access, timeout
        self._hooks = RelayHooks(self._provided_changed, self._held_changed, self._state_changed, verify)
        self.queue = WorkQueue[_Delivery]("endpoints", self._deliver, lane=lambda found: found.consumer)
        self._reviews = WorkQueue[RouteKey]("shared services", self._review, workers=1)
        self._sessions = WorkQueue[str]("relay sessions", self._connect)
        self._members: dict[str, RelayMember] = {}
        self._running: dict[str, tuple[Client, asyncio.Task[None]]] = {}
        self._by_service: dict[Name, set[RouteKey]] = {}
        self._supplies: dict[RouteKey, Supply] = {}
        self._results: dict[RouteKey, dict[str, str]] = {}
        """For each consumer that has been served since its route changed, the error, if any."""
        self._strays: set[_Delivery] = set()
        """Those with slices that stay only because a source has yet to say whether they are wanted."""
        self._announced: dict[RouteKey, object] = {}
        """The states and problems that each route's sources were last told of."""
        self._collisions: dict[RouteKey, tuple[str, float]] = {}
        """What `find_collision` said, and until when that is reported."""
        self._leaving: dict[tuple[str, str], frozenset[str]] = {}
        self._states: dict[str, object] = {}
        self._active = asyncio.Event()

    def subscribe(self) -> None:
        self._routes.outcome = self.outcome
        self._routes.changed.connect(self._route_changed)
        self._routes.settled.connect(lambda _: self._requeue_strays())
        self._access.closed_changed.connect(self._access_changed)
        self._fleet.store.indexed.connect(lambda name, *_: self._sessions.add(name[1]))
        self._clients.changed.connect(self._sessions.add)
        self._clients.cleaners.append(
            lambda name: name in self._clients and self.member(name).may_hold_slices
        )

    async def run(self) -> None:
        async with BackgroundTasks() as self._tasks:
            for queue in (self._sessions, self.queue, self._reviews):
                self._tasks.create_task(queue.run())
            while await self._active.wait():
                await asyncio.sleep(_TICK_SECONDS)
                self._tick()

    def member(self, name: str) -> RelayMember:
        if name not in self._members:
            self._members[name] = RelayMember(name, self._hub_id, self._hooks)
            self._sessions.add(name)
        return self._members[name]

    def supply(self, route: ServiceRoute) -> Supply:
        if route.key not in self._supplies:
            service = route.key.namespace, route.key.name
            local = {
                name: list(slices)
                for name in (route.consumers if route.joins_local else ())
                if (slices := self.member(name).provided.slices(service))
            }
            offers = {name: self._offer(route, name) for name in route.providers}
            self._supplies[route.key] = Supply(offers=offers, local=local)
        return self._supplies[route.key]

    def outcome(self, key: RouteKey) -> SharedService | None:
        if (route := self._routes.get(key)) is None:
            return None
        receipts = {name: self._receipt(route, name) for name in route.consumers}
        included = (name for name in _clusters_of(route) if not self._exclusion(name, key))
        ranges = {name: self.member(name).ranges.get() for name in included}
        collision = self._collisions.get(key)
        return describe_route(route, self.supply(route), receipts, ranges, collision[0] if collision else "")

    def set_leaving(self, cluster: str, namespace: str, pods: frozenset[str]) -> None:
        """Has consumers stop using these pods of the cluster, as soon as they have others."""
        if pods != self._leaving.pop((cluster, namespace), frozenset()):
            self._refresh(key for key in self._routes if key.namespace == namespace)
        if pods:
            self._leaving[cluster, namespace] = pods

    def needs_pods(self, route: ServiceRoute, consumer: str) -> bool:
        """Whether the consumer may still be using leaving pods, or has no others."""
        if self._exclusion(consumer, route.key) or not self._fleet.is_ready(consumer):
            return False
        plan = self._plan(_Delivery.of(consumer, route.key))
        return plan is None or bool(plan.writes) or plan.awaits_others

    def has_strays(self, namespace: str) -> bool:
        """Whether some consumer holds slices in the namespace whose route has yet to be declared."""
        return any(
            found.namespace == namespace and found.key not in self.member(found.consumer).consumed
            for found in self._strays
        )

    # What is known of a cluster.

    def _exclusion(self, cluster: str, key: RouteKey) -> str:
        if (candidate := self._fleet.candidates.get(cluster)) is None:
            return "the fleet has no such cluster"
        if candidate.leaving:
            return "it is leaving the fleet"
        return self._access.closed_to(key.namespace).get(cluster, "")

    def _state(self, name: str) -> object:
        member, candidate = self.member(name), self._fleet.candidates.get(name)
        return member.trouble, member.write_trouble, member.is_expired, candidate and candidate.leaving

    def _observe(self, name: str) -> RelayMember:
        """The member, for a result that is kept. The next tick renews it, even after a fleeting state."""
        if self._states.get(name) != self._state(name):
            self._states.pop(name, None)
        return self.member(name)

    def _offer(self, route: ServiceRoute, name: str) -> Offer:
        if why := self._exclusion(name, route.key) or route.providers[name].refused:
            return Offer(state=ProviderState.EXCLUDED, message=why)
        member, waiting = self._observe(name), route.providers[name].waiting
        read = None if waiting else member.provided.slices((route.key.namespace, route.key.name))
        slices = None if read is None else list(read)
        offer = partial(Offer, slices=slices, ports=route.providers[name].ports)
        if member.is_expired:
            message = f"{member.trouble or _LOADING}; its endpoints are withdrawn, unless they are the last"
            return offer(state=ProviderState.EXPIRED, message=message)
        if member.trouble:
            message = f"{member.trouble}; consumers keep its endpoints for now"
            return offer(state=ProviderState.UNREACHABLE, message=message)
        if slices is None:
            return Offer(state=ProviderState.LOADING, message=waiting or _LOADING)
        return offer(leaving=self._leaving.get((name, route.key.namespace), frozenset()))

    def _receipt(self, route: ServiceRoute, name: str) -> Receipt:
        if why := self._exclusion(name, route.key):
            return Receipt(ConsumerState.EXCLUDED, why)
        member, error = self._observe(name), self._results.get(route.key, {}).get(name)
        if member.write_trouble:
            return Receipt(ConsumerState.UNREACHABLE, member.write_trouble)
        held = member.held.of(_Delivery.of(name, route.key).key) if member.held else None
        if error:
            return Receipt(ConsumerState.FAILED, error, held)
        if (waiting := route.consumers[name].waiting) or error is None or held is None:
            return Receipt(ConsumerState.PENDING, waiting or "the endpoints are on their way", held)
        return Receipt(ConsumerState.CURRENT, "", held)

    # Writing.

    def _plan(self, delivery: _Delivery) -> SliceChanges | None:
        """None while the consumer's slices are not known."""
        name, key = delivery.consumer, delivery.key
        self._strays.discard(delivery)
        if (member := self._members.get(name)) is None or member.held is None:
            return None
        held = member.held.of(key)
        if not key.name or self._exclusion(name, key):
            return SliceChanges(deletes=held)
        route = self._routes.get(member.consumed[key]) if key in member.consumed else None
        supply = self.supply(route) if route else Supply()
        unnamed = {found.source.provider for found in held} - supply.offers.keys()
        excluded = {provider for provider in unnamed if self._exclusion(provider, key)}
        unsettled = {
            provider: ProviderState.EXPIRED if self.member(provider).is_expired else ProviderState.LOADING
            for provider in unnamed - excluded
            if not self._routes.is_settled(key, provider, name)
        }
        if unsettled:
            self._strays.add(delivery)
        return plan_slices(
            ConsumerInputs(
                hub_id=self._hub_id,
                cluster=name,
                route=route,
                supply=supply,
                held=held,
                unsettled=unsettled,
                excluded=excluded,
            )
        )

    async def _deliver(self, delivery: _Delivery) -> None:
        if (changes := self._plan(delivery)) is None:
            return
        member = self._members[delivery.consumer]
        assert member.held
        try:
            await member.held.carry_out(delivery.key, changes)
        except NavarchError as error:
            if not isinstance(error, PendingError | ConflictError):
                cause = error if isinstance(error, ApiError) else "it does not answer"
                self._note_result(member, delivery, f"cannot write its slices: {cause}")
            raise
        self._note_result(member, delivery, "")
        if changes.writes and changes.awaits_others:
            self.queue.add(delivery)  # What had to stay until now may go.

    def _note_result(self, member: RelayMember, delivery: _Delivery, error: str) -> None:
        if key := member.consumed.get(delivery.key):
            results = self._results.setdefault(key, {})
            if results.get(member.name) != error:
                results[member.name] = error
                self._reviews.add_after(key, _REVIEW_SECONDS)

    async def _review(self, key: RouteKey) -> None:
        """Tells the sources of a change in a route's states or problems, which counts are no part of."""
        self._review_collision(key)
        if shared := self.outcome(key):
            states = [it.state for it in shared.providers], [it.state for it in shared.consumers]
            if self._announced.get(key) != (summary := (states, shared.problems)):
                self._announced[key] = summary
                self._routes.outcome_changed(key)

    def _review_collision(self, key: RouteKey) -> None:
        now, (known, until) = time.monotonic(), self._collisions.pop(key, ("", 0.0))
        if key in self._routes and (found := find_collision(self.supply(self._routes[key]))):
            known, until = known or found, now + _COLLISION_SECONDS
        if until > now:
            self._collisions[key] = known, until
            self._reviews.add_after(key, until - now)

    # Changes.

    def _route_changed(self, key: RouteKey, old: ServiceRoute | None, new: ServiceRoute | None) -> None:
        service, local_key = (key.namespace, key.name), key._replace(cluster_set="")
        for name in old.consumers if old else ():
            if self.member(name).consumed.get(local_key) == key:
                del self.member(name).consumed[local_key]
            self.queue.add(_Delivery.of(name, key))
        for name in new.consumers if new else ():
            self.member(name).consumed[local_key] = key
        for known in (self._supplies, self._results, self._announced, self._collisions):
            known.pop(key, None)
        keys = self._by_service.setdefault(service, set())
        (keys.add if new else keys.discard)(key)
        named = _clusters_of(new)
        for name in _clusters_of(old) | named:
            routes = self.member(name).routes
            (routes.add if name in named else routes.discard)(key)
        self._follow(service, _clusters_of(old) | named)
        if not keys:
            del self._by_service[service]
        self._refresh([key] if new else [])
        self._active.set()

    def _follow(self, service: Name, clusters: Iterable[str]) -> None:
        """Has each of these clusters watch the Service's slices, if a route needs them."""
        routes = [self._routes[key] for key in self._by_service.get(service, ())]
        for name in clusters:
            is_read = any(
                (name in route.providers or (route.joins_local and name in route.consumers))
                and not self._exclusion(name, route.key)
                for route in routes
            )
            self.member(name).provided.follow(service, wanted=is_read)
            self.member(name).review_needs()

    def _refresh(self, keys: Iterable[RouteKey]) -> None:
        for key in keys:
            self._supplies.pop(key, None)
            for name in self._routes[key].consumers:
                self.queue.add(_Delivery.of(name, key))
            self._reviews.add_after(key, _REVIEW_SECONDS)

    def _requeue_strays(self) -> None:
        for delivery in self._strays:
            self.queue.add(delivery)

    def _provided_changed(self, _: str, service: Name) -> None:
        self._refresh(self._by_service.get(service, ()))

    def _held_changed(self, cluster: str, key: RouteKey) -> None:
        self.queue.add(_Delivery.of(cluster, key))
        self.member(cluster).review_needs()

    def _access_changed(self, namespace: str) -> None:
        routes = [route for key, route in self._routes.items() if key.namespace == namespace]
        for route in routes:
            self._follow((namespace, route.key.name), _clusters_of(route))
        self._refresh(route.key for route in routes)
        self._requeue_strays()

    def _state_changed(self, cluster: str) -> None:
        """Serves a consumer that has just loaded at once. All else can wait for the next tick."""
        member = self.member(cluster)
        for key in member.consumed:
            self.queue.add(_Delivery.of(cluster, key))
        member.review_needs()
        self._states.pop(cluster, None)
        self._active.set()

    def _tick(self) -> None:
        """Acts on members that failed, came back or expired. It stops while the relay has nothing to do."""
        changed = []
        for name, member in list(self._members.items()):
            member.advance(self._timeout, cut_off=self._fleet.cut_off)
            if self._states.get(name) != (state := self._state(name)):
                self._states[name] = state
                changed.append(member)
            elif not (name in self._fleet.candidates or name in self._running or member.routes):
                del self._members[name], self._states[name]
        for member in changed:
            for key in member.routes:
                self._follow((key.namespace, key.name), [member.name])
        if changed:
            self._refresh({key for member in changed for key in member.routes})
            self._requeue_strays()
        if not self._routes and not any(member.held for member in self._members.values()):
            self._active.clear()

    async def _connect(self, name: str) -> None:
        """Keeps a session running while the cluster is connected and Ready."""
        member, clients = self.member(name), self._clients.get(name)
        client = clients.client if clients and self._fleet.is_ready(name) else None
        if name in self._running and self._running[name][0] is not client:
            _, task = self._running.pop(name)
            task.cancel()
            await asyncio.wait([task])
        if client and name not in self._running:
            member.set_away("")
            self._running[name] = client, self._tasks.create_task(member.run(client))
        elif not client:
            is_ready = self._fleet.is_ready(name)
            member.set_away("the hub has no connection to it" if is_ready else "the cluster is not ready")


def _clusters_of(route: ServiceRoute | None) -> set[str]:
    return {*route.providers, *route.consumers} if route else set()
