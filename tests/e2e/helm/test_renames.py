"""What becomes of a release's data when its HelmChart changes identity, on a Push and a Pull member."""

import asyncio
import json

import msgspec
import pytest

from navarch.api import marks
from navarch.api.delivery import Action, Intent
from navarch.kube import Catalog, Client, load_kubeconfig
from navarch.objects.identity import Key
from navarch.recovery.charts import effect_on_release
from navarch.recovery.inventory import MemberInventory, read_hub_id
from tests.support.copies import wait_applied
from tests.support.dialects import subscription
from tests.support.disks import claim, stateful_set, volume
from tests.support.fleets import local_fleet
from tests.support.helm_charts import revisions
from tests.support.manifests import annotated, binding_of, namespace_named, unique
from tests.support.repositories import helm_chart, http_repository
from tests.support.waits import becomes, eventually

ADOPT = {marks.CONFLICT_RESOLUTION: "overwrite"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with local_fleet(tmp_path_factory.mktemp("renames"), "--members=2", "--pull=1") as started:
        yield started


@pytest.fixture(scope="module")
def repository():
    with http_repository() as started:
        yield started


class Store:
    """Charts that have a claim, and a StatefulSet which would take its own claim along."""

    def __init__(self, fleet, repository):
        self.fleet, self.url, self.namespace = fleet, repository.url, unique("store")
        self.claims = claim(self.namespace), claim(self.namespace, "data-store-0")
        fleet.hub.create(namespace_named(self.namespace))
        for member in fleet.members:
            member.create(*(volume(unique("disk")) for _ in self.claims))
        self.chart = self.create("old")
        wait_applied(fleet.hub, self.chart)
        becomes(lambda: {it["status"]["phase"] for it in self._live()}, {"Bound"})
        self.first = self.uids()
        assert len(self.first) == 4

    def create(self, name, home=None, *, has_data=True):
        extra = [claim(self.namespace), stateful_set(self.namespace)] if has_data else []
        spec = {"targetNamespace": self.namespace, "values": {"extra": extra}}
        chart = helm_chart(home or self.namespace, self.url, name, **spec)
        self.fleet.hub.create(chart, subscription(chart, weights={}, subscribers=[{"clusterAffinity": {}}]))
        return chart

    def delete(self, chart):
        self.fleet.hub.delete(chart)
        self.fleet.hub.wait_gone(binding_of(chart))
        name = chart["metadata"]["name"]
        assert not any(revisions(member, self.namespace, name) for member in self.fleet.members)

    def adopt(self, chart, refusal):
        hub = self.fleet.hub
        eventually(lambda: refusal in json.dumps(hub.get(binding_of(chart))["status"]), refusal)
        hub.patch(chart, annotated({"metadata": {}}, ADOPT))
        wait_applied(hub, chart)

    def uids(self):
        return [it["metadata"]["uid"] for it in self._live() if "deletionTimestamp" not in it["metadata"]]

    def orphans(self, *arguments):
        return self.fleet.navarch("orphans", *arguments, "-n", self.namespace)

    def orphan_names(self):
        return [orphan["name"] for orphan in json.loads(self.orphans("-o", "json").stdout)["orphans"]]

    async def planned_verb(self):
        """What `restore plan` says of the chart on the first member."""
        spec = {"chart": "paint", "version": "1.0.0", "digest": "", "targetNamespace": self.namespace}
        manifest = {"metadata": {"name": "old"}, "spec": spec | {"timeoutSeconds": 30}}
        intent = Intent(key=Key.of(self.chart), action=Action.APPLY, manifest=msgspec.json.encode(manifest))
        async with (
            Client(await load_kubeconfig(self.fleet.hub.kubeconfig)) as hub,
            Client(await load_kubeconfig(self.fleet.members[0].kubeconfig)) as member,
        ):
            inventory = MemberInventory(member, Catalog())
            return (await effect_on_release(inventory, await read_hub_id(hub), intent)).verb

    def _live(self):
        return filter(None, (member.get(it) for member in self.fleet.members for it in self.claims))


@pytest.fixture
def store(fleet, repository):
    return Store(fleet, repository)


def test_a_rename_leaves_the_data_until_a_person_names_it(fleet, store):
    wait_applied(fleet.hub, store.create("new", has_data=False))
    store.delete(store.chart)
    assert (store.uids(), store.orphan_names()) == (store.first, ["old", "old"])
    assert "only if you name it" in store.orphans("remove", "--all", "--yes").stderr
    assert store.uids() == store.first
    removed = store.orphans("remove", "chart/old", "--yes")
    assert removed.returncode == 0, removed.stderr
    assert (store.uids(), store.orphan_names()) == ([], [])


def test_a_new_name_adopts_the_claims_and_the_old_orphan_no_longer_has_them(store):
    store.delete(store.chart)
    store.adopt(store.create("new"), "invalid ownership metadata")
    assert store.orphans("remove", "chart/old", "--yes").returncode == 0
    assert (store.uids(), store.orphan_names()) == (store.first, [])


def test_the_same_name_in_another_namespace_adopts_the_data(fleet, store):
    fleet.hub.create(namespace_named(home := unique("home")))
    moved = store.create("old", home)
    store.delete(store.chart)
    store.adopt(moved, "has left data")
    assert (store.uids(), store.orphan_names()) == (store.first, [])


def test_the_same_chart_uses_its_data_again_and_may_opt_out(fleet, store):
    store.delete(store.chart)
    assert asyncio.run(store.planned_verb()) == "create"
    fleet.hub.create(store.chart)
    wait_applied(fleet.hub, store.chart)
    assert (store.uids(), store.orphan_names()) == (store.first, [])
    fleet.hub.patch(store.chart, annotated({"metadata": {}}, {marks.RETAIN_DATA: "false"}))
    eventually(lambda: fleet.hub.get(binding_of(store.chart))["spec"]["deleteData"])
    store.delete(store.chart)
    becomes(store.uids, [])


def test_a_new_target_namespace_leaves_the_data(fleet, store):
    new = unique("target")
    fleet.hub.patch(store.chart, {"spec": {"targetNamespace": new, "values": None}})
    becomes(lambda: [revisions(member, new, "old") for member in fleet.members], [{1: "deployed"}] * 2)
    assert not any(member.get(stateful_set(store.namespace)) for member in fleet.members)
    assert store.uids() == store.first
    store.delete(store.chart)
    assert store.uids() == store.first
