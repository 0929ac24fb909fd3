"""Two real hubs that share member1."""

import pytest

from tests.support.copies import cluster_patched, uid, wait_applied, wait_for_condition
from tests.support.dialects import placed_by
from tests.support.fleets import local_fleet
from tests.support.manifests import binding_of, config_map, namespace_named, propagation_policy
from tests.support.waits import becomes, stays

HAND_OVER = "navarch.io/hand-over-to"


@pytest.fixture(scope="module")
def second(tmp_path_factory, members):
    with local_fleet(tmp_path_factory.mktemp("second"), "--members", "0") as other:
        joined = other.navarch("join", "member1", "--cluster-kubeconfig", members[0].kubeconfig)
        assert joined.returncode == 0, joined.stderr
        yield other.hub
        left = other.navarch("unjoin", "member1", "--cluster-kubeconfig", members[0].kubeconfig)
        assert left.returncode == 0, left.stderr


def id_of(hub):
    return hub.get(config_map("navarch-system", "navarch-hub"))["data"]["id"]


@pytest.fixture
def contested(hub, second, namespace):
    """A ConfigMap that the first hub has delivered, and that the second would overwrite."""
    settings = config_map(namespace, data={"from": "first", "old": "field"})
    hub.create(settings, propagation_policy(settings, name="first", clusters=["member1"]))
    wait_applied(hub, settings)
    shared, rival = namespace_named(namespace), config_map(namespace, data={"from": "second"})
    second.create(shared, propagation_policy(shared, conflictResolution="Overwrite"))
    second.create(rival, propagation_policy(rival, name="second", conflictResolution="Overwrite"))
    wait_for_condition(second, rival, "FullyApplied", "False", f"belongs to hub {id_of(hub)}")
    wait_applied(second, shared)
    return rival


def test_the_first_hub_keeps_a_name_until_it_lets_go(hub, second, members, contested):
    before = members[0].get(contested)
    assert before["data"]["from"] == "first"
    second.delete(contested)
    second.wait_gone(binding_of(contested))
    assert members[0].get(contested) == before

    second.create(contested)
    wait_for_condition(second, contested, "FullyApplied", "False", "belongs to hub")
    hub.delete(contested)
    becomes(lambda: members[0].get(contested)["data"], {"from": "second"})


def test_a_copy_is_handed_over_despite_a_slip_and_the_old_hub_leaves_it_alone(
    hub, second, members, contested
):
    member, before = members[0], uid(members[0], contested)
    hub.patch(contested, {"metadata": {"annotations": {HAND_OVER: "mistyped"}}})
    wait_for_condition(second, contested, "FullyApplied", "False", "belongs to hub mistyped")
    hub.patch(contested, {"metadata": {"annotations": {HAND_OVER: id_of(second)}}})
    wait_for_condition(hub, contested, "FullyApplied", "False", id_of(second))
    member.patch(contested, {"metadata": {"labels": {"navarch.io/hub": id_of(hub)}}})
    wait_for_condition(
        hub, contested, "FullyApplied", "False", f"member1: handed over to hub {id_of(second)}"
    )
    wait_applied(second, contested)
    copy = member.get(contested)
    assert (copy["metadata"]["uid"], copy["data"]) == (before, {"from": "second"})
    assert placed_by(copy)[1].endswith("/second")
    assert len(placed_by(copy)[0]) == 1

    second.delete(contested)
    member.wait_gone(contested)
    hub.patch(contested, {"data": {"from": "first, again"}})
    stays(lambda: member.get(contested), None)


def test_a_whole_cluster_is_handed_over(hub, second, members, contested):
    member, before = members[0], uid(members[0], contested)
    back = {"metadata": {"annotations": {HAND_OVER: id_of(hub)}}}
    hub.patch(contested, {"metadata": {"annotations": {HAND_OVER: id_of(second)}}})
    wait_applied(second, contested)
    hub.patch(contested, {"metadata": {"annotations": {HAND_OVER: None}}})
    wait_for_condition(hub, contested, "FullyApplied", "False", "belongs to hub")

    with cluster_patched(second, "member1", back, {"metadata": {"annotations": None}}):
        wait_applied(hub, contested)
        second.delete(contested)
        second.wait_gone(binding_of(contested))
    assert (uid(member, contested), member.get(contested)["data"]["from"]) == (before, "first")
