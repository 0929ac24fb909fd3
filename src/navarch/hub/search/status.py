"""Each ResourceRegistry's Ready condition."""

import time

from msgspec.structs import replace

from navarch.api.conditions import REGISTRY_READY, Condition, condition, find_condition, set_transition_times
from navarch.api.kinds.registries import ResourceRegistry
from navarch.api.model import dump
from navarch.hub.search.cache import SearchCache
from navarch.hub.search.reflector import LOADING, MemberKind
from navarch.kube import Name, WorkQueue
from navarch.objects.clock import utc_now

_COALESCE = 0.3
_START_UP = 30.0
_INCOMPLETE = "Incomplete"


class RegistryStatusController:
    def __init__(self, cache: SearchCache) -> None:
        self.queue = WorkQueue[Name]("registries", self._reconcile, workers=2)
        self._cache, self._started = cache, time.monotonic()
        cache.changed.connect(self._refresh)

    def _refresh(self) -> None:
        for name in self._cache.registries:
            self.queue.add_after(name, _COALESCE)

    async def _reconcile(self, name: Name) -> None:
        if (registry := self._cache.registries.get(name)) is None or (ready := self._judge(registry)) is None:
            return
        before = registry.status.conditions
        conditions = set_transition_times(
            [replace(ready, observed_generation=registry.metadata.generation)], before, utc_now()
        )
        if conditions == before:
            return
        # Agents take a while to find a restarted hub, and that is no news.
        left = self._started + _START_UP - time.monotonic()
        if left > 0 and ready.reason == _INCOMPLETE and find_condition(before, "Ready"):
            self.queue.add_after(name, left)
            return
        change = {"status": {"conditions": [dump(each) for each in conditions]}}
        await self._cache.registries.patch(name, registry.metadata.resource_version, change, "status")

    def _judge(self, registry: ResourceRegistry) -> Condition | None:
        """None while it is too early to tell."""
        clusters, unknown = self._cache.clusters(registry), []
        problems: dict[str, str] = {}
        for selector in registry.spec.resource_selectors:
            if self._cache.refuses(kind := MemberKind(selector.api_version, selector.kind)):
                message = "Secrets are left out, since the hub does not run with --search-secrets"
                return condition(REGISTRY_READY, False, "SecretsNotAllowed", message)
            if (stock := self._cache.stocks.get(kind)) is None:
                return None
            problems |= {at: why for at, why in stock.problems(selector.namespace).items() if at in clusters}
            unknown += [] if stock.resource else [str(kind)]
        if failures := [f"{cluster}: {why}" for cluster, why in sorted(problems.items()) if why != LOADING]:
            return condition(REGISTRY_READY, False, _INCOMPLETE, "; ".join(failures))
        if problems:
            return None
        if not clusters:
            return condition(REGISTRY_READY, False, "NoClusters", "targetCluster matches no cluster")
        if unknown:
            return condition(
                REGISTRY_READY, False, "KindNotServed", f"no cluster serves {', '.join(unknown)}"
            )
        return condition(REGISTRY_READY, True, "Cached")
