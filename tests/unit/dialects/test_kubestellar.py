import pytest

from navarch.api.kinds.kubestellar import BindingPolicy, CustomTransform
from navarch.api.model import load
from navarch.dialects.kubestellar.claims import Subject, claim_of
from navarch.dialects.kubestellar.expansion import expand, stored_properties
from navarch.dialects.kubestellar.merging import merge_statuses
from navarch.dialects.kubestellar.transforms import keep_node_ports, removals, transform_status
from navarch.errors import NavarchError
from navarch.objects.identity import GroupKind, Key
from tests.support.manifests import annotated, service
from tests.support.placing import cluster

GOLD, LEAD = ({"matchLabels": {"tier": tier}} for tier in ("gold", "lead"))
SUBJECTS = {
    "map": Subject(Key("", "ConfigMap", "team", "shop"), "configmaps", {"tier": "gold"}, {"tier": "lead"}),
    "app": Subject(Key("apps", "Deployment", "other", "shop"), "deployments", {}, {"tier": "gold"}),
    "namespace": Subject(Key("", "Namespace", "", "team"), "namespaces", {"tier": "lead"}),
    "node": Subject(Key("", "Node", "", "shop"), "nodes", {}),
}
CLAUSES = {
    "the empty group is core": ({"apiGroup": ""}, "map namespace"),
    "a resource": ({"resources": ["deployments", "nodes"]}, "app"),
    "wildcards": ({"resources": ["*"], "namespaces": ["*"], "objectNames": ["*"]}, "map app namespace"),
    "a real namespace leaves itself out": ({"namespaces": ["team"]}, "map"),
    "namespace labels": ({"namespaceSelectors": [LEAD]}, "map"),
    "an empty namespace selector": ({"namespaceSelectors": [LEAD, {}]}, "map app namespace"),
    "entries are alternatives": ({"objectSelectors": [GOLD, LEAD]}, "map namespace"),
    "tests must all pass": ({"objectNames": ["shop"], "objectSelectors": [GOLD, LEAD]}, "map"),
    "no globs": ({"objectNames": ["sh*"]}, ""),
}


def policy(*clauses):
    return load(BindingPolicy, {"metadata": {"name": "p"}, "spec": {"downsync": clauses}})


@pytest.mark.parametrize(("clause", "expected"), CLAUSES.values(), ids=CLAUSES)
def test_clauses(clause, expected):
    assert [name for name, each in SUBJECTS.items() if claim_of(policy(clause), each)] == expected.split()


def test_the_matching_clauses_add_up():
    clauses = [{"createOnly": True, "statusCollectors": ["b"]}, {"statusCollectors": ["a", "b"]}]
    claim = claim_of(
        policy(*clauses, {"apiGroup": "apps", "wantSingletonReportedState": True}), SUBJECTS["map"]
    )
    assert (claim.create_only, claim.collectors, claim.single_status) == (True, ("a", "b"), False)


def test_an_unknown_namespace_is_not_a_mismatch():
    unknown = SUBJECTS["map"]._replace(namespace_labels=None)
    assert "not known" in claim_of(policy({"namespaceSelectors": [GOLD]}), unknown).waiting


def test_a_transform_keeps_its_good_paths_and_reports_the_rest():
    paths = ["$.spec.suspend", '$.metadata["labels"]["a.b/c"]', "$", "spec", "$.items[*]", "$.kind"]
    spec = {"apiGroup": "batch", "resource": "jobs", "remove": paths}
    one, two = (load(CustomTransform, {"metadata": {"name": name}, "spec": spec}) for name in ("one", "two"))
    assert removals([one]) == (("metadata", "labels", "a.b/c"), ("spec", "suspend"))
    status = transform_status(one, [one, two])
    assert [error.partition(":")[0] for error in status.errors] == [f"remove[{at}]" for at in (2, 3, 4, 5)]
    assert "two" in status.warnings[0]


def test_node_ports_are_kept_on_request():
    template, manifest = service("team", ports=[{"port": 80, "nodePort": 30080}]), service("team")
    keep_node_ports(manifest, template)
    assert manifest["spec"]["ports"] == [{"port": 80}]
    keep_node_ports(manifest, annotated(template, {"control.kubestellar.io/preserve": "nodeport"}))
    assert manifest["spec"]["ports"] == template["spec"]["ports"]


def expanded(text):
    member = cluster("east", labels=dict.fromkeys("abc", "label"))
    member.metadata.annotations.update(b="annotation", c="annotation")
    stored = stored_properties(
        {"data": {"c": "{{ .a }}", "big": "x" * 2**20}, "binaryData": {"d": "Ynl0ZXM=", "raw": "/w=="}}
    )
    return expand({"{{ .a }}": [text]}, member, stored)["{{ .a }}"][0]


TEXTS = {
    "{{.clusterName}}.{{ .a }} }}": "east.label }}",
    "{{ .b }} {{ .c }} {{ .d }}": "annotation {{ .a }} bytes",
    "x  {{- .a -}}  y": "xlabely",
}


@pytest.mark.parametrize(("text", "expected"), TEXTS.items())
def test_expansion(text, expected):
    assert expanded(text) == expected


BAD_TEXTS = {
    "{{ .no }}": "no property no",
    "{{ .raw }}": "no property raw",
    "{{ .a | upper }}": "only plain",
    "{{ .a": "only plain",
    "{{.big}}" * 4: "3 MiB",
}


@pytest.mark.parametrize(("text", "words"), BAD_TEXTS.items())
def test_a_bad_template_is_refused_with_its_place(text, words):
    with pytest.raises(NavarchError, match=f"/0: .*{words}"):
        expanded(text)


STUCK = {"type": "Progressing", "reason": "ProgressDeadlineExceeded"}
UP, DOWN = ({"type": "Ready", "status": status} for status in ("True", "False"))
MERGES = {
    "the least, and the most unavailable": (
        "Deployment",
        [
            {"replicas": 3, "unavailableReplicas": 1, "conditions": [UP]},
            {"replicas": 2, "unavailableReplicas": 2, "conditions": [STUCK]},
        ],
        {"replicas": 2, "unavailableReplicas": 2, "conditions": [STUCK]},
    ),
    "an omitted field has no say, within what is valid": (
        "ReplicaSet",
        [{"replicas": 1}, {"replicas": 3, "readyReplicas": 3}],
        {"replicas": 1, "readyReplicas": 1},
    ),
    "true on only some clusters": (
        "Farm",
        [{"conditions": [UP]}, {}],
        {"conditions": [UP | {"status": "Unknown"}]},
    ),
    "any other kind": (
        "Farm",
        [
            {"n": {"hens": 4}, "ok": True, "same": "x", "zone": "a", "conditions": [UP]},
            {"n": {"hens": 2}, "ok": False, "same": "x", "zone": "b", "conditions": [DOWN]},
        ],
        {"n": {"hens": 2}, "ok": False, "same": "x", "conditions": [DOWN]},
    ),
}


@pytest.mark.parametrize(("kind", "statuses", "expected"), MERGES.values(), ids=MERGES)
def test_merging(kind, statuses, expected):
    assert merge_statuses(GroupKind("apps", kind), statuses) == expected
