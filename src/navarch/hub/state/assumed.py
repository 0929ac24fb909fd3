"""Capacity that is given out, but that the members' own summaries do not show yet."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Key
from navarch.objects.quantities import Resources, parse_resources
from navarch.planner.model.results import Target
from navarch.planner.status.binding import unstarted_replicas

# A member's summary trails its pods, so replicas that have started still count for a moment.
_SUMMARY_LAG_SECONDS = 1.5


class AssumedCapacity:
    """Adds up, by cluster, the requests of replicas that are scheduled and have not started."""

    def __init__(self) -> None:
        self.freed = Signal[[]]()
        self.by_cluster: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._assumed: dict[Key, tuple[Resources, dict[str, int]]] = {}

    def assume(
        self, key: Key, spec: BindingSpec, targets: Iterable[Target], copies: Iterable[CopyStatus]
    ) -> None:
        """Counts the shares that a decision gave out."""
        requirements = spec.replica_requirements
        request = parse_resources(requirements.resource_request if requirements else None) | {"pods": 1000}
        self._set(key, request, _unstarted(targets, copies))

    def observe(self, key: Key, targets: Iterable[Target], copies: Iterable[CopyStatus]) -> None:
        """Stops counting the replicas that members report as started."""
        if key not in self._assumed:
            return
        request, before = self._assumed[key]
        left = _unstarted(targets, copies)
        started = {cluster: count - min(count, left.get(cluster, count)) for cluster, count in before.items()}
        if any(started.values()):
            self._add(request, started, 1)
            self._set(key, request, {cluster: count - started[cluster] for cluster, count in before.items()})
            asyncio.get_running_loop().call_later(_SUMMARY_LAG_SECONDS, self._expire, request, started)

    def forget(self, key: Key) -> None:
        self._set(key, {}, {})

    def _set(self, key: Key, request: Resources, counts: Mapping[str, int]) -> None:
        counts = {cluster: count for cluster, count in counts.items() if count}
        old_request, old_counts = self._assumed.pop(key, ({}, {}))
        if counts:
            self._assumed[key] = request, counts
        if (old_request, old_counts) != (request, counts):
            self._add(old_request, old_counts, -1)
            self._add(request, counts, 1)
            if old_counts:
                self.freed()

    def _expire(self, request: Resources, counts: Mapping[str, int]) -> None:
        self._add(request, counts, -1)
        self.freed()

    def _add(self, request: Resources, counts: Mapping[str, int], sign: int) -> None:
        for cluster, count in counts.items():
            self.by_cluster[cluster].update({name: sign * count * amount for name, amount in request.items()})


def _unstarted(targets: Iterable[Target], copies: Iterable[CopyStatus]) -> dict[str, int]:
    by_cluster = {copy.cluster_name: copy for copy in copies}
    return {target.cluster: unstarted_replicas(target, by_cluster.get(target.cluster)) for target in targets}
