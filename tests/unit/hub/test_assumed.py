"""Pods count as placed from the decision until their member's summary must have them."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from navarch.api.kinds.bindings import Component
from navarch.api.kinds.copies import Blockage, Cause, CopyStatus
from navarch.hub.state.assumed import AssumedCapacity
from navarch.interpreters.pods import pod_requirements
from navarch.objects.identity import Key
from navarch.planner.model.inputs import Hold
from navarch.planner.model.results import Role, Target
from tests.support.decisions import binding_for
from tests.support.manifests import deployment
from tests.support.nodes import TEAM, asking, candidate, node, summary_of

KEY, POD = Key.of(deployment(TEAM)), pod_requirements(asking())
SHOP = replace(binding_for(deployment(TEAM)).spec, replicas=5, replica_requirements=POD)
TARGETS = Target(cluster="a", replicas=3), Target(cluster="slow", replicas=2)


@pytest.fixture
def timers(monkeypatch):
    """The calls that are put off, as (seconds, call)."""
    put_off = []

    def call_later(seconds, call, *args):
        put_off.append((seconds, lambda: call(*args)))
        return put_off[-1]

    loop = SimpleNamespace(call_later=call_later)
    monkeypatch.setattr(asyncio, "get_running_loop", lambda: loop)
    return put_off


@pytest.fixture
def assumed(timers):
    slow = candidate(replace(summary_of(node("n")), lag_seconds=11))
    return AssumedCapacity(SimpleNamespace(candidates={"slow": slow}))


def counts(assumed):
    return {name: sum(pods.values()) for name, pods in assumed.by_cluster.items()}


def started(**replicas):
    return [
        CopyStatus(cluster_name=c, health="Unhealthy", status={"replicas": n}) for c, n in replicas.items()
    ]


@pytest.mark.parametrize("heard_by", ["status", "decision"])
def test_started_replicas_count_for_as_long_as_their_summary_may_lag(assumed, timers, heard_by):
    assumed.assume(KEY, SHOP, TARGETS, ())
    if heard_by == "status":
        assumed.observe(KEY, TARGETS, started(a=2, slow=2))
    else:
        assumed.assume(KEY, SHOP, TARGETS, started(a=2, slow=2))
    assert counts(assumed) == {"a": 3, "slow": 2}
    assert [seconds for seconds, _ in timers[1:]] == [1.5, 11]
    for _, call in timers[1:]:
        call()
    assert counts(assumed) == {"a": 1}
    assumed.forget(KEY)
    assert assumed.by_cluster == {}


def test_a_share_that_shrinks_is_freed_at_once(assumed, timers):
    assumed.assume(KEY, SHOP, TARGETS, ())
    assumed.assume(KEY, SHOP, [Target(cluster="a", replicas=1)], started(a=0))
    assert (counts(assumed), timers[1:]) == ({"a": 1}, [])


def test_replicas_that_never_start_stop_counting_for_good_and_further_ones_count(
    assumed, timers, monkeypatch
):
    def sweep_after(seconds):
        now = time.monotonic()
        monkeypatch.setattr(time, "monotonic", lambda: now + seconds)
        timers.pop()[1]()
        assumed.assume(KEY, SHOP, TARGETS, ())
        return counts(assumed)

    assumed.assume(KEY, SHOP, TARGETS, ())
    assert sweep_after(200) == {"a": 3, "slow": 2}
    assert (sweep_after(200), timers) == ({}, [])
    assumed.assume(KEY, SHOP, [Target(cluster="a", replicas=4)], ())
    assert counts(assumed) == {"a": 1}


RESIZED = {
    "larger, and not yet sent": ("500m", {"status": {"replicas": 3, "updatedReplicas": 3}}, 3),
    "larger, and partly replaced": (
        "500m",
        {"applied": True, "status": {"replicas": 4, "updatedReplicas": 1}},
        2,
    ),
    "smaller": (2, {"status": {"replicas": 3}}, 0),
}


@pytest.mark.parametrize(("old_cpu", "copy", "expected"), RESIZED.values(), ids=RESIZED)
def test_running_replicas_that_grow_count_until_they_are_replaced(assumed, old_cpu, copy, expected):
    before = Component(name="replica", replicas=1, replica_requirements=pod_requirements(asking(old_cpu)))
    spec = replace(SHOP, previous_components=(before,))
    assumed.assume(KEY, spec, TARGETS, [CopyStatus(cluster_name="a", health="Unhealthy", **copy)])
    assert counts(assumed).get("a", 0) == expected


STUCK = {
    "over a quota": {"applied": True, "blockage": Blockage(over_quota=True)},
    "refused": {"applied_message": "forbidden"},
}


@pytest.mark.parametrize("copy", STUCK.values(), ids=STUCK)
def test_a_stuck_copy_takes_no_room(assumed, copy):
    assumed.assume(KEY, SHOP, TARGETS, [CopyStatus(cluster_name="a", health="Unhealthy", **copy)])
    assert counts(assumed) == {"slow": 2}


SETS = {
    "not reported": ({}, {"health": "Unknown"}, 3),
    "no pods yet": ({}, {"health": "Unhealthy", "applied": True}, 3),
    "pods that fail": (
        {},
        {"health": "Unhealthy", "applied": True, "causes": (Cause(reason="E", pods=1),)},
        0,
    ),
    "healthy": ({}, {"health": "Healthy", "applied": True}, 0),
    "healthy before an edit": ({}, {"health": "Healthy"}, 3),
    "held": ({"hold": Hold("Unschedulable", "")}, {"health": "Healthy"}, 0),
    "finished": ({}, {"health": "Unhealthy", "finished": True}, 0),
    "leaving": ({"role": Role.LEAVING}, {"health": "Unknown"}, 0),
}


@pytest.mark.parametrize(("target", "copy", "expected"), SETS.values(), ids=SETS)
def test_components_count_until_their_pods_exist(assumed, target, copy, expected):
    parts = tuple(
        Component(name=name, replicas=n, replica_requirements=POD) for name, n in (("x", 1), ("y", 2))
    )
    spec = replace(SHOP, replicas=None, replica_requirements=None, components=parts)
    assumed.assume(KEY, spec, [Target(cluster="a", **target)], [CopyStatus(cluster_name="a", **copy)])
    assert counts(assumed).get("a", 0) == expected
