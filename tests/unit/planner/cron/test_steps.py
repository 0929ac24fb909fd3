"""What CronFederatedHPAs do at a time, and what their status then says."""

from datetime import datetime

import pytest
from msgspec.structs import replace

from navarch.api.autoscaling.cron import CronFederatedHPA
from navarch.api.conditions import condition, find_condition
from navarch.api.model import load
from navarch.planner.cron.status import pending_status, with_readiness, with_results
from navarch.planner.cron.steps import TargetState, decide_step
from tests.support.cron_cases import AUTOSCALER, WORKLOAD, cron, rule

MORNING, EVENING = rule("morning", "0 8 * * *", 6), rule("evening", "0 20 * * *", 0)
TWO = TargetState(uid="a", generation=1, counts={"replicas": 2})
BOUNDS = TargetState(uid="a", generation=1, counts={"minReplicas": 2, "maxReplicas": 10})
MISSING = TargetState(obstacle=condition("Ready", False, "TargetNotFound", "it does not exist"))


def at(text):
    return datetime.fromisoformat(f"2030-01-0{text}Z")


def created(*rules, name="daily", target=WORKLOAD):
    manifest = cron(target, *rules, name=name)
    manifest["metadata"] |= {"generation": 1, "creationTimestamp": "2030-01-01T07:00:00Z"}
    return load(CronFederatedHPA, manifest)


def edited(old, *rules):
    metadata = replace(old.metadata, generation=old.metadata.generation + 1)
    return replace(old, metadata=metadata, spec=created(*rules).spec)


def run(crons, time, target=TWO):
    """The counts that are written, if any, and the objects afterwards."""
    step = decide_step(crons, target, at(time))
    done = with_readiness([with_results(found, step, at(time)) for found in crons], target, at(time))
    return step.pending.after if step.pending and step.pending.after != target.counts else None, done


def seen(*rules, **options):
    return run([created(*rules, **options)], "1T07:00")[1][0]


def successes(found):
    return {
        history.rule_name: [(it.schedule_time, it.applied_replicas, it.superseded_by) for it in executions]
        for history in found.status.execution_histories
        if (executions := history.successful_executions)
    }


def reason(found, type_="Ready"):
    return (state := find_condition(found.status.conditions, type_)) and state.reason


WRITES = {
    "nothing is due": ([seen(MORNING)], "1T07:59:59", None),
    "a tick is due": ([seen(MORNING)], "1T08:00", 6),
    "a tick after creation is owed, though no hub saw the object": ([created(MORNING)], "1T09:00", 6),
    "one before creation is not": ([created(rule(schedule="0 6 * * *", replicas=6))], "1T09:00", None),
    "the latest missed tick wins": ([seen(MORNING, EVENING)], "5T21:00", 0),
    "wherever it is listed": ([seen(MORNING, EVENING)], "5T09:00", 6),
    "and in whichever object": ([seen(MORNING, name="a"), seen(EVENING, name="b")], "5T09:00", 6),
    "at one moment the last rule wins": ([seen(MORNING, rule("also", replicas=7))], "1T08:00", 7),
    "and the last object": ([seen(rule(replicas=7), name="b"), seen(MORNING, name="a")], "1T08:00", 7),
    "a suspended rule is passed over": ([seen(MORNING, EVENING | {"suspend": True})], "5T21:00", 6),
    "a resumed rule makes up nothing": (
        [edited(seen(MORNING | {"suspend": True}), MORNING)],
        "5T09:00",
        None,
    ),
    "nor does an added one": ([edited(seen(EVENING), EVENING, MORNING)], "1T09:00", None),
    "nor one in a new zone": ([edited(seen(MORNING), MORNING | {"timeZone": "Etc/GMT-1"})], "5T09:00", None),
    "a new count keeps the owed tick": ([edited(seen(MORNING), rule(replicas=9))], "1T09:00", 9),
    "a bad rule blocks no other": ([seen(rule("bad", "0 0 30,31 2 *", 1), MORNING)], "1T08:00", 6),
    "a count that is right is not written": ([seen(rule(replicas=2))], "1T08:00", None),
}


@pytest.mark.parametrize(("crons", "time", "replicas"), WRITES.values(), ids=WRITES)
def test_what_is_written_and_that_it_is_written_once(crons, time, replicas):
    written, done = run(crons, time)
    assert written == (None if replicas is None else {"replicas": replicas})
    assert run(done, time) == (None, done)


def test_each_rule_records_only_its_latest_missed_tick():
    _, [done] = run([seen(MORNING, EVENING)], "5T09:00")
    assert successes(done) == {
        "morning": [(at("5T08:00"), 6, "")],
        "evening": [(at("4T20:00"), None, "morning")],
    }
    assert [it.next_execution_time for it in done.status.execution_histories] == [
        at("6T08:00"),
        at("5T20:00"),
    ]


def test_histories_are_newest_first_and_go_with_their_rule():
    crons = [seen(MORNING | {"successfulHistoryLimit": 2})]
    for day in "123":
        crons = run(crons, f"{day}T08:00")[1]
    assert [time for time, *_ in successes(crons[0])["morning"]] == [at("3T08:00"), at("2T08:00")]
    assert successes(run([edited(crons[0], EVENING)], "3T09:00")[1][0]) == {}


@pytest.mark.parametrize("limit", [0, 3])
def test_a_failure_shows_is_not_repeated_and_is_cleared_by_an_edit(limit):
    _, [failed] = run([seen(MORNING | {"failedHistoryLimit": limit})], "1T08:00", MISSING)
    assert len(failed.status.execution_histories[0].failed_executions) == min(limit, 1)
    assert (reason(failed), reason(failed, "LastTickSucceeded")) == ("TargetNotFound", "ScaleFailed")
    written, [later] = run([failed], "1T08:01")
    assert (written, reason(later), reason(later, "LastTickSucceeded")) == (None, "Scheduled", "ScaleFailed")
    assert reason(run([edited(later, EVENING)], "1T08:02")[1][0], "LastTickSucceeded") is None


BOUNDED = {
    "one bound": ([rule(low=5)], (5, 10), "Scheduled"),
    "a minimum above the maximum": ([rule(low=11)], None, "BoundsConflict"),
    "a maximum below the minimum": ([rule(high=1)], None, "BoundsConflict"),
    "an earlier tick makes room": (
        [rule(low=11), rule("room", "30 7 * * *", high=20)],
        (11, 20),
        "Scheduled",
    ),
    "or one at the same moment": ([rule(low=11), rule("room", high=20)], (11, 20), "Scheduled"),
    "a failing rule blocks no other": ([rule(low=30), rule("room", high=20)], (2, 20), "BoundsConflict"),
}


@pytest.mark.parametrize(("rules", "bounds", "foretold"), BOUNDED.values(), ids=BOUNDED)
def test_bounds_and_that_a_conflict_shows_before_the_tick(rules, bounds, foretold):
    _, [early] = run([created(*rules, target=AUTOSCALER)], "1T07:00", BOUNDS)
    written, [done] = run([early], "1T08:00", BOUNDS)
    assert (written and tuple(written.values()), reason(early)) == (bounds, foretold)
    assert reason(done, "LastTickSucceeded") == ("Succeeded" if foretold == "Scheduled" else "ScaleFailed")


def test_an_unusable_rule_is_named():
    [ready] = seen(MORNING, rule("bad", replicas=1, timeZone="Mars/Olympus")).status.conditions
    assert (ready.status, ready.reason) == ("False", "InvalidSchedule")
    assert ready.message == "spec.rules[1]: the hub does not know the time zone 'Mars/Olympus'"


INTERRUPTED = {
    "before the write": (("a", 1, 2), True, "Succeeded"),
    "before it, and the image was edited": (("a", 2, 2), True, "Succeeded"),
    "after it": (("a", 2, 6), False, "Succeeded"),
    "after it, and someone has scaled since": (("a", 3, 4), False, "ScaleFailed"),
    "even back to the old count": (("a", 3, 2), False, "ScaleFailed"),
    "or made the target anew": (("b", 1, 2), False, "ScaleFailed"),
}


@pytest.mark.parametrize(("found", "writes", "outcome"), INTERRUPTED.values(), ids=INTERRUPTED)
def test_a_hub_that_finds_a_pending_write(found, writes, outcome):
    due, now = seen(MORNING), at("1T08:00")
    killed = replace(due, status=pending_status(due, decide_step([due], TWO, now), now))
    target = TargetState(uid=found[0], generation=found[1], counts={"replicas": found[2]})
    written, [done] = run([killed], "1T08:05", target)
    assert (bool(written), reason(done, "LastTickSucceeded")) == (writes, outcome)
    assert run([done], "1T08:06", target) == (None, [done])
