"""What an API server accepts and refuses once it has the hub's manifests."""

import json
from pathlib import Path

import pytest

from navarch.api import marks
from navarch.api.installation import hub_manifests
from navarch.api.model import load
from navarch.api.served import SERVED
from navarch.objects.documents import parse_objects
from navarch.objects.identity import clone
from navarch.objects.pointers import dig
from tests.support import admission_cases as cases
from tests.support.admission_cases import NAMESPACE
from tests.support.manifests import binding_of, config_map, labelled, namespace_named, resource, unique
from tests.support.server import Refused
from tests.support.waits import becomes, eventually

HUB = 'the "hub"'
MODELS = {kind.kind: kind.model for kind in SERVED}
PROTECTED = {marks.DELETION_PROTECTED: "Always"}
EXAMPLES = sorted((Path(__file__).parents[3] / "examples" / "overrides").glob("*.yaml"))
MERGE = {"Content-Type": "application/merge-patch+json"}


@pytest.fixture(scope="module")
def server(api_server):
    manifests = hub_manifests(HUB)
    for name in (NAMESPACE, marks.SYSTEM_NAMESPACE):
        api_server.apply(namespace_named(name))
    for manifest in manifests:
        api_server.apply(manifest)
    # The policies come into force in order, and this is the last of them.
    eventually(lambda: "only the hub" in refusal(api_server.create, binding(), dryRun="All"))
    yield api_server
    api_server.delete(*(each for each in manifests if each["kind"].startswith("Validating")))


def refusal(call, *arguments, **options):
    """The server's words, or none if it agreed."""
    try:
        call(*arguments, **options)
    except Refused as refused:
        return str(refused)
    return ""


def as_user(name):
    return {"Impersonate-User": name, "Impersonate-Group": "system:masters"}


def binding(owner=None):
    owner = owner or config_map(NAMESPACE, unique("template"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": owner["metadata"]["name"]}
    record = binding_of(owner) | {"spec": {"resource": reference, "clusters": [{"name": "one"}]}}
    if uid := owner["metadata"].get("uid"):
        record["metadata"]["ownerReferences"] = [reference | {"uid": uid}]
    return record


@pytest.fixture
def template(server):
    return server.create(config_map(NAMESPACE, unique("template")))


@pytest.fixture
def stored(server, template):
    record = binding(template)
    return server.request("POST", server.collection_path(record), record, headers=as_user(HUB))


def test_installing_again_changes_nothing(server):
    manifests = hub_manifests(HUB)
    before = [server.get(each)["metadata"]["resourceVersion"] for each in manifests]
    assert [server.apply(each)["metadata"]["resourceVersion"] for each in manifests] == before


@pytest.mark.parametrize("name", cases.FULL | cases.ACCEPTED)
def test_accepted(server, name):
    manifest = (cases.FULL | cases.ACCEPTED)[name]
    created = server.create(manifest, dryRun="All", fieldValidation="Strict")
    assert load(MODELS[manifest["kind"]], created).metadata.name == manifest["metadata"]["name"]


@pytest.mark.parametrize(("manifest", "words"), cases.REFUSED.values(), ids=cases.REFUSED)
def test_refused(server, manifest, words):
    answer = refusal(server.create, manifest, dryRun="All")
    assert answer.startswith("422")
    assert words in answer
    assert "evaluating rule" not in answer


def paths(value, path=()):
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, step)
            yield from paths(child, (*path, step))


@pytest.mark.parametrize("kind", cases.FULL)
def test_whatever_is_accepted_loads_when_any_field_is_null_or_empty(server, kind):
    for *parents, last in paths(cases.FULL[kind]["spec"], ("spec",)):
        original = dig(cases.FULL[kind], *map(str, parents))[last]
        for blank in (None, type(original)()):
            manifest = clone(cases.FULL[kind])
            dig(manifest, *map(str, parents))[last] = blank
            try:
                load(MODELS[kind], server.create(manifest, dryRun="All"))
            except Refused as refused:
                assert refused.status == 422
                assert "no such key" not in str(refused)


def test_karmadas_defaults_are_stored(server):
    policy = cases.failing_over()
    policy["spec"]["placement"] = {"replicaScheduling": {}, "spreadConstraints": [{}]}
    assert server.create(policy, dryRun="All")["spec"] == policy["spec"] | {
        "priority": 0,
        "preemption": "Never",
        "conflictResolution": "Abort",
        "schedulerName": "default-scheduler",
        "failover": {
            "application": {"decisionConditions": {"tolerationSeconds": 300}, "purgeMode": "Gracefully"}
        },
        "placement": {
            "replicaScheduling": {"replicaSchedulingType": "Divided"},
            "spreadConstraints": [{"minGroups": 1}],
        },
    }


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_are_accepted(server, example):
    result = server.kubectl("apply", "--dry-run=server", "-n", NAMESPACE, "-f", example)
    assert result.returncode == 0, result.stderr
    assert len(result.stdout.splitlines()) == len(parse_objects(example.read_bytes(), example.name))


def test_a_stored_policy_with_no_cluster_names_can_still_be_edited(server):
    policy = cases.cluster_scoped(cases.placed(clusterAffinity=cases.NONE))
    crd = next(found for found in hub_manifests(HUB) if dig(found, "spec", "names", "kind") == policy["kind"])
    released = clone(crd)
    schema = released["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for field in ("spec", "placement", "clusterAffinity", "clusterNames"):
        schema = schema["properties"][field]
    del schema["x-kubernetes-validations"]
    try:
        server.apply(released)
        eventually(lambda: not refusal(server.create, policy))
    finally:
        server.apply(crd)
    eventually(lambda: cases.EVERY_CLUSTER in refusal(server.create, policy, dryRun="All"))
    server.patch(policy, {"metadata": {"labels": {"a": "b"}}, "spec": {"priority": 1}})
    server.patch(policy, {"status": {"problems": [{"reason": "NoMatch", "message": "none"}]}}, "status")
    server.delete(policy)


def test_kubectl_explains_a_field(server):
    eventually(lambda: "the highest wins" in server.kubectl("explain", "pp.spec.priority").stdout)


@pytest.mark.parametrize(
    ("policy", "label"),
    [
        (cases.propagation(), marks.POLICY_ID),
        (cases.cluster_scoped(cases.propagation()), marks.CLUSTER_POLICY_ID),
    ],
    ids=["namespaced", "cluster"],
)
def test_the_permanent_id_is_set_once(server, policy, label):
    def relabel(labels):
        return refusal(server.patch, policy, {"metadata": {"labels": labels}})

    server.create(policy)
    assert relabel({label: "first"}) == ""
    assert relabel({"team": "shop"}) == ""
    assert label in relabel({label: "second"})
    assert relabel({label: None}) == ""  # As `kubectl replace` does.
    server.delete(policy)


@pytest.mark.parametrize(
    "manifest",
    [config_map(NAMESPACE, "kept"), namespace_named("admission-kept"), cases.member("kept")],
    ids=lambda manifest: manifest["kind"],
)
def test_a_protected_object_goes_only_once_its_label_has(server, manifest):
    server.create(labelled(manifest, PROTECTED))
    assert marks.DELETION_PROTECTED in refusal(server.delete, manifest)
    assert "This resource is protected" in refusal(server.delete, manifest)
    server.patch(manifest, {"metadata": {"labels": {marks.DELETION_PROTECTED: "Never"}}})
    assert refusal(server.delete, manifest) == ""


def test_a_protected_object_outlasts_its_collection_and_holds_up_its_namespace(server):
    home = server.create(namespace_named(unique("admission")))
    kept = server.create(labelled(config_map(home["metadata"]["name"]), PROTECTED))
    assert marks.DELETION_PROTECTED in refusal(server.request, "DELETE", server.collection_path(kept))
    server.delete(home)
    eventually(lambda: marks.DELETION_PROTECTED in json.dumps(server.get(home)["status"]))
    assert server.get(kept) == kept
    server.patch(kept, {"metadata": {"labels": None}})
    server.wait_gone(kept)


EVICTION = {
    "fromCluster": "two",
    "reason": "ApplicationFailure",
    "producer": "hub",
    "suppressDeletion": False,
}
EDITS = {
    "labels": ({"metadata": {"labels": {"a": "b"}}}, True),
    "suspension": ({"spec": {"suspension": {"scheduling": True}}}, True),
    "rescheduling": ({"spec": {"rescheduleTriggeredAt": cases.TIME}}, True),
    "evictions": ({"spec": {"gracefulEvictionTasks": [EVICTION]}}, True),
    "a changed field": ({"spec": {"resource": {"name": "other"}}}, False),
    "an added field": ({"spec": {"replicas": 1}}, False),
    "a removed field": ({"spec": {"clusters": None}}, False),
}


@pytest.mark.parametrize(("change", "allowed"), EDITS.values(), ids=EDITS)
def test_users_edit_only_a_few_fields_of_a_binding(server, stored, change, allowed):
    answer = refusal(server.patch, stored, change)
    assert answer == "" if allowed else "only the hub changes a binding's spec" in answer
    assert refusal(server.request, "PATCH", server.path(stored), change, headers=MERGE | as_user(HUB)) == ""


def test_only_the_hub_writes_a_bindings_status_and_owns_it_in_few_words(server, template, stored):
    copies = [{"clusterName": "one", "health": "Healthy", "status": {"replicas": 1}}]
    change = {"status": {"conditions": [{"type": "Scheduled", "status": "True"}], "aggregatedStatus": copies}}
    assert "only the hub writes" in refusal(server.patch, stored, change, "status")
    written = server.request("PATCH", f"{server.path(stored)}/status", change, headers=MERGE | as_user(HUB))
    defaults = {"conflictResolution": "Abort", "preserveResourcesOnDeletion": False}
    assert written["spec"] == binding(template)["spec"] | defaults
    for entry in written["metadata"]["managedFields"]:
        owned = entry["fieldsV1"].get("f:spec") or entry["fieldsV1"]["f:status"]
        assert not any(owned.values())
    assert "True" in server.kubectl("get", "rb", "-n", NAMESPACE, stored["metadata"]["name"]).stdout


def test_a_binding_goes_with_its_template(server, template, stored):
    assert "delete the template instead" in refusal(server.delete, stored)
    for user in (HUB, "system:kube-controller-manager", "system:serviceaccount:kube-system:collector"):
        assert (
            refusal(server.request, "DELETE", server.path(stored), headers=as_user(user), dryRun="All") == ""
        )
    server.delete(template)
    server.wait_gone(stored)


def test_anyone_may_delete_a_binding_that_has_no_owner(server, stored):
    server.patch(stored, {"metadata": {"ownerReferences": None}})
    server.delete(stored)
    assert server.get(stored) is None


@pytest.mark.parametrize("role", ["admin", "edit", "view"])
def test_roles(server, role):
    rbac, user = "rbac.authorization.k8s.io", f"admission-{role}"
    grant = {"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}]}
    server.create(resource(f"{rbac}/v1", "RoleBinding", role, NAMESPACE, **grant))

    def may(verb):
        def allowed(kind):
            asked = {"namespace": NAMESPACE, "verb": verb, "group": kind.group, "resource": kind.plural}
            spec = {"user": user, "resourceAttributes": asked}
            review = resource("authorization.k8s.io/v1", "SubjectAccessReview", None, spec=spec)
            return server.create(review)["status"]["allowed"]

        return {kind.kind for kind in SERVED if allowed(kind)}

    policies = {"PropagationPolicy", "OverridePolicy", "RolloutPolicy"}
    policies |= {"FederatedHPA", "CronFederatedHPA", "MultiClusterService"}
    becomes(lambda: may("list"), policies | {"ResourceBinding", "FederatedResourceQuota"})
    becomes(lambda: may("patch"), policies if role == "admin" else set())
