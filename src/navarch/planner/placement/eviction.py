"""Evicts a template from a tainted cluster, or from one where its copy is unhealthy.

`start_evictions` runs before the scheduler and `finish_evictions` after it. Every timer counts from a time
that is stored on the hub, so a restart resets none.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.conditions import find_condition
from navarch.api.kinds.bindings import BindingSpec, EvictionTask, TargetCluster
from navarch.api.kinds.clusters import ClusterStatus
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.placement import Placement
from navarch.api.kinds.propagation import ClusterFailover, Failover
from navarch.objects.clock import full_seconds
from navarch.planner.model.workloads import is_counted, is_drained
from navarch.planner.scheduling import Candidate, divides
from navarch.planner.scheduling.affinity import matches
from navarch.planner.scheduling.placements import Term, terms_from
from navarch.planner.scheduling.spread import Picks
from navarch.planner.scheduling.taints import describe, seconds_left

TAINT_UNTOLERATED = "TaintUntolerated"
APPLICATION_FAILURE = "ApplicationFailure"

# A new copy is unhealthy while it starts. With a shorter toleration it would be evicted again and again.
MIN_TOLERATION_SECONDS = 5
_DIRECT_MODES = ("Directly", "Immediately")
_MAX_WAIT_SECONDS = 100 * 365 * 24 * 3600


class Evictions(NamedTuple):
    """A binding's clusters and eviction tasks, once the evictions that are due have begun."""

    clusters: tuple[TargetCluster, ...]
    tasks: tuple[EvictionTask, ...]
    wake_at: datetime | None = None


class _Due(NamedTuple):
    """An eviction that will begin unless its cause ends first."""

    at: datetime
    task: EvictionTask


def cut_off(lost: int, clusters: int) -> bool:
    """Whether more than half of the fleet is unreachable. The fault is then more likely the hub's."""
    return 2 * lost > clusters


def is_direct(task: EvictionTask) -> bool:
    """Whether the old copy must be gone before a new one is made."""
    return task.purge_mode in _DIRECT_MODES


def purges_directly(spec: BindingSpec) -> bool:
    """Whether the policy has purgeMode Directly, which then holds for every move and not just a failover."""
    failover = spec.failover or Failover()
    settings = failover.cluster, failover.application
    return any(setting and setting.purge_mode in _DIRECT_MODES for setting in settings)


def always_graceful(spec: BindingSpec) -> BindingSpec:
    """Drop purgeMode Directly, for what is no workload: it must arrive first and leave last."""
    if spec.failover is None or not purges_directly(spec):
        return spec
    application = spec.failover.application and replace(spec.failover.application, purge_mode="Gracefully")
    cluster = spec.failover.cluster and replace(spec.failover.cluster, purge_mode="Gracefully")
    return replace(spec, failover=Failover(application=application, cluster=cluster))


def start_evictions(
    spec: BindingSpec,
    copies: Mapping[str, CopyStatus],
    clusters: Mapping[str, Candidate],
    *,
    cut_off: bool,
    now: datetime,
) -> Evictions:
    """Begin the evictions that are due, and call off those whose cause ended with no replacement found."""
    finder = _EvictionFinder(spec, copies, clusters, now)
    targets = {target.name: target for target in spec.clusters}
    tasks = finder.call_off(targets)
    due = [] if cut_off else finder.due(targets)
    started = [eviction.task for eviction in due if eviction.at <= now]
    for task in started:
        del targets[task.from_cluster]
    return Evictions(
        clusters=tuple(targets[name] for name in sorted(targets)),
        tasks=(*tasks, *started),
        wake_at=min((eviction.at for eviction in due if eviction.at > now), default=None),
    )


def finish_evictions(
    tasks: Iterable[EvictionTask], waiting: Container[str], *, cut_off: bool, now: datetime
) -> tuple[tuple[EvictionTask, ...], datetime | None]:
    """The tasks whose old copy must still stay, and when a grace period next ends.

    `waiting` has the clusters whose copy has something to wait for.
    """
    remaining, deadlines = [], []
    for task in tasks:
        if task.suppress_deletion is False:
            continue
        if task.purge_mode == "Never" or task.suppress_deletion or cut_off or is_direct(task):
            remaining.append(task)
        elif task.from_cluster in waiting and ((deadline := _end_of_grace(task)) is None or deadline > now):
            remaining.append(task)
            deadlines.append(deadline)
    return tuple(remaining), min(filter(None, deadlines), default=None)


@dataclass
class _EvictionFinder:
    """Finds the evictions that are due, and those to call off, for one binding."""

    spec: BindingSpec
    copies: Mapping[str, CopyStatus]
    clusters: Mapping[str, Candidate]
    now: datetime

    def __post_init__(self) -> None:
        self.placement = self.spec.placement or Placement()
        self.failover = self.spec.failover or Failover()

    def due(self, targets: Mapping[str, TargetCluster]) -> list[_Due]:
        """The earliest eviction of each cluster that faces one."""
        present = [target for name, target in sorted(targets.items()) if self._is_member(name)]
        tainted = [due for target in present if (due := self._by_taint(target))]
        failing = [due for target in present if (due := self._by_health(target))]
        going = {eviction.task.from_cluster for eviction in tainted + failing if eviction.at <= self.now}
        if failing and len(going) < len(present) and self._takes_every_cluster():
            failing = [eviction for eviction in failing if eviction.at > self.now]
        earliest: dict[str, _Due] = {}
        for eviction in sorted(tainted + failing, key=lambda eviction: eviction.at):
            earliest.setdefault(eviction.task.from_cluster, eviction)
        return list(earliest.values())

    def call_off(self, targets: dict[str, TargetCluster]) -> list[EvictionTask]:
        """Put clusters that may come back into `targets`, and return the tasks that go on."""
        tasks = [task for task in self.spec.graceful_eviction_tasks if self._is_member(task.from_cluster)]
        if not tasks:
            return tasks
        ended = [task for task in tasks if self._cause_ended(task)]
        back = ended if ended and self._unreplaced() else self._still_wanted(ended)
        if (back or targets) and self._takes_every_cluster():
            back += self._still_wanted([task for task in tasks if task.reason == APPLICATION_FAILURE])
        for task in back:
            targets.setdefault(
                task.from_cluster, TargetCluster(name=task.from_cluster, replicas=task.replicas)
            )
        return [task for task in tasks if task.from_cluster not in targets]

    def _is_member(self, name: str) -> bool:
        return name in self.clusters and not self.clusters[name].leaving

    def _by_taint(self, target: TargetCluster) -> _Due | None:
        taints = self.clusters[target.name].cluster.spec.taints
        if not taints:
            return None
        if not is_drained(self.spec.resource.key, runs_pods=is_counted(self.spec)):
            taints = tuple(taint for taint in taints if taint.key != marks.DRAINING)
        tolerations = self.placement.cluster_tolerations
        limits = [
            (seconds, describe(taint))
            for taint in taints
            if (seconds := seconds_left(taint, tolerations, self.now)) is not None
        ]
        copy = self.copies.get(target.name)
        if not limits or (copy and copy.finished):  # To move a finished Job would be to run it again.
            return None
        seconds, taint = min(limits)
        task = EvictionTask(
            from_cluster=target.name,
            reason=TAINT_UNTOLERATED,
            producer="TaintManager",
            purge_mode=(self.failover.cluster or ClusterFailover()).purge_mode,
            message=f"the taint {taint} is not tolerated, or no longer",
            replicas=target.replicas,
            creation_timestamp=self.now,
        )
        return _Due(_after(self.now, seconds), task)

    def _by_health(self, target: TargetCluster) -> _Due | None:
        failover, copy = self.failover.application, self.copies.get(target.name)
        if not (failover and copy and copy.health == "Unhealthy" and copy.unhealthy_since) or copy.stale:
            return None
        seconds = max(failover.decision_conditions.toleration_seconds, MIN_TOLERATION_SECONDS)
        task = EvictionTask(
            from_cluster=target.name,
            reason=APPLICATION_FAILURE,
            producer="resource-binding-application-failover-controller",
            purge_mode=failover.purge_mode,
            message=f"the copy was unhealthy for {seconds} seconds",
            replicas=target.replicas,
            creation_timestamp=self.now,
            grace_period_seconds=failover.grace_period_seconds,
            suppress_deletion=True if failover.purge_mode == "Never" else None,
        )
        return _Due(_after(copy.unhealthy_since, full_seconds(seconds)), task)

    def _cause_ended(self, task: EvictionTask) -> bool:
        taint = self._by_taint(TargetCluster(name=task.from_cluster))
        if taint and taint.at <= self.now:
            return False
        if task.reason != APPLICATION_FAILURE or self.failover.application is None:
            return True
        copy = self.copies.get(task.from_cluster)
        return copy is not None and copy.health == "Healthy" and not copy.stale

    @property
    def _divided(self) -> bool:
        return is_counted(self.spec) and divides(self.placement)

    def _takes_every_cluster(self) -> bool:
        """Whether every cluster that fits gets a copy. Then none can replace a purged one."""
        failover = self.failover.application
        purges = failover is not None and failover.purge_mode != "Never"
        return purges and not self._divided and not self.placement.spread_constraints

    def _unreplaced(self) -> bool:
        """Whether replicas are without a cluster, or no cluster that the placement allows has a copy."""
        spec = self.spec
        if self._divided and sum(target.replicas or 0 for target in spec.clusters) < (spec.replicas or 0):
            return True
        terms = terms_from(self.placement, spec.affinity_name)
        return not any(self._selects(term, target.name) for term in terms for target in spec.clusters)

    def _still_wanted(self, tasks: list[EvictionTask]) -> list[EvictionTask]:
        """The tasks of clusters that the scheduler would give a whole copy beside the present ones."""
        if self._divided or not tasks:
            return []
        term = terms_from(self.placement, self.spec.affinity_name)[0]
        wanted = [task for task in tasks if self._selects(term, task.from_cluster)]
        present = [target.name for target in self.spec.clusters if self._is_member(target.name)]
        names = present + [task.from_cluster for task in wanted]
        picks = Picks(self.placement.spread_constraints, [self.clusters[name].cluster for name in names])
        for name in present:
            picks.add(name)
        return [task for task in wanted if picks.try_add(task.from_cluster)]

    def _selects(self, term: Term, name: str) -> bool:
        return self._is_member(name) and any(
            matches(tier, self.clusters[name].cluster) for tier in term.tiers
        )


def is_unreachable(status: ClusterStatus) -> bool:
    ready = find_condition(status.conditions, "Ready")
    if ready is None:
        return False
    return ready.status == "Unknown" or (ready.status == "False" and ready.reason == "ClusterNotReachable")


def _end_of_grace(task: EvictionTask) -> datetime | None:
    if task.grace_period_seconds is None or task.creation_timestamp is None:
        return None
    # The start is stored in whole seconds, so one more keeps the period from ever being cut short.
    return _after(task.creation_timestamp, task.grace_period_seconds + 1)


def _after(moment: datetime, seconds: int) -> datetime:
    """Add seconds to a time, up to a limit, since the API accepts more than a date can hold."""
    return moment + timedelta(seconds=min(seconds, _MAX_WAIT_SECONDS))
