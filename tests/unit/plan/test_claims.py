"""Where a Subscription or a BindingPolicy puts a template."""

from dataclasses import replace

import pytest

from tests.support.dialects import Rehearsal, binding_policy, named, subscription
from tests.support.manifests import deployment, job
from tests.support.placing import at, cluster, fleet, taint, tolerate

SHOP = deployment("team", replicas=5)
SHOP["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "1"}}
STATIC = {"schedulingStrategy": "Dividing"}
LOST = taint("NoSchedule", "cluster.karmada.io/unreachable")


def dynamic(strategy):
    return STATIC | {"dividingScheduling": {"type": "Dynamic", "dynamicDividing": {"strategy": strategy}}}


def with_taint(one):
    return fleet(cluster("a", taints=[one]), b=100)


SUMMED = [{"clusterAffinity": named("a", "b"), "weight": 1}, {"clusterAffinity": named("b"), "weight": 3}]
SPLITS = {
    "replication ignores weights": ({"a": 1, "b": 2}, {}, {"a": 5, "b": 5}),
    "leftovers go to the heaviest": ({"a": 1, "b": 2}, STATIC, {"a": 1, "b": 4}),
    "a zero share still binds": ({"a": 0, "b": 2}, STATIC, {"a": 0, "b": 5}),
    "with no weight nothing is divided": ({"a": 0, "b": 0}, STATIC, {"a": 5, "b": 5}),
    "weights add up": ({}, STATIC | {"subscribers": SUMMED}, {"a": 1, "b": 4}),
    "spread follows room": ({"a": 0, "b": 0}, dynamic("Spread"), {"a": 4, "b": 1}),
    "binpack fills one": ({"a": 0, "b": 0}, dynamic("Binpack"), {"a": 5, "b": 0}),
    "what has no room stays unplaced": ({"b": 0}, dynamic("Spread"), {"b": 2}),
}


@pytest.mark.parametrize(("weights", "spec", "expected"), SPLITS.values(), ids=SPLITS)
def test_splits(weights, spec, expected):
    hub = Rehearsal(SHOP, fleet(a=8, b=2))
    policy = subscription(SHOP, weights=weights, **spec)
    # The capacity that a share takes is promised from then on.
    hub.settle(policy, promised=Promised(hub))
    assert hub.replicas == expected
    assert hub.decision.outlook.scheduled.status == str(sum(expected.values()) >= 5)


class Promised:
    def __init__(self, hub):
        self._hub = hub

    def get(self, name, _):
        return {"cpu": 1000 * self._hub.replicas.get(name, 0)}


def test_other_feeds_go_whole_to_every_bound_cluster():
    report = job("team", parallelism=4)
    hub = Rehearsal(report).settle(subscription(report, weights={"a": 0, "b": 1}, **STATIC))
    assert {name: copy["spec"]["parallelism"] for name, copy in hub.copies.items()} == {"a": 4, "b": 4}


@pytest.mark.parametrize(("size", "count"), [(0, 0), (2, 2), (9, 3)])
def test_a_subgroup_has_an_exact_size(size, count):
    subscribers = [{"clusterAffinity": {}, "subGroupStrategy": {"minClusters": size}}]
    policy = subscription(SHOP, weights={}, subscribers=subscribers, schedulingBySubGroup=True)
    hub = Rehearsal(SHOP).settle(policy)
    assert len(hub.copies) == count
    assert all(hub.decision.outlook.allotments[0].verdicts[name] for name in "abc")


STAYS_LOST = tolerate(key="clusters.clusternet.io/unschedulable")
TAINTS = {
    "NoSchedule unbinds": (taint("NoSchedule"), {}, {"b": 5}),
    "a tolerated taint does not": (taint(), tolerate(), {"a": 5, "b": 5}),
    "a toleration runs out": (taint(age=60), tolerate(30), {"b": 5}),
    "a cordon keeps what is there": (taint("NoSchedule", "navarch.io/cordoned"), {}, {"a": 5, "b": 5}),
    "a lost cluster keeps its copy": (LOST, {}, {"a": 5, "b": 5}),
    "but not its share": (LOST, STATIC, {"a": 0, "b": 5}),
    "unless that is tolerated": (LOST, STATIC | STAYS_LOST, {"a": 3, "b": 2}),
}


@pytest.mark.parametrize(("added", "spec", "expected"), TAINTS.values(), ids=TAINTS)
def test_a_taint_on_a_bound_cluster(added, spec, expected):
    policy = subscription(SHOP, weights={"a": 1, "b": 1}, **spec)
    hub = Rehearsal(SHOP).settle(policy)
    hub.candidates = with_taint(added)
    assert hub.settle(policy).replicas == expected


def test_the_hub_wakes_when_a_toleration_runs_out():
    hub = Rehearsal(SHOP, with_taint(taint(age=10))).settle(
        subscription(SHOP, weights={"a": 1}, **tolerate(30))
    )
    assert hub.decision.wake_at == at(20)


def test_a_binding_policy_knows_no_taints_and_says_why_it_passes_a_cluster_over():
    hub = Rehearsal(SHOP, with_taint(taint())).settle(binding_policy(SHOP, "a"))
    assert hub.decision.outlook.allotments[0].verdicts == {
        "a": ("it gets a whole copy",),
        "b": ("labelSelector wants name In (a); it has name=b",),
    }


def test_a_claim_that_cannot_be_evaluated_removes_nothing():
    hub = Rehearsal(SHOP).settle(binding_policy(SHOP, "a"))
    unsure = replace(hub.decision.outlook.allotments[0].claim, groups=(), waiting="something is unknown")
    hub.actions = []
    assert set(hub.settle(claims=[unsure]).actions) == {("a", "hold")}
    assert "something is unknown" in hub.decision.outlook.scheduled.message
