"""Places a divided Job so that it does exactly its completions.

A copy's completions cannot change, so the binding records each cluster's part when the Job is first placed,
and later changes move only parallelism. A part that has to leave its cluster is stopped and counted, and
what it has not done becomes a new copy on a cluster that has none. An Indexed Job has a single part.
"""

from collections import ChainMap
from collections.abc import Collection
from dataclasses import replace as amend
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingSpec, JobDivision, JobPart, TargetCluster
from navarch.interpreters.status import count, holds
from navarch.objects.apportion import apportion, apportion_above
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig
from navarch.objects.text import name_some
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import Targets
from navarch.planner.model.workloads import JOB
from navarch.planner.placement import binding_metadata
from navarch.planner.scheduling import Demand, Needs, Schedule, divides, schedule
from navarch.planner.scheduling.attempt import AttemptResult
from navarch.planner.scheduling.filters import limiting_taint
from navarch.planner.scheduling.model import NO_CLUSTER_FIT, SUCCESS, UNSCHEDULABLE
from navarch.planner.scheduling.placements import Method, Term, terms_from
from navarch.planner.scheduling.problem import Problem
from navarch.planner.scheduling.verdicts import Verdicts

_COUNTING_TIME = timedelta(seconds=2)
"""A Job's controller stops counting a pod as active a moment before it counts it as succeeded."""
_RECHECK = timedelta(seconds=2)


class PlacedJob(NamedTuple):
    """A divided Job's parts, and the schedule of their parallelism."""

    division: JobDivision | None
    schedule: Schedule
    wake_at: datetime | None = None


def place_job(inputs: Inputs, spec: BindingSpec, demand: Demand) -> PlacedJob | None:
    """Place a Job that has completions under a placement that divides. None for anything else."""
    template = inputs.template or {}
    completions = dig(template, "spec", "completions")
    if inputs.key.group_kind != JOB or completions is None or not divides(demand.placement):
        return None
    if spec.job is None:
        applied = binding_metadata.applied_placement(inputs.binding.metadata) if inputs.binding else None
        clusters = spec.clusters if applied and divides(applied) else ()
        # Bindings from before this record: what their copies hold cannot always be told.
        if spec.graceful_eviction_tasks or (_is_indexed(template) and len(clusters) > 1):
            return None
        if not clusters:
            wanted = _as_one(demand) if _is_indexed(template) else demand
            first = schedule(wanted, inputs.candidates, inputs.assumed)
            if not first.clusters:
                return PlacedJob(None, first)
            clusters = first.clusters
            demand = amend(demand, affinity_name=first.affinity_name, placement_changed=False, fresh=False)
        spec = replace(spec, clusters=clusters, job=_divided(completions, clusters, template))
    return _JobScheduler(inputs, spec, demand).place()


def _is_indexed(job: Obj) -> bool:
    return bool(dig(job, "spec", "completionMode") == "Indexed")


def _as_one(demand: Demand) -> Demand:
    """The whole Job as a single replica, which no method can divide."""
    pods = max(demand.replicas or 0, 1)
    return amend(demand, replicas=1, needs=Needs.together([(demand.needs, pods)]))


def _divided(completions: int, clusters: Collection[TargetCluster], job: Obj) -> JobDivision:
    shares = apportion(completions, {target.name: target.replicas or 0 for target in clusters})
    parts = tuple(JobPart(name=name, completions=shares[name]) for name in sorted(shares))
    return JobDivision(completions=completions, indexed=_is_indexed(job), parts=parts)


class _JobScheduler:
    """One decision about a Job whose parts are recorded."""

    def __init__(self, inputs: Inputs, spec: BindingSpec, demand: Demand) -> None:
        self._inputs, self._stored = inputs, inputs.stored_copies()
        self._parallelism = {target.name: target.replicas or 0 for target in spec.clusters}
        self._demand = amend(demand, current=spec.clusters)
        self._problem = Problem(self._demand, inputs.candidates, inputs.assumed)
        self._term, self._eligible = self._first_term_that_fits()
        self._occupied = spec.named_clusters()
        division = spec.job or JobDivision(completions=0)
        self._total, self._indexed = count(inputs.template, "spec", "completions"), division.indexed
        self._succeeded = division.succeeded
        self._parts = {part.name: part for part in division.parts}
        if self._indexed:  # An elastic one may have been resized.
            self._parts = {name: replace(part, completions=self._total) for name, part in self._parts.items()}
        self._obstacle = ""
        self._wake_at: datetime | None = None

    def place(self) -> PlacedJob:
        for name in self._parts.keys() - self._parallelism.keys():  # Its cluster has left the fleet.
            self._close(name)
        if not any(self._is_finished(name) and not self._is_complete(name) for name in self._parts):
            self._move()
        parts = tuple(self._parts[name] for name in sorted(self._parts))
        division = JobDivision(
            completions=self._total, indexed=self._indexed, parts=parts, succeeded=self._succeeded
        )
        return PlacedJob(division, self._schedule(), self._wake_at)

    def _first_term_that_fits(self) -> tuple[Term, set[str]]:
        problem, demand = self._problem, self._demand
        terms = terms_from(demand.placement, "" if demand.fresh else demand.affinity_name)
        for term in terms:
            if fit := [name for name in problem.tiers(term) if not any(problem.obstacles(name))]:
                weights = problem.weights(fit)
                return term, {name for name in fit if weights[name] or problem.method is not Method.STATIC}
        return terms[0], set()

    def _statuses(self, name: str) -> list[Obj]:
        sources = self._inputs.reports.get(name), self._stored.get(name)
        return [source.status for source in sources if source and source.status]

    def _is_finished(self, name: str) -> bool:
        sources = self._inputs.reports.get(name), self._stored.get(name)
        return any(source and source.finished for source in sources)

    def _is_complete(self, name: str) -> bool:
        return self._is_finished(name) and not any(holds(status, "Failed") for status in self._statuses(name))

    def _done(self, name: str) -> int:
        """The completions that a cluster is known to have done."""
        assigned = self._parts[name].completions
        succeeded = max((count(status, "succeeded") for status in self._statuses(name)), default=0)
        return assigned if self._is_complete(name) else min(succeeded, assigned)

    def _left(self, name: str) -> int:
        """The completions that another cluster would have to do. Indexes always start from zero."""
        return self._parts[name].completions - (0 if self._indexed else self._done(name))

    def _close(self, name: str) -> None:
        self._succeeded += self._parts[name].completions - self._left(name)
        del self._parts[name]

    def _must_leave(self, part: JobPart) -> bool:
        """Whether the part has to move. As with replicas, a new label counts only at the next schedule."""
        is_rescheduled = self._demand.placement_changed or self._demand.fresh or part.phase is not None
        is_barred = part.name in self._demand.evicted or part.name in self._demand.closed
        return is_barred or (is_rescheduled and part.name not in self._eligible)

    def _move(self) -> None:
        before = dict(self._parts)
        leaving = [name for name, part in before.items() if self._must_leave(part)]
        for name, part in before.items():
            self._parts[name] = replace(part, phase="Leaving" if name in leaving else None, stopped_at=None)
        for name in leaving:
            if self._is_complete(name) and len(self._parts) > 1:
                self._close(name)
        movers = [name for name in leaving if name in self._parts and self._may_move(name)]
        unassigned = self._total - self._succeeded - sum(part.completions for part in self._parts.values())
        if not (amount := unassigned + sum(map(self._left, movers))):
            return
        if not (destinations := self._destinations(amount, staying=len(self._parts) - len(movers))):
            return
        if running := [name for name in movers if not self._has_stopped(before[name])]:
            for name in movers:
                is_stopping = name in running or before[name].phase == "Stopping"
                self._parts[name] = replace(before[name], phase="Stopping" if is_stopping else "Leaving")
            return
        for name in movers:
            self._close(name)
        for name, completions in apportion(amount, destinations).items():
            self._parts[name] = JobPart(name=name, completions=completions)

    def _may_move(self, name: str) -> bool:
        if self._is_finished(name) or self._done(name) == self._parts[name].completions:
            return False
        if not self._inputs.candidates[name].cluster.ready:
            return not self._inputs.cut_off
        if self._indexed and self._done(name):
            self._obstacle = f"it runs to its end on {name}, since another cluster would repeat its indexes"
            return False
        return True

    def _has_stopped(self, part: JobPart) -> bool:
        """Whether the part's count is final. For an unreachable cluster, the last report is."""
        if not self._inputs.candidates[part.name].cluster.ready:
            return True
        if part.stopped_at is None or part.name not in self._inputs.reports:
            return False
        if (counted_at := part.stopped_at + _COUNTING_TIME) > self._inputs.now:
            self._wake_at = counted_at
        return counted_at <= self._inputs.now

    def _destinations(self, amount: int, *, staying: int) -> dict[str, int]:
        """Weights for the clusters that take over so many completions. Empty while none can."""
        candidates, demand = self._inputs.candidates, self._demand
        tolerations = demand.placement.cluster_tolerations
        usable = {name for name in self._eligible if not limiting_taint(candidates[name], tolerations)}
        # The stored status of an earlier copy has to go too, or the new one would pass for finished.
        vacant = usable - self._occupied
        free = {name for name in vacant if not self._statuses(name) and not self._is_finished(name)}
        if not free:
            self._free_a_cluster(usable, amount)
            return {}
        pods = 1 if demand.placement.spread_constraints else (demand.replicas or 0) // (staying + 1)
        rest = _as_one(demand) if self._indexed else amend(demand, replicas=max(1, min(pods, amount)))
        no_minimums = tuple(replace(rule, min_groups=1) for rule in demand.placement.spread_constraints)
        placement = replace(demand.placement, spread_constraints=no_minimums)
        rest = amend(rest, placement=placement, current=(), affinity_name=self._term.name)
        result = schedule(rest, {name: candidates[name] for name in free}, self._inputs.assumed)
        self._obstacle = self._obstacle if result.succeeded else result.message
        return {target.name: target.replicas or 0 for target in result.clusters}

    def _free_a_cluster(self, usable: set[str], amount: int) -> None:
        """Remove a copy that is complete, so that its cluster can take a new one."""
        complete = sorted(name for name in usable & self._parts.keys() if self._is_complete(name))
        if not usable:
            self._obstacle = f"no other cluster fits the {amount} completions that have to move"
        elif usable <= self._parts.keys() and not complete:
            self._obstacle = (
                f"{amount} completions move once the copy on {name_some(sorted(usable))} is complete, "
                "since a running copy cannot take more"
            )
        else:
            if usable <= self._parts.keys():
                self._close(complete[0])
            self._wake_at = self._inputs.now + _RECHECK

    def _share_parallelism(self) -> dict[str, int]:
        """Give parallelism to the parts that have work to do, changing it only when it must change."""
        total, had = self._demand.replicas or 0, {n: self._parallelism.get(n, 0) for n in self._parts}
        stopping = {name for name, part in self._parts.items() if part.phase == "Stopping"}
        weights = {
            name: part.completions
            for name, part in self._parts.items()
            if part.completions and name not in stopping and not self._is_finished(name)
        }
        if not weights:
            return had | dict.fromkeys(stopping, 0)
        if sum(had.values()) == total and all(map(had.get, weights)) and not any(map(had.get, stopping)):
            return had
        candidates = self._inputs.candidates
        first = sorted(weights, key=lambda name: (not had[name], not candidates[name].cluster.ready, name))
        shares = apportion_above(total, weights, dict.fromkeys(first[:total], 1))
        # A tainted cluster takes no more, but needs one pod at a time to finish at all.
        limits = {name: max(had[name], 1) for name in weights.keys() & self._problem.limits.keys()}
        excess = sum(max(0, shares[name] - limit) for name, limit in limits.items())
        extra = apportion(excess, {name: weights[name] for name in weights.keys() - limits.keys()})
        return {
            name: min(shares.get(name, 0) + extra.get(name, 0), limits.get(name, total))
            for name in self._parts
        }

    def _schedule(self) -> Schedule:
        shares = self._share_parallelism()
        general = Verdicts(self._problem, self._term, AttemptResult({}), {}, settled=True)
        own = dict.fromkeys(self._eligible, ("it fits, but the Job's completions are with other clusters",))
        own |= {name: (f"its parallelism is {shares[name]}",) for name in shares}
        reason = (UNSCHEDULABLE if self._eligible else NO_CLUSTER_FIT) if self._obstacle else SUCCESS
        return Schedule(
            clusters=tuple(TargetCluster(name=name, replicas=shares[name]) for name in sorted(shares)),
            reason=reason,
            message=self._obstacle,
            affinity_name=self._term.name,
            verdicts=ChainMap(own, general),  # type: ignore[arg-type]
        )


def record_stops(inputs: Inputs, spec: BindingSpec, found: Targets) -> BindingSpec:
    """Record when a stopping copy has no pod left."""
    if spec.job is None:
        return spec

    def with_stop(part: JobPart) -> JobPart:
        report, copy = inputs.reports.get(part.name), found.copies.get(part.name)
        if part.phase != "Stopping" or report is None or copy is None:
            return part
        is_idle = not report.digest or (copy.applied and not count(report.status, "active"))
        return replace(part, stopped_at=(part.stopped_at or inputs.now) if is_idle else None)

    return replace(spec, job=replace(spec.job, parts=tuple(map(with_stop, spec.job.parts))))
