"""A HelmChart's values and release, from its spec, its overrides and its Secrets."""

import base64
from contextlib import nullcontext

import pytest

from navarch.api.helm_charts import ChartSource, Pin
from navarch.api.kinds.clusternet import Globalization
from navarch.api.model import load
from navarch.dialects.clusternet import patches_of
from navarch.errors import NavarchError
from navarch.planner.model.charts import ChartInputs, SecretValues
from navarch.planner.overrides.chart_needs import Access, ChartNeeds
from navarch.planner.overrides.charts import describe_release
from navarch.planner.overrides.clusternet import apply_patches
from navarch.planner.status.charts import with_pins
from tests.support.dialects import globalization, override
from tests.support.repositories import helm_chart

REPO = "https://charts.example"


def source(version):
    return ChartSource(repo=REPO, chart="paint", version=version)


def pin(version):
    return Pin(source=source(version), version=f"{version}.7", digest=f"sha256:{version}")


def release(*overrides, secret=None, uid="one", is_teams=False, **spec):
    chart = helm_chart("store", REPO, version="1.0", **spec)
    patches = patches_of([load(Globalization, globalization(chart, *overrides))], [])
    data = {key: base64.b64encode(text.encode()).decode() for key, text in (secret or {}).items()}
    secrets = {"vault": SecretValues(uid=uid, data=data, is_teams=is_teams)} if secret else {}
    patched = apply_patches(chart, patches).manifest
    return describe_release(patched, ChartInputs(pins=(pin("1.0"), pin("2.0")), secrets=secrets), None)


def helm(value):
    return override(value, "Helm")


def of_chart(**spec):
    return override({"spec": spec}, "Helm", overrideChart=True)


ADD = override([{"op": "add", "path": "/b", "value": 2}], "JSONPatch")
IN_FILE = override({"port": 2}, "FieldMergePatch", fieldPath="/file", fieldFormat="JSON")
VALUES = {
    "maps merge, and lists and scalars replace": (
        [helm("{a: {x: 1, z: 1}, list: [1, 2]}"), helm("{a: {z: 2}, list: [3]}")],
        {"a": {"x": 1, "z": 2}, "list": [3]},
    ),
    "a null removes an earlier key": ([helm("{a: 1, b: 1}"), helm("a: null")], {"b": 1}),
    "a null with no earlier key stays": ([helm("b: 1"), helm("a: {x: null}")], {"a": {"x": None}, "b": 1}),
    "a first merge patch is the values as it is": ([override("a: null")], {"a": None}),
    "a later merge patch drops its nulls": ([helm("b: 1"), override("a: null")], {"b": 1}),
    "a JSON patch patches the values": ([helm("a: 1"), ADD], {"a": 1, "b": 2}),
    "and is skipped while there are none": ([ADD, helm("a: 1")], {"a": 1}),
    "a field patch opens a value": ([helm({"file": '{"port": 1}'}), IN_FILE], {"file": '{"port":2}'}),
    "keys that an object has are values too": (
        [helm("{status: 1, kind: x, metadata: {uid: 2}}")],
        {"status": 1, "kind": "x", "metadata": {"uid": 2}},
    ),
    "a blank override is skipped": ([helm(" "), helm("a: 1")], {"a": 1}),
}


@pytest.mark.parametrize(("overrides", "values"), VALUES.values(), ids=VALUES)
def test_values(overrides, values):
    assert release(*overrides).manifest["spec"]["values"] == values


def test_the_chart_is_patched_and_may_repeat_its_name_and_namespace():
    patch = of_chart(version="2.0", wait=True, timeoutSeconds=0, chart="paint", targetNamespace="store")
    assert release(patch).manifest["spec"] == {
        "repo": REPO,
        "chart": "paint",
        "version": "2.0.7",
        "digest": "sha256:2.0",
        "targetNamespace": "store",
        "wait": True,
        "timeoutSeconds": 300,
    }


VAULT = {"secretName": "vault"}


def test_plain_values_win_over_secret_ones_and_only_the_rest_are_marked():
    secret = {"values.yaml": "{db: {user: a, password: b}, keys: [c], flat: {d: e}}", "token": "1234"}
    sources = [
        VAULT,
        VAULT | {"key": "token", "targetPath": "/api/a~1b"},
        {"secretName": "no", "optional": True},
    ]
    described = release(helm("flat: 1"), secret=secret, valuesFrom=sources, values={"db": {"user": "me"}})
    spec = described.manifest["spec"]
    assert spec["values"] == {
        "db": {"user": "me", "password": "b"},
        "keys": ["c"],
        "flat": 1,
        "api": {"a/b": "1234"},
    }
    assert spec["secretValues"] == ["/api/a~1b", "/db/password", "/keys"]
    assert described.salt != release(secret=secret, uid="two", valuesFrom=sources).salt


ONE = VAULT | {"targetPath": "/password"}
FROM_A_TEAM = {
    "a password": (ONE, "p4$$:w0rd/+=@#!", True),
    "a document": (VAULT, "extraObjects: []", False),
    "an optional document": (VAULT | {"optional": True}, "extraObjects: []", False),
    "a second line": (ONE, "a\n---\nkind: ClusterRoleBinding", False),
    "a line break of Unicode's": (ONE, "a\x85b", False),
    "a template": (ONE, "{{.Values}}", False),
    "the end of a quoted string": (ONE, 'a"', False),
    "another entry": (ONE, "a,privileged", False),
    "a document from a trusted team": (VAULT | {"trustTeam": True}, "extraObjects: []", True),
}


@pytest.mark.parametrize(("entry", "text", "is_taken"), FROM_A_TEAM.values(), ids=FROM_A_TEAM)
def test_a_teams_secret_gives_one_word(entry, text, is_taken):
    with nullcontext() if is_taken else pytest.raises(NavarchError, match="a team can edit it"):
        assert release(secret={"values.yaml": text}, is_teams=True, valuesFrom=[entry]).manifest["spec"][
            "values"
        ]


FAULTS = {
    "overrides.0.: the value must be a map": ([helm("colour:blue")], {}),
    "the values must stay a map": (
        [helm("a: 1"), override([{"op": "replace", "path": "", "value": [1]}], "JSONPatch")],
        {},
    ),
    "Expected `str`, got `float` - at `spec.version`": ([of_chart(version=2.0)], {}),
    "set spec.verison, which a HelmChart does not have": ([of_chart(verison="2.0")], {}),
    "cannot change spec.chart": ([of_chart(chart="other")], {}),
    "cannot change spec.targetNamespace": ([of_chart(targetNamespace="kube-system")], {}),
    "has not fetched paint 3 from": ([of_chart(version="3")], {}),
    "repo must be an http": ([of_chart(repo="file:///etc")], {}),
    "HelmChart's own namespace": ([of_chart(chartPullSecret={"name": "a", "namespace": "bank"})], {}),
    "there is no Secret store/vault": ([], {"valuesFrom": [VAULT]}),
    "has no key values.yaml": ([], {"valuesFrom": [VAULT], "secret": {"other": "hunter2"}}),
    "is not valid YAML": ([], {"valuesFrom": [VAULT], "secret": {"values.yaml": "a: [*hunter2"}}),
    "give a targetPath": ([], {"valuesFrom": [VAULT], "secret": {"values.yaml": "hunter2"}}),
    "larger than 1 MiB": ([], {"values": {"a": "x" * 2**20}}),
}


@pytest.mark.parametrize(("words", "case"), FAULTS.items(), ids=FAULTS)
def test_faults_name_their_cause_and_no_secret(words, case):
    with pytest.raises(NavarchError, match=words) as refusal:
        release(*case[0], **case[1])
    assert "hunter2" not in str(refusal.value)


FAILED = Pin(source=source("2.0"), error="no such version")
PINS = {
    "an old pin stays while the new one is awaited": ({}, True, None, ["1.0"]),
    "and while it cannot be fetched": ({source("2.0"): FAILED}, True, "NotFound", ["1.0", "2.0"]),
    "and while some cluster's overrides fail": ({source("2.0"): pin("2.0")}, False, "Found", ["1.0", "2.0"]),
    "and goes then": ({source("2.0"): pin("2.0")}, True, "Found", ["2.0"]),
}


@pytest.mark.parametrize(("fresh", "is_complete", "phase", "kept"), PINS.values(), ids=PINS)
def test_pins(fresh, is_complete, phase, kept):
    stored = {"source": {"repo": REPO, "chart": "paint", "version": "1.0"}, "version": "1.0.7", "digest": "d"}
    chart = helm_chart("store", REPO, version="2.0") | {"status": {"pins": [stored]}}
    needs = ChartNeeds(edition=("", 0), sources={source("2.0"): Access()}, is_complete=is_complete)
    status = with_pins(chart, needs, fresh)
    assert (status.phase, [found.source.version for found in status.pins]) == (phase, kept)
