"""An object of which the hub has kept only the metadata is delivered whole, whatever comes to want it."""

import pytest

from tests.support.copies import existing, holders, wait_applied
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import (
    annotated,
    binding_of,
    config_map,
    deployment,
    labelled,
    propagation_policy,
    resource,
)
from tests.support.waits import becomes, stays

NOTE = {"example.com/note": "long " * 100}


def by_label(namespace, **spec):
    policy = propagation_policy(config_map(namespace), name="labelled", clusters=["member1"], **spec)
    selector = {"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"send": "yes"}}}
    policy["spec"]["resourceSelectors"] = [selector]
    return policy


def by_wildcard(config):
    policy = propagation_policy(config, clusters=["member1"])
    policy["spec"]["resourceSelectors"] = [{"apiVersion": "*", "kind": "*"}]
    return [policy]


def as_dependency(config):
    shop = deployment(config["metadata"]["namespace"], replicas=0)
    shop["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "configMap": {"name": "config"}}]
    return [shop, propagation_policy(shop, clusters=["member1"], propagateDeps=True)]


CLAIMANTS = {
    "a propagation policy": lambda config: [propagation_policy(config, clusters=["member1"])],
    "a wildcard": by_wildcard,
    "a BindingPolicy": lambda config: [binding_policy(config, "member1")],
    "a Subscription": lambda config: [subscription(config, weights={"member1": 1})],
    "a workload that uses it": as_dependency,
}


def pass_over(hub, namespace, *objects):
    """Stores the objects, and returns once the hub has seen them: one watch brings them and a later one."""
    later = config_map(namespace, "later")
    hub.create(*objects, later, propagation_policy(later, name="later", clusters=["member2"]))
    wait_applied(hub, later)


def assert_whole(member, config):
    copy = member.wait_for(config)
    assert copy["data"] == config["data"]
    assert NOTE.items() <= copy["metadata"]["annotations"].items()


@pytest.mark.parametrize("claimants", CLAIMANTS.values(), ids=CLAIMANTS)
def test_a_later_claim_delivers_it_whole(hub, members, namespace, claimants):
    pass_over(hub, namespace, config := annotated(config_map(namespace), NOTE))
    assert hub.get(binding_of(config)) is None
    with existing(hub, *claimants(config)):
        assert_whole(members[0], config)


def test_a_label_that_selects_it_delivers_it_whole(hub, members, namespace):
    pass_over(hub, namespace, by_label(namespace), config := annotated(config_map(namespace), NOTE))
    hub.patch(config, {"metadata": {"labels": {"send": "yes"}}})
    assert_whole(members[0], config)


def test_a_policy_for_many_delivers_each_whole_and_no_other(hub, members, namespace):
    sent = [labelled(annotated(config_map(namespace, f"c{n}"), NOTE), {"send": "yes"}) for n in range(20)]
    pass_over(hub, namespace, *sent, other := config_map(namespace, "other"))
    hub.create(by_label(namespace))
    for config in sent:
        assert_whole(members[0], config)
    assert holders(members, other) == []


def test_a_lazy_policy_does_not_take_the_fetch_for_an_edit(hub, members, namespace):
    pass_over(hub, namespace, config := labelled(annotated(config_map(namespace), NOTE), {"send": "yes"}))
    hub.create(by_label(namespace, activationPreference="Lazy"))
    becomes(lambda: len(hub.get(config)["metadata"]["labels"]), 2)
    stays(lambda: holders(members, config), [], seconds=0.7)
    hub.patch(config, {"data": {"greeting": "new"}})
    assert_whole(members[0], config | {"data": {"greeting": "new"}})


def test_a_group_with_a_priority_is_placed_together(hub, members, namespace):
    parts = [labelled(deployment(namespace, name, replicas=0), {"part-of": "shop"}) for name in "abc"]
    later = deployment(namespace, "later", replicas=0)
    hub.create(*parts, later, propagation_policy(later, name="later", clusters=["member2"]))
    wait_applied(hub, later)
    rank = resource("scheduling.k8s.io/v1", "PriorityClass", namespace, value=10)
    priority = {"priorityClassSource": "KubePriorityClass", "priorityClassName": namespace}
    policy = propagation_policy(*parts, schedulePriority=priority)
    policy["spec"]["placement"] = {
        "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}],
        "workloadAffinity": {"affinity": {"groupByLabelKey": "part-of"}},
    }
    with existing(hub, rank, policy):
        wait_applied(hub, *parts)
        [homes] = {tuple(holders(members, part)) for part in parts}
        assert len(homes) == 1
