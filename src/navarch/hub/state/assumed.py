"""Capacity that is given out, but that the members' own summaries do not show yet."""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.hub.cache.clusters import Clusters
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Key
from navarch.planner.model.results import Role, Target
from navarch.planner.model.sizes import previous_needs
from navarch.planner.scheduling import Needs, PodNeeds
from navarch.planner.status.binding import unstarted_replicas

# A member's summary trails its pods, so replicas that have started still count for as long as it says.
_MIN_LAG_SECONDS, _MAX_LAG_SECONDS = 1.5, 600


class _Assumption(NamedTuple):
    needs: Needs
    targets: Sequence[Target]
    counts: Mapping[str, int]
    """The replicas of each target that have not started."""


_NOTHING = _Assumption(Needs(()), (), {})


class AssumedCapacity:
    """Counts, by cluster, the pods that are scheduled there and have not started."""

    def __init__(self, fleet: Clusters) -> None:
        self.freed = Signal[[]]()
        self.by_cluster: dict[str, dict[PodNeeds, int]] = {}
        self._fleet = fleet
        self._assumed: dict[Key, _Assumption] = {}

    def assume(
        self, key: Key, spec: BindingSpec, targets: Sequence[Target], copies: Collection[CopyStatus]
    ) -> None:
        """Counts the shares that a decision gave out."""
        if spec.replicas is None and not spec.components:
            self.forget(key)
            return
        needs = (previous_needs(spec) if spec.components else None) or Needs.of_binding(spec)
        if key in self._assumed:  # A decision can hear of started replicas before the status controller does.
            self.observe(key, self._assumed[key].targets, copies)
        self._set(key, _Assumption(needs, targets, _unstarted(needs, targets, copies)))

    def observe(self, key: Key, targets: Iterable[Target], copies: Iterable[CopyStatus]) -> None:
        """Stops counting the replicas that members report as started."""
        if key not in self._assumed:
            return
        needs, decided, before = self._assumed[key]
        left = _unstarted(needs, targets, copies)
        counts = {cluster: min(count, left.get(cluster, count)) for cluster, count in before.items()}
        self._keep_for_lag(needs, before, counts)
        self._set(key, _Assumption(needs, decided, counts))

    def forget(self, key: Key) -> None:
        self._set(key, _NOTHING)

    def _keep_for_lag(self, needs: Needs, before: Mapping[str, int], after: Mapping[str, int]) -> None:
        by_lag: dict[float, dict[str, int]] = {}
        for cluster, count in before.items():
            if started := count - after[cluster]:
                by_lag.setdefault(self._lag(cluster), {})[cluster] = started
        for seconds, counts in by_lag.items():
            self._add(needs, counts, 1)
            asyncio.get_running_loop().call_later(seconds, self._expire, needs, counts)

    def _lag(self, cluster: str) -> float:
        candidate = self._fleet.candidates.get(cluster)
        room = candidate.cluster.status.room if candidate else None
        return min(max(_MIN_LAG_SECONDS, room.lag_seconds if room else 0), _MAX_LAG_SECONDS)

    def _set(self, key: Key, new: _Assumption) -> None:
        needs, counts = new.needs, {cluster: count for cluster, count in new.counts.items() if count}
        old_needs, _, old_counts = self._assumed.pop(key, _NOTHING)
        if counts:
            self._assumed[key] = new._replace(counts=counts)
        if (old_needs, old_counts) != (needs, counts):
            self._add(old_needs, old_counts, -1)
            self._add(needs, counts, 1)
            if old_counts:
                self.freed()

    def _expire(self, needs: Needs, counts: Mapping[str, int]) -> None:
        self._add(needs, counts, -1)
        self.freed()

    def _add(self, needs: Needs, counts: Mapping[str, int], sign: int) -> None:
        for cluster, count in counts.items():
            pods = self.by_cluster.setdefault(cluster, {})
            for pod, size, _ in needs.groups:
                if total := pods.pop(pod, 0) + sign * count * size:
                    pods[pod] = total
            if not pods:
                del self.by_cluster[cluster]


def _unstarted(needs: Needs, targets: Iterable[Target], copies: Iterable[CopyStatus]) -> dict[str, int]:
    by_cluster = {copy.cluster_name: copy for copy in copies}
    unstarted = _unstarted_sets if needs.has_components else unstarted_replicas
    return {target.cluster: unstarted(target, by_cluster.get(target.cluster)) for target in targets}


def _unstarted_sets(target: Target, copy: CopyStatus | None) -> int:
    """1 until the copy's status shows that its operator has made pods. No status counts them."""
    if target.role is not Role.PLACED:
        return 0
    if copy is None:
        return 1
    has_pods = copy.health == "Healthy" or any(cause.pods for cause in copy.causes)
    return int(not (copy.finished or (has_pods and (copy.applied or target.hold or target.lag))))
