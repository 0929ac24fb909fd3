"""Capacity that is given out, but that the members' own summaries do not show yet."""

import asyncio
from collections.abc import Collection, Iterable, Mapping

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
_NOTHING = Needs(())


class AssumedCapacity:
    """Counts, by cluster, the pods that are scheduled there and have not started."""

    def __init__(self, fleet: Clusters) -> None:
        self.freed = Signal[[]]()
        self.by_cluster: dict[str, dict[PodNeeds, int]] = {}
        self._fleet = fleet
        self._assumed: dict[Key, tuple[Needs, dict[str, int]]] = {}

    def assume(
        self, key: Key, spec: BindingSpec, targets: Iterable[Target], copies: Collection[CopyStatus]
    ) -> None:
        """Counts the shares that a decision gave out."""
        if spec.replicas is None and not spec.components:
            self.forget(key)
            return
        needs = (previous_needs(spec) if spec.components else None) or Needs.of_binding(spec)
        counts = _unstarted(needs, targets, copies)
        old_needs, before = self._assumed.get(key, (_NOTHING, {}))
        if old_needs == needs:  # A decision can hear of started replicas before the status controller does.
            self._keep_for_lag(needs, before, counts, _with_pods(copies))
        self._set(key, needs, counts)

    def observe(self, key: Key, targets: Iterable[Target], copies: Iterable[CopyStatus]) -> None:
        """Stops counting the replicas that members report as started."""
        if key not in self._assumed:
            return
        needs, before = self._assumed[key]
        left = _unstarted(needs, targets, copies)
        counts = {cluster: min(count, left.get(cluster, count)) for cluster, count in before.items()}
        self._keep_for_lag(needs, before, counts, before)
        self._set(key, needs, counts)

    def forget(self, key: Key) -> None:
        self._set(key, _NOTHING, {})

    def _keep_for_lag(
        self, needs: Needs, before: Mapping[str, int], after: Mapping[str, int], clusters: Iterable[str]
    ) -> None:
        by_lag: dict[float, dict[str, int]] = {}
        for cluster in clusters:
            if cluster in after and (started := before.get(cluster, 0) - after[cluster]) > 0:
                by_lag.setdefault(self._lag(cluster), {})[cluster] = started
        for seconds, counts in by_lag.items():
            self._add(needs, counts, 1)
            asyncio.get_running_loop().call_later(seconds, self._expire, needs, counts)

    def _lag(self, cluster: str) -> float:
        candidate = self._fleet.candidates.get(cluster)
        room = candidate.cluster.status.room if candidate else None
        return min(max(_MIN_LAG_SECONDS, room.lag_seconds if room else 0), _MAX_LAG_SECONDS)

    def _set(self, key: Key, needs: Needs, counts: Mapping[str, int]) -> None:
        counts = {cluster: count for cluster, count in counts.items() if count}
        old_needs, old_counts = self._assumed.pop(key, (_NOTHING, {}))
        if counts:
            self._assumed[key] = needs, counts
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


def _with_pods(copies: Iterable[CopyStatus]) -> list[str]:
    return [copy.cluster_name for copy in copies if copy.status]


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
