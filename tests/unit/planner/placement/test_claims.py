"""Where a Subscription or a BindingPolicy puts a template."""

from dataclasses import replace

import pytest

from tests.support.dialects import OneTemplateHub, binding_policy, named, subscription
from tests.support.manifests import deployment, job
from tests.support.placing import ONE_CPU, at, cluster, fleet, taint, tolerate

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
    hub = OneTemplateHub(SHOP, fleet(a=8, b=2))
    policy = subscription(SHOP, weights=weights, **spec)
    # The capacity that a share takes is promised from then on.
    hub.settle(policy, assumed=Promised(hub))
    assert hub.replicas == expected
    assert hub.decision.expected.scheduled.status == str(sum(expected.values()) >= 5)


class Promised:
    def __init__(self, hub):
        self._hub = hub

    def get(self, name, _):
        return ONE_CPU.pods(self._hub.replicas.get(name, 0))


def test_other_feeds_go_whole_to_every_bound_cluster():
    report = job("team", parallelism=4)
    hub = OneTemplateHub(report).settle(subscription(report, weights={"a": 0, "b": 1}, **STATIC))
    assert {name: copy["spec"]["parallelism"] for name, copy in hub.copies.items()} == {"a": 4, "b": 4}


@pytest.mark.parametrize(("size", "count"), [(0, 0), (2, 2), (9, 3)])
def test_a_subgroup_has_an_exact_size(size, count):
    subscribers = [{"clusterAffinity": {}, "subGroupStrategy": {"minClusters": size}}]
    policy = subscription(SHOP, weights={}, subscribers=subscribers, schedulingBySubGroup=True)
    hub = OneTemplateHub(SHOP).settle(policy)
    assert len(hub.copies) == count
    assert all(hub.decision.expected.claim_schedules[0].verdicts[name] for name in "abc")


STAYS_LOST = tolerate(key="clusters.clusternet.io/unschedulable")
TAINTS = {
    "NoSchedule keeps what is there": (taint("NoSchedule"), {}, {"a": 5, "b": 5}),
    "NoExecute unbinds": (taint(), {}, {"b": 5}),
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
    hub = OneTemplateHub(SHOP).settle(policy)
    hub.candidates = with_taint(added)
    assert hub.settle(policy).replicas == expected


def test_the_hub_wakes_when_a_toleration_runs_out():
    hub = OneTemplateHub(SHOP, with_taint(taint(age=10))).settle(
        subscription(SHOP, weights={"a": 1}, **tolerate(30))
    )
    assert hub.decision.wake_at == at(21)


def test_a_binding_policy_knows_no_taints_and_says_why_it_passes_a_cluster_over():
    hub = OneTemplateHub(SHOP, with_taint(taint())).settle(binding_policy(SHOP, "a"))
    assert hub.decision.expected.claim_schedules[0].verdicts == {
        "a": ("it gets a whole copy",),
        "b": ("labelSelector wants name In (a); it has name=b",),
    }


def test_a_claim_that_cannot_be_evaluated_removes_nothing():
    hub = OneTemplateHub(SHOP).settle(binding_policy(SHOP, "a"))
    unsure = replace(
        hub.decision.expected.claim_schedules[0].claim, groups=(), waiting="something is unknown"
    )
    hub.actions = []
    assert set(hub.settle(claims=[unsure]).actions) == {("a", "hold")}
    assert "something is unknown" in hub.decision.expected.scheduled.message


def without(*lost):
    return fleet(*(cluster(name, taints=[LOST] if name in lost else []) for name in "abc"))


def test_a_share_that_has_moved_does_not_move_back_while_the_hub_is_cut_off():
    shop = deployment("team", replicas=6)
    policy = subscription(shop, weights=dict.fromkeys("abc", 1), **STATIC)
    hub = OneTemplateHub(shop).settle(policy)
    for lost, cut_off in (("a", False), ("ab", True), ("abc", True), ("abc", False)):
        hub.candidates = without(*lost)
        assert hub.settle(policy, cut_off=cut_off).replicas == {"a": 0, "b": 3, "c": 3}
    hub.candidates = without()
    assert hub.settle(policy).replicas == {"a": 2, "b": 2, "c": 2}


@pytest.mark.parametrize("first", "abc")
def test_a_subgroup_stays_where_it_is(first):
    subscribers = [{"clusterAffinity": {}, "subGroupStrategy": {"minClusters": 1}}]
    policy = subscription(SHOP, weights={}, subscribers=subscribers, schedulingBySubGroup=True)
    hub = OneTemplateHub(SHOP, fleet(cluster(first))).settle(policy)
    for hub.candidates in (without(), without(first)):
        assert hub.settle(policy).replicas == {first: 5}


def test_spread_grows_and_shrinks_by_largest_remainder():
    policy = subscription(SHOP, weights=dict.fromkeys("abc", 0), **dynamic("Spread"))
    hub = OneTemplateHub(SHOP, fleet(a=78, b=11, c=11))

    def scaled(replicas):
        hub.template = hub.template | {"spec": SHOP["spec"] | {"replicas": replicas}}
        return list(hub.settle(policy).replicas.values())

    assert scaled(4) == [3, 1, 0]
    assert scaled(0) == [0, 0, 0]
    assert scaled(100) == [78, 11, 11]
    assert scaled(96) == [75, 10, 11]


def test_a_whole_copy_goes_even_if_it_cannot_be_counted():
    odd = SHOP | {"spec": SHOP["spec"] | {"replicas": "many"}}
    assert OneTemplateHub(odd).settle(binding_policy(odd, "a")).replicas == {"a": "many"}


def test_a_claim_that_leaves_along_with_a_scale_down_meets_the_brake():
    hub = OneTemplateHub(SHOP).settle(binding_policy(SHOP, "a", "b", name="p"))
    hub.template = hub.template | {"spec": SHOP["spec"] | {"replicas": 1}}
    hub.settle(binding_policy(SHOP, "a", name="p"), rulings={})
    assert [(each.name, each.brake) for each in hub.binding.spec.leaving] == [("b", "Pending")]
