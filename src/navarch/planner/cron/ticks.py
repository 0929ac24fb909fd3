"""Works out which ticks are due for one target, and what they make of its counts together."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from navarch.api.autoscaling.cron import CronFederatedHPA, CronRule
from navarch.planner.cron.schedules import CronSchedule, ScheduleError

Counts: TypeAlias = Mapping[str, int]
"""A template's `replicas`, or a FederatedHPA's `minReplicas` and `maxReplicas`."""

REPLICAS, MIN_REPLICAS, MAX_REPLICAS = "replicas", "minReplicas", "maxReplicas"


@dataclass(frozen=True, order=True)
class Tick:
    """One rule at one time. Ticks sort in the order in which they apply, so that the last wins."""

    time: datetime
    owner: str
    """The name of the CronFederatedHPA."""
    position: int
    rule: CronRule = field(compare=False)

    @property
    def counts(self) -> Counts:
        return counts_of(self.rule)


@dataclass(frozen=True)
class TickResult:
    """What became of a tick."""

    tick: Tick
    applied: Counts = field(default_factory=dict)
    superseded_by: str = ""
    error: str = ""


def schedule_of(rule: CronRule) -> CronSchedule:
    return CronSchedule(rule.schedule, rule.time_zone)


def counts_of(rule: CronRule) -> Counts:
    given = {
        REPLICAS: rule.target_replicas,
        MIN_REPLICAS: rule.target_min_replicas,
        MAX_REPLICAS: rule.target_max_replicas,
    }
    return {name: count for name, count in given.items() if count is not None}


def describe_counts(counts: Counts) -> str:
    return " and ".join(f"{name} to {count}" for name, count in counts.items())


def first_owed(cron: CronFederatedHPA, rule: CronRule, now: datetime) -> datetime | None:
    """The rule's first tick that has not been carried out. None if it is suspended or cannot be used.

    A rule that was added, resumed or given another schedule starts from now, and so makes up nothing.
    """
    history, schedule, metadata = cron.history_of(rule), schedule_of(rule), cron.metadata
    if rule.suspend:
        return None
    is_unseen = metadata.generation == 1 and not cron.status.execution_histories
    with suppress(ScheduleError):
        fresh = schedule.after((is_unseen and metadata.creation_timestamp) or now)
        return (history.observed_schedule == str(schedule) and history.next_execution_time) or fresh
    return None


def next_ticks(crons: Iterable[CronFederatedHPA], now: datetime) -> list[Tick]:
    """Each rule's first tick that has not been carried out."""
    return sorted(
        Tick(time, cron.metadata.name, position, rule)
        for cron in crons
        for position, rule in enumerate(cron.spec.cron_rules)
        if (time := first_owed(cron, rule, now))
    )


def due_by(moment: datetime, upcoming: Iterable[Tick]) -> list[Tick]:
    """Of each rule's ticks up to the moment only the latest, since the others would leave no trace."""
    return sorted(
        Tick(schedule_of(tick.rule).latest(tick.time, moment), tick.owner, tick.position, tick.rule)
        for tick in upcoming
        if tick.time <= moment
    )


def apply_ticks(ticks: Sequence[Tick], before: Counts) -> tuple[Counts, list[TickResult]]:
    """The counts after all the ticks. They are written at once, so no member sees an earlier tick's."""
    setters = {name: tick for tick in ticks for name in tick.counts}
    errors: dict[Tick, str] = {}
    if _conflict(_counts_after(setters, before)):
        setters = {}
        for tick in ticks:
            with_it = setters | dict.fromkeys(tick.counts, tick)
            errors[tick] = _conflict(_counts_after(with_it, before))
            setters = setters if errors[tick] else with_it
    results = [
        TickResult(tick, error=errors[tick]) if errors.get(tick) else _success(tick, setters)
        for tick in ticks
    ]
    return _counts_after(setters, before), results


def _counts_after(setters: Mapping[str, Tick], before: Counts) -> Counts:
    return {**before, **{name: tick.counts[name] for name, tick in setters.items()}}


def _conflict(counts: Counts) -> str:
    if MAX_REPLICAS in counts and counts.get(MIN_REPLICAS, 0) > counts[MAX_REPLICAS]:
        return f"minReplicas, {counts[MIN_REPLICAS]}, would be above maxReplicas, {counts[MAX_REPLICAS]}"
    return ""


def _success(tick: Tick, setters: Mapping[str, Tick]) -> TickResult:
    applied = {name: count for name, count in tick.counts.items() if setters[name] == tick}
    if (last := max(setters[name] for name in tick.counts)) == tick:
        return TickResult(tick, applied)
    winner = last.rule.name if last.owner == tick.owner else f"{last.rule.name} of {last.owner}"
    return TickResult(tick, applied, superseded_by=winner)
