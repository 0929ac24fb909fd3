"""One mistake does not take hundreds of copies away."""

import json

import pytest

from tests.support.copies import move, wait_for_condition
from tests.support.manifests import config_map, deployment, namespace_named, propagation_policy
from tests.support.waits import becomes, eventually

COUNT = 52


@pytest.fixture
def policy(hub, members, namespace):
    templates = [config_map(namespace, f"many-{n}") for n in range(COUNT)]
    policy = propagation_policy(*templates, clusters=["member2", "member3"])
    hub.create(*templates, policy)
    becomes(lambda: len(copies(members, namespace)), 2 * COUNT)
    return policy


def copies(members, namespace):
    found = (member.list(config_map(namespace)) for member in members[1:])
    return {
        each["metadata"]["uid"] for items in found for each in items if "many" in each["metadata"]["name"]
    }


def held(fleet, namespace):
    return len(json.loads(fleet.navarch("brake", "-n", namespace, "-o", "json").stdout)["removals"])


def test_a_large_move_is_held_across_a_restart_and_can_be_undone_or_released(
    fleet, hub, members, namespace, policy
):
    before, one = copies(members, namespace), config_map(namespace, "many-0")
    move(hub, policy, "member1")
    becomes(lambda: held(fleet, namespace), 2 * COUNT)
    wait_for_condition(hub, one, "RemovalHeld", "True", "member2, member3")
    eventually(
        lambda: hub.kubectl("get", "events", "-n", namespace, "--field-selector=reason=RemovalHeld").stdout
    )
    with fleet.without("hub"):
        hub.delete(one)
    becomes(lambda: len(copies(members, namespace)), 2 * COUNT - 2)
    assert held(fleet, namespace) == 2 * COUNT - 2

    move(hub, policy, "member1", "member2")
    becomes(lambda: held(fleet, namespace), COUNT - 1)
    assert fleet.navarch("brake", "release", "-n", namespace).returncode == 0
    becomes(lambda: len(copies(members, namespace)), COUNT - 1)
    assert copies(members, namespace) < before
    hub.request("DELETE", hub.collection_path(one))


def test_deleting_a_namespace_is_held_and_its_copies_can_be_kept(fleet, hub, members, namespace, policy):
    before = copies(members, namespace)
    hub.delete(namespace_named(namespace))
    becomes(lambda: held(fleet, namespace), 2 * COUNT)
    assert copies(members, namespace) == before
    assert fleet.navarch("brake", "keep", "-n", namespace, "--cluster", "member2").returncode == 0
    assert fleet.navarch("brake", "release", "-n", namespace).returncode == 0
    hub.wait_gone(namespace_named(namespace))
    assert len(copies(members, namespace)) == COUNT
    becomes(
        lambda: "navarch.io/hub" in members[1].get(namespace_named(namespace))["metadata"]["labels"], False
    )
    members[1].delete(namespace_named(namespace))


def test_ten_workloads_that_go_nowhere_new_are_held(fleet, hub, members, namespace):
    apps = [deployment(namespace, f"app-{n}", replicas=0) for n in range(10)]
    policy = propagation_policy(*apps, clusters=["member1", "member3"])
    hub.create(*apps, policy)
    becomes(lambda: len(members[2].list(apps[0])), 10)
    with fleet.without("hub"):
        move(hub, policy, "member1")
    becomes(lambda: held(fleet, namespace), 10)
    assert len(members[2].list(apps[0])) == 10
    assert fleet.navarch("brake", "release", "-n", namespace).returncode == 0
    becomes(lambda: members[2].list(apps[0]), [])


def test_the_count_of_the_last_minute_survives_a_restart(fleet, hub, members, namespace, policy):
    record = config_map("navarch-system", "navarch-brake")
    with fleet.without("hub"):
        hub.delete(record)  # What earlier tests removed.
    move(hub, policy, "member1", "member2")
    becomes(lambda: len(copies(members, namespace)), COUNT)
    with fleet.without("hub"):
        move(hub, policy, "member1")
    becomes(lambda: held(fleet, namespace), COUNT)
    with fleet.without("hub"):
        hub.delete(record)
