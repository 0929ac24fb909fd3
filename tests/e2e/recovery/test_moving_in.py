"""Copies with Karmada's marks, on members that run pods. The whole move is in test_restore.py."""

import pytest

from tests.support import karmada
from tests.support.copies import existing, image, set_image, uid, wait_applied, wait_for_condition
from tests.support.manifests import (
    binding_of,
    config_map,
    deployment,
    job,
    labelled,
    pod,
    propagation_policy,
    resource,
    secret,
    service,
)
from tests.support.waits import becomes, eventually

ACCOUNTS = {0: ("karmada-member1", "karmada-cluster"), 2: ("karmada-agent-sa", "karmada-system")}


def running_pods(member, namespace):
    pods = member.list(pod(namespace))
    return {each["metadata"]["uid"] for each in pods if each["status"]["phase"] == "Running"}


def has_settled(member, workload):
    found = member.get(workload)
    return found["status"]["observedGeneration"] == found["metadata"]["generation"]


@pytest.mark.parametrize("index", ACCOUNTS, ids=["Push", "Pull"])
def test_copies_are_adopted_in_place_once_karmada_has_lost_its_rights(hub, members, namespace, index):
    member, shop = members[index], deployment(namespace, replicas=2)
    store = deployment(namespace, "store") | {"kind": "StatefulSet"}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    templates = [
        shop,
        store,
        service(namespace, type="NodePort"),
        job(namespace, suspend=True),
        secret(namespace),
        resource("v1", "PersistentVolumeClaim", "data", namespace, spec=claim),
    ]
    karmada.deliver(member, *templates)
    becomes(lambda: len(running_pods(member, namespace)), 3)
    pods, before = running_pods(member, namespace), [member.get(each) for each in templates]

    with existing(member, rights := karmada.rights_of(*ACCOUNTS[index])):
        hub.create(*templates, propagation_policy(*templates, clusters=[member.name]))
        wait_for_condition(hub, shop, "FullyApplied", "False", rights["metadata"]["name"])
        assert "navarch.io/hub" not in member.get(shop)["metadata"]["labels"]
    wait_applied(hub, *templates)

    for old in before:
        new = member.get(old)
        assert new["metadata"]["uid"] == old["metadata"]["uid"]
        assert (new.get("spec"), new.get("data")) == (old.get("spec"), old.get("data"))
        assert "navarch.io/hub" in new["metadata"]["labels"]
        assert karmada.marks_left(new) == set()
    eventually(lambda: has_settled(member, shop) and has_settled(member, store))
    assert running_pods(member, namespace) == pods

    set_image(hub, shop, "shop:2")
    becomes(lambda: image(member, shop), "shop:2")
    hub.delete(shop)
    member.wait_gone(shop)


def test_what_karmada_wrote_follows_the_template_and_what_the_member_added_stays(hub, members, namespace):
    member = members[0]
    old = karmada.deliver(member, labelled(config_map(namespace, data={"a": "1", "b": "2"}), {"old": "yes"}))
    member.patch(old, {"metadata": {"labels": {"local": "yes"}}, "data": {"local": "3"}})
    settings = config_map(namespace, data={"a": "1"})
    hub.create(settings, propagation_policy(settings, clusters=["member1"]))
    wait_applied(hub, settings)
    copy = member.get(settings)
    assert (copy["metadata"]["uid"], copy["data"]) == (old["metadata"]["uid"], {"a": "1", "local": "3"})
    assert {"old", "local"} & copy["metadata"]["labels"].keys() == {"local"}


def test_a_copy_that_was_never_adopted_is_not_deleted_with_the_template(hub, members, namespace):
    member, settings = members[0], config_map(namespace)
    before = karmada.deliver(member, settings)
    with existing(member, karmada.rights_of("karmada-member1")):
        # Overwrite adopts anything else at once.
        hub.create(
            settings, propagation_policy(settings, clusters=["member1"], conflictResolution="Overwrite")
        )
        wait_for_condition(hub, settings, "FullyApplied", "False", "is Karmada's")
        hub.delete(settings)
        hub.wait_gone(binding_of(settings))
    assert member.get(settings) == before


def test_the_hub_does_not_fight_a_karmada_that_still_writes(hub, members, namespace):
    member, settings = members[0], config_map(namespace)
    before = karmada.deliver(member, settings)["metadata"]["uid"]
    hub.create(settings, propagation_policy(settings, clusters=["member1"]))
    wait_applied(hub, settings)

    theirs = karmada.as_karmada_sends(config_map(namespace, data={"greeting": "from Karmada"}), "member1")
    member.patch(settings, theirs)
    wait_for_condition(hub, settings, "FullyApplied", "False", "Karmada has written to the copy")
    assert member.get(settings)["data"] == theirs["data"]

    member.patch(settings, {"metadata": {"labels": {"navarch.io/hub": None}}})
    becomes(lambda: member.get(settings)["data"], settings["data"])
    assert (uid(member, settings), karmada.marks_left(member.get(settings))) == (before, set())


def test_a_policy_that_comes_with_karmadas_finalizer_can_be_deleted(hub, namespace):
    policy = propagation_policy(config_map(namespace))
    policy["metadata"]["finalizers"] = ["karmada.io/propagation-policy-controller"]
    hub.create(policy)
    hub.delete(policy)
    hub.wait_gone(policy)
