"""Moves the replicas that cannot start on their cluster to one that has room for them.

A share shrinks only in the decision that places what it loses, and never below what runs. The cluster then
has a ceiling, which keeps later growth away while any other cluster can take it, since the cause may be one
that room does not show. Replicas that are blocked elsewhere may try it again after a back-off. The binding
stores the waits and the ceilings, so a restart resets neither.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace as amend
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api.delivery import Report
from navarch.api.kinds.bindings import BindingSpec, TargetCluster
from navarch.api.kinds.copies import Blockage
from navarch.api.scheduling import BlockedShare, BlockPhase, BlockReason, ShareCeiling
from navarch.objects.clock import full_seconds
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.workloads import JOB
from navarch.planner.placement.jobs import place_job
from navarch.planner.scheduling import Demand, Schedule, schedule
from navarch.planner.scheduling.placements import method_of

_MAX_TRIALS = 8
"""For how many clusters one decision looks for room. The rest wait for the next, which a move brings."""
_FIRST_BACK_OFF, _MAX_DOUBLINGS = 4, 4
"""A ceiling holds against blocked replicas for 4 waits at first, and for 64 at the most."""


class Descheduling(NamedTuple):
    """The demand to schedule, and what the binding is to record."""

    demand: Demand
    blocked: tuple[BlockedShare, ...] = ()
    ceilings: tuple[ShareCeiling, ...] = ()
    wake_at: datetime | None = None


def is_divided_by_room(spec: BindingSpec) -> bool:
    return spec.replicas is not None and spec.placement is not None and method_of(spec.placement).needs_room


def deschedule(inputs: Inputs, spec: BindingSpec, demand: Demand, *, sets_replicas: bool) -> Descheduling:
    """Unless the hub `sets_replicas` of the copies, a smaller share would free nothing."""
    if not is_divided_by_room(spec):
        return Descheduling(demand)
    reports = inputs.reports.values()
    if not (spec.blocked or spec.ceilings or any(report.blockage for report in reports)):
        return Descheduling(demand)
    return _Descheduler(inputs, spec, demand, sets_replicas).decide()


class _Descheduler:
    """One decision about a workload that has blocked replicas, or has had some."""

    def __init__(self, inputs: Inputs, spec: BindingSpec, demand: Demand, sets_replicas: bool) -> None:
        self._inputs, self._spec, self._demand = inputs, spec, demand
        self._shares = {target.name: target.replicas or 0 for target in demand.current}
        stored = inputs.binding.spec if inputs.binding else spec
        # What was learned of other pods says nothing of these.
        is_same_pod = stored.replica_requirements == spec.replica_requirements
        ceilings = spec.ceilings if is_same_pod and not demand.fresh else ()
        self._ceilings = {ceiling.name: ceiling for ceiling in ceilings if inputs.is_member(ceiling.name)}
        waits = {wait.name: wait for wait in spec.blocked} if is_same_pod else {}
        scaled = [name for name in self._shares if sets_replicas and name not in inputs.autoscalers]
        self._blocked = {name: wait for name in scaled if (wait := self._wait_on(name, waits.get(name)))}

    def decide(self) -> Descheduling:
        if self._demand.fresh and not self._spec.job:
            self._give_up_blocked()
        demand = self._with_least_excess()
        if self._is_steady(demand):
            for name in self._overdue()[:_MAX_TRIALS]:
                self._move(name)
            demand = self._capped(self._shares)
        blocked, now = tuple(self._blocked[name] for name in sorted(self._blocked)), self._inputs.now
        times = [wait.due for wait in blocked]
        if any(wait.phase == "NoRoom" for wait in blocked):
            times += filter(None, (ceiling.retry_at for ceiling in self._ceilings.values()))
        return Descheduling(
            demand=demand,
            blocked=blocked,
            ceilings=tuple(self._ceilings[name] for name in sorted(self._ceilings)),
            wake_at=min((time for time in times if time > now), default=None),
        )

    def _give_up_blocked(self) -> None:
        """A rebalance does not wait for blocked replicas, if the rest of the fleet can take them."""
        running = self._shares | {name: wait.running for name, wait in self._blocked.items()}
        if self._blocked and self._schedule(self._capped(running)).succeeded:
            for wait in self._blocked.values():
                self._set_ceiling(wait, wait.running)
            self._shares, self._blocked = running, {}

    def _blockage(self, name: str) -> Blockage | None:
        """What the cluster reports now of its present share."""
        report = self._inputs.reports.get(name)
        return report.blockage if report and self._is_current(name, report) else None

    def _is_current(self, name: str, report: Report) -> bool:
        has_share = report.wanted in (None, self._shares[name]) or self._inputs.key.group_kind == JOB
        return has_share and not report.status_error and self._inputs.candidates[name].cluster.ready

    def _wait_on(self, name: str, old: BlockedShare | None) -> BlockedShare | None:
        """The cluster's wait. It goes on while nothing is known, and begins again when a replica gets a node.

        Replicas that are blocked later join it, since they are like those that nothing has helped.
        """
        report, blockage = self._inputs.reports.get(name), self._blockage(name)
        if blockage is None:
            return old if report is None or report.blockage else None
        idle = self._shares[name] - blockage.running
        if (count := idle if blockage.over_quota else min(idle, blockage.unschedulable)) <= 0:
            return None
        if old and blockage.running <= old.running:
            return replace(old, replicas=count, running=blockage.running)
        reason: BlockReason = "Unschedulable" if blockage.unschedulable else "QuotaExceeded"
        # No autoscaler raises a quota, but pods that are ending count against one.
        seconds = self._inputs.deschedule_after // (1 if blockage.unschedulable else 2)
        due = self._inputs.now + timedelta(seconds=full_seconds(seconds))
        return BlockedShare(name=name, reason=reason, replicas=count, running=blockage.running, due=due)

    def _capped(self, shares: Mapping[str, int], excess: int = 0, lifted: Collection[str] = ()) -> Demand:
        """The demand from these shares. A cluster that has blocked replicas now takes no more either."""
        standing = {name: it.replicas for name, it in self._ceilings.items() if name not in lifted}
        limits = {name: max(replicas, shares.get(name, 0)) for name, replicas in standing.items()}
        limits |= {name: shares.get(name, 0) for name in self._blocked}
        given_up = {name for name, replicas in shares.items() if not replicas and name in limits}
        if self._spec.job:  # A Job's part leaves as it does any cluster that it may not be on.
            left = (name for name, replicas in standing.items() if not replicas)
            closed = dict.fromkeys(left, "none of the Job's pods could start there")
            return amend(self._demand, ceilings=limits, closed={**closed, **self._demand.closed})
        current = (
            TargetCluster(name=name, replicas=shares[name])
            for name in sorted(shares.keys() - (given_up if self._demand.replicas else set()))
        )
        ceilings = {name: limit + excess for name, limit in limits.items()}
        return amend(self._demand, current=tuple(current), ceilings=ceilings)

    def _with_least_excess(self) -> Demand:
        """The demand within the ceilings, or above them by as little as will do.

        To go above one is better than to move replicas that run, as another term or a spread constraint may.
        """
        total, term = self._demand.replicas or 0, self._demand.affinity_name

        def fits(excess: int) -> bool:
            return self._schedule(self._capped(self._shares, excess)).succeeded

        def only_adds(excess: int) -> bool:
            result = self._schedule(self._capped(self._shares, excess))
            return _keeps(result, self._shares) and result.affinity_name == term

        tests: list[Callable[[int], bool]] = [fits] if self._demand.fresh else [only_adds, fits]
        for test in () if self._spec.job else tests:
            if test(0):
                break
            if test(total):
                return self._capped(self._shares, bisect_left(range(total), True, lo=1, key=test))
        return self._capped(self._shares)

    def _is_steady(self, demand: Demand) -> bool:
        """Whether this decision changes no share anyway. If it does, the next one looks again."""
        if not any(wait.due <= self._inputs.now for wait in self._blocked.values()):
            return False
        if self._spec.job:
            return True
        return not demand.fresh and _shares_of(self._schedule(demand)) == self._shares

    def _overdue(self) -> list[str]:
        """The clusters whose replicas move if there is room. The others' waits say why theirs do not."""
        names = []
        for name, wait in sorted(self._blocked.items()):
            if wait.due > self._inputs.now or self._inputs.cut_off or self._blockage(name) is None:
                continue
            phase: BlockPhase = (
                "Paused" if self._is_paused(name) else "NoRoom" if self._movable(name) else "Pinned"
            )
            self._blocked[name] = replace(wait, phase=phase)
            names += [name] if phase == "NoRoom" else []
        return names

    def _is_paused(self, name: str) -> bool:
        """A wave that cannot start its pods has to fail, and must not pass by giving them away."""
        rollout = self._spec.rollout
        return self._is_suspended(name) or (rollout is not None and rollout.phase != "Complete")

    def _is_suspended(self, name: str) -> bool:
        return self._spec.suspension is not None and self._spec.suspension.covers(name)

    def _movable(self, name: str) -> int:
        blockage = self._blockage(name) or Blockage()
        unpinned = self._shares[name] - blockage.pinned
        if blockage.immovable:
            return 0
        if self._spec.job and unpinned < self._shares[name]:
            return 0  # A part moves whole, and one pod at a time is enough to finish it.
        return max(0, min(self._blocked[name].replicas, unpinned))

    def _move(self, name: str) -> None:
        """Moves as many of the cluster's blocked replicas as the others have room for."""
        wait, now = self._blocked[name], self._inputs.now
        retried = {other for other, it in self._ceilings.items() if (it.retry_at or now) <= now}
        retried -= self._blocked.keys()
        if self._spec.job:
            self._move_part(wait, retried)
            return
        most, share = self._movable(name), self._shares[name]
        moved = self._give_away(name, most, lifted=())
        if retried and moved < most:
            moved += self._give_away(name, most - moved, lifted=retried)
        if moved:
            self._set_ceiling(wait, share - moved, share)
        if moved < wait.replicas:
            self._blocked[name] = replace(wait, replicas=wait.replicas - moved)
        else:
            del self._blocked[name]

    def _give_away(self, name: str, most: int, *, lifted: Collection[str]) -> int:
        """Gives as many of the cluster's replicas to others as moves no further one, and returns how many."""

        def without(count: int) -> Schedule | None:
            rest = self._shares | {name: self._shares[name] - count}
            result = self._schedule(self._to_running_clusters(self._capped(rest, lifted=lifted)))
            return result if _keeps(result, rest) else None

        moved, result = most, without(most)
        if result is None:
            moved = bisect_left(range(1, most), True, key=lambda count: without(count) is None)
            result = without(moved) if moved else None
        if result is None:
            return 0
        self._shares = {name: 0} | _shares_of(result)
        self._demand = amend(self._demand, affinity_name=result.affinity_name)
        return moved

    def _move_part(self, wait: BlockedShare, retried: Collection[str]) -> None:
        for lifted in ((), retried) if retried else ((),):
            demand = self._to_running_clusters(self._capped(self._shares, lifted=lifted))
            leaving = amend(demand, closed={**demand.closed, wait.name: "it is leaving"})
            if (job := place_job(self._inputs, self._spec, leaving)) and job.schedule.succeeded:
                for name in lifted:  # The part moves in a later decision, which must find them open.
                    self._ceilings[name] = replace(self._ceilings[name], replicas=demand.replicas or 1)
                self._set_ceiling(wait, 0)
                del self._blocked[wait.name]
                return

    def _set_ceiling(self, wait: BlockedShare, replicas: int, share: int | None = None) -> None:
        """A retry has failed if the cluster has a ceiling already, unless its `share` was within that."""
        old = self._ceilings.get(wait.name)
        retries = old.retries + (share is None or share > old.replicas) if old else 0
        seconds = self._inputs.deschedule_after * _FIRST_BACK_OFF * 2 ** min(retries, _MAX_DOUBLINGS)
        retry_at = self._inputs.now + timedelta(seconds=seconds)
        self._ceilings[wait.name] = ShareCeiling(
            name=wait.name, replicas=replicas, reason=wait.reason, retry_at=retry_at, retries=retries
        )

    def _to_running_clusters(self, demand: Demand) -> Demand:
        """The demand with no growth where a new share would not start: the copy is held, or out of reach."""
        candidates = self._inputs.candidates
        still = (name for name, it in candidates.items() if not it.cluster.ready or self._is_suspended(name))
        return amend(demand, ceilings={**demand.ceilings, **dict.fromkeys(still, 0)})

    def _schedule(self, demand: Demand) -> Schedule:
        return schedule(demand, self._inputs.candidates, self._inputs.assumed)


def _keeps(result: Schedule, shares: Mapping[str, int]) -> bool:
    """Whether it succeeded, and took no replica from any of these shares."""
    after = _shares_of(result)
    return result.succeeded and all(after.get(name, 0) >= replicas for name, replicas in shares.items())


def _shares_of(result: Schedule) -> dict[str, int]:
    return {target.name: target.replicas or 0 for target in result.clusters}
