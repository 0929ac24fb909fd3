"""Who imports an exported Service, from whom, and what each export is told."""

from dataclasses import replace

import pytest

from navarch.api.services.exports import DERIVED_FROM, EXPORTS, GENERATED_BY
from navarch.planner.services.clustersets import writes
from navarch.planner.services.clustersets.decide import ExportInputs, decide_imports
from navarch.planner.services.clustersets.merge import encode_record
from navarch.planner.services.clustersets.observed import SeenExport, SeenImport, SeenObjects, SeenService
from navarch.planner.services.clustersets.routes import import_routes
from tests.support.cluster_sets import HTTP, service_export, service_import
from tests.support.manifests import service
from tests.support.placing import NOW

GENERATED, DELIVERED = {GENERATED_BY: "hub"}, {"navarch.io/hub": "hub"}


def seen(kind, manifest, day=1, **metadata):
    stored = {
        "uid": "u",
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": f"2026-01-0{day}T00:00:00Z",
    }
    return kind.of(manifest | {"metadata": manifest["metadata"] | stored | metadata}, "hub")


def exporting(day=1, export=None, **spec):
    own = seen(SeenService, service("shop", "web", **{"ports": [HTTP], **spec}))
    return SeenObjects(service=own, export=seen(SeenExport, export or service_export("shop"), day))


def importing(labels, *exports, **fields):
    record = {EXPORTS: encode_record(exports)} if exports else {}
    return SeenObjects(
        imported=seen(SeenImport, service_import("shop") | fields, labels=labels, annotations=record)
    )


def with_derived(objects, labels, selector=None, **spec):
    manifest = service("shop", "derived-web", selector=selector, **spec)
    return replace(
        objects, derived=seen(SeenService, manifest, labels=labels, annotations={DERIVED_FROM: "web"})
    )


def inputs(sets="ab", *, exports="", imports="", closed="", heard="", remembered=None, **members):
    """`sets` are words of clusters' names, and `members` what each of those that can be read has."""
    return ExportInputs(
        namespace="shop",
        name="web",
        sets={cluster: word for word in sets.split() for cluster in word},
        seen=members,
        exports_placed=frozenset(exports),
        imports_placed=frozenset(imports),
        closed=dict.fromkeys(closed, "it is reserved"),
        heard={*members, *heard},
        remembered=remembered or {},
    )


NOTHING, EXPORT = SeenObjects(), exporting()
OF_A = decide_imports(inputs(a=exporting(clusterIP="None"))).exports["a"]
LISTS_A = {"status": {"clusters": [{"cluster": "a"}]}}
IMPORTS = {
    "every member imports, the exporter too": (inputs(a=EXPORT, b=NOTHING), "a=GENERATE:a b=GENERATE:a"),
    "but not one without the namespace": (
        inputs(a=EXPORT, b=SeenObjects(has_namespace=False)),
        "a=GENERATE:a b=REMOVE",
    ),
    "a Service without an export is not exported": (
        inputs(a=EXPORT, b=replace(EXPORT, export=None)),
        "a=GENERATE:a b=GENERATE:a",
    ),
    "the last export takes the import along": (
        inputs(a=NOTHING, b=importing(GENERATED, OF_A)),
        "a=REMOVE b=REMOVE",
    ),
    "an invalid export gives none": (inputs(a=exporting(type="ExternalName")), "a=REMOVE"),
    "the oldest comes first": (inputs(a=exporting(2), b=exporting(1)), "a=GENERATE:ba b=GENERATE:ba"),
    "sets are apart": (
        inputs("ab c", a=EXPORT, b=NOTHING, c=EXPORT),
        "a=GENERATE:a b=GENERATE:a c=GENERATE:c",
    ),
    "a cluster outside neither gives nor gets": (inputs("a", a=NOTHING, c=EXPORT), "a=REMOVE c=REMOVE"),
    "nor does a closed one": (inputs(closed="a", a=EXPORT, b=EXPORT), "a=REMOVE b=GENERATE:b"),
    "an unreachable exporter is remembered": (
        inputs(heard="a", remembered={"a": OF_A}, b=NOTHING),
        "b=GENERATE:a",
    ),
    "after a restart it is read from an import, and still wins": (
        inputs("abc", b=importing(GENERATED, OF_A), c=exporting(2)),
        "b=GENERATE:ac c=GENERATE:ac",
    ),
    "unless it was seen to have none since": (inputs(heard="a", b=importing(GENERATED, OF_A)), "b=REMOVE"),
    "or has left the set": (inputs("b", b=importing(GENERATED, OF_A)), "b=REMOVE"),
    "an import that lost its record is held": (inputs(b=importing(GENERATED, **LISTS_A)), "b=HOLD"),
    "another set's record is not believed": (
        inputs("ac x", c=NOTHING, x=importing(GENERATED, OF_A)),
        "c=REMOVE x=REMOVE",
    ),
    "a foreign record is not believed": (inputs(b=importing({}, OF_A)), "b=REMOVE"),
    "the hub's templates need no set": (
        inputs("", exports="a", imports="b", a=EXPORT, b=importing(DELIVERED), c=EXPORT),
        "a=REMOVE b=COMPLETE:a c=REMOVE",
    ),
    "a delivered import gets its set's exports too": (
        inputs("bc", exports="a", imports="b", a=EXPORT, b=importing(DELIVERED), c=EXPORT),
        "a=REMOVE b=COMPLETE:ac c=GENERATE:c",
    ),
    "but none of another set": (
        inputs("a b", imports="b", a=EXPORT, b=importing(DELIVERED)),
        "a=GENERATE:a b=COMPLETE",
    ),
    "none is made where one is on its way": (inputs(imports="b", a=EXPORT, b=NOTHING), "a=GENERATE:a b=HOLD"),
    "one that is there serves until then": (
        inputs(imports="b", a=EXPORT, b=importing(GENERATED, OF_A)),
        "a=GENERATE:a b=GENERATE:a",
    ),
}


@pytest.mark.parametrize(("given", "expected"), IMPORTS.values(), ids=IMPORTS)
def test_who_imports_from_whom(given, expected):
    def summary(orders):
        sources = "".join(export.cluster for export in orders.merged.exports) if orders.merged else ""
        return ":".join(filter(None, (orders.action.name, sources)))

    assert " ".join(f"{name}={summary(it)}" for name, it in decide_imports(given).orders.items()) == expected


TYPES = {"ClusterIP": {}, "NodePort": {"type": "NodePort"}, "LoadBalancer": {"type": "LoadBalancer"}}


@pytest.mark.parametrize("spec", TYPES.values(), ids=TYPES)
def test_an_import_has_the_derived_services_addresses_and_only_exported_metadata(spec):
    export = service_export("shop", exportedLabels={"a": "1"}, exportedAnnotations={"b": "2"})
    families = {"ipFamilies": ["IPv6", "IPv4"]}
    source = exporting(export=export, clusterIPs=["10.1.0.1"], ipFamilies=["IPv4", "IPv6"], **spec)
    derived = with_derived(NOTHING, GENERATED, clusterIPs=["fd00::9", "10.2.0.9"], **families).derived
    made = writes.generated_import(decide_imports(inputs(a=source)).orders["a"].merged, derived, "hub", {})
    assert made["spec"] == {
        "type": "ClusterSetIP",
        "ports": [HTTP],
        "ips": ["fd00::9", "10.2.0.9"],
        **families,
    }
    assert made["metadata"]["labels"] == {"a": "1", **GENERATED}
    assert made["metadata"]["annotations"].keys() == {"b", EXPORTS}


def test_a_label_that_is_no_longer_exported_goes_and_anothers_stays():
    before = decide_imports(inputs(a=exporting(export=service_export("shop", exportedLabels={"a": "1"}))))
    live = importing(GENERATED | {"a": "1", "theirs": "x"}, before.exports["a"]).imported
    wanted = writes.generated_import(decide_imports(inputs(a=EXPORT)).orders["a"].merged, None, "hub", {})
    assert writes.generated_patch(live, wanted)["metadata"]["labels"] == {"a": None}


BAD_LABEL = service_export("shop", exportedLabels={"a b": "c"})
CONDITIONS = {
    "exported": (inputs(a=EXPORT), "True:Valid True:Exported False:NoConflicts"),
    "no Service": (
        inputs(a=replace(EXPORT, service=None)),
        "False:NoService False:Pending False:NoConflicts",
    ),
    "ExternalName": (
        inputs(a=exporting(type="ExternalName")),
        "False:InvalidServiceType False:Failed False:NoConflicts",
    ),
    "closed": (inputs(closed="a", a=EXPORT), "True:Valid False:Failed False:NoConflicts"),
    "a bad label": (inputs(a=exporting(export=BAD_LABEL)), "True:Valid False:Failed False:NoConflicts"),
    "the winner of a conflict": (
        inputs(a=EXPORT, b=exporting(2, clusterIP="None")),
        "True:Valid True:Exported True:TypeConflict",
    ),
    "its loser": (
        inputs(a=exporting(2), b=exporting(clusterIP="None")),
        "True:Valid True:Exported True:TypeConflict",
    ),
    "none with another set": (
        inputs("a b", a=EXPORT, b=exporting(clusterIP="None")),
        "True:Valid True:Exported False:NoConflicts",
    ),
    "delivered and imported": (
        inputs("", exports="a", imports="b", a=EXPORT),
        "True:Valid True:Exported False:NoConflicts",
    ),
    "delivered for some other implementation": (inputs("", exports="a", a=EXPORT), ""),
}


@pytest.mark.parametrize(("given", "expected"), CONDITIONS.values(), ids=CONDITIONS)
def test_an_export_is_told_whether_it_is_valid_ready_and_in_conflict(given, expected):
    conditions = decide_imports(given).orders["a"].conditions or ()
    assert " ".join(f"{found.status}:{found.reason}" for found in conditions) == expected
    assert all(found.message for found in conditions)  # The API's own CRD requires one.


def test_conditions_go_with_the_set_and_another_implementations_are_left_alone():
    export = service_export("shop") | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}

    def patch(listed):
        given = replace(inputs("", a=exporting(export=export)), listed=set(listed))
        conditions = decide_imports(given).orders["a"].conditions
        return writes.export_status_patch(given.seen["a"].export, conditions, {}, NOW)

    assert (patch(""), patch("a")["status"]) == (None, {"conditions": None})


def served(objects, labels=GENERATED, ports=(HTTP,)):
    return with_derived(objects, labels, ports=list(ports))


LOCAL, HUBS = exporting(internalTrafficPolicy="Local"), served(importing(DELIVERED), DELIVERED)
READINESS = {
    "ready": (inputs(a=EXPORT, b=served(importing(GENERATED))), "Ready", "served by the Service derived-web"),
    "no Service yet": (
        inputs("", exports="a", imports="b", a=EXPORT, b=importing(DELIVERED)),
        "Pending",
        "waiting",
    ),
    "somebody's Service with other ports": (
        inputs(a=EXPORT, b=served(importing(GENERATED), DELIVERED, [{"port": 80}])),
        "Pending",
        "these ports",
    ),
    "no export": (inputs("", imports="b", b=HUBS), "Pending", "no cluster exports"),
    "an export for another set": (
        inputs("a", exports="a", imports="b", a=EXPORT, b=HUBS),
        "Pending",
        "a: it exports only to its ClusterSet a",
    ),
    "traffic that may not leave the node": (
        inputs(a=LOCAL, b=served(importing(GENERATED))),
        "NoLocalEndpoints",
        "Local",
    ),
    "which an exporter can serve": (
        inputs(b=served(replace(LOCAL, imported=importing(GENERATED).imported))),
        "Ready",
        "",
    ),
}


@pytest.mark.parametrize(("given", "reason", "said"), READINESS.values(), ids=READINESS)
def test_an_import_is_ready_only_if_calls_get_through(given, reason, said):
    own = given.seen["b"]
    ready = writes.import_readiness("web", own.imported.spec, decide_imports(given).orders["b"], own.derived)
    assert (ready.status, ready.reason) == (str(reason == "Ready"), reason)
    assert said in ready.message


def test_a_route_says_who_is_left_out_and_starts_no_slice_from_a_record():
    members = {"b": importing(GENERATED, OF_A), "c": SeenObjects(has_namespace=False), "x": HUBS}
    given = inputs("abc", exports="a", imports="x", **members)
    in_set, delivered = import_routes(given, decide_imports(given))
    assert in_set.providers["a"].waiting
    assert in_set.bystanders == {"c": "it has no namespace shop"}
    assert delivered.providers["a"].refused == "it exports only to its ClusterSet abc"


IN_THE_WAY = {
    "an import": (importing({}), "the ServiceImport shop/web"),
    "another hub's import": (importing({GENERATED_BY: "other"}), "the ServiceImport shop/web"),
    "a Service": (with_derived(NOTHING, {}), "the Service shop/derived-web"),
    "a template that has pods of its own": (
        with_derived(NOTHING, DELIVERED, {"app": "x"}),
        "shop/derived-web",
    ),
}


@pytest.mark.parametrize(("objects", "said"), IN_THE_WAY.values(), ids=IN_THE_WAY)
def test_a_foreign_object_is_a_conflict_and_gets_no_endpoints(objects, said):
    given = inputs(a=EXPORT, b=objects)
    decision = decide_imports(given)
    (route,) = import_routes(given, decision)
    assert said in decision.orders["b"].conflict
    assert list(route.consumers) == ["a"]
    assert said in route.notes[0]


def test_slices_name_their_import_and_source_and_wait_for_an_owner():
    given = inputs("abc", a=EXPORT, b=importing(GENERATED, OF_A))
    (route,) = import_routes(given, decide_imports(given))
    assert route.labels["multicluster.kubernetes.io/service-name"] == "web"
    assert route.labels["kubernetes.io/service-name"] == "derived-web"
    assert route.providers["a"].labels == {"multicluster.kubernetes.io/source-cluster": "a"}
    assert {name: bool(found.waiting) for name, found in route.consumers.items()} == {
        "a": True,
        "b": False,
        "c": True,
    }
    assert (route.consumers["b"].owner.kind, route.consumers["b"].owner.name) == ("ServiceImport", "web")


def test_delivered_imports_with_other_ports_get_routes_of_their_own():
    renamed = importing(DELIVERED, spec={"type": "ClusterSetIP", "ports": [{"name": "www", "port": 80}]})
    given = inputs("", exports="a", imports="bcd", a=EXPORT, b=importing(DELIVERED), c=renamed)
    routes = {"".join(it.consumers): it for it in import_routes(given, decide_imports(given))}
    assert {name: it.providers["a"].ports for name, it in routes.items()} == {
        "bd": {"http": "http"},
        "c": {"http": "www"},
    }
    assert routes["bd"].key != routes["c"].key
