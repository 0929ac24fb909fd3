"""What happens when someone changes a copy on a member."""

import pytest

from tests.support.copies import condition, image, set_image, uid, wait_applied, wait_for_condition
from tests.support.manifests import (
    annotated,
    binding_of,
    config_map,
    deployment,
    labelled,
    override_policy,
    propagation_policy,
    service,
)
from tests.support.waits import becomes, eventually, stays

CONTAINER = "/spec/template/spec/containers/0"
EDITS = {
    "a changed value": [{"op": "replace", "path": f"{CONTAINER}/image", "value": "other:1"}],
    "a removed field": [{"op": "remove", "path": f"{CONTAINER}/env"}],
    "a longer atomic list": [{"op": "add", "path": f"{CONTAINER}/args/-", "value": "--debug"}],
    "a reordered list": [{"op": "replace", "path": f"{CONTAINER}/args", "value": ["-b", "-a"]}],
    "a renamed container": [{"op": "replace", "path": f"{CONTAINER}/name", "value": "renamed"}],
    "the other arm of a one-of": [
        {
            "op": "replace",
            "path": f"{CONTAINER}/env/0",
            "value": {"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        }
    ],
    "stripped marks": [
        {"op": "remove", "path": "/metadata/labels"},
        {"op": "replace", "path": "/spec/replicas", "value": 3},
    ],
}


@pytest.fixture
def member(members):
    return members[2]


def deliver(hub, member, template, **policy):
    hub.create(template, propagation_policy(template, clusters=[member.name], **policy))
    wait_applied(hub, template)
    return member.get(template)


def test_every_kind_of_edit_is_undone_in_place(hub, member, namespace):
    shop = deployment(namespace, replicas=0)
    shop["spec"]["template"]["spec"]["containers"][0] |= {
        "args": ["-a", "-b"],
        "env": [{"name": "MODE", "value": "live"}],
    }
    original = deliver(hub, member, shop)
    for name, edit in EDITS.items():
        assert member.patch(shop, edit)["spec"] != original["spec"], name
        becomes(lambda name=name: (name, member.get(shop)["spec"]), (name, original["spec"]))
    assert member.get(shop)["metadata"]["labels"] == original["metadata"]["labels"]
    assert uid(member, shop) == original["metadata"]["uid"]


def test_a_copy_that_keeps_being_deleted_is_reported_and_comes_back(hub, member, namespace):
    settings = config_map(namespace)
    deliver(hub, member, settings)
    for _ in range(7):
        member.wait_for(settings)
        member.delete(settings)
    wait_for_condition(hub, settings, "FullyApplied", "False", "keeps deleting the copy")
    member.wait_for(settings)
    hub.patch(settings, {"data": {"greeting": "edited"}})
    wait_applied(hub, settings)


@pytest.mark.parametrize("number", [0, 2], ids=["Push", "Pull"])
def test_a_preserved_copy_is_repaired_but_not_once_its_template_is_deleted(hub, members, namespace, number):
    member, templates = members[number], [config_map(namespace, f"config-{n}") for n in range(5)]
    hub.create(
        *templates, propagation_policy(*templates, clusters=[member.name], preserveResourcesOnDeletion=True)
    )
    wait_applied(hub, *templates)
    member.delete(templates[0])
    member.wait_for(templates[0])
    for template in templates:
        hub.delete(template)
        member.delete(template)
    for template in templates:
        hub.wait_gone(binding_of(template))
    assert [member.get(template) for template in templates] == [None] * 5


def test_a_changed_service_port_is_put_back(hub, member, namespace):
    front = service(namespace)
    original = deliver(hub, member, front)
    member.patch(front, [{"op": "replace", "path": "/spec/ports/0/port", "value": 81}])
    becomes(lambda: member.get(front)["spec"], original["spec"])


def test_an_added_container_is_reported_and_added_metadata_is_not(hub, member, namespace):
    shop = deployment(namespace, replicas=0)
    deliver(hub, member, shop)
    notes = {"metadata": {"labels": {"site": "edge"}, "annotations": {"note": "local"}}}
    member.patch(shop, notes | {"spec": {"template": notes}})
    member.patch(shop, [{"op": "add", "path": CONTAINER, "value": {"name": "sidecar", "image": "side:1"}}])
    wait_for_condition(hub, shop, "Drifted", "True")
    assert condition(hub, shop, "Drifted")["message"] == f"member3: {CONTAINER} (sidecar) added"
    set_image(hub, shop, "shop:2")

    def containers():
        return {c["name"]: c["image"] for c in member.get(shop)["spec"]["template"]["spec"]["containers"]}

    becomes(containers, {"sidecar": "side:1", "main": "shop:2"})
    assert member.get(shop)["metadata"]["labels"]["site"] == "edge"


@pytest.mark.parametrize("mode", ["report", "ignore"])
def test_local_changes_can_be_left_until_the_next_hub_edit(hub, member, namespace, mode):
    template = config_map(namespace, data={"greeting": "hello", "dropped": "soon"})
    policy = annotated(propagation_policy(template, clusters=[member.name]), {"navarch.io/drift": mode})
    hub.create(template, policy)
    member.wait_for(template)
    member.patch(template, {"data": {"greeting": "local"}})
    if mode == "report":
        wait_for_condition(hub, template, "Drifted", "True", "member3: /data/greeting")
    stays(lambda: member.get(template)["data"]["greeting"], "local", seconds=0.7)
    member.patch(template, {"data": {"dropped": "local"}})
    hub.patch(template, {"data": {"more": "yes", "dropped": None}})
    becomes(lambda: member.get(template)["data"], {"greeting": "hello", "more": "yes"})
    first = uid(member, template)
    member.delete(template)
    eventually(lambda: member.get(template)["metadata"]["uid"] != first)


@pytest.mark.parametrize(
    "mark",
    [
        lambda shop: annotated(shop, {"navarch.io/member-owned-fields": "/spec/replicas, /spec/paused"}),
        lambda shop: labelled(shop, {"resourcetemplate.karmada.io/retain-replicas": "true"}),
    ],
    ids=["annotation", "retain-replicas"],
)
def test_member_owned_fields_are_set_once(hub, member, namespace, mark):
    shop = mark(deployment(namespace, replicas=2))
    assert deliver(hub, member, shop)["spec"]["replicas"] == 2
    member.patch(shop, {"spec": {"replicas": 0}}, "scale")
    hub.patch(shop, {"spec": {"replicas": 3}})
    set_image(hub, shop, "shop:2")
    becomes(lambda: image(member, shop), "shop:2")
    assert member.get(shop)["spec"]["replicas"] == 0


def test_a_value_that_the_member_normalises_is_no_drift(hub, member, namespace):
    shop = annotated(deployment(namespace, replicas=0), {"navarch.io/drift": "report"})
    cpu = {"path": f"{CONTAINER}/resources", "operator": "add", "value": {"requests": {"cpu": "0.5"}}}
    hub.create(override_policy(shop, plaintext=[cpu]))
    copy = deliver(hub, member, shop)
    assert copy["spec"]["template"]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "500m"}}
    member.patch(shop, {"spec": {"minReadySeconds": 5}})
    wait_for_condition(hub, shop, "Drifted", "True")
    assert condition(hub, shop, "Drifted")["message"] == "member3: /spec/minReadySeconds added"


def test_a_mistyped_annotation_holds_the_template_and_says_so(hub, member, namespace):
    template = annotated(config_map(namespace), {"navarch.io/drift": "repare"})
    hub.create(template, propagation_policy(template))
    wait_for_condition(hub, template, "Scheduled", "False", "navarch.io/drift is 'repare'")
    assert member.get(template) is None
