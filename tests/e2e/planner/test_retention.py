"""Bound claims outlive their placement, on members that the hub pushes to and behind an agent."""

import json

import pytest

from tests.support.copies import holders, move, uid, wait_for_condition
from tests.support.disks import volume
from tests.support.manifests import binding_of, custom_resource_definition, propagation_policy, resource
from tests.support.planning import actions, plan
from tests.support.stateful import database, stateful_set, volume_claim
from tests.support.waits import becomes, eventually


@pytest.fixture
def disks(members, namespace):
    """A storage class for which each member has two volumes."""
    volumes = [volume(f"{namespace}-{n}") for n in range(2)]
    for manifest in volumes:
        manifest["spec"]["storageClassName"] = namespace
    for member in members:
        member.create(*volumes)
    yield namespace
    for member in members:
        member.delete(*volumes)


def retained(fleet, namespace):
    listed = json.loads(fleet.navarch("retained", "-n", namespace, "-o", "json").stdout)["retained"]
    return {(each["cluster"], each["name"]): each["claims"] for each in listed}


def retaining(hub, template):
    return [each["name"] for each in hub.get(binding_of(template))["spec"].get("retained", ())]


def test_a_claim_is_retained_returns_to_service_and_goes_on_request(fleet, hub, members, namespace, disks):
    claim, db = volume_claim(namespace, storageClassName=disks), database(namespace)
    policy = propagation_policy(db, clusters=["member1", "member3"], propagateDeps=True)
    hub.create(claim, db, policy)
    becomes(lambda: (hub.get(claim)["status"]["phase"], hub.get(db)["status"]["readyReplicas"]), ("Bound", 2))
    before = [uid(members[n], claim) for n in (0, 2)]

    moved = propagation_policy(db, name=policy["metadata"]["name"], clusters=["member2"], propagateDeps=True)
    planned = plan(hub, moved)
    assert actions(planned.retained) == {("member1", "retain", "data"), ("member3", "retain", "data")}
    assert [each.note for each in planned.changes if (each.action, each.name) == ("create", "db")] == [
        "it starts on an empty volume (data); the data stays on member1, member3"
    ]
    move(hub, policy, "member2")
    wait_for_condition(hub, claim, "Retained", "True", "member1, member3: it is retained")
    assert "member1 (retained)" in fleet.navarch("status", "-n", namespace).stdout
    assert "retained with its data" in fleet.navarch("explain", "pvc/data", "-n", namespace).stdout

    move(hub, policy, "member1", "member3")
    becomes(lambda: retaining(hub, claim), ["member2"])
    hub.delete(db)
    becomes(lambda: retaining(hub, claim), ["member1", "member2", "member3"])
    assert [uid(members[n], claim) for n in (0, 2)] == before

    remove = ("retained", "remove", "pvc/data", "-n", namespace, "--cluster", "member3")
    assert "--yes" in fleet.navarch(*remove, stdin="").stderr
    assert fleet.navarch(*remove, "--yes").returncode == 0
    becomes(lambda: holders(members, claim), ["member1", "member2"])
    becomes(lambda: hub.get(claim)["status"]["phase"], "Bound")
    hub.delete(claim)
    becomes(lambda: holders(members, claim), [])


def test_a_claim_that_was_never_bound_leaves(hub, members, namespace):
    claim = volume_claim(namespace, storageClassName="none")
    policy = propagation_policy(claim, clusters=["member1", "member3"])
    hub.create(claim, policy)
    becomes(lambda: holders(members, claim), ["member1", "member3"])
    move(hub, policy, "member2")
    becomes(lambda: holders(members, claim), ["member2"])


def test_a_stateful_set_that_moves_leaves_its_claims(fleet, hub, members, namespace, disks):
    store = stateful_set(namespace, storage_class=disks, whenDeleted="Delete", whenScaled="Delete")
    claim, policy = (
        volume_claim(namespace, "data-store-0"),
        propagation_policy(store, clusters=["member1", "member3"]),
    )
    hub.create(store, policy)
    becomes(lambda: hub.get(store)["status"]["readyReplicas"], 2)
    eventually(lambda: members[0].get(claim)["metadata"]["ownerReferences"])
    before = uid(members[0], claim)

    move(hub, policy, "member2")
    becomes(lambda: retaining(hub, store), ["member1", "member3"])
    assert holders(members, store) == ["member2"]
    assert retained(fleet, namespace) == {
        (name, "store"): ["data-store-0"] for name in ("member1", "member3")
    }
    assert not members[2].get(claim)["metadata"].keys() & {"ownerReferences", "deletionTimestamp"}

    move(hub, policy, "member1")
    becomes(lambda: retaining(hub, store), ["member2", "member3"])
    assert uid(members[0], claim) == before
    assert (
        fleet.navarch(
            "retained", "remove", "sts/store", "-n", namespace, "--cluster=member2", "-y"
        ).returncode
        == 0
    )
    becomes(lambda: holders(members, claim), ["member1", "member3"])
    hub.delete(store)
    becomes(lambda: holders(members, claim), [])


def test_a_custom_resource_that_moves_leaves_the_claims_that_it_owns(fleet, hub, members, namespace, disks):
    crd = custom_resource_definition(f"{namespace}.example.com", "Database")
    db = resource(f"{namespace}.example.com/v1", "Database", "db", namespace)
    hub.create(crd, everywhere := propagation_policy(crd))
    wait_for_condition(hub, crd, "FullyApplied", "True")
    hub.create(db, policy := propagation_policy(db, clusters=["member1", "member3"]))
    claim = volume_claim(namespace, storageClassName=disks)
    for member in members[0], members[2]:
        owner = {"apiVersion": db["apiVersion"], "kind": "Database", "name": "db", "uid": uid(member, db)}
        member.create(claim | {"metadata": claim["metadata"] | {"ownerReferences": [owner]}})
    becomes(lambda: [members[n].get(claim)["status"]["phase"] for n in (0, 2)], ["Bound"] * 2)

    move(hub, policy, "member2")
    becomes(lambda: retaining(hub, db), ["member1", "member3"])
    assert retained(fleet, namespace) == {(name, "db"): ["data"] for name in ("member1", "member3")}
    assert not members[2].get(claim)["metadata"].keys() & {"ownerReferences", "deletionTimestamp"}
    hub.delete(db)
    becomes(lambda: holders(members, claim), [])
    hub.delete(crd, everywhere)
