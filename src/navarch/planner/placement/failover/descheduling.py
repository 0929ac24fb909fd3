"""Moves the replicas that cannot start on their cluster to one that has room for them.

A share shrinks only in the decision that places what it loses, and never below what runs. The cluster then
has a ceiling, which keeps later growth away while any other cluster can take it, since the cause may be one
that room does not show. The binding stores the waits and the ceilings, so a restart resets neither.
"""

from bisect import bisect_left
from collections.abc import Mapping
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
        if self._demand.fresh and not self._spec.job:  # A rebalance counts no blocked replica as room.
            running = self._shares | {name: wait.running for name, wait in self._blocked.items()}
            self._shares = running if self._schedule(self._capped(running)).succeeded else self._shares
        demand = self._with_least_excess()
        if self._is_steady(demand):
            for name in self._overdue()[:_MAX_TRIALS]:
                self._move(name)
            demand = self._capped(self._shares)
        blocked, now = tuple(self._blocked[name] for name in sorted(self._blocked)), self._inputs.now
        return Descheduling(
            demand=demand,
            blocked=blocked,
            ceilings=tuple(self._ceilings[name] for name in sorted(self._ceilings)),
            wake_at=min((wait.due for wait in blocked if wait.due > now), default=None),
        )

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

    def _capped(self, shares: Mapping[str, int], excess: int = 0) -> Demand:
        """The demand from these shares. A cluster that has blocked replicas now takes no more either."""
        limits = {
            name: max(ceiling.replicas, shares.get(name, 0)) for name, ceiling in self._ceilings.items()
        }
        limits |= {name: shares.get(name, 0) for name in self._blocked}
        given_up = {name for name, replicas in shares.items() if not replicas and name in limits}
        if self._spec.job:  # A Job's part leaves as it does any cluster that it may not be on.
            left = (name for name, ceiling in self._ceilings.items() if not ceiling.replicas)
            closed = dict.fromkeys(left, "none of the Job's pods could start there")
            return amend(self._demand, ceilings=limits, closed={**closed, **self._demand.closed})
        current = (
            TargetCluster(name=name, replicas=shares[name])
            for name in sorted(shares.keys() - (given_up if self._demand.replicas else set()))
        )
        ceilings = {name: limit + excess for name, limit in limits.items()}
        return amend(self._demand, current=tuple(current), ceilings=ceilings)

    def _with_least_excess(self) -> Demand:
        """The demand within the ceilings, or if the others are full, above them by as little as will do."""
        total = self._demand.replicas or 0

        def fits(excess: int) -> bool:
            return self._schedule(self._capped(self._shares, excess)).succeeded

        if self._spec.job or fits(0) or not fits(total):
            return self._capped(self._shares)
        return self._capped(self._shares, bisect_left(range(total), True, lo=1, key=fits))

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
        wait, most = self._blocked[name], self._movable(name)
        if self._spec.job:
            if self._part_can_leave(name):
                self._ceilings[name] = ShareCeiling(name=name, replicas=0, reason=wait.reason)
                del self._blocked[name]
            return
        moved, shares = most, self._without(name, most)
        if shares is None:
            moved = bisect_left(range(1, most), True, key=lambda count: self._without(name, count) is None)
            shares = self._without(name, moved) if moved else None
        if shares is None:
            return
        self._shares = shares
        self._ceilings[name] = ShareCeiling(name=name, replicas=shares.get(name, 0), reason=wait.reason)
        if moved < wait.replicas:
            self._blocked[name] = replace(wait, replicas=wait.replicas - moved)
        else:
            del self._blocked[name]

    def _without(self, name: str, count: int) -> dict[str, int] | None:
        """The shares after so many replicas have left the cluster. None unless only those would move."""
        rest = self._shares | {name: self._shares[name] - count}
        result = self._schedule(self._to_running_clusters(self._capped(rest)))
        shares = _shares_of(result)
        keeps_the_rest = all(shares.get(cluster, 0) >= replicas for cluster, replicas in rest.items())
        if not (result.succeeded and keeps_the_rest):
            return None
        self._demand = amend(self._demand, affinity_name=result.affinity_name)
        return shares

    def _part_can_leave(self, name: str) -> bool:
        demand = self._to_running_clusters(self._capped(self._shares))
        job = place_job(
            self._inputs, self._spec, amend(demand, closed={**demand.closed, name: "it is leaving"})
        )
        return job is not None and job.schedule.succeeded

    def _to_running_clusters(self, demand: Demand) -> Demand:
        """The demand with no growth where a new share would not start: the copy is held, or out of reach."""
        candidates = self._inputs.candidates
        still = (name for name, it in candidates.items() if not it.cluster.ready or self._is_suspended(name))
        return amend(demand, ceilings={**demand.ceilings, **dict.fromkeys(still, 0)})

    def _schedule(self, demand: Demand) -> Schedule:
        return schedule(demand, self._inputs.candidates, self._inputs.assumed)


def _shares_of(result: Schedule) -> dict[str, int]:
    return {target.name: target.replicas or 0 for target in result.clusters}
