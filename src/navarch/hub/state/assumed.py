"""Capacity that is given out, but that the members' own summaries do not show yet."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from navarch.api.kinds.bindings import BindingSpec, CopyStatus
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Key
from navarch.objects.quantities import Resources, parse_resources
from navarch.planner.model.results import Target
from navarch.planner.status.binding import unstarted_replicas

# A member's summary trails its pods, so a promise that is kept still counts for a moment.
_SUMMARY_LAG = 1.5


class AssumedCapacity:
    def __init__(self) -> None:
        self.freed = Signal[[]]()
        self.by_cluster: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._open: dict[Key, tuple[Resources, dict[str, int]]] = {}

    def promise(
        self, key: Key, spec: BindingSpec, targets: Iterable[Target], copies: Iterable[CopyStatus]
    ) -> None:
        """A decision gave out these shares."""
        items = {item.cluster_name: item for item in copies}
        requirements = spec.replica_requirements
        request = parse_resources(requirements.resource_request if requirements else None) | {"pods": 1000}
        counts = {each.cluster: unstarted_replicas(each, items.get(each.cluster)) for each in targets}
        self._set(key, request, counts)

    def observe(self, key: Key, targets: Iterable[Target], copies: Iterable[CopyStatus]) -> None:
        """The members reported on their pods."""
        if key not in self._open:
            return
        items = {item.cluster_name: item for item in copies}
        request, before = self._open[key]
        left = {each.cluster: unstarted_replicas(each, items.get(each.cluster)) for each in targets}
        kept = {cluster: count - min(count, left.get(cluster, count)) for cluster, count in before.items()}
        if any(kept.values()):
            self._add(request, kept, 1)
            self._set(key, request, {cluster: count - kept[cluster] for cluster, count in before.items()})
            asyncio.get_running_loop().call_later(_SUMMARY_LAG, self._lapse, request, kept)

    def withdraw(self, key: Key) -> None:
        self._set(key, {}, {})

    def _set(self, key: Key, request: Resources, counts: Mapping[str, int]) -> None:
        counts = {cluster: count for cluster, count in counts.items() if count}
        old_request, old_counts = self._open.pop(key, ({}, {}))
        if counts:
            self._open[key] = request, counts
        if (old_request, old_counts) != (request, counts):
            self._add(old_request, old_counts, -1)
            self._add(request, counts, 1)
            if old_counts:
                self.freed()

    def _lapse(self, request: Resources, counts: Mapping[str, int]) -> None:
        self._add(request, counts, -1)
        self.freed()

    def _add(self, request: Resources, counts: Mapping[str, int], sign: int) -> None:
        for cluster, count in counts.items():
            self.by_cluster[cluster].update({name: sign * count * amount for name, amount in request.items()})
