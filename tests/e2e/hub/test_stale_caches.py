"""A hub whose watch of one kind has gone silent, while all its other connections work."""

import json
from contextlib import closing

import pytest

from tests.support.copies import move, uid, wait_applied
from tests.support.fleets import binaries
from tests.support.gateway import hub_process, running, wait_for_line
from tests.support.links import Network
from tests.support.manifests import binding_of, config_map, deployment, propagation_policy, resource
from tests.support.waits import becomes


@pytest.fixture(scope="module")
def successor(fleet, tmp_path_factory):
    """A standby's log, and a way to silence its watch of a kind. `kubectl proxy` shows which that is."""
    folder = tmp_path_factory.mktemp("stale")
    own = fleet.folder / "pki" / "hub" / "hub.kubeconfig"
    command = [binaries() / "kubectl", "proxy", "--port=0", "--kubeconfig", own]
    with running(command) as printed, closing(Network()) as network:
        address = wait_for_line(printed, "Starting to serve").split()[-1]
        kubeconfig = {
            "clusters": [{"name": "hub", "cluster": {"server": network.lay("hub", f"http://{address}")}}],
            "contexts": [{"name": "hub", "context": {"cluster": "hub"}}],
            "current-context": "hub",
        }
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))

        def silence(path):
            becomes(lambda: network.links["hub"].strand(f"{path}?watch".encode(), unless=b"labelSelector"), 1)

        try:
            with hub_process(folder / "kubeconfig") as log:
                wait_for_line(log, "standing by")
                yield log, silence
        finally:
            fleet.restart()


@pytest.fixture
def silence(fleet, successor):
    """The successor leads."""
    if "hub" in fleet.pids():
        fleet.stop("hub")
    wait_for_line(successor[0], "the hub is running")
    return successor[1]


def identity(obj):
    return obj["metadata"]["uid"], obj["metadata"]["resourceVersion"]


def test_a_new_leader_does_not_undo_what_it_had_not_heard_of(fleet, hub, members, namespace, successor):
    edited, later = config_map(namespace, "edited"), config_map(namespace, "later")
    hub.create(edited, propagation_policy(edited, later, clusters=["member1"]))
    wait_applied(hub, edited)
    successor[1]("/api/v1/configmaps")
    hub.patch(edited, {"data": {"greeting": "newer"}})
    becomes(lambda: members[0].get(edited)["data"]["greeting"], "newer")
    delivered = identity(members[0].get(edited))

    fleet.stop("hub")
    hub.create(later)
    wait_applied(hub, later, edited)
    assert identity(members[0].get(edited)) == delivered


def test_a_copy_stays_when_one_policy_takes_its_cluster_over_from_another(hub, members, namespace, silence):
    template = config_map(namespace)
    hub.create(template, policy := propagation_policy(template, clusters=["member1"]))
    before = uid(members[0], template)
    spec = {
        "clusterSelectors": [{"matchLabels": {"name": "member1"}}],
        "downsync": [
            {"resources": ["configmaps"], "namespaces": [namespace], "objectNames": [name(template)]}
        ],
    }
    new_hub_id = resource("control.kubestellar.io/v1alpha1", "BindingPolicy", namespace, spec=spec)

    silence("/bindingpolicies")
    hub.create(new_hub_id)
    move(hub, policy, "member2")
    members[1].wait_for(template)
    becomes(lambda: applied_on(hub, template), ["member1", "member2"])
    assert uid(members[0], template) == before
    hub.delete(new_hub_id)


def test_a_dependency_stays_when_one_workload_replaces_another(hub, members, namespace, silence):
    settings = config_map(namespace)
    old, new = deployment(namespace, "old", replicas=0), deployment(namespace, "new", replicas=0)
    for each in (old, new):
        container = each["spec"]["template"]["spec"]["containers"][0]
        container["envFrom"] = [{"configMapRef": {"name": name(settings)}}]
    hub.create(settings, old, propagation_policy(old, new, clusters=["member1"], propagateDeps=True))
    wait_applied(hub, old, settings)
    before = uid(members[0], settings)

    silence("/deployments")
    hub.create(new)
    hub.delete(old)
    members[0].wait_for(new)
    members[0].wait_gone(old)
    assert uid(members[0], settings) == before


def name(manifest):
    return manifest["metadata"]["name"]


def applied_on(hub, template):
    copies = hub.get(binding_of(template))["status"]["aggregatedStatus"]
    return [each["clusterName"] for each in copies if each.get("applied")]
