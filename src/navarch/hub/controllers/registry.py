"""Runs the search cache, and keeps each ResourceRegistry's Ready condition."""

import asyncio
import time

from msgspec.structs import replace

from navarch.api.conditions import REGISTRY_READY, Condition, condition, find_condition, set_transition_times
from navarch.api.kinds.registries import ResourceRegistry
from navarch.api.model import dump
from navarch.hub.controllers.base import Controller
from navarch.hub.search.cache import SearchCache
from navarch.hub.search.reflector import LOADING, MemberKind
from navarch.kube import Name, WorkQueue
from navarch.objects.clock import utc_now

_DEBOUNCE_SECONDS = 0.3
_STARTUP_GRACE_SECONDS = 30.0
_INCOMPLETE = "Incomplete"


class RegistryController(Controller):
    """Says on each registry whether all that it selects is cached."""

    runs_in_restore_mode = True

    def __init__(self, cache: SearchCache) -> None:
        self.cache, self._started = cache, time.monotonic()
        self._queue = WorkQueue[Name]("registries", self._reconcile, workers=2)
        self.caches, self.queues = (cache.registries,), (self._queue,)

    def subscribe(self) -> None:
        self.cache.changed.connect(self._refresh)

    async def run(self) -> None:
        await asyncio.gather(super().run(), self.cache.run())

    def _refresh(self) -> None:
        for name in self.cache.registries:
            self._queue.add_after(name, _DEBOUNCE_SECONDS)

    async def _reconcile(self, name: Name) -> None:
        registry = self.cache.registries.get(name)
        if registry is None or (ready := self._readiness(registry)) is None:
            return
        before = registry.status.conditions
        ready = replace(ready, observed_generation=registry.metadata.generation)
        if (conditions := set_transition_times([ready], before, utc_now())) == before:
            return
        # Agents take a while to find a restarted hub, and that is no news.
        left = self._started + _STARTUP_GRACE_SECONDS - time.monotonic()
        if left > 0 and ready.reason == _INCOMPLETE and find_condition(before, "Ready"):
            self._queue.add_after(name, left)
            return
        change = {"status": {"conditions": list(map(dump, conditions))}}
        await self.cache.registries.patch(registry.metadata, change, "status")

    def _readiness(self, registry: ResourceRegistry) -> Condition | None:
        """None while it is too early to tell."""
        clusters, unknown = self.cache.clusters(registry), []
        problems: dict[str, str] = {}
        for selector in registry.spec.resource_selectors:
            if self.cache.refuses(kind := MemberKind(selector.api_version, selector.kind)):
                message = "Secrets are left out, since the hub does not run with --search-secrets"
                return condition(REGISTRY_READY, False, "SecretsNotAllowed", message)
            if (cached := self.cache.kinds.get(kind)) is None:
                return None
            problems |= {at: why for at, why in cached.problems(selector.namespace).items() if at in clusters}
            unknown += [] if cached.resource else [str(kind)]
        if failures := [f"{cluster}: {why}" for cluster, why in sorted(problems.items()) if why != LOADING]:
            return condition(REGISTRY_READY, False, _INCOMPLETE, "; ".join(failures))
        if problems:
            return None
        if not clusters:
            return condition(REGISTRY_READY, False, "NoClusters", "targetCluster matches no cluster")
        if unknown:
            message = f"no cluster serves {', '.join(unknown)}"
            return condition(REGISTRY_READY, False, "KindNotServed", message)
        return condition(REGISTRY_READY, True, "Cached")
