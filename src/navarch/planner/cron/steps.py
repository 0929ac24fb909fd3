"""Decides the next step for one target and all the CronFederatedHPAs that name it.

A tick changes two objects: the target, and the status that says it has run. So the write is recorded first.
A hub that finds such a record compares it with the target, and writes only if the last hub surely did not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from navarch.api.autoscaling.cron import CronFederatedHPA, PendingWrite
from navarch.api.conditions import Condition
from navarch.planner.cron.ticks import Counts, Tick, TickResult, apply_ticks, due_by, next_ticks

_OVERTAKEN = "the tick was interrupted, and the target has been changed since, so it is not run again"


@dataclass(frozen=True, kw_only=True)
class TargetState:
    """The object that the rules scale, as it was read."""

    uid: str = ""
    generation: int = 0
    counts: Counts = field(default_factory=dict)
    obstacle: Condition | None = None
    """The condition Ready, if the target cannot be scaled."""
    autoscaler: str = ""
    """The name of a FederatedHPA that scales the target too."""


@dataclass(frozen=True, kw_only=True)
class CronStep:
    """What to do now: record `pending`, write its counts if they differ, and then record the results."""

    through: datetime
    """The results cover every tick up to this time."""
    results: Sequence[TickResult] = ()
    pending: PendingWrite | None = None
    holder: str = ""
    """The CronFederatedHPA that has the pending write. Its results are recorded last, which clears that."""

    def failed(self, error: str) -> "CronStep":
        """The step, had its write been refused."""
        return replace(self, results=_failed([result.tick for result in self.results], error), pending=None)


def decide_step(
    crons: Sequence[CronFederatedHPA], target: TargetState, now: datetime, *, was_refused: bool = False
) -> CronStep:
    """`was_refused` says that the caller itself saw the pending write fail with a conflict."""
    upcoming = next_ticks(crons, now)
    records = {cron.metadata.name: found for cron in crons if (found := cron.status.pending_write)}
    holder = max(records, key=lambda name: records[name].time, default="")
    if holder and not was_refused and _may_have_landed(record := records[holder], target):
        ticks = due_by(record.time, upcoming)
        has_landed = record.before == record.after or (target.uid, target.counts) == (
            record.uid,
            record.after,
        )
        results = apply_ticks(ticks, record.before)[1] if has_landed else _failed(ticks, _OVERTAKEN)
        return CronStep(through=record.time, results=results, holder=holder)
    ticks = due_by(now, upcoming)
    if target.obstacle:
        return CronStep(through=now, results=_failed(ticks, target.obstacle.message), holder=holder)
    after, results = apply_ticks(ticks, target.counts)
    if after == target.counts and len({tick.owner for tick in ticks}) <= 1:  # One write records it all.
        return CronStep(through=now, results=results, holder=holder)
    pending = PendingWrite(
        time=now, uid=target.uid, generation=target.generation, before=dict(target.counts), after=dict(after)
    )
    return CronStep(through=now, results=results, pending=pending, holder=holder or ticks[-1].owner)


def _may_have_landed(record: PendingWrite, target: TargetState) -> bool:
    """A write that has landed and been undone leaves the same counts, but takes two generations."""
    is_unchanged = (target.uid, target.counts) == (record.uid, record.before)
    return record.before == record.after or not is_unchanged or target.generation > record.generation + 1


def _failed(ticks: Sequence[Tick], error: str) -> list[TickResult]:
    return [TickResult(tick, error=error) for tick in ticks]
