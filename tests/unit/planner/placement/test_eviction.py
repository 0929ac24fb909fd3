import pytest

from navarch.api.kinds.bindings import BindingSpec, EvictionTask, ObjectReference
from navarch.api.kinds.copies import CopyStatus
from navarch.api.model import dump, load
from navarch.planner.placement.eviction import cut_off, finish_evictions, is_unreachable, start_evictions
from navarch.planner.removal.moves import has_nowhere_to_go, unready_replacements
from tests.support.placing import (
    EQUAL,
    NOW,
    at,
    cluster,
    fleet,
    on,
    place,
    shares_of,
    spread,
    taint,
    targets,
    terms,
    tolerate,
)

CLEAN = fleet(a=9, b=9)
TAINTED = fleet(cluster("a", taints=[taint(age=30)]), b=9)
ONE = spread(cluster=(1, 1))


def copy(name, health="Healthy", since=None, **fields):
    unhealthy_since = None if since is None else at(-since)
    fields = {"applied": True} | fields
    return {name: CopyStatus(cluster_name=name, health=health, unhealthy_since=unhealthy_since, **fields)}


def task(name="a", reason="TaintUntolerated", **fields):
    return EvictionTask(
        from_cluster=name, reason=reason, producer="", replicas=2, creation_timestamp=NOW, **fields
    )


def on_health(seconds=60, **fields):
    return {"application": {"decisionConditions": {"tolerationSeconds": seconds}, **fields}}


def start(clusters, placement, shares, copies=None, failover=None, tasks=(), replicas=2, lost=False):
    spec = {
        "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "clusters": [dump(each) for each in targets(shares)],
        "gracefulEvictionTasks": [dump(each) for each in tasks],
        "placement": placement,
        "replicas": replicas,
        "failover": failover,
    }
    return start_evictions(load(BindingSpec, spec), copies or {}, clusters, cut_off=lost, now=NOW)


A, B, BOTH = {"a": 2}, {"b": 2}, {"a": 2, "b": 2}
SICK = copy("a", "Unhealthy", since=61)
FAILED = task(reason="ApplicationFailure")
STARTS = {
    "an untolerated taint evicts": (start(TAINTED, {}, BOTH), B, "a", None),
    "NoSchedule does not": (start(fleet(cluster("a", taints=[taint("NoSchedule")])), {}, A), A, "", None),
    "tolerated for ever": (start(TAINTED, tolerate(), A), A, "", None),
    "tolerated for now": (start(TAINTED, tolerate(45), A), A, "", at(16)),
    "a rounded start cuts no toleration short": (start(TAINTED, tolerate(30), A), A, "", at(1)),
    "tolerated no longer": (start(TAINTED, tolerate(29), A), {}, "a", None),
    "tolerated past the calendar": (start(TAINTED, tolerate(2**63 - 1), A), A, "", at(100 * 365 * 86400)),
    "nothing while cut off": (start(TAINTED, ONE, A, SICK, on_health(), lost=True), A, "", None),
    "a finished Job stays": (start(TAINTED, {}, A, copy("a", finished=True)), A, "", None),
    "unhealthy for long enough": (start(CLEAN, ONE, A, SICK, on_health()), {}, "a", None),
    "not unhealthy for long enough": (start(CLEAN, ONE, A, SICK, on_health(70)), A, "", at(10)),
    "nor a spell of ill health": (start(CLEAN, ONE, A, SICK, on_health(61)), A, "", at(1)),
    "a new copy gets time to start": (
        start(CLEAN, ONE, A, copy("a", "Unhealthy", 0), on_health(0)),
        A,
        "",
        at(6),
    ),
    "old news evicts nothing": (
        start(CLEAN, ONE, A, copy("a", "Unhealthy", 99, stale=True), on_health()),
        A,
        "",
        None,
    ),
    "without failover, health is no cause": (start(CLEAN, ONE, A, SICK), A, "", None),
    "two causes make one task": (start(TAINTED, ONE, A, SICK, on_health()), {}, "a", None),
    "a copy that would only be made again stays": (start(CLEAN, {}, BOTH, SICK, on_health()), BOTH, "", None),
    "when all are unhealthy, all go": (
        start(CLEAN, {}, BOTH, SICK | copy("b", "Unhealthy", 61), on_health()),
        {},
        "ab",
        None,
    ),
    "the task lasts as long as the taint": (start(TAINTED, on("a"), {}, tasks=[task()]), {}, "a", None),
    "untainted with no replacement": (start(CLEAN, on("a"), {}, tasks=[task()]), A, "", None),
    "untainted with replicas unplaced": (start(CLEAN, EQUAL, B, tasks=[task()], replicas=4), BOTH, "", None),
    "untainted and still wanted": (start(CLEAN, {}, B, tasks=[task()]), BOTH, "", None),
    "untainted and the only one allowed": (start(CLEAN, EQUAL | on("a"), B, tasks=[task()]), BOTH, "", None),
    "untainted but replaced": (start(CLEAN, ONE, B, tasks=[task()]), B, "a", None),
    "untainted but its share has moved": (start(CLEAN, EQUAL, B, tasks=[task()]), B, "a", None),
    "untainted but in another term": (start(CLEAN, terms(now="b", was="a"), B, tasks=[task()]), B, "a", None),
    "healthy again with no replacement": (
        start(CLEAN, ONE, {}, copy("a"), on_health(), [FAILED]),
        A,
        "",
        None,
    ),
    "two bad clusters do not take turns": (
        start(CLEAN, ONE, B, SICK | copy("b", "Unhealthy", 61), on_health(), [FAILED]),
        {},
        "ab",
        None,
    ),
    "the first to recover brings the rest back": (
        start(CLEAN, {}, {}, SICK | copy("b"), on_health(), [FAILED, task("b", "ApplicationFailure")]),
        BOTH,
        "",
        None,
    ),
    "a task ends with its cluster": (start(fleet(b=9), ONE, B, tasks=[task()]), B, "", None),
}


@pytest.mark.parametrize(("result", "shares", "evicted", "wake_at"), STARTS.values(), ids=STARTS)
def test_start_evictions(result, shares, evicted, wake_at):
    assert shares_of(result) == shares
    assert [each.from_cluster for each in result.tasks] == list(evicted)
    assert result.wake_at == wake_at


def test_a_task_records_its_terms():
    (direct,) = start(TAINTED, {}, A, failover={"cluster": {"purgeMode": "Directly"}}).tasks
    assert (direct.reason, direct.purge_mode, direct.replicas) == ("TaintUntolerated", "Directly", 2)
    (never,) = start(CLEAN, ONE, A, SICK, on_health(purgeMode="Never")).tasks
    assert (never.reason, never.suppress_deletion) == ("ApplicationFailure", True)
    (graceful,) = start(CLEAN, ONE, A, SICK, on_health(gracePeriodSeconds=9)).tasks
    assert (graceful.grace_period_seconds, graceful.creation_timestamp) == (9, NOW)


def finish(pending, copies, placement=None, lost=False):
    result = place(CLEAN, placement or on("b"), 2, B)
    spec = BindingSpec(
        resource=ObjectReference(api_version="apps/v1", kind="Deployment", name="web"),
        clusters=result.clusters,
        unscheduled=not result.succeeded,
        replacements=("b",),
    )
    states = copy("b", "Unknown", applied=False) | copies
    waiting = ["a"] if has_nowhere_to_go(spec) or unready_replacements(spec, states, copies) else []
    return finish_evictions([pending], waiting, cut_off=lost, now=at(1000))


FINISHES = {
    "a healthy replacement": (finish(task(), copy("b")), False, None),
    "no word yet": (finish(task(), {}), True, None),
    "an unhealthy replacement": (finish(task(), copy("b", "Unhealthy")), True, None),
    "healthy on its old share": (finish(task(), copy("b", applied=False)), True, None),
    "healthy when last heard of": (finish(task(), copy("b", stale=True)), True, None),
    "scheduling failed": (finish(task(), copy("b"), on("z")), True, None),
    "within the grace period": (finish(task(grace_period_seconds=1000), {}), True, at(1001)),
    "after the grace period": (finish(task(grace_period_seconds=999), {}), False, None),
    "cut off": (finish(task(grace_period_seconds=1), copy("b"), lost=True), True, None),
    "Directly waits for the removal": (finish(task(purge_mode="Immediately"), copy("b")), True, None),
    "Never": (finish(task(purge_mode="Never", suppress_deletion=True), copy("b")), True, None),
    "Never, let go": (finish(task(purge_mode="Never", suppress_deletion=False), {}), False, None),
}


@pytest.mark.parametrize(("result", "stays", "wake_at"), FINISHES.values(), ids=FINISHES)
def test_finish_evictions(result, stays, wake_at):
    assert (bool(result[0]), result[1]) == (stays, wake_at)


UP, SILENT = ("True", "ClusterReady"), ("Unknown", "ClusterStatusUnknown")
REFUSING, AILING = ("False", "ClusterNotReachable"), ("False", "ClusterNotReady")
FLEETS = {
    "no clusters": ([], False),
    "exactly half": ([UP, SILENT], False),
    "more than half": ([UP, SILENT, REFUSING], True),
    "a cluster that answers is in reach": ([UP, AILING, REFUSING], False),
}


@pytest.mark.parametrize(("states", "expected"), FLEETS.values(), ids=FLEETS)
def test_cut_off(states, expected):
    conditions = [{"type": "Ready", "status": status, "reason": reason} for status, reason in states]
    lost = sum(is_unreachable(cluster("a", conditions=[each]).status) for each in conditions)
    assert cut_off(lost, len(conditions)) == expected
