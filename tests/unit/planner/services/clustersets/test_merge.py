"""KEP-1645's rules for merging exports, and the derived Service that serves the result."""

import pytest

from navarch.api.model import load
from navarch.api.services.exports import ImportedPort, ServiceImportSpec, derived_name
from navarch.planner.services.clustersets import derived
from navarch.planner.services.clustersets.merge import (
    ExportedService,
    ValidExport,
    decode_record,
    encode_record,
    exportable,
    merge,
)
from navarch.planner.services.clustersets.observed import SeenService, as_stored


def ports(text):
    """From words such as `http:80`, `:53/UDP` and `grpc:90/TCP/h2c`."""
    found = []
    for word in text.split():
        name, rest = word.split(":")
        number, protocol, application = (*rest.split("/"), "", "")[:3]
        found.append(
            ImportedPort(name=name, port=int(number), protocol=protocol or "TCP", app_protocol=application)
        )
    return tuple(found)


def spec(exposed="http:80", **fields):
    return load(ServiceImportSpec, {"type": "ClusterSetIP", "ports": ports(exposed), **fields})


def offer(exposed="http:80", labels=None, annotations=None, **fields):
    return ExportedService(spec=spec(exposed, **fields), labels=labels or {}, annotations=annotations or {})


def exports(*offers):
    """The oldest is in the last cluster by name, and is given last."""
    dated = (ValidExport(f"c{9 - age}", f"2026-01-0{age + 1}T00:00:00Z", it) for age, it in enumerate(offers))
    return list(dated)[::-1]


PORTS = {
    "the same, in any order": (["a:1 b:2", "b:2 a:1"], "a:1 b:2", False),
    "a union": (["a:1", "a:1 b:2/SCTP"], "a:1 b:2/SCTP", True),
    "one name with two numbers": (["a:1", "a:2"], "a:1", True),
    "one name with two protocols": (["a:1", "a:1/UDP"], "a:1", True),
    "one number with two names": (["a:1", "b:1"], "a:1", True),
    "one number with two protocols": (["a:1", "b:1/UDP"], "a:1 b:1/UDP", True),
    "two application protocols": (["a:1/TCP/h2c", "a:1/TCP/ws"], "a:1/TCP/h2c", True),
    "no name is a name too": ([":1", ":2"], ":1", True),
    "the second oldest beats the third": (["a:1", "b:2", "b:3"], "a:1 b:2", True),
    "a port that lost keeps no other out": (["a:1", "a:2", "b:2"], "a:1 b:2", True),
}


@pytest.mark.parametrize(("exposed", "expected", "conflicts"), PORTS.values(), ids=PORTS)
def test_ports_are_united_by_name_and_then_by_protocol_and_number(exposed, expected, conflicts):
    merged = merge(exports(*map(offer, exposed)))
    assert merged.service.spec.ports == ports(expected)
    assert merged.conflict.reason == ("PortConflict" if conflicts else "NoConflicts")
    assert merged.conflict.status == str(conflicts)


def test_a_port_conflict_names_the_ports():
    assert "(http 81/TCP, against http 80/TCP)" in merge(exports(offer(), offer("http:81"))).conflict.message


def sticky(seconds):
    return {"sessionAffinity": "ClientIP", "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": seconds}}}


CONFLICTS = {
    "TypeConflict": ({"type": "Headless"}, {}),
    "IPFamilyConflict": ({"ipFamilies": ["IPv6"]}, {"ipFamilies": ["IPv4", "IPv6"]}),
    "SessionAffinityConflict": (sticky(5), {"sessionAffinity": "None"}),
    "SessionAffinityConfigConflict": (sticky(5), sticky(6)),
    "InternalTrafficPolicyConflict": (
        {"internalTrafficPolicy": "Local"},
        {"internalTrafficPolicy": "Cluster"},
    ),
    "TrafficDistributionConflict": ({"trafficDistribution": "PreferClose"}, {}),
    "LabelsConflict": ({"labels": {"a": "1"}}, {"labels": {"b": "2"}}),
    "AnnotationsConflict": ({"annotations": {"a": "1"}}, {"annotations": {"a": "2"}}),
    "TypeConflict,LabelsConflict": ({"type": "Headless"}, {"labels": {"a": "1"}}),
}


@pytest.mark.parametrize("reason", CONFLICTS)
def test_the_oldest_export_wins_and_the_conflict_names_both_clusters(reason):
    for older, newer in (CONFLICTS[reason], CONFLICTS[reason][::-1]):
        merged = merge(exports(offer(**older), offer(**newer)))
        assert merged.service == offer(**older)
        assert (merged.conflict.status, merged.conflict.reason) == ("True", reason)
        assert "the export in c9 is the oldest" in merged.conflict.message
        assert "c8 in " in merged.conflict.message


def test_the_order_of_two_families_is_no_conflict():
    both = offer(ipFamilies=["IPv4", "IPv6"]), offer(ipFamilies=["IPv6", "IPv4"])
    assert merge(exports(*both)).conflict.status == "False"


def test_of_exports_of_one_second_the_first_by_name_wins():
    tied = [ValidExport(name, "2026-01-01T00:00:00Z", offer(f"{name}:1")) for name in "ba"]
    assert merge(tied).service.spec.ports == ports("a:1")


METADATA = {
    "a bad key": ({"not a key": "x"}, "[not a key] is not valid"),
    "a bad value": ({"key": "two words"}, "[key] is not valid"),
    "a final newline": ({"key": "x\n"}, "[key] is not valid"),
    "Navarch's": ({"navarch.io/generated-by": "x"}, "is reserved"),
    "a copy's mark": ({"karmada.io/managed": "true"}, "is reserved"),
}


@pytest.mark.parametrize(("labels", "said"), METADATA.values(), ids=METADATA)
def test_a_label_that_no_import_may_have_is_left_out(labels, said):
    kept, (note,) = exportable(offer(labels=labels | {"good": "x"}, annotations={"note": "any\ntext"}))
    assert kept == offer(labels={"good": "x"}, annotations={"note": "any\ntext"})
    assert said in note


def test_huge_annotations_are_left_out():
    assert exportable(offer(annotations={"a": "x" * 20000})) == (
        offer(),
        ["spec.exportedAnnotations is larger than 16 KiB"],
    )


def test_a_record_gives_the_exports_back_and_says_what_they_share_once():
    given = exports(offer(labels={"a": "shared"}), offer("b:2", **sticky(5)), offer(labels={"a": "shared"}))
    record = encode_record(given)
    assert sorted(decode_record(record)) == sorted(given)
    assert record.count("shared") == 1


@pytest.mark.parametrize("text", ["", "{", "{}", '[{"clusters": 1}]'])
def test_a_damaged_record_is_none(text):
    assert decode_record(text) == ()


PORT_NAMES = {
    "as they are": ("a:1 b:2", "a:1 b:2", {"a": "a", "b": "b"}),
    "a port that the import lacks is left out": ("a:1 b:2", "a:1", {"a": "a"}),
    "by name, whatever the number": ("a:2", "a:1", {"a": "a"}),
    "but not whatever the protocol": ("a:1/UDP", "a:1", {}),
    "by number, under another name": ("b:1", "a:1", {"b": "a"}),
    "names come before numbers": ("b:2 a:1", "a:2", {"a": "a"}),
    "the only port needs no name": ("a:1", ":1", {"a": ""}),
    "one of several does": (":1", ":1 b:2", {"": "tcp-1"}),
    "which is no other's": (":1", ":1 tcp-1:2", {"": "tcp-1-1"}),
}


@pytest.mark.parametrize(("exported", "imported", "expected"), PORT_NAMES.values(), ids=PORT_NAMES)
def test_a_port_leads_only_to_services_that_expose_it(exported, imported, expected):
    assert derived.port_names(ports(exported), ports(imported)) == expected


def test_every_import_has_a_derived_name_of_its_own():
    names = ["x" * 55, "x" * 56, "x" * 63, "a.b", "a-b"]
    found = [derived_name(name) for name in names]
    assert found[0] == "derived-" + "x" * 55
    assert len(set(found)) == len(names)
    assert all(len(name) <= 63 and "." not in name for name in found)


V4, V6, BOTH = ["IPv4"], ["IPv6"], ["IPv4", "IPv6"]


def stored(wanted, families, addresses):
    """The derived Service as an API server with these families would store it."""
    manifest = derived.derived_service("shop", "web", wanted, {})
    added = {"type": "ClusterIP", "ipFamilies": families, "clusterIPs": addresses}
    return SeenService.of(manifest | {"spec": manifest["spec"] | added}, "hub")


SINGLE = stored(spec(ipFamilies=V4), V4, ["10.0.0.1"])
DUAL = stored(spec(ipFamilies=BOTH), BOTH, ["10.0.0.1", "fd00::1"])
CHANGES = {
    "none": (SINGLE, spec(ipFamilies=V4), None),
    "none for a cluster with one of two families": (
        stored(spec(ipFamilies=BOTH), V6, ["fd00::1"]),
        spec(ipFamilies=BOTH),
        None,
    ),
    "affinity": (SINGLE, spec(ipFamilies=V4, **sticky(5)), sticky(5)),
    "a second family": (SINGLE, spec(ipFamilies=BOTH), {"ipFamilyPolicy": "PreferDualStack"}),
    "only the first": (
        DUAL,
        spec(ipFamilies=V4),
        {"ipFamilyPolicy": "SingleStack", "ipFamilies": V4, "clusterIPs": ["10.0.0.1"]},
    ),
    "only the second": (DUAL, spec(ipFamilies=V6), "replace"),
    "headless": (SINGLE, spec(ipFamilies=V4, type="Headless"), "replace"),
}


@pytest.mark.parametrize(("live", "wanted", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_derived_service_is_replaced_only_if_it_cannot_be_changed(live, wanted, expected):
    patch = derived.service_patch(live, wanted)
    assert ("replace" if derived.must_replace(live, wanted) else patch and patch["spec"]) == expected


def test_a_new_derived_service_asks_for_the_address_of_each_family_that_stays():
    assert derived.former_addresses(DUAL.spec, spec(ipFamilies=V6)) == ["fd00::1"]
    assert derived.former_addresses(DUAL.spec, spec(ipFamilies=BOTH)) == ["10.0.0.1", "fd00::1"]


def test_an_older_crd_is_sent_only_what_it_stores():
    schema = {"properties": {"ips": {"maxItems": 1}, "ports": {"items": {"properties": {"port": {}}}}}}
    wanted = {
        "ips": ["10.0.0.1", "fd00::1"],
        "ipFamilies": BOTH,
        "ports": [{"port": 1, "appProtocol": "h2c"}],
    }
    assert as_stored(wanted, schema) == {"ips": ["10.0.0.1"], "ports": [{"port": 1}]}
