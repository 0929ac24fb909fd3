"""Reserved clusters and quotas on a real fleet, whose third member has an agent."""

import json

import pytest

from tests.support.manifests import (
    binding_of,
    condition_of,
    config_map,
    custom_resource_definition,
    deployment,
    namespace_named,
    override_policy,
    pod_template,
    propagation_policy,
    resource,
)
from tests.support.tenancy import quota, sized
from tests.support.waits import becomes, stays


def holders(members, template):
    return [n for n, member in enumerate(members, start=1) if member.get(template)]


def scheduled(hub, template):
    return condition_of(hub.get(binding_of(template)), "Scheduled")["reason"]


@pytest.fixture
def reserved(hub, namespace):
    """member3 is closed to this namespace alone, until it has the label `admitted`."""

    def policy(name, **selector):
        spec = {"clusters": {"clusterNames": ["member3"]}, "namespaceSelector": selector}
        return resource("navarch.io/v1alpha1", "ClusterAccessPolicy", f"{namespace}-{name}", spec=spec)

    others = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]}
    policies = policy("others", matchExpressions=[others]), policy("own", matchLabels={"admitted": "yes"})
    hub.create(*policies)
    yield
    hub.delete(*reversed(policies))


@pytest.mark.usefixtures("reserved")
def test_access_follows_the_namespaces_labels(fleet, hub, members, namespace):
    mount = [{"name": "settings", "configMap": {"name": "config"}}]
    shop, settings = (
        deployment(namespace, template=pod_template("shop", volumes=mount)),
        config_map(namespace),
    )
    hub.create(settings, shop, propagation_policy(shop, propagateDeps=True))
    becomes(lambda: (holders(members, shop), holders(members, settings)), ([1, 2], [1, 2]))
    explained = json.loads(fleet.navarch("explain", "deploy/shop", "-n", namespace, "-o", "json").stdout)
    assert "ClusterAccessPolicy" in str(explained["clusters"][2]["reasons"])
    for label, expected in (("yes", [1, 2, 3]), (None, [1, 2])):
        hub.patch(namespace_named(namespace), {"metadata": {"labels": {"admitted": label}}})
        becomes(lambda: (holders(members, shop), holders(members, settings)), (expected, expected))


def test_static_assignments_reach_their_members_and_no_policy_changes_them(hub, members, namespace):
    budget = quota(
        namespace, {"cpu": "3", "secrets": 9}, member1={"cpu": "1"}, member3={"cpu": "2", "secrets": 9}
    )
    local = resource("v1", "ResourceQuota", "budget", namespace)
    lift = [{"path": "/spec/hard/cpu", "operator": "replace", "value": "999"}]
    hub.create(override_policy(local, plaintext=lift), propagation_policy(local), budget)

    def limits():
        return [(copy := member.get(local)) and copy["spec"]["hard"] for member in members]

    becomes(limits, [{"cpu": "1"}, None, {"cpu": "2", "secrets": "9"}])
    becomes(lambda: condition_of(hub.get(budget), "Assigned")["status"], "True")
    becomes(
        lambda: [part["clusterName"] for part in hub.get(budget)["status"]["aggregatedStatus"]],
        ["member1", "member3"],
    )
    hub.patch(budget, {"spec": {"staticAssignments": [{"clusterName": "member2", "hard": {"secrets": 1}}]}})
    becomes(limits, [None, {"secrets": "1"}, None])
    hub.delete(budget)
    becomes(limits, [None, None, None])
    hub.wait_gone(local)


def test_a_burst_cannot_overdraw_a_quota_and_freed_room_is_used(fleet, hub, members, namespace, tmp_path):
    budget, apps = quota(namespace, {"requests.cpu": "3"}), [sized(namespace, f"app-{n}") for n in range(12)]
    hub.create(budget, *apps)
    becomes(lambda: hub.get(budget)["status"]["overallUsed"], {"requests.cpu": "0"})
    hub.create(propagation_policy(*apps, clusters=["member3"]))
    becomes(lambda: sorted(scheduled(hub, app) for app in apps), ["QuotaExceeded"] * 9 + ["Success"] * 3)
    becomes(lambda: len(members[2].list(apps[0])), 3)
    becomes(lambda: hub.get(budget)["status"]["overallUsed"], {"requests.cpu": "3"})

    first, second, third = (app for app in apps if members[2].get(app))
    larger = tmp_path / "larger.json"
    larger.write_text(json.dumps(sized(namespace, first["metadata"]["name"], cpu="2")))
    assert "over the limit of 3" in fleet.navarch("plan", "-f", larger).stderr
    hub.delete(second)
    hub.patch(third, {"spec": {"replicas": 0}})
    members[2].wait_gone(second)

    def sizes():
        return sorted(copy["spec"]["replicas"] for copy in members[2].list(first))

    becomes(sizes, [0, 1, 1, 1])
    stays(sizes, [0, 1, 1, 1])


def test_a_tenant_overrides_a_custom_kind_only_once_admin_may_write_it(hub, namespace):
    group, rbac = f"{namespace}.example", "rbac.authorization.k8s.io"
    definition = custom_resource_definition(group, "Widget")
    grant = resource(
        f"{rbac}/v1", "RoleBinding", "owner", namespace, subjects=[{"kind": "User", "name": "owner"}]
    )
    widget = resource(f"{group}/v1", "Widget", "one", namespace)
    admins, owners = (override_policy(widget, labelsOverrider=[]) for _ in range(2))
    hub.create(definition, admins, grant | {"roleRef": {"kind": "ClusterRole", "name": "admin"}})

    def as_owner(verb, manifest):
        return hub.kubectl(verb, "--as=owner", "--dry-run=server", "-f", "-", stdin=json.dumps(manifest))

    becomes(lambda: as_owner("create", override_policy(config_map(namespace))).returncode, 0)
    state = {"statePreservation": {"rules": [{"aliasLabelName": "a", "jsonPath": "{.a}"}]}}
    assert as_owner("create", propagation_policy(widget)).returncode == 0
    labelling = as_owner("create", propagation_policy(widget, failover={"cluster": state}))
    for refused in (as_owner("create", owners), as_owner("delete", admins), labelling):
        assert f"Widget.{group}: the role admin may not write this kind" in refused.stderr
    rules = [{"apiGroups": [group], "resources": ["widgets"], "verbs": ["*"]}]
    role = resource(
        f"{rbac}/v1", "ClusterRole", group, labels={f"{rbac}/aggregate-to-admin": "true"}, rules=rules
    )
    hub.create(role)
    becomes(lambda: as_owner("create", owners).returncode, 0)
    hub.delete(role, definition)
