"""Capacity that is given out, but that the members' own summaries do not show yet."""

import asyncio
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.hub.cache.clusters import Clusters
from navarch.interpreters.status import count as count_in
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Key
from navarch.planner.model.results import Role, Target
from navarch.planner.model.sizes import previous_needs
from navarch.planner.scheduling import Needs, PodNeeds
from navarch.planner.status.binding import unstarted_replicas
from navarch.planner.status.copy_state import CopyState, copy_state

# A member's summary trails its pods, so replicas that have started still count for as long as it says.
_MIN_LAG_SECONDS, _MAX_LAG_SECONDS = 1.5, 600
_START_TIMEOUT_SECONDS, _SWEEP_SECONDS = 300, 15
"""Replicas stop counting when none of a workload's has started for so long."""


class _Assumption(NamedTuple):
    needs: Needs
    targets: Sequence[Target]
    counts: Mapping[str, int]
    """The replicas of each target that have not started."""
    is_growing: bool = False
    """Whether its pods are being replaced by larger ones, so that only those count as started."""
    overdue: Mapping[str, int] = {}
    """Those of them that are no longer expected to."""
    changed_at: float = 0

    @property
    def expected(self) -> dict[str, int]:
        return {name: n for name, count in self.counts.items() if (n := count - self.overdue.get(name, 0))}


_NOTHING = _Assumption(Needs(()), (), {})


class AssumedCapacity:
    """Counts, by cluster, the pods that are scheduled there and have not started.

    Pods that may never come stop counting, or one stuck workload would take everybody's room.
    """

    def __init__(self, fleet: Clusters) -> None:
        self.freed = Signal[[]]()
        self.by_cluster: dict[str, dict[PodNeeds, int]] = {}
        self._fleet = fleet
        self._assumed: dict[Key, _Assumption] = {}
        self._sweep: asyncio.TimerHandle | None = None

    def assume(
        self, key: Key, spec: BindingSpec, targets: Sequence[Target], copies: Collection[CopyStatus]
    ) -> None:
        """Counts the shares that a decision gave out."""
        if spec.replicas is None and not spec.components:
            self.forget(key)
            return
        needs, previous = Needs.of_binding(spec), previous_needs(spec)
        if spec.components:
            needs = previous or needs
        given = _Assumption(needs, targets, {}, is_growing=bool(previous and needs.outgrows(previous)))
        if key in self._assumed:  # A decision can hear of started replicas before the status controller does.
            self.observe(key, self._assumed[key].targets, copies)
        self._set(key, given._replace(counts=_unstarted(given, targets, copies)))

    def observe(self, key: Key, targets: Iterable[Target], copies: Iterable[CopyStatus]) -> None:
        """Stops counting the replicas that members report as started."""
        if key not in self._assumed:
            return
        old = self._assumed[key]
        left = _unstarted(old, targets, copies)
        counts = {cluster: min(count, left.get(cluster, count)) for cluster, count in old.counts.items()}
        self._keep_for_lag(old.needs, old.counts, counts)
        self._set(key, old._replace(counts=counts))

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

    def _set(self, key: Key, given: _Assumption) -> None:
        old = self._assumed.get(key, _NOTHING)
        counts = {cluster: count for cluster, count in given.counts.items() if count}
        is_same_pod = old.needs == given.needs
        overdue = {
            name: min(n, counts[name]) for name, n in old.overdue.items() if is_same_pod and name in counts
        }
        changed_at = old.changed_at if is_same_pod and counts == old.counts else time.monotonic()
        self._replace(key, old, given._replace(counts=counts, overdue=overdue, changed_at=changed_at))

    def _replace(self, key: Key, old: _Assumption, new: _Assumption) -> None:
        if new.counts:
            self._assumed[key] = new
        else:
            self._assumed.pop(key, None)
        before, after = old.expected, new.expected
        if after and self._sweep is None:
            self._sweep = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._drop_overdue)
        if (old.needs, before) != (new.needs, after):
            self._add(old.needs, before, -1)
            self._add(new.needs, after, 1)
            if before:
                self.freed()

    def _drop_overdue(self) -> None:
        self._sweep, deadline = None, time.monotonic() - _START_TIMEOUT_SECONDS
        for key, old in list(self._assumed.items()):
            self._replace(key, old, old._replace(overdue=old.counts) if old.changed_at <= deadline else old)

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


def _unstarted(of: _Assumption, targets: Iterable[Target], copies: Iterable[CopyStatus]) -> dict[str, int]:
    by_cluster = {copy.cluster_name: copy for copy in copies}
    unstarted = (
        _unstarted_sets if of.needs.has_components else _unreplaced if of.is_growing else unstarted_replicas
    )
    pairs = ((target, by_cluster.get(target.cluster)) for target in targets)
    return {
        target.cluster: 0 if copy and _is_stuck(copy) else unstarted(target, copy) for target, copy in pairs
    }


def _is_stuck(copy: CopyStatus) -> bool:
    """Whether the member refuses the copy or its further pods, or the hub does not send it."""
    if copy.applied:
        return bool(copy.blockage and copy.blockage.over_quota)
    return copy_state(copy) is not CopyState.PENDING


def _unreplaced(target: Target, copy: CopyStatus | None) -> int:
    share = target.replicas or 0
    if copy is None or not copy.applied:
        return share
    return 0 if copy.health == "Healthy" else max(0, share - count_in(copy.status, "updatedReplicas"))


def _unstarted_sets(target: Target, copy: CopyStatus | None) -> int:
    """1 until the copy's status shows that its operator has made pods. No status counts them."""
    if target.role is not Role.PLACED:
        return 0
    if copy is None:
        return 1
    has_pods = copy.health == "Healthy" or any(cause.pods for cause in copy.causes)
    return int(not (copy.finished or (has_pods and (copy.applied or target.hold or target.lag))))
