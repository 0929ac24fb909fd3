"""The hub's part in HelmCharts: fetching, pinning, values, waves and previews."""

import asyncio
import json

import pytest
import yaml

from navarch.admin.archives import ARCHIVE, ARCHIVE_PARTS, archive_id
from navarch.admin.archives import archive_parts as parts_of
from navarch.api import marks
from navarch.api.helm import archive_digest
from navarch.helm.program import run_helm
from tests.support.dialects import binding_policy, globalization, named, override, subscription
from tests.support.helm_charts import chart_archive
from tests.support.manifests import annotated, binding_of, condition_of, config_map, resource, secret, unique
from tests.support.planning import edits, plan
from tests.support.repositories import LOGIN, helm_chart, http_repository, oci_registry, put_helm_on_path
from tests.support.server import Refused
from tests.support.waits import becomes, eventually


def held(members, namespace, field):
    return [
        (copy := member.get(config_map(namespace, "paint"))) and copy["data"][field] for member in members
    ]


def state(hub, chart):
    stored = hub.get(chart)
    ready = condition_of(stored, "Ready")
    is_current = ready["observedGeneration"] == stored["metadata"]["generation"]
    return is_current and (stored["status"].get("phase"), ready["reason"])


def archive_parts(hub, digest):
    like = resource("apps/v1", "ControllerRevision", "any", "navarch-system")
    parts = hub.list(like, labelSelector=f"navarch.io/helm-archive={archive_id(digest)}")
    return [like | {"metadata": part["metadata"]} for part in parts]


def test_a_private_oci_chart_is_pinned_and_outlives_its_registry(fleet, hub, members, namespace, tmp_path):
    vault = secret(namespace, "vault", {"values.yaml": "password: first-of-two"})
    with oci_registry(tmp_path, "1.0.0", "1.1.0", "2.0.0", private=True) as registry:
        sources = {"chartPullSecret": {"name": "pull"}, "valuesFrom": [{"secretName": "vault"}]}
        chart = helm_chart(namespace, registry.url, version="^1", **sources)
        hub.create(vault, chart)
        becomes(lambda: state(hub, chart), ("NotFound", "ChartNotFound"))
        assert f"there is no pull Secret {namespace}/pull" in hub.get(chart)["status"]["reason"]
        hub.create(secret(namespace, "pull", LOGIN | {"ca.crt": registry.ca}))
        becomes(lambda: state(hub, chart), ("Found", "NoPolicy"))

    blue = globalization(chart, override("colour: blue", "Helm"), clusterAffinity=named("member3"))
    policy = binding_policy(chart, "member1", "member3")
    hub.create(blue, policy)
    try:
        becomes(lambda: state(hub, chart), ("Found", "Available"))
        assert held(members, namespace, "colour") == ["red", None, "blue"]
        row = hub.kubectl("get", "charts", "-n", namespace, "--no-headers").stdout.split()
        assert row[:7] == ["paint", "paint", "1.1.0", registry.url, "Found", "True", "Available"]
        assert hub.get(chart)["status"]["releases"] == {"desired": 2, "updated": 2, "ready": 2}

        rotated = secret(namespace, "vault", {"values.yaml": "password: second-of-two"})
        planned = fleet.navarch("plan", "-f", "-", "-o", "json", stdin=json.dumps(rotated))
        assert planned.returncode == 1, planned.stderr
        for change in json.loads(planned.stdout)["changes"]:
            assert edits(change["diff"]) == 2 * ["-password: '*** (before)'", "+password: '*** (after)'"]
        target = "helmchart/paint", "-n", namespace
        rendered = fleet.navarch("render", *target, "--cluster", "member3")
        objects = {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(rendered.stdout)}
        assert objects["ConfigMap", "paint"]["data"]["colour"] == "blue"
        assert objects["ConfigMap", "paint"]["data"]["cluster"] == held(members, namespace, "cluster")[2]
        assert objects["Secret", "paint"]["stringData"] == {"password": "***"}
        explained = fleet.navarch("explain", *target).stdout
        assert f"its release is paint 1.1.0, in the namespace {namespace}" in explained

        hub.apply(rotated)
        becomes(
            lambda: members[2].get(secret(namespace, "paint"))["data"]["password"], "c2Vjb25kLW9mLXR3bw=="
        )
        stored = json.dumps([hub.get(chart), hub.get(binding_of(chart))])
        for text in (stored, planned.stdout, rendered.stdout, explained, fleet.log("hub")):
            assert "-of-two" not in text
            assert LOGIN["password"] not in text
    finally:
        hub.delete(policy, blue)


def test_a_new_version_and_a_secret_go_in_waves_and_a_lost_archive_returns(fleet, hub, members, namespace):
    with http_repository("1.0.0", "1.1.0") as repository:
        from_vault = {"secretName": "vault", "key": "colour", "targetPath": "/colour"}
        chart = helm_chart(namespace, repository.url, valuesFrom=[from_vault])
        waves = [
            {"clusters": {"clusterNames": ["member1"]}},
            {"clusters": {"clusterNames": ["member2"]}, "requireApproval": True},
        ]
        selector = {"apiVersion": chart["apiVersion"], "kind": "HelmChart"}
        spec = {"resourceSelectors": [selector], "waves": waves}
        hub.create(
            secret(namespace, "vault", {"colour": "vermilion"}),
            resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", namespace, spec=spec),
            chart,
            subscription(chart, weights={"member1": 1, "member2": 1}),
        )
        becomes(lambda: state(hub, chart), ("Found", "Available"))

        hub.patch(chart, {"spec": {"version": "1.2.0"}})
        becomes(lambda: state(hub, chart), ("NotFound", "ChartNotFound"))
        hub.patch(chart, {"spec": {"version": "1.1.0"}})
        hub.apply(secret(namespace, "vault", {"colour": "ultramarine"}))
        becomes(lambda: held(members, namespace, "colour"), ["ultramarine", "vermilion", None])
        becomes(lambda: held(members, namespace, "version"), ["1.1.0", "1.0.0", None])
        selector = f"navarch.io/revision-of={hub.get(chart)['metadata']['uid']}"
        assert hub.list(secret("navarch-system"), labelSelector=selector)
        assert not hub.list(config_map("navarch-system"), labelSelector=selector)

        [pin] = hub.get(chart)["status"]["pins"]
        assert repository.downloads == ["1.0.0", "1.1.0"]
        hub.delete(*archive_parts(hub, pin["digest"]))
        hub.create(helm_chart(namespace, repository.url, "other"))  # A new pin has the archives checked.
        eventually(lambda: archive_parts(hub, pin["digest"]), "the archive's return")


def test_a_chart_says_that_the_hub_refuses_its_archive(hub, namespace):
    archive = chart_archive("7.7.7")
    api, name = "admissionregistration.k8s.io/v1", unique("no-archive")
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": [ARCHIVE_PARTS.plural]}
    spec = {
        "matchConstraints": {
            "resourceRules": [rule | {"operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": {ARCHIVE: archive_id(archive_digest(archive))}},
        },
        "validations": [{"expression": "false", "message": "no room"}],
    }
    policy = resource(api, "ValidatingAdmissionPolicy", name, spec=spec)
    denying = {"policyName": name, "validationActions": ["Deny"]}
    hub.create(policy, binding := resource(api, "ValidatingAdmissionPolicyBinding", name, spec=denying))

    def is_refused():
        try:
            hub.create(*parts_of(archive), dryRun="All")
        except Refused as refused:
            return "no room" in str(refused)
        return False

    with http_repository("7.7.7") as repository:
        try:
            eventually(is_refused)
            hub.create(chart := helm_chart(namespace, repository.url, version="7.7.7"))
            becomes(lambda: state(hub, chart), ("NotFound", "ChartNotFound"))
            assert "no room" in hub.get(chart)["status"]["reason"]
        finally:
            hub.delete(binding, policy)
        hub.delete(chart)


def test_only_the_hubs_admins_write_a_chart(hub, namespace):
    user, chart = unique("owner"), helm_chart(namespace, "http://127.0.0.1:1")
    grant = {
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": user}],
    }
    hub.create(resource("rbac.authorization.k8s.io/v1", "RoleBinding", "all", namespace, **grant))

    def refusal(manifest):
        path, as_user = hub.collection_path(manifest), {"Impersonate-User": user}
        try:
            hub.request("POST", path, manifest, headers=as_user, dryRun="All")
        except Refused as refused:
            return str(refused)
        return ""

    def policies_for(template):
        patch = globalization(template, override("a: 1"))
        local = resource(patch["apiVersion"], "Localization", "patch", namespace, spec=patch["spec"])
        return subscription(config_map(namespace), template, weights={}), local

    becomes(lambda: list(map(refusal, policies_for(config_map(namespace)))), ["", ""])
    for manifest in (chart, *policies_for(chart)):
        assert "HelmCharts in every namespace" in refusal(manifest)
    foreign = helm_chart(namespace, "http://127.0.0.1:1", chartPullSecret={"name": "a", "namespace": "bank"})
    with pytest.raises(Refused, match="the HelmChart's own namespace"):
        hub.create(foreign, dryRun="All")
    with pytest.raises(Refused, match="at most 53 characters"):
        hub.create(helm_chart(namespace, "http://127.0.0.1:1", "n" * 54), dryRun="All")


def test_a_plan_shows_what_is_in_the_way_or_refused(hub, members, namespace, tmp_path, monkeypatch):
    put_helm_on_path(monkeypatch)
    (archive := tmp_path / "paint.tgz").write_bytes(chart_archive())
    place = "--namespace", namespace, "--kubeconfig", str(members[0].kubeconfig)
    asyncio.run(run_helm("install", "paint", str(archive), "--set=colour=green", *place, seconds=60))
    bad = {"extra": [resource("v1", "Service", "bad", spec={"type": "Wrong", "ports": [{"port": 80}]})]}
    with http_repository() as repository:
        chart = helm_chart(namespace, repository.url)
        placing = subscription(chart, weights={"member1": 1})
        [refused] = plan(hub, chart, placing).held
        [adopted] = plan(hub, annotated(chart, {marks.CONFLICT_RESOLUTION: "overwrite"}), placing).changes
        other = helm_chart(namespace, repository.url, "other", targetNamespace=unique("new"), values=bad)
        [invalid] = plan(hub, other, subscription(other, weights={"member3": 1}), show_new=False).held
    assert (invalid.invalid, refused.invalid) == (True, False)
    assert 'Service "bad" is invalid: spec.type: Unsupported value: "Wrong"' in invalid.waits
    assert refused.waits.startswith(f"conflict: the member already has a release {namespace}/paint")
    assert (adopted.action, "upgraded from 1.0.0" in adopted.note) == ("update", True)
    assert {"-colour: green", "+colour: red"} <= set(edits(adopted.diff))
    assert "Secret paint" not in adopted.diff
