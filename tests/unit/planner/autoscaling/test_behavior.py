"""What limits the count that the metrics ask for, and when a status is written."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from navarch.api.autoscaling.federated_hpa import ScaleEvent
from navarch.planner.autoscaling.behavior import Recommendation, still_counted
from navarch.planner.autoscaling.decision import without_metrics
from navarch.planner.autoscaling.status import status_after
from tests.support.placing import NOW
from tests.support.scaling import ago, autoscaler, cluster, decided, reasons, silent


def asking(replicas, current):
    return cluster("a", 50 * replicas, *[0] * (current - 1))


def rules(direction, *policies, **fields):
    listed = [{"type": type_, "value": value, "periodSeconds": 60} for type_, value in policies]
    return {direction: {"stabilizationWindowSeconds": 0, **fields} | ({"policies": listed} if listed else {})}


BOTH = ("Pods", 2), ("Percent", 50)
UP_WINDOW = rules("scaleUp", stabilizationWindowSeconds=60)
OLD = {3600: 10}
# Behavior, what was asked for and changed so many seconds ago, what is asked for now, and the result.
CASES = {
    "none: at most double": (None, OLD, {}, 50, 20, "ScaleUpLimit"),
    "none: the highest of five minutes": (None, {299: 7, 300: 9}, {}, 2, 7, "DesiredWithinRange"),
    "none: a restart waits a window": (None, {}, {}, 2, 10, "DesiredWithinRange"),
    "the defaults, up": ({}, OLD, {}, 50, 20, "ScaleUpLimit"),
    "the defaults, down": ({}, OLD, {}, 2, 2, "DesiredWithinRange"),
    "a window does not raise it": ({}, {10: 30}, {}, 2, 10, "DesiredWithinRange"),
    "the lowest of the up window": (UP_WINDOW, {59: 12, 61: 10}, {}, 15, 12, "DesiredWithinRange"),
    "an up window does not lower it": (UP_WINDOW, {59: 2}, {}, 15, 10, "DesiredWithinRange"),
    "Max, up": (rules("scaleUp", *BOTH), OLD, {}, 50, 15, "ScaleUpLimit"),
    "Min, up": (rules("scaleUp", *BOTH, selectPolicy="Min"), OLD, {}, 50, 12, "ScaleUpLimit"),
    "Max, down": (rules("scaleDown", *BOTH), OLD, {}, 1, 5, "ScaleDownLimit"),
    "Min, down": (rules("scaleDown", *BOTH, selectPolicy="Min"), OLD, {}, 1, 8, "ScaleDownLimit"),
    "Disabled": (rules("scaleDown", selectPolicy="Disabled"), OLD, {}, 1, 10, "ScaleDownLimit"),
    "a percentage allows at least one, up": (
        rules("scaleUp", ("Percent", 1)),
        OLD,
        {},
        50,
        11,
        "ScaleUpLimit",
    ),
    "and down": (rules("scaleDown", ("Percent", 1)), OLD, {}, 1, 9, "ScaleDownLimit"),
    "the period's changes count": (
        rules("scaleUp", ("Pods", 4)),
        OLD,
        {59: 3, 60: 5},
        50,
        11,
        "ScaleUpLimit",
    ),
    "a spent period lowers nothing": (rules("scaleUp", ("Pods", 4)), OLD, {5: 8}, 50, 10, "ScaleUpLimit"),
    "the maximum": (rules("scaleUp", ("Pods", 999)), OLD, {}, 200, 100, "TooManyReplicas"),
    "the minimum": (rules("scaleDown"), OLD, {}, 0, 1, "TooFewReplicas"),
}


@pytest.mark.parametrize(
    ("behavior", "asked", "changed", "wanted", "desired", "limit"), CASES.values(), ids=CASES
)
def test_from_ten_replicas(behavior, asked, changed, wanted, desired, limit):
    history = [Recommendation(ago(seconds), replicas) for seconds, replicas in asked.items()]
    events = [ScaleEvent(time=ago(seconds), change=change) for seconds, change in changed.items()]
    decision = decided(
        10, asking(wanted, 10), by=autoscaler(behavior=behavior), history=history, events=events
    )
    assert (decision.desired, reasons(decision)["ScalingLimited"]) == (desired, limit)


def test_a_window_starts_again_when_a_silent_cluster_returns():
    by, history, counts = autoscaler(behavior=rules("scaleDown", stabilizationWindowSeconds=30)), (), []
    for number, other in enumerate([*[silent("b")] * 4, *[cluster("b", 1, 1)] * 2]):
        now = NOW + timedelta(seconds=15 * number)
        decision = decided(2, cluster("a", 1, 1), other, by=by, history=history, now=now)
        history = decision.history
        counts.append(decision.desired)
    assert counts == [2, 2, 2, 2, 2, 1]


def test_changes_are_kept_for_the_longest_period():
    events = [ScaleEvent(time=ago(seconds), change=1) for seconds in (60, 59)]
    behavior = autoscaler(behavior=rules("scaleDown", ("Pods", 1))).spec.behavior
    assert still_counted(behavior, events, NOW) == (events[1],)


NO_METRICS = {
    "below the minimum": (1, [], 2, "TooFewReplicas"),
    "above the maximum": (9, [], 6, "TooManyReplicas"),
    "at zero": (0, [], 0, "ScalingDisabled"),
    "two on one target": (9, ["other"], 9, "AmbiguousSelector"),
}


@pytest.mark.parametrize(("current", "rivals", "desired", "reason"), NO_METRICS.values(), ids=NO_METRICS)
def test_what_needs_no_metrics(current, rivals, desired, reason):
    decision = without_metrics(autoscaler(minReplicas=2, maxReplicas=6).spec, current, rivals)
    assert (decision.desired, decision.conditions[-1].reason) == (desired, reason)


def status(stored, use, seconds, *others):
    now = NOW + timedelta(seconds=seconds)
    decision = decided(10, cluster("a", *[use] * 10), *others, by=stored, now=now)
    return status_after(stored, decision, now, scaled_at=None, events=())


WRITES = {
    "the same": (50, 600, (), False),
    "jitter": (54, 600, (), False),
    "a notable change, soon": (30, 59, (), False),
    "a notable change, a minute later": (30, 60, (), True),
    "a new count": (90, 1, (), True),
    "a cluster falls silent": (50, 1, [silent("b")], True),
}


@pytest.mark.parametrize(("use", "seconds", "others", "is_written"), WRITES.values(), ids=WRITES)
def test_when_a_status_is_written(use, seconds, others, is_written):
    stored = autoscaler(behavior=None)
    stored = replace(stored, status=status(stored, 50, 0))
    assert (status(stored, use, seconds, *others) is not None) == is_written


def test_a_restart_at_the_minimum_writes_nothing():
    stored, later = autoscaler(behavior=None, minReplicas=10), NOW + timedelta(hours=1)
    settled = decided(10, cluster("a", *[1] * 10), by=stored, history=[Recommendation(ago(15), 1)])
    stored = replace(stored, status=status_after(stored, settled, NOW, scaled_at=None, events=()))
    assert status(stored, 1, (later - NOW).seconds) is None
