"""Exports and imports on a real fleet. member3 has an agent, and member2 the API's first CRDs."""

import pytest

from navarch.api.services.definitions import mcs_crd
from navarch.api.services.exports import SERVICE_EXPORT, SERVICE_IMPORT, derived_name
from tests.support.cluster_sets import (
    HTTP,
    MCS_CRDS,
    backed_service,
    cluster_set,
    imported_addresses,
    imported_slices,
    member_states,
    reason,
    service_export,
    service_import,
    sharing,
)
from tests.support.manifests import condition_of, namespace_named, propagation_policy, service, unique
from tests.support.waits import becomes, eventually

FIRST, THIRD = "10.201.0.1", "10.203.0.1"


def older_crd(kind):
    """With v1alpha1 only, and without the fields that came later."""
    crd = mcs_crd(kind, {})
    version = crd["spec"]["versions"][0] | {"storage": True}
    parts = version["schema"]["openAPIV3Schema"]["properties"]
    if kind == SERVICE_EXPORT:
        del (
            parts["spec"],
            parts["status"]["properties"]["conditions"]["items"]["properties"]["observedGeneration"],
        )
    else:
        for field in ("ipFamilies", "internalTrafficPolicy", "trafficDistribution"):
            del parts["spec"]["properties"][field]
        parts["spec"]["properties"]["ips"]["maxItems"] = 1
        parts["status"]["properties"] = {"clusters": parts["status"]["properties"]["clusters"]}
    return crd | {"spec": crd["spec"] | {"versions": [version]}}


@pytest.fixture(scope="module", autouse=True)
def _crds(members):
    members[1].create(older_crd(SERVICE_EXPORT), older_crd(SERVICE_IMPORT))
    yield
    for member in members:
        member.delete(*MCS_CRDS)
    for member in members:
        becomes(lambda member=member: [member.get(crd) for crd in MCS_CRDS], [None, None])


def sources(member, imported):
    return [found["cluster"] for found in member.get(imported)["status"]["clusters"]]


def derived(namespace, name="web"):
    return service(namespace, derived_name(name))


@pytest.fixture(scope="class")
def shared(hub):
    with sharing(hub, "member1", "member2", "member3") as shared:
        yield shared


@pytest.mark.usefixtures("shared")
class TestInASet:
    def test_exports_are_merged_on_every_member_and_the_last_takes_the_import_along(self, members, namespace):
        first, older, third = members
        imported, metrics = service_import(namespace), {"name": "metrics", "protocol": "UDP", "port": 90}
        export = service_export(namespace, version="v1beta1", exportedLabels={"team": "a"})
        first.create(export)
        becomes(lambda: reason(first, export, "Valid"), "NoService")
        first.create(*backed_service(namespace, FIRST, type="NodePort", sessionAffinity="ClientIP"))
        becomes(lambda: reason(third, imported, "Ready"), "Ready")
        addresses = third.get(imported)["spec"]["ips"]

        third.create(*backed_service(namespace, THIRD, ports=[HTTP, metrics], clusterIP="None"), export)
        for member in (first, third):
            # A headless Service with no selector has both families.
            conflicts = "TypeConflict,PortConflict,IPFamilyConflict,SessionAffinityConflict"
            becomes(lambda member=member: reason(member, export, "Conflict"), conflicts)
        for member in members:
            becomes(
                lambda member=member: imported_addresses(member, namespace),
                {FIRST: "member1", THIRD: "member3"},
            )
            becomes(lambda member=member: sources(member, imported), ["member1", "member3"])
            found, served = member.get(imported), member.get(derived(namespace))["spec"]
            assert found["metadata"]["labels"]["team"] == "a"
            assert (found["spec"]["ports"], found["spec"]["ips"]) == ([HTTP, metrics], served["clusterIPs"])
            assert found["spec"]["sessionAffinity"] == served["sessionAffinity"] == "ClientIP"
            for slice_ in imported_slices(member, namespace):
                assert slice_["metadata"]["labels"]["kubernetes.io/service-name"] == "derived-web"
                assert slice_["metadata"]["ownerReferences"][0]["uid"] == found["metadata"]["uid"]
        assert "ipFamilies" not in older.get(imported)["spec"]

        uid = third.get(derived(namespace))["metadata"]["uid"]
        third.delete(derived(namespace))
        eventually(lambda: third.get(derived(namespace))["metadata"]["uid"] != uid)
        assert third.get(derived(namespace))["spec"]["clusterIPs"] == addresses

        first.delete(export)
        becomes(lambda: first.get(imported)["spec"]["type"], "Headless")
        assert "ips" not in first.get(imported)["spec"]
        becomes(lambda: imported_addresses(first, namespace), {THIRD: "member3"})
        assert imported_slices(first, namespace)[0]["endpoints"][0]["hostname"] == "web-0"
        becomes(lambda: reason(third, export, "Conflict"), "NoConflicts")

        third.delete(export)
        for member in members:
            member.wait_gone(derived(namespace))
            assert member.get(imported) is None
            becomes(lambda member=member: imported_slices(member, namespace), [])

    def test_a_member_imports_once_it_has_the_namespace_and_nothing_is_in_the_way(self, hub, members, shared):
        first, older, third = members
        local = namespace_named(name := unique("local"))
        imported, theirs = service_import(name), service_import(name, type="Headless")
        try:
            older.create(local, theirs, *backed_service(name, FIRST), service_export(name))
            becomes(lambda: member_states(hub, shared)["member2"], "Failed")
            assert f"ServiceImport {name}/web" in condition_of(hub.get(shared), "Ready")["message"]
            assert (older.get(theirs)["spec"], first.get(local)) == (theirs["spec"], None)

            third.create(local)
            becomes(lambda: imported_addresses(third, name), {FIRST: "member2"})
            older.delete(theirs)
            becomes(lambda: older.get(imported)["spec"]["type"], "ClusterSetIP")
            becomes(lambda: reason(hub, shared, "Ready"), "Sharing")
        finally:
            for member in (older, third):
                member.delete(service_export(name), local)

    def test_a_second_set_is_reported_and_a_deleted_crd_is_put_back(self, hub, members):
        hub.create(second := cluster_set("member1"))
        try:
            becomes(lambda: reason(hub, second, "Ready"), "InAnotherSet")
            assert "members" not in hub.get(second)["status"]
        finally:
            hub.delete(second)
        uid = members[0].get(MCS_CRDS[1])["metadata"]["uid"]
        members[0].delete(MCS_CRDS[1])
        eventually(lambda: members[0].get(MCS_CRDS[1])["metadata"]["uid"] != uid)

    def test_an_import_from_the_hub_takes_over_the_generated_one_at_its_address(
        self, hub, members, namespace
    ):
        first, _, third = members
        (own, endpoints), export = backed_service(namespace, FIRST), service_export(namespace)
        hub.create(own, export, propagation_policy(own, export, clusters=["member1"]))
        first.create(endpoints)
        becomes(lambda: imported_addresses(third, namespace), {FIRST: "member1"})
        becomes(lambda: reason(hub, export, "Ready"), "Exported")
        imported = service_import(namespace, ports=[HTTP | {"port": 8080}])
        addresses = third.get(imported)["spec"]["ips"]

        hub.create(imported, propagation_policy(imported, clusters=["member3"]))
        becomes(lambda: sources(hub, imported), ["member1"])
        becomes(lambda: [port["port"] for port in third.get(derived(namespace))["spec"]["ports"]], [8080])
        becomes(lambda: third.get(imported)["spec"]["ips"], addresses)
        becomes(lambda: imported_addresses(third, namespace), {FIRST: "member1"})
        hub.delete(imported, export)
        for member in (first, third):
            member.wait_gone(derived(namespace))
            member.wait_gone(imported)


@pytest.mark.parametrize(
    ("name", "type_"), [("web", "ClusterSetIP"), ("w" * 63, "Headless")], ids=["plain", "long"]
)
def test_karmadas_way_needs_no_set_and_stores_no_endpoint_on_the_hub(hub, members, namespace, name, type_):
    _, older, third = members
    if not third.get(MCS_CRDS[1]):
        third.create(mcs_crd(SERVICE_IMPORT, {}))
    own, endpoints = backed_service(namespace, FIRST, name)
    export, imported = service_export(namespace, name), service_import(namespace, name, type=type_)
    hub.create(own, export, propagation_policy(own, export, clusters=["member2"]))
    hub.create(imported, propagation_policy(imported, clusters=["member3"]))
    older.create(endpoints)

    becomes(lambda: imported_addresses(third, namespace, name), {FIRST: "member2"})
    becomes(lambda: reason(hub, imported, "Ready"), "Ready")
    becomes(lambda: reason(hub, export, "Ready"), "Exported")
    address = third.get(derived(namespace, name))["spec"]["clusterIP"]
    assert third.get(imported)["spec"].get("ips", ["None"]) == [address]
    assert (address == "None") == (type_ == "Headless")
    assert (hub.list(endpoints), older.get(imported)) == ([], None)

    hub.delete(imported)
    third.wait_gone(derived(namespace, name))
    becomes(lambda: imported_slices(third, namespace, name), [])
    becomes(lambda: older.get(export).get("status", {}).get("conditions"), None)
    hub.delete(export)
