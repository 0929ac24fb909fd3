"""`navarch hub`, `join` and `unjoin`, by hand, on control planes that no `up` has joined."""

import signal
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import contextmanager

import pytest

from navarch.member.ownership import owner_of
from navarch.sandbox.folder import read_fleet
from tests.support.copies import uid, wait_applied, wait_for_condition
from tests.support.fleets import control_planes, navarch, start_planes
from tests.support.fronts import authenticating_proxy, bastion, kubeconfig_with
from tests.support.manifests import (
    binding_of,
    cluster,
    condition_of,
    config_map,
    propagation_policy,
    resource,
    secret,
    unique,
)
from tests.support.released import released_environment
from tests.support.server import Refused
from tests.support.sites import command, succeed
from tests.support.stored_keys import StoredKeys
from tests.support.waits import becomes, eventually

HUB_ID = "blue"
RBAC = "rbac.authorization.k8s.io/v1"
LOCAL_FLEETS_OWN = {"navarch-admin", "navarch-simulated-metrics"}
HIDDEN = "member.invalid"
HUB_RECORD = resource("v1", "ConfigMap", "navarch-hub", "navarch-system")


@pytest.fixture(scope="module")
def planes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("membership")
    with control_planes(folder, members=2) as started, (folder / "hub.log").open("w") as log:
        flags = [
            "--kubeconfig",
            started.hub.kubeconfig,
            "--hub-id",
            HUB_ID,
            "--cluster-failure-threshold",
            "1",
        ]
        with subprocess.Popen([sys.executable, "-m", "navarch", "hub", *flags], stderr=log) as hub:
            try:
                eventually(lambda: started.hub.get(HUB_RECORD), "the hub's record")
                yield started
            finally:
                hub.terminate()
        assert hub.returncode == 0


def join(planes, name, member, *flags):
    return planes.navarch("join", name, "--cluster-kubeconfig", member.kubeconfig, *flags)


def accounts(member):
    listed = member.list(resource("v1", "ServiceAccount", ""))
    return [each["metadata"]["name"] for each in listed if HUB_ID in each["metadata"]["name"]]


def credentials(name):
    return resource("v1", "Secret", name, "karmada-cluster")


def readiness(planes, name):
    return condition_of(planes.hub.get(cluster(name)), "Ready")["status"]


def deliver(planes, name):
    template = config_map("default", unique("config"))
    planes.hub.create(template, propagation_policy(template, clusters=[name]))
    wait_applied(planes.hub, template)
    return template


def behind(member, proxy, folder):
    route = {"server": f"https://{HIDDEN}", "tls_server_name": "localhost", "proxy_url": proxy}
    return kubeconfig_with(member, folder / "behind", **route)


def everything(hub, member):
    """All that a join writes, less the taints that the hub sets."""
    on_member = [resource("v1", kind, "") for kind in ("Namespace", "ServiceAccount", "Secret")]
    on_member += [resource(RBAC, kind, "") for kind in ("ClusterRole", "ClusterRoleBinding")]
    found = [obj for like in on_member for obj in member.list(like) if "navarch-" in obj["metadata"]["name"]]
    found = [obj for obj in found if obj["metadata"]["name"] not in LOCAL_FLEETS_OWN]
    return {
        obj["metadata"]["uid"]: (
            obj["metadata"]["name"],
            obj.get("spec", {}) | {"taints": None},
            obj.get("data"),
        )
        for obj in (*found, *hub.list(cluster("")), *hub.list(credentials("")))
        if obj.get("status", {}).get("phase") != "Terminating"
    }


def leave(hub, member, name):
    succeed(hub, "unjoin", name, "--purge")
    becomes(lambda: [found[0] for found in everything(hub, member).values()], ["navarch-system"])


@contextmanager
def refusing(server, requests, probe):
    """An admission policy refuses these writes, unless Kubernetes itself makes them."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]}
    own = "request.userInfo.username in ['system:apiserver', 'system:kube-controller-manager']"
    check = {
        "expression": f"{own} || !has(request.namespace) || !({requests})",
        "message": "managed by the platform",
    }
    version, name = "admissionregistration.k8s.io/v1", unique("platform")
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    policy = resource(version, "ValidatingAdmissionPolicy", name, spec=spec)
    spec = {"policyName": name, "validationActions": ["Deny"]}
    binding = resource(version, "ValidatingAdmissionPolicyBinding", name, spec=spec)

    def is_refused():
        try:
            server.create(probe, dryRun="All")
        except Refused as refusal:
            return check["message"] in str(refusal)
        return False

    server.create(policy, binding)
    try:
        becomes(is_refused, True)
        yield
    finally:
        server.delete(binding, policy)
        becomes(is_refused, False)


def test_a_member_joins_is_refused_twice_and_leaves_its_copies_behind(planes):
    hub, (first, second) = planes.hub, planes.members
    where = "--labels", "tier=gold,env=prod", "--provider", "metal", "--region", "north", "--zones", "a,b"
    assert join(planes, "one", first, *where).stdout == "cluster one joined\n"
    joined = hub.get(cluster("one"))
    assert joined["metadata"]["labels"] == {"tier": "gold", "env": "prod"}
    assert [joined["spec"][field] for field in ("provider", "region", "zones")] == [
        "metal",
        "north",
        ["a", "b"],
    ]
    assert joined["status"]["kubernetesVersion"].startswith("v1.34")
    assert "apps/v1" in [each["groupVersion"] for each in joined["status"]["apiEnablements"]]
    assert hub.get(credentials("one"))["data"].keys() == {"token", "caBundle"}
    assert hub.get(credentials("one-impersonator"))["data"].keys() == {"token"}
    assert accounts(first) == ["navarch-blue", "navarch-blue-impersonator"]

    refusals = {
        "already joined, as one": ("two", first),
        "taken by another cluster": ("one", second),
        "hub itself": ("self", hub),
        "Not_A_Name": ("Not_A_Name", second),
    }
    for words, (name, member) in refusals.items():
        refused = join(planes, name, member)
        assert (refused.returncode, words in refused.stderr) == (1, True), refused.stderr
    assert [each["spec"] for each in hub.list(cluster(""))] == [hub.get(cluster("one"))["spec"]]
    assert accounts(second) == []

    template = deliver(planes, "one")
    kept = uid(first, template)
    assert planes.navarch("unjoin", "one").stdout == "cluster one unjoined\n"
    assert (uid(first, template), "labels" in first.get(template)["metadata"]) == (kept, False)
    assert hub.list(cluster("")) == hub.list(credentials("")) == []
    becomes(lambda: accounts(first), [])


def test_a_proxy_that_refuses_the_token_leaves_nothing_and_another_endpoint_joins(planes, tmp_path):
    """The member refuses writes in kube-system too, as GKE Autopilot does."""
    hub, member = planes.hub, planes.members[1]
    before = everything(hub, member)
    with (
        refusing(member, "request.namespace == 'kube-system'", config_map("kube-system")),
        authenticating_proxy(member, tmp_path) as (kubeconfig, paths),
    ):
        arguments = "join", "fronted", "--cluster-kubeconfig", kubeconfig
        refused = command(hub, *arguments)
        assert "must authenticate" in refused.err
        assert "--cluster-api-endpoint" in refused.err
        assert everything(hub, member) == before

        direct = *arguments, "--cluster-api-endpoint", member.url
        assert "certificate" in command(hub, *direct).err
        assert everything(hub, member) == before
        ca = planes.folder / "pki" / member.name / "ca.crt"
        assert succeed(hub, *direct, "--cluster-ca", ca).out == "cluster fronted joined\n"
        deliver(planes, "fronted")
        assert f"joined with --cluster-api-endpoint {member.url}" in command(hub, *arguments).err
        assert not [path for path in paths if "/kube-system/" in path]
        leave(hub, member, "fronted")


def test_the_server_name_and_proxy_are_stored_and_a_failed_renewal_changes_nothing(planes, tmp_path):
    hub, member = planes.hub, planes.members[0]
    with bastion(member, HIDDEN) as proxy:
        succeed(hub, "join", "hidden", "--cluster-kubeconfig", behind(member, proxy, tmp_path))
        deliver(planes, "hidden")
        spec = hub.get(cluster("hidden"))["spec"]
        assert (spec["tlsServerName"], spec["proxyURL"]) == (
            "localhost",
            f"http://{proxy.rpartition('@')[2]}",
        )

        # The last write of a join is refused, after it has changed the Cluster and mended the accounts.
        member.delete(resource(RBAC, "ClusterRoleBinding", f"navarch-{HUB_ID}-impersonator"))
        before, directly = (
            everything(hub, member),
            ("join", "hidden", "--cluster-kubeconfig", member.kubeconfig),
        )
        probe = resource("v1", "ConfigMap", "hidden", "karmada-cluster")
        with refusing(hub, "request.namespace == 'karmada-cluster' && request.name == 'hidden'", probe):
            assert "managed by the platform" in command(hub, *directly).err
        assert everything(hub, member) == before

        succeed(hub, *directly)
    assert not {"tlsServerName", "proxyURL"} & hub.get(cluster("hidden"))["spec"].keys()
    assert hub.get(credentials("hidden"))["data"].keys() == {"token", "caBundle"}
    deliver(planes, "hidden")
    leave(hub, member, "hidden")


def test_an_interrupted_join_leaves_nothing(planes, tmp_path):
    hub, member = planes.hub, planes.members[0]
    before, proving, over = everything(hub, member), threading.Event(), threading.Event()

    def stall():
        """The first connection only tries the endpoint. The second comes with the new token."""
        if accounts(member):
            proving.set()
            over.wait()
        return True

    with bastion(member, HIDDEN, stall) as proxy:
        flags = (
            "--kubeconfig",
            hub.kubeconfig,
            "--cluster-kubeconfig",
            member.kubeconfig,
            "--proxy-url",
            proxy,
        )
        route = "--cluster-api-endpoint", f"https://{HIDDEN}", "--tls-server-name", "localhost"
        arguments = [sys.executable, "-m", "navarch", "join", "cut", *flags, *route]
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as joining:
            eventually(proving.is_set)
            joining.terminate()
            assert joining.communicate()[1] == "error: interrupted\n"
        over.set()
    assert everything(hub, member) == before


def test_an_endpoint_that_only_the_command_can_reach_is_no_join(planes, tmp_path):
    hub, member = planes.hub, planes.members[0]
    before = everything(hub, member)
    with bastion(member, HIDDEN, lambda: hub.get(cluster("far")) is None) as proxy:
        flags = "--cluster-api-endpoint", f"https://{HIDDEN}", "--tls-server-name", "localhost"
        refused = join(planes, "far", member, *flags, "--proxy-url", proxy)
    assert (refused.returncode, "the hub cannot reach" in refused.stderr) == (1, True), refused.stderr
    assert "sesame" not in refused.stderr
    assert everything(hub, member) == before


def test_a_member_of_the_last_release_keeps_its_accounts_until_it_leaves(planes, tmp_path):
    hub, member = planes.hub, planes.members[0]
    arguments = "join", "old", "--cluster-kubeconfig", member.kubeconfig
    assert planes.navarch(*arguments, env=released_environment(tmp_path)).returncode == 0
    deliver(planes, "old")
    before = everything(hub, member)
    with refusing(member, "request.namespace == 'kube-system'", config_map("kube-system")):
        succeed(hub, *arguments)
        assert everything(hub, member) == before

    token = secret("kube-system", f"navarch-{HUB_ID}")
    revoked = member.get(token)["data"]["token"]
    member.delete(token)
    succeed(hub, *arguments)
    assert hub.get(credentials("old"))["data"]["token"] == member.get(token)["data"]["token"] != revoked
    deliver(planes, "old")
    becomes(lambda: readiness(planes, "old"), "True")
    leave(hub, member, "old")


def test_a_rotated_secret_is_picked_up_and_purge_removes_the_copies(planes):
    hub, member = planes.hub, planes.members[0]
    assert join(planes, "rotating", member).returncode == 0
    template = deliver(planes, "rotating")
    hub.patch(credentials("rotating"), {"data": {"token": b64encode(b"expired").decode()}})
    becomes(lambda: readiness(planes, "rotating"), "False")
    hub.patch(template, {"data": {"greeting": "while away"}})
    token = member.kubectl("-n", "navarch-system", "create", "token", f"navarch-{HUB_ID}").stdout
    hub.patch(credentials("rotating"), {"data": {"token": b64encode(token.encode()).decode()}})
    becomes(lambda: member.get(template)["data"], {"greeting": "while away"})
    becomes(lambda: readiness(planes, "rotating"), "True")
    assert planes.navarch("unjoin", "rotating", "--purge").returncode == 0
    assert member.get(template) is None


def test_a_cluster_that_joins_again_gets_its_released_copies_back_and_shows_the_unwanted(planes):
    hub, member = planes.hub, planes.members[0]
    assert join(planes, "back", member).returncode == 0
    wanted, unwanted = deliver(planes, "back"), deliver(planes, "back")
    preserved, request = config_map("default", unique("preserved")), {"requests": {"storage": "1Gi"}}
    terms = {"accessModes": ["ReadWriteOnce"], "resources": request}
    claim = resource("v1", "PersistentVolumeClaim", "data", "default", spec=terms)
    hub.create(claim, propagation_policy(claim, clusters=["back"]))
    hub.create(preserved, propagation_policy(preserved, clusters=["back"], preserveResourcesOnDeletion=True))
    wait_applied(hub, claim, preserved)
    member.patch(claim, {"spec": {"volumeName": "disk"}})
    hub.delete(preserved)
    hub.wait_gone(binding_of(preserved))
    kept = uid(member, wanted)

    hub.delete(cluster("back"))
    hub.wait_gone(cluster("back"))
    assert owner_of(member.get(wanted)) is None
    becomes(lambda: accounts(member), [])
    hub.delete(unwanted, claim)
    hub.patch(wanted, {"data": {"greeting": None, "farewell": "bye"}})
    hub.create(preserved)
    assert join(planes, "back", member).returncode == 0
    becomes(lambda: member.get(wanted)["data"], {"farewell": "bye"})
    wait_applied(hub, wanted)
    assert uid(member, wanted) == kept
    wait_for_condition(hub, preserved, "FullyApplied", "False", "conflict")

    def shown():
        return condition_of(hub.get(cluster("back")), "CopiesKnown")

    eventually(lambda: unwanted["metadata"]["name"] in shown()["message"])
    assert shown()["reason"] == "JoinedAgain"
    assert "only if you name it" in command(hub, "orphans", "remove", "--all", "--yes").err
    assert (member.get(unwanted), "deletionTimestamp" in member.get(claim)["metadata"]) == (None, False)
    succeed(hub, "orphans", "release", "--all", "--yes")
    becomes(lambda: "CopiesKnown" in str(hub.get(cluster("back"))["status"]["conditions"]), False)
    assert planes.navarch("unjoin", "back", "--purge").returncode == 0


def test_a_member_that_was_rebuilt_empty_is_not_said_to_have_its_copies_and_can_join_again(planes):
    hub, member, fleet = planes.hub, planes.members[0], read_fleet(planes.folder)
    assert join(planes, "rebuilt", member, "--labels", "env=prod").returncode == 0
    template = deliver(planes, "rebuilt")
    for process in "member1-controller-manager", "member1-apiserver":
        planes.kill(process)
    StoredKeys(fleet, "member1").erase()
    start_planes(fleet)
    wait_for_condition(hub, template, "FullyApplied", "False", "as a rebuilt one does")
    assert "navarch join rebuilt" in command(hub, "doctor").out
    assert "pass --replace" in join(planes, "rebuilt", planes.members[1]).stderr

    assert join(planes, "rebuilt", member).returncode == 0
    wait_applied(hub, template)
    assert member.get(template)
    assert hub.get(cluster("rebuilt"))["metadata"]["labels"] == {"env": "prod"}
    assert "cannot be replaced" in join(planes, "rebuilt", planes.members[1], "--replace").stderr


def test_a_dead_member_needs_force_which_lists_what_is_left(planes):
    assert join(planes, "doomed", planes.members[1]).returncode == 0
    template = deliver(planes, "doomed")
    planes.stop("member2-apiserver", signal.SIGKILL)
    assert "--force" in planes.navarch("unjoin", "doomed", "--wait", 1).stderr
    forced = planes.navarch("unjoin", "doomed", "--force")
    assert forced.returncode == 0
    assert f"ConfigMap default/{template['metadata']['name']}" in forced.stdout
    assert planes.hub.get(cluster("doomed")) is None


def test_a_cluster_with_nodes_is_refused_as_a_hub_untouched(planes):
    member = planes.members[0]
    member.create(resource("v1", "Node", unique("node")))
    refused = navarch("hub", "--kubeconfig", member.kubeconfig)
    assert (refused.returncode, "--allow-nodes" in refused.stderr) == (1, True)
    assert member.list({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}) == []


def test_the_hub_waits_for_its_api_server(planes, tmp_path):
    planes.stop("hub-apiserver", signal.SIGKILL)
    command = [sys.executable, "-m", "navarch", "hub", "--kubeconfig", planes.hub.kubeconfig]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log) as waiting:
        eventually(lambda: "waiting for the API server" in (tmp_path / "log").read_text())
        assert waiting.poll() is None
        waiting.terminate()
