"""The routes that each API for shared Services has declared, and what became of them."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from navarch.api.services.sharing import Origin, SharedService
from navarch.kube.runtime.signals import Signal
from navarch.planner.services.routes import RouteKey, ServiceRoute

IsSettled: TypeAlias = Callable[[RouteKey, str, str], bool]
"""Takes a route's key without its cluster set, a provider and a consumer. No name means any."""


class ServiceRoutes(Mapping[RouteKey, ServiceRoute]):
    """Where sources meet the relay. A source declares routes, and the relay alone reads and writes slices.

    Routes are in memory only, so a source declares all of its own again in every term.
    """

    def __init__(self) -> None:
        self.changed = Signal[[RouteKey, ServiceRoute | None, ServiceRoute | None]]()
        self.settled = Signal[[Origin]]()
        """A source sends this when its `IsSettled` may have turned true for some slices."""
        self.outcome_changed = Signal[[RouteKey]]()
        """The states or problems in `outcome` may have changed. Counts alone do not send it."""
        self.outcome: Callable[[RouteKey], SharedService | None] = lambda _: None
        """The present state of a declared route. The relay provides it."""
        self._routes: dict[RouteKey, ServiceRoute] = {}
        self._sources: dict[Origin, IsSettled] = {}

    def __getitem__(self, key: RouteKey) -> ServiceRoute:
        return self._routes[key]

    def __iter__(self) -> Iterator[RouteKey]:
        return iter(self._routes)

    def __len__(self) -> int:
        return len(self._routes)

    def register(self, origin: Origin, is_settled: IsSettled) -> None:
        """Adds a source. Unknown is never absent, so it is asked about each slice that no route calls for.

        It answers True if it knows that the slice is unwanted, and False while it has yet to read what could
        call for it. Such a slice stays, except that it expires like any other of an unreachable provider.
        """
        self._sources[origin] = is_settled

    def is_settled(self, key: RouteKey, provider: str, consumer: str) -> bool:
        return key.origin in self._sources and self._sources[key.origin](key, provider, consumer)

    def is_loading(self, namespace: str, cluster: str) -> bool:
        """Whether some source has yet to read what the cluster shares in the namespace."""
        keys = (RouteKey(origin, "", namespace, "") for origin in self._sources)
        return not all(self.is_settled(key, cluster, cluster) for key in keys)

    def declare(self, route: ServiceRoute) -> None:
        """Adds or replaces a route. Declaring the same again costs one comparison."""
        if (old := self._routes.get(route.key)) != route:
            self._routes[route.key] = route
            self.changed(route.key, old, route)

    def retract(self, key: RouteKey) -> None:
        if old := self._routes.pop(key, None):
            self.changed(key, old, None)
