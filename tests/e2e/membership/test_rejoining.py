"""A member that is unjoined and joins again, with workloads and data that have moved meanwhile."""

import pytest

from tests.support.copies import move, shares
from tests.support.disks import volume
from tests.support.fleets import local_fleet
from tests.support.manifests import binding_of, deployment, propagation_policy
from tests.support.stateful import stateful_set, volume_claim
from tests.support.waits import becomes


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with local_fleet(tmp_path_factory.mktemp("rejoining"), "--members=2") as started:
        yield started


def test_it_gives_up_the_replicas_that_moved_and_retains_its_data_again(fleet):
    hub, members = fleet.hub, fleet.members
    shop, claim = deployment("default", replicas=4), volume_claim("default", storageClassName="disks")
    store = stateful_set("default", storage_class="disks", whenDeleted="Delete")
    stored = propagation_policy(claim, store, clusters=["member1"])
    for member in members:
        member.create(volume("one"), volume("two"))
    hub.create(shop, claim, store, stored, propagation_policy(shop, weights={"member1": 1, "member2": 1}))
    becomes(lambda: hub.get(claim)["status"]["phase"], "Bound")
    becomes(lambda: hub.get(store)["status"]["readyReplicas"], 1)

    def retaining():
        specs = (hub.get(binding_of(template))["spec"] for template in (claim, store))
        return [[kept["name"] for kept in spec.get("retained", ())] for spec in specs]

    move(hub, stored, "member2")
    becomes(retaining, [["member1"], ["member1"]])
    assert fleet.navarch("unjoin", "member1").returncode == 0
    becomes(lambda: shares(members, shop), {"member1": 2, "member2": 4})

    assert fleet.navarch("join", "member1", "--cluster-kubeconfig", members[0].kubeconfig).returncode == 0
    becomes(lambda: sum(shares(members, shop).values()), 4)
    becomes(retaining, [["member1"], ["member1"]])
    hub.delete(claim, store)
    becomes(lambda: members[0].list(claim), [])
