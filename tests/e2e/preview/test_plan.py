"""`plan` against a real hub: dry runs, what is known from bindings, rights, and exit codes."""

import json
from types import SimpleNamespace

import pytest

from navarch.errors import NavarchError
from navarch.objects.identity import Key
from navarch.preview.explain import explain
from navarch.preview.render import read_copies
from tests.support.copies import existing, holders, wait_applied, wait_for_condition
from tests.support.dashboards import kubeconfig_like
from tests.support.manifests import (
    config_map,
    custom_resource_definition,
    deployment,
    labelled,
    namespace_named,
    propagation_policy,
    resource,
    secret,
    unique,
)
from tests.support.planning import actions, ask, binding_policy, edits, kubectl, plan
from tests.support.waits import becomes, eventually

RBAC = "rbac.authorization.k8s.io"


def test_it_exits_like_kubectl_diff_and_writes_nothing(fleet, hub, members, namespace):
    settings = config_map(namespace)
    policy = propagation_policy(settings, clusters=["member1"])
    hub.create(settings, policy)
    wait_applied(hub, settings)

    def run(*objects):
        return fleet.navarch("plan", "-f", "-", "-o", "json", stdin="".join(map(json.dumps, objects)))

    moved = propagation_policy(settings, name=policy["metadata"]["name"], clusters=["member2"])
    stored = [hub.get(each) for each in (settings, policy)]
    same, changed, refused = (
        run(settings, policy),
        run(moved),
        run(propagation_policy(settings, priority="high")),
    )

    assert (same.returncode, json.loads(same.stdout)["changes"]) == (0, [])
    assert changed.returncode == 1
    assert [
        (each["cluster"], each["action"], each["apiVersion"])
        for each in json.loads(changed.stdout)["changes"]
    ] == [
        ("member1", "delete", "v1"),
        ("member2", "create", "v1"),
    ]
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "spec.priority" in refused.stderr
    assert [hub.get(each) for each in (settings, policy)] == stored
    assert holders(members, settings) == ["member1"]


@pytest.mark.parametrize(
    ("verb", "flags", "expected"),
    [("apply", [], ["-b: '2'"]), ("apply", ["--server-side"], ["-b: '2'"]), ("create", [], [])],
    ids=["client-side", "server-side", "never applied"],
)
def test_a_field_goes_if_kubectl_would_remove_it(hub, namespace, verb, flags, expected):
    settings = config_map(namespace, data={"a": "1", "b": "2"})
    kubectl(hub, verb, settings, propagation_policy(settings, clusters=["member1"]), flags=flags)
    hub.patch(settings, {"data": {"added": "by another"}})
    wait_applied(hub, settings)

    changes = plan(hub, config_map(namespace, data={"a": "1"})).changes
    assert [line.replace('"', "'") for each in changes for line in edits(each.diff)] == expected


def test_a_namespace_and_a_crd_may_be_in_the_files_only(hub):
    name = unique("new")
    crd = custom_resource_definition(f"{name}.example.com", "Widget")
    widget, web = resource(f"{name}.example.com/v1", "Widget", "one", name), deployment(name)
    policies = [
        propagation_policy(crd, clusters=["member1"]),
        propagation_policy(widget, web, clusters=["member1"]),
    ]
    policies[1]["spec"]["resourceSelectors"][0]["namespace"] = name

    changes = plan(hub, widget, web, *policies, crd, namespace_named(name)).changes
    assert actions(changes) == {
        *((member, "create", name) for member in ("member1", "member2", "member3")),
        *(("member1", "create", each["metadata"]["name"]) for each in (crd, widget, web)),
    }
    assert "+revisionHistoryLimit: 10" in edits(next(each.diff for each in changes if each.name == "shop"))


def test_deleting_a_namespace_takes_all_in_it_unless_admission_refuses(hub, namespace):
    settings = labelled(config_map(namespace), {"resourcetemplate.karmada.io/deletion-protected": "Always"})
    hub.create(settings, propagation_policy(settings, clusters=["member2"]))
    wait_applied(hub, settings)
    with pytest.raises(NavarchError, match="protected from deletion"):
        plan(hub, settings, delete=True)
    hub.patch(settings, {"metadata": {"labels": None}})

    assert actions(plan(hub, namespace_named(namespace), delete=True).changes) == {
        *((member, "delete", namespace) for member in ("member1", "member2", "member3")),
        ("member2", "delete", "config"),
    }


def test_a_known_conflict_holds_a_change_back(hub, members, namespace):
    settings = config_map(namespace)
    members[0].create(config_map(namespace, data={"mine": "yes"}))
    hub.create(settings, propagation_policy(settings, name="both", clusters=["member1", "member2"]))
    wait_for_condition(hub, settings, "FullyApplied", "False", "conflict")

    edited = plan(hub, config_map(namespace, data={"greeting": "hi"}))
    assert actions(edited.changes) == {("member2", "update", "config")}
    assert [(each.cluster, each.waits[:8]) for each in edited.held] == [("member1", "conflict")]
    assert actions(plan(hub, settings, delete=True).changes) == {("member2", "delete", "config")}
    adopting = propagation_policy(
        settings, name="both", clusters=["member1", "member2"], conflictResolution="Overwrite"
    )
    assert actions(plan(hub, adopting).changes) == {("member1", "update", "config")}


def test_a_rollout_under_way_is_planned_from_where_it_stands(hub, members, namespace):
    old, new = (config_map(namespace, data={"greeting": word}) for word in ("old", "new"))
    policy = propagation_policy(old, clusters=["member1", "member2"])
    waves = [{"clusters": {"clusterNames": ["member1"]}}, {"clusters": {}, "requireApproval": True}]
    spec = {"resourceSelectors": policy["spec"]["resourceSelectors"], "waves": waves}
    hub.create(resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", namespace, spec=spec), old, policy)
    wait_for_condition(hub, old, "RolledOut", "True")
    wait_applied(hub, old)

    assert [(each.cluster, "wave" in each.waits) for each in plan(hub, new).changes] == [
        ("member1", False),
        ("member2", True),
    ]
    hub.patch(old, new)
    becomes(lambda: [member.get(old)["data"]["greeting"] for member in members[:2]], ["new", "old"])
    assert plan(hub, new).changes == []
    assert actions(plan(hub, old).changes) == {("member1", "update", "config")}
    assert ask(hub.kubeconfig, read_copies, Key.of(old)).manifests["member2"]["data"] == old["data"]
    assert "earlier revision" in str(ask(hub.kubeconfig, explain, Key.of(old)).clusters[1].reasons)


@pytest.mark.parametrize(
    "fault", [{"data": {"password": "hunter2!"}}, {"strangeData": {"password": "hunter2!"}}]
)
def test_a_refusal_does_not_quote_a_secret(hub, namespace, fault):
    kubectl(hub, "apply", secret(namespace, data={"password": "hunter2!"}))
    with pytest.raises(NavarchError, match="would refuse Secret") as refusal:
        plan(hub, secret(namespace, data={"other": "hunter2!"}) | fault)
    assert "hunter2" not in str(refusal.value)
    assert "aHVudGVy" not in str(refusal.value)


def test_a_viewer_gets_a_plan_without_what_it_may_not_read(hub, namespace, tmp_path):
    settings, credentials = config_map(namespace), secret(namespace)
    account = resource("v1", "ServiceAccount", "viewer", namespace)
    both = propagation_policy(settings, credentials, name="both", clusters=["member1"])
    hub.create(settings, credentials, account, both)
    wait_applied(hub, settings, credentials)
    token = hub.request("POST", f"{hub.path(account)}/token", {"spec": {}})["status"]["token"]
    viewer = SimpleNamespace(kubeconfig=kubeconfig_like(hub, tmp_path, user={"token": token}))
    moved = propagation_policy(settings, credentials, name="both", clusters=["member2"])
    with pytest.raises(NavarchError, match="you lack these rights"):
        plan(viewer, moved)

    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"}
    subjects = [{"kind": "ServiceAccount", "name": "viewer", "namespace": namespace}]
    hub.create(
        resource(f"{RBAC}/v1", "RoleBinding", "viewer", namespace, roleRef=reference, subjects=subjects)
    )
    who = f"--as=system:serviceaccount:{namespace}:viewer"
    eventually(
        lambda: hub.kubectl("auth", "can-i", "list", "configmaps", "-n", namespace, who).returncode == 0
    )

    planned = plan(viewer, moved)
    assert actions(planned.changes) == {("member1", "delete", "config"), ("member2", "create", "config")}
    for words in ("may not list Secret objects", "you may not write propagationpolicies"):
        assert words in "\n".join(planned.warnings)
    with pytest.raises(NavarchError, match="list secrets"):
        plan(viewer, credentials)
    add_on = binding_policy(namespace, namespace, "member1")
    add_on["spec"]["downsync"] = [{"objectSelectors": [{"matchLabels": {"add-on": namespace}}]}]
    with existing(hub, add_on):
        explanation = ask(viewer.kubeconfig, explain, Key.of(settings))
    assert (explanation.clusters[0].placed, explanation.warnings) == (True, [])
    assert list(ask(viewer.kubeconfig, read_copies, Key.of(settings)).manifests) == ["member1"]
