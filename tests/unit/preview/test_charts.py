"""Offline plans of HelmCharts, with real Helm and a repository on loopback."""

import hashlib
import re

import msgspec
import pytest

from navarch.errors import NavarchError
from navarch.objects.documents import dump_yaml
from navarch.preview.charts.variation import Output, without_variation
from tests.support.dialects import globalization, named, override, subscription
from tests.support.helm_charts import chart_archive
from tests.support.manifests import (
    annotated,
    config_map,
    labelled,
    override_policy,
    propagation_policy,
    resource,
    secret,
)
from tests.support.planning import actions, binding_policy, clusters, edits, plan_offline
from tests.support.repositories import helm_chart, http_repository, put_helm_on_path
from tests.support.stateful import volume_claim

FLEET = clusters("east", "west")
_DERIVED = """
apiVersion: v1
kind: ConfigMap
metadata: {name: derived}
data:
  hash: {{ .Values.password | default "" | sha256sum | quote }}
  file: |
    colour={{ .Values.colour }}
    pin={{ .Values.pin | default "" | toString | upper }}
    session={{ randAlphaNum 12 }}
    at={{ now | unixEpoch }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: run-{{ randAlphaNum 8 | lower }}}
"""
_FUSSY = """
{{- if not (hasPrefix "pin-" .Values.pin) }}{{ fail "no pin" }}{{ end }}
{{- if gt (len .Values.pin) 7 }}{{ fail (upper .Values.pin) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: fussy}
data: {loud: {{ upper .Values.pin }}, quiet: {{ .Values.colour }} }
"""


@pytest.fixture(scope="module")
def repository():
    with http_repository("1.0.0", "1.1.0") as server:
        server.archives["2.0.0"] = chart_archive("2.0.0", files={"templates/derived.yaml": _DERIVED})
        server.archives["3.0.0"] = chart_archive("3.0.0", files={"templates/fussy.yaml": _FUSSY})
        yield server


@pytest.fixture
def chart(repository, monkeypatch):
    put_helm_on_path(monkeypatch)
    return lambda **spec: helm_chart("store", repository.url, **spec)


def placing(chart):
    return subscription(chart, weights={"east": 1, "west": 1}, name="main")


def for_all_namespaces(policy):
    return policy | {"kind": f"Cluster{policy['kind']}", "metadata": {"name": policy["metadata"]["name"]}}


def sections(change):
    """The edits of each rendered object, by its heading."""
    parts = (part.partition("\n") for part in change.diff.split("=== ")[1:])
    return {heading: edits(diff) for heading, _, diff in parts}


def test_a_new_chart_shows_its_objects_in_every_dialect(chart):
    hooks = {"probe": "test", "check": "test, post-install"}
    extra = [annotated(config_map(None, name), {"helm.sh/hook": events}) for name, events in hooks.items()]
    new = chart(version="~1", values={"extra": extra})
    policies = (
        for_all_namespaces(propagation_policy(new, clusters=["east"])),
        binding_policy("charts", "store", "west", resources=["helmcharts"]),
    )
    east, west = plan_offline(*FLEET, new, *policies).changes
    assert (east.cluster, east.action, west.cluster) == ("east", "create", "west")
    assert "+version: 1.1.0" in sections(east)["ConfigMap paint: added"]
    assert sections(west).keys() == {
        "ConfigMap check (hook): added",
        "ConfigMap paint: added",
        "ConfigMap paint-brush: added",
        "ConfigMap paint-hook (hook): added",
        "Secret paint: added",
    }


def test_an_upgrade_shows_only_what_changes(chart):
    extra = [config_map("store", "old"), volume_claim("store"), config_map(None, "stays")]
    old = chart(values={"image": "paint:1", "extra": extra})
    new = chart(version="1.1.0", values={"image": "paint:2", "extra": [config_map("store", "stays")]})
    east, _ = plan_offline(new, base=[*FLEET, old, placing(old)]).changes
    found = sections(east)
    assert found.pop("ConfigMap stays: changed") == ["+namespace: store"]
    assert "-name: old" in found.pop("ConfigMap old: removed")
    assert found.pop("PersistentVolumeClaim data: removed")  # From the release, and not from the member.
    assert found == {
        "ConfigMap paint: changed": ["-version: 1.0.0", "+version: 1.1.0"],
        "Deployment paint: changed": ["-- image: paint:1", "+- image: paint:2"],
    }
    assert (east.restarts, east.note) == (True, "it removes ConfigMap old")


def listing(kind, *items):
    return {"apiVersion": "v1", "kind": kind, "items": list(items)}


def test_the_items_of_any_list_are_objects_and_their_secrets_are_hidden(chart, repository):
    def untyped(name):
        return {"metadata": {"name": name}, "stringData": {"pin": "hunter2"}}

    nested = listing("List", listing("List", listing("SecretList", untyped("nested"))))
    typed = listing("SecretList", untyped("bare"), untyped("typed") | {"apiVersion": "v1", "kind": "Secret"})
    malformed = listing("SecretList") | {"items": untyped("malformed")}
    lists = nested, typed, malformed, listing("ConfigMapList", {"metadata": {"name": "plain"}})
    archive = chart_archive("4.0.0", files={"templates/lists.yaml": "\n---\n".join(map(dump_yaml, lists))})
    repository.archives["4.0.0"] = archive
    new = chart(version="4.0.0")
    [east] = plan_offline(*FLEET, new, for_all_namespaces(propagation_policy(new, clusters=["east"]))).changes
    assert "hunter2" not in east.diff
    names = "Secret nested", "Secret bare", "Secret typed", "ConfigMap plain"
    assert {f"{name}: added" for name in names} <= sections(east).keys()


def test_random_values_are_no_change_and_secret_ones_are_hidden(chart):
    old = chart(version="2.0.0", valuesFrom=[{"secretName": "credentials"}])
    before, after = (
        secret("store", data={"values.yaml": text})
        for text in ("{password: hunter2, pin: qx}", "{password: hunter3, pin: qz}")
    )
    blue = globalization(old, override("colour: blue", "Helm"), clusterAffinity=named("west"))
    found = plan_offline(after, blue, base=[*FLEET, before, old, placing(old)])
    east, west = found.changes
    assert sections(east) == {
        "ConfigMap derived: changed": [],
        "Secret paint: changed": ["-password: '*** (before)'", "+password: '*** (after)'"],
    }
    assert sections(west)["ConfigMap derived: changed"] == ["-colour=red", "+colour=blue"]
    assert not found.warnings
    shown = msgspec.json.encode(found).decode()
    for hidden in (
        "hunter",
        "QX",
        "QZ",
        "qx",
        *(hashlib.sha256(b"hunter%d" % n).hexdigest() for n in (2, 3)),
    ):
        assert hidden not in shown


def test_a_broken_template_is_held_back_and_quotes_no_secret(chart):
    old = chart()
    broken = chart(valuesFrom=[{"secretName": "credentials", "key": "password", "targetPath": "/broken"}])
    found = plan_offline(secret("store"), broken, base=[*FLEET, old, placing(old)])
    assert (found.changes, found.is_quiet) == ([], False)
    assert (found.held[0].waits.endswith("): *** is no colour"), found.held[0].invalid) == (True, True)


def test_what_only_the_real_secret_is_taken_for_or_refused_for_stays_hidden(chart):
    old, fussy = chart(), chart(version="3.0.0", valuesFrom=[{"secretName": "credentials"}])
    taken, refused = (
        plan_offline(secret("store", data={"values.yaml": text}), fussy, base=[*FLEET, old, placing(old)])
        for text in ("pin: pin-qxz", "pin: pin-oops")
    )
    assert "+loud: '***'" in sections(taken.changes[0])["ConfigMap fussy: added"]
    assert "+quiet: red" in sections(taken.changes[0])["ConfigMap fussy: added"]
    assert "it fails at paint/templates/fussy.yaml:3" in refused.held[0].waits
    assert not re.search("qxz|oops", msgspec.json.encode([taken, refused]).decode(), re.IGNORECASE)


def test_an_edit_that_the_brake_would_hold_says_so(chart):
    old = chart(values={"extra": [config_map("store", f"part-{n}") for n in range(51)]})
    changes = plan_offline(chart(), base=[*FLEET, old, placing(old)]).changes
    assert ["the deletion brake will hold it" in change.waits for change in changes] == [True, True]


def test_a_missing_chart_holds_back_its_whole_subscription(chart):
    missing, settings = chart(version="9"), config_map("store")
    found = plan_offline(*FLEET, missing, settings, subscription(missing, settings, weights={"east": 1}))
    assert not [change for change in found.changes if change.kind != "Namespace"]
    assert (found.is_quiet, len(found.broken_charts)) == (False, 1)
    assert any("cannot fetch paint 9 from" in warning for warning in found.warnings)


def test_a_chart_that_cannot_be_fetched_is_no_quiet_plan(chart):
    missing = chart(version="9")
    found = plan_offline(*FLEET, missing, for_all_namespaces(propagation_policy(missing, clusters=["east"])))
    assert (actions(found.held), found.is_quiet) == ({("east", "create", "paint")}, False)
    assert found.held[0].waits.startswith("cannot fetch paint 9 from")


def test_a_version_can_differ_by_cluster(chart):
    old = chart()
    newer = override({"spec": {"version": "1.1.0"}}, "Helm", overrideChart=True)
    newest = {"path": "/spec/version", "operator": "replace", "value": "2.0.0"}
    overrides = (
        globalization(old, newer, clusterAffinity=named("east")),
        for_all_namespaces(override_policy(old, clusters=["west"], plaintext=[newest])),
    )
    changes = plan_offline(*overrides, base=[*FLEET, old, placing(old)]).changes
    assert [sections(change)["ConfigMap paint: changed"][1] for change in changes] == [
        "+version: 1.1.0",
        "+version: 2.0.0",
    ]


def test_no_namespaced_policy_places_or_changes_a_chart(chart):
    old = chart()
    change = {"path": "/spec/targetNamespace", "operator": "replace", "value": "kube-system"}
    policies = propagation_policy(old), override_policy(old, plaintext=[change])
    found = plan_offline(*policies, base=[*FLEET, old, subscription(old, weights={"east": 1})])
    assert actions(found.changes) == set()
    said = " ".join(found.warnings)
    assert "only a ClusterPropagationPolicy, Subscription or BindingPolicy places this HelmChart" in said
    assert "a namespaced override never changes a HelmChart" in said


def test_a_role_binding_makes_a_charts_secret_a_teams(chart):
    old, values = (
        chart(valuesFrom=[{"secretName": "credentials"}]),
        secret("store", data={"values.yaml": "a: 1"}),
    )
    rbac = "rbac.authorization.k8s.io"
    role, team = (
        {"apiGroup": rbac, "kind": "ClusterRole", "name": "admin"},
        [{"kind": "Group", "name": "team"}],
    )
    grant = resource(f"{rbac}/v1", "RoleBinding", "team", "store", roleRef=role, subjects=team)
    found = plan_offline(grant, base=[*FLEET, values, old, placing(old)])
    assert ["a team can edit it" in change.waits for change in found.held] == [True, True]


RECORDS = {
    "by name": secret("store", "sh.helm.release.v1.paint.v2"),
    "by label": labelled(secret("store"), {"owner": "helm"}),
}


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_only_an_admins_policy_delivers_helms_record_of_a_release(record):
    teams = propagation_policy(record, clusters=["east"])
    admins = for_all_namespaces(propagation_policy(record, clusters=["west"]))
    assert plan_offline(*FLEET, record, teams).changes == []
    assert [change.cluster for change in plan_offline(*FLEET, record, teams, admins).changes] == ["west"]


FORGERIES = {
    "a label": {"path": "/metadata/labels/owner", "operator": "add", "value": "helm"},
    "a type": {"path": "/type", "operator": "add", "value": "helm.sh/release.v1"},
}


@pytest.mark.parametrize("forgery", FORGERIES.values(), ids=FORGERIES)
def test_no_override_makes_a_secret_helms_record(forgery):
    plain = secret("store")
    policies = propagation_policy(plain), override_policy(plain, clusters=["east"], plaintext=[forgery])
    found = plan_offline(*FLEET, plain, *policies)
    assert [change.cluster for change in found.changes] == ["west"]
    assert "make it Helm's record of a release" in " ".join(found.warnings)


REFUSED = {
    "at most 53 characters": {"name": "n" * 54},
    "credentials in chartPullSecret": {"repo": "https://me:hunter2@charts.example"},
    "oci:// URL": {"repo": "file:///etc"},
}


@pytest.mark.parametrize(("words", "spec"), REFUSED.items(), ids=REFUSED)
def test_refused(words, spec):
    with pytest.raises(NavarchError, match=words):
        plan_offline(*FLEET, helm_chart("store", **{"repo": "https://charts.example"} | spec))


def test_an_object_that_only_one_run_has_shows_no_content():
    output = Output("a.yaml", config_map("store", data={"password": "hunter2"}))
    [outline] = without_variation([output], [], "***")
    assert outline.manifest == {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "***"}}
