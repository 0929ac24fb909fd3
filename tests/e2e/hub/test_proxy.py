"""Members through the hub's proxy, with real kubectl. The first and the last member may differ in mode."""

import json
import re
import socket
import ssl
from base64 import b64decode

import pytest
import urllib3

from navarch.sandbox.pki import Authority, KeyPair
from tests.support.gateway import (
    API_SERVICE,
    GATEWAY,
    Kubectl,
    granted,
    outcome,
    proxy,
    temporarily,
    wait_for_line,
)
from tests.support.kubelet import kubelet
from tests.support.manifests import config_map, namespace_named, pod, resource, unique
from tests.support.waits import becomes, eventually

PROTOCOLS = pytest.mark.parametrize("websocket", ["true", "false"], ids=["WebSocket", "SPDY"])
MAY_PROXY = {"apiGroups": ["gateway.navarch.io"], "resources": ["clusters/proxy"], "verbs": ["get"]}


@pytest.fixture(scope="module", params=[0, -1], ids=["first member", "last member"])
def member(request, hub, members):
    chosen = members[request.param]
    becomes(lambda: outcome(hub, f"{proxy(chosen)}/version"), "200")
    return chosen


@pytest.fixture(scope="module")
def local(member):
    """A namespace that only the member has."""
    with temporarily(member, namespace_named(unique("proxied"))) as created:
        yield created["metadata"]["name"]


@pytest.fixture(scope="module")
def kubectl(fleet, member, local, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    (folder / "config").write_text(fleet.navarch("kubeconfig", member.name, "-n", local).stdout)
    return Kubectl(folder / "config", folder)


@pytest.fixture(scope="module")
def endpoint(member, local, tmp_path_factory):
    """Serves the streams of the pod `shop`, to which the member's real API server passes them."""
    with kubelet(tmp_path_factory.mktemp("kubelet")) as server:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        node = resource("v1", "Node", local, spec={"unschedulable": True}, status=status)
        shop = pod(local, nodeName=local, terminationGracePeriodSeconds=0)
        member.wait_for(resource("v1", "ServiceAccount", "default", local))
        with temporarily(member, node):
            member.create(shop)
            member.patch(shop, {"status": {"phase": "Running"}}, "status")
            yield server
            member.request("DELETE", member.path(shop), gracePeriodSeconds=0)


def test_kubectl_writes_reads_and_watches(kubectl, member, local):
    settings = config_map(local, "settings", {"large": "x" * 200_000})
    with kubectl.following("get", "configmaps", "--watch") as lines:
        kubectl("apply", "-f", "-", stdin=json.dumps(settings))
        wait_for_line(lines, "settings")
    assert member.get(settings)["data"] == settings["data"]
    assert json.loads(kubectl("get", "configmap", "settings", "-o", "json"))["data"] == settings["data"]
    kubectl("delete", "configmap", "settings")
    assert member.get(settings) is None


def test_a_log_arrives_line_by_line(kubectl, endpoint):
    with kubectl.following("logs", "shop", "--follow") as lines:
        for text in ("first", "second"):
            endpoint.log.put(f"{text}\n".encode())
            wait_for_line(lines, text)
        endpoint.log.put(None)


@PROTOCOLS
def test_exec(kubectl, endpoint, websocket):
    text = "a line of input\n" * 100_000
    command = "exec", "-i", "shop", "-v=7", "--", "shout", "twice", "twice"
    result = kubectl.run(*command, stdin=text, KUBECTL_REMOTE_COMMAND_WEBSOCKETS=websocket)
    assert (result.returncode, result.stdout == text.upper()) == (0, True), result.stderr
    assert re.findall(r'verb="(\w+)" url="\S+/exec\?', result.stderr) == [
        "GET" if websocket == "true" else "POST"
    ]


@PROTOCOLS
def test_port_forward(kubectl, endpoint, websocket):
    command = "port-forward", "shop", ":80", "--address=127.0.0.1", "-v=4"
    with kubectl.following(*command, KUBECTL_PORT_FORWARD_WEBSOCKETS=websocket) as lines:
        port = int(re.search(r":(\d+) ->", wait_for_line(lines, "Forwarding from"))[1])
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            for word in (b"there", b"again"):
                connection.sendall(word)
                assert connection.recv(5, socket.MSG_WAITALL) == word.upper()
    assert not [line for line in lines if "fallback" in line]


def test_a_refused_upgrade_is_an_ordinary_error(hub, member, local):
    upgrade = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
    path = f"{proxy(member)}/api/v1/namespaces/{local}/pods/absent/exec"
    assert outcome(hub, path, headers=upgrade, command="ls", stdout="1") == '404: pods "absent" not found'


def test_the_hub_and_then_the_member_decide(hub, member, members):
    user, path = unique("user"), f"{proxy(member)}/api/v1/configmaps"
    headers = {"Impersonate-User": user}
    assert 'cannot get resource "clusters/proxy"' in outcome(hub, path, headers=headers)
    with granted(hub, user, **MAY_PROXY, resourceNames=[member.name]):
        eventually(
            lambda: f'"{user}" cannot list resource "configmaps"' in outcome(hub, path, headers=headers)
        )
        assert outcome(hub, f"{proxy(members[1])}/version", headers=headers).startswith("403")
        with granted(member, user, apiGroups=[""], resources=["configmaps"], verbs=["list"]):
            becomes(lambda: outcome(hub, path, headers=headers), "200")


def test_system_names_are_not_passed_on(hub, member, kubectl):
    groups = "--as-group=system:masters", "--as-group=system:nodes", "--as-group=ops"
    seen = json.loads(kubectl("auth", "whoami", "-o", "json", "--as=ada", *groups))["status"]["userInfo"]
    assert (seen["username"], set(seen["groups"])) == (
        "ada",
        {"ops", "system:masters", "system:authenticated"},
    )
    headers = {"Impersonate-User": "system:kube-scheduler", "Impersonate-Group": "system:masters"}
    assert "403: the hub's --proxy-system-names" in outcome(hub, f"{proxy(member)}/version", headers=headers)


@pytest.mark.parametrize("steps", ["..", "%2e%2e", "api%2F..%2F.."])
def test_a_path_cannot_leave_its_cluster(hub, members, steps):
    assert outcome(hub, f"{proxy(members[0])}/{steps}/version")[:3] in ("400", "404")


def test_an_unknown_cluster_is_named(fleet, hub):
    assert (
        outcome(hub, f"{GATEWAY}/clusters/nowhere/proxy/version") == "404: there is no cluster named nowhere"
    )
    result = fleet.navarch("kubeconfig", "nowhere")
    assert (result.returncode, result.stderr) == (1, "error: there is no cluster named nowhere\n")


def test_only_the_aggregation_layer_is_believed(fleet, hub, members, tmp_path):
    spec = hub.get(API_SERVICE)["spec"]

    def call_directly(pair):
        tls = ssl.create_default_context(cadata=b64decode(spec["caBundle"]).decode())
        if pair:
            tls.load_cert_chain(pair.certificate, pair.key)
        name = "navarch-gateway.navarch-system.svc"
        pool = urllib3.HTTPSConnectionPool(
            "127.0.0.1", spec["service"]["port"], ssl_context=tls, server_hostname=name
        )
        claimed = {"X-Remote-User": "ada", "X-Remote-Group": "system:masters"}
        try:
            return pool.request("GET", f"{proxy(members[0])}/version", headers=claimed, retries=False).status
        except urllib3.exceptions.HTTPError:
            return "no connection"

    added = Authority(tmp_path)
    front_proxy, other = (
        added.issue_client("front", "front-proxy-client"),
        added.issue_client("other", "other"),
    )
    assert call_directly(None) == 401
    assert call_directly(KeyPair(fleet.folder / "pki" / "hub", "hub")) == "no connection"
    assert call_directly(front_proxy) == "no connection"

    trust, key = (
        config_map("kube-system", "extension-apiserver-authentication"),
        "requestheader-client-ca-file",
    )
    before = hub.get(trust)["data"][key]
    try:
        hub.patch(trust, {"data": {key: before + added.pair.certificate.read_text()}})
        becomes(lambda: call_directly(front_proxy), 200)
        assert call_directly(other) == 401
    finally:
        hub.patch(trust, {"data": {key: before}})
    becomes(lambda: (call_directly(None), call_directly(front_proxy)), (401, "no connection"))
    for each in members:
        becomes(lambda each=each: outcome(hub, f"{proxy(each)}/version"), "200")
