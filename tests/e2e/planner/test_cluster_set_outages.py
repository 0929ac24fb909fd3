"""A ClusterSet while the hub and an exporter's agent are down."""

from navarch.api.services.exports import EXPORTS
from navarch.sandbox.folder import read_fleet
from navarch.sandbox.processes import Process
from navarch.sandbox.programs import Programs
from tests.support.cluster_sets import (
    HTTP,
    MCS_CRDS,
    backed_service,
    imported_addresses,
    imported_slices,
    reason,
    service_export,
    service_import,
    sharing,
)
from tests.support.fleets import binaries
from tests.support.manifests import annotated, service
from tests.support.waits import becomes

FIRST, THIRD = "10.201.0.1", "10.203.0.1"


def start_only_the_hub(fleet):
    folder = read_fleet(fleet.folder)
    Process(folder, "hub").start(Programs(folder, binaries()).hub())


def test_an_unread_exporter_still_wins_and_a_set_deleted_with_no_hub_is_cleaned_up(fleet, namespace):
    hub, (first, outsider, third) = fleet.hub, fleet.members
    export, imported, six = (
        service_export(namespace),
        service_import(namespace),
        service_import(namespace, "six"),
    )
    with sharing(hub, "member1", "member3") as shared:
        third.create(*backed_service(namespace, THIRD), export)
        third.create(*backed_service(namespace, THIRD, "six"), service_export(namespace, "six"))
        becomes(lambda: imported_addresses(first, namespace), {THIRD: "member3"})
        becomes(lambda: reason(first, six, "Ready"), "Ready")
        before, slices = first.get(imported), imported_slices(first, namespace)

        with fleet.without("hub"):
            fleet.kill("member3-agent")
            # No member here has IPv6, so only a record can say that an exporter does.
            record = first.get(six)["metadata"]["annotations"][EXPORTS]
            first.patch(six, annotated({"metadata": {}}, {EXPORTS: record.replace("IPv4", "IPv6")}))
            ports = [HTTP, HTTP | {"name": "admin", "port": 81}]
            first.create(*backed_service(namespace, FIRST, ports=ports, sessionAffinity="ClientIP"), export)
            start_only_the_hub(fleet)

            becomes(lambda: imported_addresses(first, namespace), {FIRST: "member1", THIRD: "member3"})
            becomes(lambda: reason(first, export, "Conflict"), "PortConflict,SessionAffinityConflict")
            after = first.get(imported)
            assert after["metadata"]["uid"] == before["metadata"]["uid"]
            assert after["spec"] == before["spec"] | {"ports": ports}
            assert slices[0] in imported_slices(first, namespace)
            becomes(lambda: reason(first, six, "Ready"), "IPFamilyNotSupported")
            assert "ips" not in first.get(six)["spec"]

            fleet.kill("hub")
            hub.delete(shared)
            assert hub.get(shared)
        hub.wait_gone(shared)

    for member in (first, third):
        assert (member.list(imported), member.get(service(namespace, "derived-web"))) == ([], None)
        assert not member.get(export).get("status", {}).get("conditions")
        becomes(lambda member=member: imported_slices(member, namespace), [])
        member.delete(*MCS_CRDS)
    assert outsider.get(MCS_CRDS[0]) is None
