"""A cluster with a NoSchedule taint keeps its share and takes no more."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import manifests
from tests.support.dialects import OneTemplateHub, binding_policy, subscription
from tests.support.manifests import config_map, deployment, propagation_policy
from tests.support.placing import (
    AGGREGATED,
    DYNAMIC,
    EQUAL,
    cluster,
    fleet,
    on,
    place,
    shares_of,
    spread,
    taint,
    terms,
    tolerate,
    weighted,
)
from tests.support.planning import clusters, plan_offline

CORDON = taint("NoSchedule", "navarch.io/cordoned")


def tainting(names, added=CORDON, among="ab"):
    return fleet(*(cluster(name, taints=[added] if name in names else []) for name in among))


def case(placement, current, total, expected, reason="Success", **options):
    return placement, current, total, expected, reason, options


EACH, ONLY_A = {"a": 1, "b": 1}, {"a": 2}
CASES = {
    "equal weights": case(EQUAL, EACH, 6, {"a": 1, "b": 5}),
    "a heavy weight": case(weighted(a=9, b=1), EACH, 6, {"a": 1, "b": 5}),
    "dynamic weights": case(DYNAMIC, EACH, 6, {"a": 1, "b": 5}),
    "Aggregated": case(AGGREGATED, ONLY_A, 6, {"a": 2, "b": 4}),
    "scaling down": case(EQUAL, {"a": 1, "b": 9}, 6, {"a": 1, "b": 5}),
    "scaling down may shrink it": case(EQUAL, {"a": 3, "b": 3}, 2, EACH),
    "new weights": case(weighted(a=9, b=1), {"a": 1, "b": 5}, 6, {"a": 1, "b": 5}, placement_changed=True),
    "a rebalance by weight": case(EQUAL, {"a": 1, "b": 5}, 6, {"a": 1, "b": 5}, fresh=True),
    "a rebalance by room": case(DYNAMIC, {"a": 2, "b": 4}, 6, {"a": 2, "b": 4}, fresh=True),
    "up from zero": case(EQUAL, {"a": 0, "b": 0}, 4, {"b": 4}),
    "up from zero onto one cluster": case(EQUAL | spread(cluster=(1, 1)), {"a": 0}, 4, {"b": 4}),
    "a toleration lifts the limit": case(EQUAL | tolerate(key=CORDON["key"]), EACH, 6, {"a": 3, "b": 3}),
    "the next term takes the rest": case(EQUAL | terms(one="a", two="b"), ONLY_A, 6, {"a": 2, "b": 4}),
    "also by room": case(DYNAMIC | terms(one="a", two="b"), ONLY_A, 6, {"a": 2, "b": 4}),
    "nowhere else to go": case(EQUAL | on("a"), ONLY_A, 6, ONLY_A, "Unschedulable"),
    "nowhere with a weight": case(weighted(a=1), ONLY_A, 6, ONLY_A, "Unschedulable"),
    "it is not traded for room": case(DYNAMIC | spread(cluster=(1, 1)), ONLY_A, 6, ONLY_A, "Unschedulable"),
    "a failed schedule gives it no more": case(EQUAL | on("z"), EACH, 6, {"a": 1, "b": 5}, "NoClusterFit"),
    "a duplicate follows the template": case({}, EACH, 6, {"a": 6, "b": 6}),
}


@pytest.mark.parametrize("arguments", CASES.values(), ids=CASES)
def test_a_propagation_policy(arguments):
    placement, current, total, expected, reason, options = arguments
    result = place(tainting("a"), placement, total, current, **options)
    assert (shares_of(result), result.reason) == (expected, reason)
    assert reason != "Unschedulable" or "a: its taint navarch.io/cordoned:NoSchedule" in result.message


WEIGHTS = st.dictionaries(st.sampled_from("abcd"), st.integers(1, 5)).map(lambda each: weighted(**each))


@given(
    WEIGHTS | st.sampled_from([DYNAMIC, AGGREGATED]),
    st.sampled_from([{}, spread(cluster=(1, 2)), spread(cluster=(2, 3)), terms(one="ab", two="cd")]),
    st.sets(st.sampled_from("abcd")),
    st.integers(0, 20),
    st.integers(0, 20),
    st.booleans(),
)
def test_no_tainted_cluster_grows_or_shrinks_on_the_way_up(split, rest, tainted, before, after, fresh):
    placement, candidates = split | rest, tainting(tainted, among="abcd")
    first = shares_of(place(tainting("", among="abcd"), placement, before))
    result = place(candidates, placement, after, first, fresh=fresh)
    second = shares_of(result)
    assert not result.succeeded or sum(second.values()) == after
    for name in tainted:
        assert second.get(name, 0) <= first.get(name, 0)
        assert fresh or after < before or second.get(name, 0) == first.get(name, 0)


def dividing(strategy):
    dynamic = {"type": "Dynamic", "dynamicDividing": {"strategy": strategy}}
    return {"schedulingStrategy": "Dividing"} | ({"dividingScheduling": dynamic} if strategy else {})


@pytest.mark.parametrize("strategy", ["", "Spread", "Binpack"])
@pytest.mark.parametrize("added", [CORDON, taint("NoSchedule")], ids=["a cordon", "another taint"])
def test_a_subscription(strategy, added):
    shop = deployment("team", replicas=2)
    policy = subscription(shop, weights=EACH, **dividing(strategy))
    hub = OneTemplateHub(shop, tainting("")).settle(policy)
    had = hub.replicas["a"]
    hub.template = hub.template | {"spec": shop["spec"] | {"replicas": 6}}
    hub.candidates = tainting("ab", added)
    assert hub.settle(policy).replicas == {"a": had, "b": 2 - had}
    assert hub.decision.expected.scheduled.reason == "Unschedulable"
    hub.candidates = tainting("a", added)
    assert hub.settle(policy).replicas == {"a": had, "b": 6 - had}
    assert [bool(target.notes) for target in hub.decision.expected.targets] == [True, False]


def test_a_cordon_keeps_only_a_binding_policys_new_workloads_away():
    shop, settings = deployment("team"), config_map("team")
    policy = binding_policy(shop, *"ab")
    assert OneTemplateHub(shop, tainting("a")).settle(policy).copies.keys() == {"b"}
    assert OneTemplateHub(settings, tainting("a")).settle(binding_policy(settings, "a")).copies.keys() == {
        "a"
    }
    hub = OneTemplateHub(shop, tainting("")).settle(policy)
    hub.candidates = tainting("a")
    assert hub.settle(policy).copies.keys() == {"a", "b"}


def test_a_plan_says_why_a_cordoned_cluster_gets_no_more():
    shop = deployment("team", replicas=2)
    base = [*clusters("a", "b"), shop, propagation_policy(shop, weights=EACH)]
    cordoned = manifests.cluster("a")
    cordoned["spec"] = cordoned.get("spec", {}) | {"taints": [{"key": "mine", "effect": "NoSchedule"}]}
    forecast = plan_offline(cordoned, deployment("team", replicas=6), base=base)
    assert [(each.cluster, each.replicas.after) for each in forecast.changes] == [("b", 5)]
    assert any("on a: its taint mine:NoSchedule" in warning for warning in forecast.warnings)
