"""Two hub processes on one API server."""

import json
import os
import signal
import socket

import urllib3

from tests.support.copies import wait_applied
from tests.support.gateway import API_SERVICE, GATEWAY, hub_process, outcome, proxy, wait_for_line
from tests.support.manifests import binding_of, config_map, propagation_policy, resource
from tests.support.waits import becomes, eventually, stays


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_a_standby_replaces_a_paused_leader_which_then_undoes_nothing(fleet, hub, members, namespace):
    edited, deleted, port = config_map(namespace, "edited"), config_map(namespace, "deleted"), free_port()
    hub.create(edited, deleted, propagation_policy(edited, deleted, clusters=["member1", "member2"]))
    wait_applied(hub, edited, deleted)

    def probe(path):
        return urllib3.request("GET", f"http://127.0.0.1:{port}/{path}").data.decode()

    def copies():
        return [(member.get(edited)["data"]["greeting"], member.get(deleted)) for member in members[:2]]

    leader, flags = fleet.pids()["hub"], (f"--probe-listen=127.0.0.1:{port}", "--log-format=json")
    with hub_process(fleet.folder / "pki" / "hub" / "hub.kubeconfig", *flags) as log:
        wait_for_line(log, "standing by")
        assert (probe("healthz"), probe("readyz")) == ("ok\n", "ok\n")
        assert "navarch_leader 0.0" in probe("metrics")
        terms = fleet.log("hub").count("standing by")
        os.kill(leader, signal.SIGSTOP)
        try:
            hub.patch(edited, {"data": {"greeting": "newer"}})
            hub.delete(deleted)
            hub.wait_gone(binding_of(deleted))
            becomes(copies, [("newer", None)] * 2)
        finally:
            os.kill(leader, signal.SIGCONT)
        eventually(lambda: fleet.log("hub").count("standing by") > terms)
        stays(copies, [("newer", None)] * 2)
        assert "navarch_delivery_seconds_count 0.0" not in probe("metrics")
        assert "the hub is running" in [json.loads(line)["event"] for line in log]
    hub.patch(edited, {"data": {"greeting": "newest"}})
    becomes(copies, [("newest", None)] * 2)


def test_a_standby_passes_the_gateway_to_the_leader(fleet, hub, members):
    kubeconfig, behind, front = fleet.folder / "pki" / "hub" / "hub.kubeconfig", free_port(), free_port()
    leading = f"--gateway-listen=127.0.0.1:{behind}", f"--gateway-advertise=localhost:{front}"
    with fleet.without("hub"), hub_process(kubeconfig, *leading) as first:
        wait_for_line(first, "the gateway is listening")
        with hub_process(kubeconfig, f"--gateway-listen=127.0.0.1:{front}") as second:
            wait_for_line(second, "standing by")
            assert hub.get(API_SERVICE)["spec"]["service"]["port"] == front
            becomes(lambda: [outcome(hub, f"{proxy(member)}/version") for member in members], ["200"] * 3)
            assert "navarch_removals_held " in hub.request("GET", f"{GATEWAY}/metrics")


def test_a_standby_leaves_the_port_to_a_leader_on_its_own_machine(fleet, hub):
    kubeconfig, port = fleet.folder / "pki" / "hub" / "hub.kubeconfig", free_port()
    lease = resource("coordination.k8s.io/v1", "Lease", "navarch-hub", "navarch-system")

    def led_from(address):
        hub.patch(lease, {"spec": {"holderIdentity": f"other@{address}_0_1", "leaseDurationSeconds": 3600}})

    def is_taken():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with fleet.without("hub"):
        led_from(f"127.0.0.1:{free_port()}")
        try:
            with hub_process(kubeconfig, f"--gateway-listen=127.0.0.1:{port}"):
                becomes(is_taken, True)
                led_from(f"127.0.0.1:{port}")
                becomes(is_taken, False)
        finally:
            hub.patch(lease, {"spec": {"holderIdentity": None}})
