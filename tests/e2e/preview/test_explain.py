"""`explain`, `render` and `status` against a real hub."""

import json
import subprocess
import sys
import threading

import pytest
import yaml

from navarch.errors import NavarchError
from navarch.objects.identity import Key
from navarch.preview.explain import explain
from navarch.preview.render import read_copies
from tests.support.copies import existing, wait_applied, wait_for_condition
from tests.support.envelopes import envelope
from tests.support.manifests import (
    config_map,
    deployment,
    labelled,
    override_policy,
    pod_template,
    propagation_policy,
    resource,
    secret,
)
from tests.support.planning import ask, binding_policy, kubectl, plan, subscription
from tests.support.waits import TIMEOUT_SECONDS, eventually


def reasons(explanation):
    return {each.name: (each.placed, "; ".join(each.reasons)) for each in explanation.clusters}


def test_explain_names_rivals_shares_overrides_and_dependents(hub, namespace):
    template = pod_template("shop")
    template["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "config"}}]
    shop, settings = deployment(namespace, replicas=3, template=template), config_map(namespace)
    hub.create(
        propagation_policy(
            shop, name="main", weights={"member1": 2, "member2": 1}, priority=2, propagateDeps=True
        ),
        propagation_policy(shop, name="rival", priority=1),
        override_policy(
            shop,
            name="gold",
            clusters=["member2"],
            labelsOverrider=[{"operator": "add", "value": {"a": "b"}}],
        ),
        settings,
        shop,
    )
    wait_applied(hub, shop, settings)

    explanation = ask(hub.kubeconfig, explain, Key.of(shop))
    assert [(each.policy.rpartition("/")[2], each.claims) for each in explanation.policies] == [
        ("main", True),
        ("rival", False),
    ]
    assert "higher priority, 2 against 1" in explanation.policies[1].verdict
    said = reasons(explanation)
    assert "2 of 3, by a weight of 2 in 3" in said["member1"][1]
    assert f"overridden by OverridePolicy {namespace}/gold" in said["member2"][1]
    assert said["member3"] == (False, "it is not listed under clusterNames")
    needed = reasons(ask(hub.kubeconfig, explain, Key.of(settings)))
    assert needed["member1"] == (True, f"Deployment {namespace}/shop depends on it there")


def test_explain_leads_with_the_members_cause_and_a_policys_typo(fleet, hub, namespace):
    shop, other = deployment(namespace, image="unpullable:1"), deployment("default")
    elsewhere = propagation_policy(other, clusters=["member1"])
    hub.create(propagation_policy(shop, name="main", clusters=["member3", "membr2"]), shop)

    with existing(hub, elsewhere):
        eventually(lambda: "ImagePullBackOff" in str(ask(hub.kubeconfig, explain, Key.of(shop)).problems))
        said = fleet.navarch("explain", "deploy/shop", "-n", namespace).stdout
    title, cause, typo = said.splitlines()[:3]
    assert title.endswith("placed on 1 of 3 clusters, and failing on 1")
    assert "failing on member3: ImagePullBackOff" in cause
    assert f"PropagationPolicy/{namespace}/main: membr2 is not a cluster; did you mean member2?" in typo
    assert elsewhere["metadata"]["name"] not in said


def test_a_wrapped_object_is_explained_and_rendered_by_its_own_name(fleet, hub, members, namespace):
    widget = resource(f"{namespace}.example.com/v1", "Widget", "one", namespace, spec={"size": 1})
    settings, wrapped = config_map(namespace), [envelope(config_map(namespace)), envelope(widget)]
    policy = propagation_policy(settings, clusters=["member1"])
    with existing(hub, *wrapped, policy):
        members[0].wait_for(settings)
        explanation = ask(hub.kubeconfig, explain, Key.of(settings))
        assert (explanation.envelope, explanation.clusters[0].placed) == (
            wrapped[0]["metadata"]["name"],
            True,
        )
        assert (
            ask(hub.kubeconfig, read_copies, Key.of(settings)).manifests["member1"]["data"]
            == settings["data"]
        )
        assert plan(hub, wrapped[0]).changes == []
        said = fleet.navarch("explain", f"widget.{namespace}.example.com/one", "-n", namespace)
        assert "not placed: no policy selects it" in said.stdout, said.stderr


def test_explain_speaks_for_a_subscription(hub, namespace):
    settings = config_map(namespace)
    hub.create(settings, subscription("feeds", [settings], {"member2": 1}))
    wait_applied(hub, settings)

    explanation = ask(hub.kubeconfig, explain, Key.of(settings))
    source = f"Subscription/{namespace}/feeds"
    assert [(each.policy, each.claims) for each in explanation.policies] == [(source, True)]
    assert [each.placed for each in explanation.clusters] == [False, True, False]
    assert all(each.reasons[0].startswith(f"{source}: ") for each in explanation.clusters)


def test_explain_names_near_misses(fleet, hub, namespace):
    settings = labelled(config_map(namespace, "settings"), {"tier": "tin"})
    by_label = [{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"tier": "gold"}}}]
    by_labels = propagation_policy(settings, name="gold")
    by_labels["spec"]["resourceSelectors"] = by_label
    typo, far = (
        propagation_policy(config_map(namespace, name), name=name) for name in ("setings", "unrelated")
    )
    hub.create(settings, by_labels, typo, far)

    with existing(hub, binding_policy(namespace, namespace, "member1", resources=["services"])):
        said = fleet.navarch("explain", "cm", "settings", "-n", namespace).stdout
    assert 'every test of downsync[0] but resources: ["services"]' in said
    assert "not placed: no policy selects it" in said
    assert "it wants the label tier=gold, and the object has tier=tin" in said
    assert "it selects the name setings, not settings" in said
    assert "unrelated" not in said
    with pytest.raises(NavarchError, match="the hub has no ConfigMap"):
        ask(hub.kubeconfig, explain, Key.of(config_map(namespace, "absent")))


def test_render_prints_what_the_member_has_and_masks_secrets(fleet, hub, members, namespace):
    credentials = secret(namespace)
    kubectl(hub, "apply", credentials, propagation_policy(credentials, clusters=["member1"]))
    copy = members[0].wait_for(credentials)

    def render(*flags):
        return fleet.navarch("render", "secret/credentials", "-n", namespace, "--cluster", *flags)

    exact = yaml.safe_load(render("member1", "--show-secrets").stdout)
    assert exact == copy | {"metadata": {name: copy["metadata"][name] for name in exact["metadata"]}}
    assert json.loads(render("member1", "-o", "json").stdout)["data"] == {"password": "***"}
    assert "not placed there" in render("member2").stderr
    assert copy["data"]["password"] not in render("member1").stdout


def test_status_puts_problems_first_and_follows_them(fleet, hub, namespace):
    fine, paused = config_map(namespace, "a-fine"), config_map(namespace, "z-paused")
    policy = propagation_policy(paused, suspension={"dispatching": True})
    hub.create(fine, paused, propagation_policy(fine), policy)
    wait_applied(hub, fine)
    wait_for_condition(hub, paused, "Dispatching", "False")

    rows = json.loads(fleet.navarch("status", "-n", namespace, "-o", "json").stdout)["objects"]
    assert [(row["name"], bool(row["problems"])) for row in rows] == [("z-paused", True), ("a-fine", False)]

    command = [
        sys.executable,
        "-m",
        "navarch",
        "status",
        "-w",
        "-n",
        namespace,
        "--kubeconfig",
        hub.kubeconfig,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        deadline = threading.Timer(TIMEOUT_SECONDS, watch.kill)
        deadline.start()
        try:
            assert any("dispatching is suspended" in line for line in watch.stdout)
            hub.patch(policy, {"spec": {"suspension": None}})
            assert any(f"2 objects in {namespace}, none with problems" in line for line in watch.stdout)
        finally:
            deadline.cancel()
            watch.terminate()
