"""Builds a CronFederatedHPA's status: its histories, its next ticks, and what stands in their way."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from navarch.api.autoscaling.cron import (
    LAST_TICK_SUCCEEDED,
    SCHEDULES_READY,
    CronFederatedHPA,
    CronFederatedHPAStatus,
    CronRule,
    ExecutionHistory,
    FailedExecution,
    SuccessfulExecution,
)
from navarch.api.conditions import Condition, clip, condition, find_condition, set_transition_times
from navarch.objects.clock import format_time
from navarch.planner.cron.schedules import ScheduleError
from navarch.planner.cron.steps import CronStep, TargetState
from navarch.planner.cron.ticks import (
    MAX_REPLICAS,
    MIN_REPLICAS,
    REPLICAS,
    Tick,
    TickResult,
    apply_ticks,
    describe_counts,
    due_by,
    first_owed,
    next_ticks,
    schedule_of,
)

INVALID_SCHEDULE = "InvalidSchedule"
_MAX_FORECASTS = 8
"""A forecast costs a pass over all rules, so only the nearest ticks get one."""


def with_results(cron: CronFederatedHPA, step: CronStep, now: datetime) -> CronFederatedHPA:
    """The object once the step's ticks are carried out and recorded."""
    results = [result for result in step.results if result.tick.owner == cron.metadata.name]
    by_rule = {result.tick.rule.name: result for result in results}
    histories = (_history(cron, rule, by_rule.get(rule.name), step, now) for rule in cron.spec.cron_rules)
    last = find_condition(cron.status.conditions, LAST_TICK_SUCCEEDED)
    if results:
        last = _outcome(results)
    elif last and last.status == "False" and cron.status.observed_generation != cron.metadata.generation:
        last = None
    status = replace(
        cron.status,
        observed_generation=cron.metadata.generation,
        execution_histories=tuple(histories),
        pending_write=None,
    )
    return replace(cron, status=_with_condition(status, LAST_TICK_SUCCEEDED, last, now))


def pending_status(
    cron: CronFederatedHPA, step: CronStep, now: datetime, error: str = ""
) -> CronFederatedHPAStatus:
    """The status that records the step's write before it is made. `error` says why it is tried again."""
    status = replace(with_results(cron, CronStep(through=now), now).status, pending_write=step.pending)
    if not error:
        return status
    retrying = condition(LAST_TICK_SUCCEEDED, False, "Retrying", error)
    return _with_condition(status, LAST_TICK_SUCCEEDED, retrying, now)


def with_readiness(
    crons: Sequence[CronFederatedHPA], target: TargetState, now: datetime
) -> list[CronFederatedHPA]:
    """All the objects of one target, each with its condition Ready."""
    upcoming = next_ticks(crons, now)
    conflicts = [] if target.obstacle else list(_conflicts(upcoming, target))

    def readiness(cron: CronFederatedHPA) -> Condition:
        name = cron.metadata.name
        if faults := list(_schedule_faults(cron, now)):
            return condition(SCHEDULES_READY, False, INVALID_SCHEDULE, "; ".join(faults))
        if not (own := [tick for tick in upcoming if tick.owner == name]):
            return condition(SCHEDULES_READY, True, "Suspended", "no rule is active")
        if target.obstacle:
            return target.obstacle
        if failing := [_failure(it, "will fail") for it in conflicts if it.tick.owner == name]:
            return condition(SCHEDULES_READY, False, "BoundsConflict", "; ".join(failing))
        if target.autoscaler and not _wakes_autoscaler(upcoming, target):
            message = (
                f"the FederatedHPA {target.autoscaler} scales the same target, and will undo each tick; "
                "make it the scaleTargetRef, and set targetMinReplicas or targetMaxReplicas"
            )
            return condition(SCHEDULES_READY, False, "AutoscalerConflict", message)
        winner = max(tick for tick in own if tick.time == own[0].time)
        return condition(SCHEDULES_READY, True, "Scheduled", describe_tick(winner))

    return [
        replace(cron, status=_with_condition(cron.status, SCHEDULES_READY, readiness(cron), now))
        for cron in crons
    ]


def describe_tick(tick: Tick) -> str:
    return f"the rule {tick.rule.name} sets {describe_counts(tick.counts)} at {format_time(tick.time)}"


def _history(
    cron: CronFederatedHPA, rule: CronRule, result: TickResult | None, step: CronStep, now: datetime
) -> ExecutionHistory:
    history, schedule = cron.history_of(rule), schedule_of(rule)
    successes, failures = history.successful_executions, history.failed_executions
    if result and result.error:
        failure = FailedExecution(
            schedule_time=result.tick.time, execution_time=now, message=clip(result.error)
        )
        failures = failure, *failures
    elif result:
        success = SuccessfulExecution(
            schedule_time=result.tick.time,
            execution_time=now,
            applied_replicas=result.applied.get(REPLICAS),
            applied_min_replicas=result.applied.get(MIN_REPLICAS),
            applied_max_replicas=result.applied.get(MAX_REPLICAS),
            superseded_by=result.superseded_by,
        )
        successes = success, *successes
    return ExecutionHistory(
        rule_name=rule.name,
        next_execution_time=schedule.after(step.through) if result else first_owed(cron, rule, now),
        observed_schedule=str(schedule),
        successful_executions=successes[: rule.successful_history_limit],
        failed_executions=failures[: rule.failed_history_limit],
    )


def _outcome(results: Sequence[TickResult]) -> Condition:
    if failures := [_failure(result, "failed") for result in results if result.error]:
        return condition(LAST_TICK_SUCCEEDED, False, "ScaleFailed", "; ".join(failures))
    last = results[-1].tick
    message = f"the rule {last.rule.name} was due at {format_time(last.time)}"
    return condition(LAST_TICK_SUCCEEDED, True, "Succeeded", message)


def _failure(result: TickResult, verb: str) -> str:
    return f"the rule {result.tick.rule.name} {verb} at {format_time(result.tick.time)}: {result.error}"


def _wakes_autoscaler(upcoming: Sequence[Tick], target: TargetState) -> bool:
    """A FederatedHPA rests at zero replicas, so rules may stop its target and start it again."""
    return any(counts.get(REPLICAS) == 0 for counts in (target.counts, *(tick.counts for tick in upcoming)))


def _schedule_faults(cron: CronFederatedHPA, now: datetime) -> Iterator[str]:
    for position, rule in enumerate(cron.spec.cron_rules):
        try:
            schedule_of(rule).after(now)
        except ScheduleError as error:
            yield f"spec.rules[{position}]: {error}"


def _conflicts(upcoming: Sequence[Tick], target: TargetState) -> Iterator[TickResult]:
    """The next ticks that will fail, even with what the ticks before them do to the other bound."""
    one_sided = [tick for tick in upcoming if len(tick.counts) == 1 and REPLICAS not in tick.counts]
    for time in sorted({tick.time for tick in one_sided})[:_MAX_FORECASTS]:
        _, results = apply_ticks(due_by(time, upcoming), target.counts)
        yield from (it for it in results if it.error and it.tick.time == time and it.tick in one_sided)


def _with_condition(
    status: CronFederatedHPAStatus, type_: str, new: Condition | None, now: datetime
) -> CronFederatedHPAStatus:
    kept = [found for found in status.conditions if found.type != type_]
    fresh = [replace(new, observed_generation=status.observed_generation)] if new else []
    ordered = sorted((*kept, *fresh), key=lambda found: found.type != SCHEDULES_READY)
    return replace(status, conditions=set_transition_times(ordered, status.conditions, now))
