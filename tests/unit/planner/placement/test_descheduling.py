"""Replicas that cannot start move to a cluster with room, and stay there."""

from dataclasses import replace as amend
from datetime import timedelta
from itertools import pairwise

import pytest
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.conditions import find_condition
from navarch.api.kinds.copies import Blockage
from navarch.api.model import dump
from navarch.hub.controllers.status.story import of_decision
from navarch.objects.identity import Key
from navarch.views.objects import object_row
from tests.support.manifests import job, labelled, propagation_policy
from tests.support.model_hub import ModelHub, member
from tests.support.placing import AGGREGATED, DYNAMIC, EQUAL, NOW, fleet, on, spread, terms
from tests.support.tenancy import sized

SHOP = sized("team", replicas=8)
KEY = Key.of(SHOP)


class Hub(ModelHub):
    """A member runs no more than `starts` says, whatever its room. `details` go into its blockage."""

    def __init__(self, template=SHOP, placement=DYNAMIC, *, rooms=None, wait=120, **spec):
        self.starts, self.details, self.wait, self.events = {}, {}, wait, []
        super().__init__()
        self.candidates = fleet(*(member(n, room=room) for n, room in (rooms or {"a": 50, "b": 50}).items()))
        self.apply(template, propagation_policy(template, name="p", placement=placement, **spec))

    def block(self, details=None, **starts):
        self.starts, self.details = starts, details or {}
        return self.settle()

    @property
    def spec(self):
        return next(iter(self.bindings.values())).spec

    @property
    def phases(self):
        return {wait.name: wait.phase for wait in self.spec.blocked}

    def _inputs(self, key):
        return amend(super()._inputs(key), deschedule_after=self.wait)

    def _decide(self, key):
        inputs = self._inputs(key)
        super()._decide(key)
        if binding := self.decisions[key].binding:
            told = of_decision(inputs, self.decisions[key], binding, None)
            self.events += [(it.reason, it.message) for it in told if it.reason.startswith("Deschedule")]

    def _sync(self, name, intent):
        report = super()._sync(name, intent)
        if (copy := self.copies.get((name, intent.key))) is None:
            return report
        wanted = copy["spec"].get("replicas", copy["spec"].get("parallelism"))
        running = min(wanted, self.starts.get(name, wanted))
        status = {"replicas": wanted, "updatedReplicas": wanted, "readyReplicas": running} | report.status
        report = replace(report, wanted=wanted, status=status)
        if running == wanted:
            return report
        counts = {"running": running, "pinned": running, "unschedulable": wanted - running}
        return replace(report, health="Unhealthy", blockage=Blockage(**counts | self.details))


def scaled(replicas):
    return sized("team", replicas=replicas)


QUOTA = {"unschedulable": 0, "over_quota": True}
SUSPENDED = {
    "a": {"dispatchingOnClusters": {"clusterNames": ["a"]}},
    "b": {"dispatchingOnClusters": {"clusterNames": ["b"]}},
}


@pytest.mark.parametrize(
    ("starts", "details", "expected", "phases"),
    [
        pytest.param(1, {}, {"a": 1, "b": 7}, {}, id="unschedulable"),
        pytest.param(0, {}, {"b": 8}, {}, id="none starts"),
        pytest.param(2, QUOTA, {"a": 2, "b": 6}, {}, id="a quota"),
        pytest.param(1, {"unschedulable": 1}, {"a": 3, "b": 5}, {"a": "Waiting"}, id="some are only slow"),
        pytest.param(3, {"running": 4, "pinned": 4}, {"a": 4, "b": 4}, {}, id="only surge pods"),
        pytest.param(1, {"pinned": 3}, {"a": 3, "b": 5}, {"a": "Pinned"}, id="a later ordinal runs"),
        pytest.param(1, {"immovable": True}, {"a": 4, "b": 4}, {"a": "Pinned"}, id="a shared claim"),
    ],
)
def test_only_replicas_that_cannot_start_move(starts, details, expected, phases):
    hub = Hub().block(details, a=starts)
    assert (hub.replicas(SHOP), hub.phases) == (expected, phases)


def test_they_wait_first_and_a_restart_keeps_the_time():
    hub = Hub(wait=600).block(a=1)
    (wait,) = hub.spec.blocked
    assert hub.decisions[KEY].wake_at == wait.due == hub.now - timedelta(minutes=4) + timedelta(seconds=601)
    found = find_condition(hub.binding(SHOP).status.conditions, "ReplicasBlocked")
    assert found.message.startswith("a: 3 of its replicas cannot start (1 run), since no node")
    assert f"ReplicasBlocked=True: {found.message}" in object_row(dump(hub.binding(SHOP))).problems
    assert (hub.restart().spec.blocked, hub.replicas(SHOP)) == ((wait,), {"a": 4, "b": 4})
    assert hub.restart().replicas(SHOP) == {"a": 1, "b": 7}
    assert hub.events == [
        (
            "DescheduleBindingSucceed",
            "moved 3 of the 4 replicas on a to other clusters, since no node fits them",
        )
    ]


def test_a_new_node_begins_the_wait_again_and_may_end_it():
    hub = Hub(wait=300).block(a=1).block(a=2)
    assert hub.replicas(SHOP) == {"a": 4, "b": 4}
    assert (hub.block().spec.blocked, hub.spec.ceilings, hub.events) == ((), (), [])


def test_no_more_move_than_there_is_room_for():
    hub = Hub().join("b", room=0).block(a=0)
    assert (hub.replicas(SHOP), hub.phases) == ({"a": 4, "b": 4}, {"a": "NoRoom"})
    assert [reason for reason, _ in hub.events] == ["DescheduleBindingFailed"]
    assert hub.scheduled(SHOP).status == "True"
    hub.candidates |= fleet(member("c", room=3))
    hub._decide(KEY)
    assert {target.name: target.replicas for target in hub.spec.clusters} == {"a": 1, "b": 4, "c": 3}
    assert [(wait.name, wait.replicas) for wait in hub.spec.blocked] == [("a", 1)]


@pytest.mark.parametrize("placement", [DYNAMIC, AGGREGATED], ids=["dynamic", "aggregated"])
def test_they_do_not_bounce_back(placement):
    hub = Hub(placement=placement, rooms={"a": 1000, "b": 100}).block(a=1)
    assert hub.block().restart().apply(scaled(20)).replicas(SHOP) == {"a": 1, "b": 19}
    assert "gets more than 1 only if no other" in hub.decisions[KEY].verdicts["a"][-1]


def test_a_ceiling_gives_way_by_what_the_others_lack():
    hub = Hub().block(a=1).block().join("b", room=5)
    assert hub.apply(scaled(15)).replicas(SHOP) == {"a": 3, "b": 12}


def test_a_rebalance_or_other_pods_end_the_ceiling():
    hub = Hub().block(a=1).block()
    assert hub.apply(sized("team", replicas=8, cpu="2")).spec.ceilings == ()
    hub = Hub().block(a=1).block()
    hub.bindings[KEY] = replace(hub.bindings[KEY], spec=replace(hub.spec, reschedule_triggered_at=NOW))
    assert (hub.settle().spec.ceilings, hub.replicas(SHOP)) == ((), {"a": 4, "b": 4})


def test_a_rebalance_does_not_wait_for_blocked_replicas():
    hub = Hub(wait=3600).block(a=1)
    hub.bindings[KEY] = replace(hub.bindings[KEY], spec=replace(hub.spec, reschedule_triggered_at=NOW))
    assert hub.settle().replicas(SHOP) == {"b": 8}
    assert hub.apply(scaled(16)).replicas(SHOP).get("a", 0) <= 1


def test_replicas_with_nowhere_else_to_go_try_a_ceiling_again_after_a_back_off():
    hub = Hub().block(a=1).block(b=0)
    assert (hub.replicas(SHOP), hub.phases) == ({"a": 1, "b": 7}, {"b": "NoRoom"})
    assert hub.decisions[KEY].wake_at == hub.spec.ceilings[0].retry_at
    assert hub.settle().replicas(SHOP) == {"a": 8}


def test_the_back_off_doubles_when_they_fail_there_again():
    hub, spans = Hub(), {}
    for _ in range(15):
        for ceiling in hub.block(a=1, b=4).spec.ceilings:
            if ceiling.name == "a":
                spans.setdefault(ceiling.retries, ceiling.retry_at)
    gaps = [later - earlier for earlier, later in pairwise(spans.values())]
    assert list(spans)[:3] == [0, 1, 2]
    assert timedelta(minutes=16) <= gaps[0] < gaps[1]


@pytest.mark.parametrize(
    "bound", [terms(first="ab", second="c"), spread(cluster=(1, 2))], ids=["terms", "spread"]
)
def test_a_ceiling_gives_way_before_a_running_replica_moves(bound):
    hub = Hub(placement=DYNAMIC | bound).block(a=1).block().join("b", room=0).join("c")
    assert hub.apply(scaled(9)).replicas(SHOP) == {"a": 2, "b": 7}


def test_no_cluster_takes_replicas_while_its_own_are_blocked():
    hub = Hub(scaled(9), rooms={"a": 50, "b": 50, "c": 50}).block(a=1, b=2)
    assert hub.replicas(SHOP) == {"a": 1, "b": 2, "c": 6}
    hub = Hub().block(a=1, b=2)
    assert (hub.replicas(SHOP), hub.phases) == ({"a": 4, "b": 4}, {"a": "NoRoom", "b": "NoRoom"})


def test_a_bound_on_clusters_moves_no_replica_that_runs():
    hub = Hub(placement=DYNAMIC | spread(cluster=(1, 1)), rooms={"a": 100, "b": 50}).block(a=1)
    assert (hub.replicas(SHOP), hub.phases) == ({"a": 8}, {"a": "NoRoom"})
    assert hub.block(a=0).settle().replicas(SHOP) == {"b": 8}


def test_a_rolling_copy_shrinks_only_once_the_replacement_is_healthy():
    hub = Hub()
    hub.broken.add(("b", "shop"))
    hub.statuses["a", "shop"] = {"updatedReplicas": 2}
    assert hub.block(a=3).replicas(SHOP) == {"a": 4, "b": 5}
    assert hub.heal().replicas(SHOP) == {"a": 3, "b": 5}


@pytest.mark.parametrize(("suspended", "phase"), [("a", "Paused"), ("b", "NoRoom")])
def test_a_suspended_cluster_neither_gives_nor_takes(suspended, phase):
    hub = Hub().apply(propagation_policy(SHOP, name="p", placement=DYNAMIC, suspension=SUSPENDED[suspended]))
    assert (hub.block(a=1).phases, hub.replicas(SHOP)) == ({"a": phase}, {"a": 4, "b": 4})


@pytest.mark.parametrize(
    ("template", "placement"),
    [
        pytest.param(SHOP, EQUAL, id="static weights"),
        pytest.param(SHOP, on("a", "b"), id="duplicated"),
        pytest.param(labelled(SHOP, {marks.RETAIN_REPLICAS: "true"}), DYNAMIC, id="the member's replicas"),
    ],
)
def test_other_workloads_stay(template, placement):
    hub = Hub(template, placement)
    before = hub.spec
    assert hub.block(a=1).spec == before


def test_a_jobs_part_moves_only_whole():
    report = job("team", parallelism=4, completions=8)
    hub = Hub(report, AGGREGATED, rooms={"a": 50}).join("b").block(a=1)
    assert (hub.holders(report), hub.phases) == ("a", {"a": "Pinned"})
    hub.block(a=0).settle()
    assert [(part.name, part.completions) for part in hub.spec.job.parts] == [("b", 8)]
    assert hub.holders(report) == "b"
