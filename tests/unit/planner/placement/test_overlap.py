"""Several claims on one template."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dialects import OneTemplateHub, binding_policy, placed_by, subscription
from tests.support.manifests import annotated, deployment, propagation_policy

SHOP = deployment("team", replicas=6)
HAND_OVER = "navarch.io/hand-over-to"


def divided(name, **weights):
    return subscription(SHOP, weights=weights, name=name, schedulingStrategy="Dividing")


def karmada(**spec):
    return propagation_policy(SHOP, name="own", **spec)


def disagreements(hub):
    return {each.cluster: each.disagreement for each in hub.decision.expected.targets if each.disagreement}


@st.composite
def policies(draw):
    name = draw(st.sampled_from("pqrs"))
    weights = draw(st.dictionaries(st.sampled_from("abc"), st.integers(0, 3)))
    if draw(st.booleans()):
        return binding_policy(SHOP, *weights, name=f"b{name}", createOnly=draw(st.booleans()))
    strategy = draw(st.sampled_from(["Replication", "Dividing"]))
    return subscription(SHOP, weights=weights, name=f"s{name}", schedulingStrategy=strategy)


@given(st.lists(policies() | st.integers(0, 7), max_size=10), st.randoms(use_true_random=False))
def test_copies_depend_only_on_the_policies_that_are_left(steps, random):
    hub, left = OneTemplateHub(SHOP), {}
    for step in steps:
        if isinstance(step, dict):
            left[step["metadata"]["name"]] = step
        elif left:
            del left[list(left)[step % len(left)]]
        before, hub.actions = set(hub.copies), []
        hub.settle(*left.values())
        assert not before & hub.copies.keys() & {name for name, action in hub.actions if action != "apply"}
    afresh = OneTemplateHub(SHOP).settle(*random.sample(list(left.values()), len(left)))
    assert hub.copies == afresh.copies
    assert (hub.binding and hub.binding.spec) == (afresh.binding and afresh.binding.spec)

    alone = {f"uid-{name}": OneTemplateHub(SHOP).settle(policy).replicas for name, policy in left.items()}
    assert hub.copies.keys() == {cluster for counts in alone.values() for cluster in counts}
    for cluster, copy in hub.copies.items():
        wanting = {uid: counts[cluster] for uid, counts in alone.items() if cluster in counts}
        assert placed_by(copy)[0] == wanting.keys()
        assert copy["spec"]["replicas"] == max(wanting.values())


def test_a_copy_names_just_its_own_clusters_policies_across_dialects():
    hub = OneTemplateHub(SHOP).settle(karmada(clusters="ab"), binding_policy(SHOP, *"bc", name="extra"))
    assert {name: placed_by(copy) for name, copy in hub.copies.items()} == {
        "a": ({"uid-own"}, "PropagationPolicy/team/own"),
        "b": ({"uid-own", "uid-extra"}, "BindingPolicy/extra,PropagationPolicy/team/own"),
        "c": ({"uid-extra"}, "BindingPolicy/extra"),
    }
    assert "propagationpolicy.karmada.io/name" not in hub.copies["c"]["metadata"]["annotations"]


def test_a_policy_that_came_with_a_permanent_id_is_still_named_by_its_uid():
    policy = karmada(clusters="a")
    policy["metadata"]["labels"] = {"propagationpolicy.karmada.io/permanent-id": "from-karmada"}
    assert placed_by(OneTemplateHub(SHOP).settle(policy).copies["a"])[0] == {"uid-own"}


def test_deleting_a_karmada_policy_holds_the_copies_that_nothing_else_wants():
    extra = binding_policy(SHOP, *"bc", name="extra")
    hub = OneTemplateHub(SHOP).settle(karmada(clusters="ab"), extra).settle(extra)
    assert {name: each.action for name, each in hub.decision.intents.items()} == {
        "a": "hold",
        "b": "apply",
        "c": "apply",
    }
    assert placed_by(hub.copies["b"])[1] == "BindingPolicy/extra"
    assert hub.settle().copies.keys() == {"a", "b"}


def test_dependencies_follow_only_the_policy_that_asks_for_them():
    shop = deployment("team")
    shop["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": "registry"}]
    hub = OneTemplateHub(shop).settle(karmada(clusters="ab", propagateDeps=True), binding_policy(shop, *"bc"))
    assert hub.copies.keys() == {"a", "b", "c"}
    assert [(use.name, use.clusters) for use in hub.binding.spec.dependencies if use.propagate] == [
        ("registry", ("a", "b"))
    ]


def test_the_larger_count_wins_and_is_reported():
    hub = OneTemplateHub(SHOP).settle(karmada(weights={"a": 2, "b": 1}), divided("split", a=1, b=2))
    assert hub.replicas == {"a": 4, "b": 4}
    assert (
        "PropagationPolicy/team/own asks for 2, Subscription/team/split asks for 4" in disagreements(hub)["b"]
    )


def test_claims_that_agree_report_nothing():
    hub = OneTemplateHub(SHOP).settle(
        karmada(clusters="ab"), binding_policy(SHOP, *"ab"), divided("all", a=1)
    )
    assert disagreements(hub) == {}


RECREATE = {"navarch.io/on-immutable-change": "recreate"}
CAREFUL = {
    "createOnly": (karmada(clusters="ab"), {"createOnly": True}, "create_only", [False, True, True]),
    "no adoption": (
        karmada(clusters="ab", conflictResolution="Overwrite"),
        {},
        "adopt",
        [True, False, False],
    ),
    "no re-creation": (annotated(karmada(clusters="ab"), RECREATE), {}, "recreate", [True, False, False]),
    "no repair": (
        annotated(karmada(clusters="ab"), {"navarch.io/drift": "report"}),
        {},
        "drift",
        ["report", "report", "repair"],
    ),
}


@pytest.mark.parametrize(("own", "clause", "option", "expected"), CAREFUL.values(), ids=CAREFUL)
def test_the_careful_option_wins_where_claims_meet(own, clause, option, expected):
    hub = OneTemplateHub(SHOP).settle(own, binding_policy(SHOP, *"bc", **clause))
    assert [getattr(hub.decision.intents[name].handling, option) for name in "abc"] == expected
    assert disagreements(hub).keys() == {"b"}


def test_suspension_and_preservation_reach_only_their_own_policys_clusters():
    own = karmada(clusters="ab", suspension={"dispatching": True}, preserveResourcesOnDeletion=True)
    hub = OneTemplateHub(SHOP).settle(own, binding_policy(SHOP, *"bc"))
    assert [hub.decision.intents[name].action for name in "abc"] == ["hold", "hold", "apply"]
    hub.actions = []
    assert sorted(hub.settle(template=None).actions) == [("a", "release"), ("b", "release"), ("c", "remove")]


def test_an_edit_leaves_the_digest_of_a_create_only_copy_alone():
    policy = binding_policy(SHOP, "a", createOnly=True)
    hubs = [OneTemplateHub(deployment("team", image=image)).settle(policy) for image in ("shop:1", "shop:2")]
    assert hubs[0].decision.intents["a"].digest == hubs[1].decision.intents["a"].digest


HEIRS = {
    "another hub": ("next", "release", "next"),
    "this hub": ("hub", "apply", ""),
    "no id": ("Next!", "hold", ""),
}


@pytest.mark.parametrize(("value", "action", "new_hub_id"), HEIRS.values(), ids=HEIRS)
def test_handing_over(value, action, new_hub_id):
    hub = OneTemplateHub(annotated(SHOP, {HAND_OVER: value})).settle(binding_policy(SHOP, "a"))
    assert (hub.decision.intents["a"].action, hub.decision.intents["a"].new_hub_id) == (action, new_hub_id)
    assert (("a", "remove") in hub.settle().actions) == (action == "apply")
