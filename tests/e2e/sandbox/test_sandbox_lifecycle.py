"""`navarch up` and `down`, on small fleets of their own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from navarch.sandbox.binaries import PROGRAMS
from tests.support.fleets import binaries, local_fleet, navarch
from tests.support.manifests import (
    cluster,
    condition_of,
    config_map,
    deployment,
    namespace_named,
    resource,
)
from tests.support.waits import eventually, stays


def processes_of(folder):
    """Found by their arguments, and not by the fleet's own records."""
    everything = psutil.process_iter(["cmdline"])
    return [each for each in everything if any(f"{folder}/" in word for word in each.info["cmdline"] or ())]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with local_fleet(tmp_path_factory.mktemp("small") / "a fleet", "--members", 1, "--bare") as fleet:
        yield fleet


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "fleet"
    navarch("down", "--dir", tmp_path / "fleet")


def binaries_with(tmp_path, program, script):
    """The real programs, but for one that is a shell script."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in set(PROGRAMS) - {program}:
        (folder / name).symlink_to(binaries() / name)
    (folder / program).write_text(f"#!/bin/sh\n{script}\n")
    (folder / program).chmod(0o755)
    return folder


def test_a_bare_member_keeps_house_but_runs_no_workloads(small):
    [member] = small.members
    scratch = namespace_named("scratch")
    member.create(scratch, deployment("scratch"))
    member.wait_for(resource("v1", "ServiceAccount", "default", "scratch"))
    stays(lambda: member.list(resource("apps/v1", "ReplicaSet", "any", "scratch")), [])
    member.delete(scratch)
    member.wait_gone(scratch)


def test_up_again_restarts_only_what_is_not_running(small):
    before = small.pids()
    assert int((small.folder / "hub.pid").read_text()) == before["hub"]
    small.kill("hub")
    small.kill("member1-apiserver")
    small.restart()
    after = small.pids()
    assert {name for name in after if after[name] != before[name]} == {"hub", "member1-apiserver"}
    assert int((small.folder / "hub.pid").read_text()) == after["hub"]


def test_a_stopped_simulator_leaves_no_api_service_and_a_killed_one_is_replaced(small):
    [member] = small.members
    metrics = resource("apiregistration.k8s.io/v1", "APIService", "v1beta1.metrics.k8s.io")
    with small.without("nodes", signal.SIGTERM):
        assert member.get(metrics) is None
    with small.without("nodes"):
        assert member.get(metrics)
    assert member.kubectl("top", "nodes", "--no-headers").stdout.split()[:2] == ["simulated", "0m"]
    assert member.kubectl("api-resources").stderr == ""


def test_a_conflicting_option_is_refused(small):
    before = small.pids()
    result = navarch("up", "--dir", small.folder, "--members", 2)
    assert result.returncode == 1
    assert "was made with --members 1" in result.stderr
    assert small.pids() == before


def test_a_taken_port_is_explained_and_the_rest_keeps_running(small):
    [member] = small.members

    def take_port():
        with suppress(OSError):  # The kernel frees a killed process's lock a moment before its sockets.
            return socket.create_server(("127.0.0.1", urlsplit(member.url).port))

    with small.without("member1-apiserver"), eventually(take_port):
        before = small.pids()
        result = navarch("up", "--dir", small.folder)
        assert result.returncode == 1
        assert "address already in use" in result.stderr
        assert small.pids() == before


def test_down_stops_everything_and_up_brings_back_the_same_fleet(small):
    kept = small.hub.create(config_map("default", "kept"))
    names, kubeconfig = small.pids().keys(), small.hub.kubeconfig.read_text()
    assert len(processes_of(small.folder)) == len(names)

    assert navarch("down", "--dir", small.folder).returncode == 0
    assert processes_of(small.folder) == []
    assert not (small.folder / "hub.pid").exists()

    small.restart()
    assert (small.pids().keys(), small.hub.kubeconfig.read_text()) == (names, kubeconfig)
    assert small.hub.get(kept)["metadata"]["uid"] == kept["metadata"]["uid"]
    assert condition_of(small.hub.get(cluster("member1")), "Ready")["status"] == "True"


def test_up_again_leaves_an_unjoined_member_out(small):
    [member] = small.members
    assert small.navarch("unjoin", member.name).returncode == 0
    small.restart()
    assert small.hub.get(cluster(member.name)) is None
    assert small.navarch("join", member.name, "--cluster-kubeconfig", member.kubeconfig).returncode == 0


def cut_short(etcd):
    """Leaves its folder as a stop does that comes after the three records with which its log begins."""
    shutil.rmtree(etcd / "member/snap", ignore_errors=True)
    for path in etcd.glob("member/wal/*.wal"):
        with path.open("r+b") as log:
            for _ in range(3):
                length = int.from_bytes(log.read(8)[:7], "little")
                log.seek(length + -length % 8, os.SEEK_CUR)
            log.truncate()


def test_a_failed_start_shows_the_log_leaves_no_process_and_can_be_repeated(tmp_path, folder):
    wait_for_etcd = f"until [ -d '{folder}/etcd/member/wal' ]; do sleep 0.05; done"
    broken = binaries_with(tmp_path, "kube-apiserver", f"{wait_for_etcd}; echo no such flag >&2; exit 2")
    result = navarch("up", "--dir", folder, "--members", 0, "--binaries", broken)
    assert result.returncode == 1
    assert "hub-apiserver exited" in result.stderr
    assert "no such flag" in result.stderr
    assert processes_of(folder) == []

    cut_short(folder / "etcd")
    result = navarch("up", "--dir", folder)
    assert result.returncode == 0, result.stderr
    assert [path.name for path in folder.glob("*.kubeconfig")] == ["hub.kubeconfig"]
    assert navarch("down", "--dir", folder, "--purge").returncode == 0
    assert processes_of(folder) == []
    assert not folder.exists()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_a_start_locks_others_out_and_leaves_no_process_if_interrupted(tmp_path, folder, interruption):
    hanging = binaries_with(tmp_path, "kube-apiserver", "sleep 600; exit")
    command = [sys.executable, "-m", "navarch", "up", "--dir", folder, "--members=0", "--binaries", hanging]
    # A shell that runs the tests in the background has them ignore SIGINT.
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(interruption, signal.SIG_DFL),
    ) as first:
        eventually(lambda: len(processes_of(folder)) == 2, "etcd and the API server")
        second = navarch("up", "--dir", folder)
        first.send_signal(interruption)
        assert first.communicate()[1] == "error: interrupted\n"
    assert "another navarch command" in second.stderr
    assert (first.returncode, second.returncode) == (1, 1)
    assert processes_of(folder) == []


def test_no_network_is_explained(tmp_path, folder):
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment.pop("NAVARCH_BINARIES", None)
    with socket.socket() as refusing:  # Bound but not listening, as a proxy that is down.
        refusing.bind(("127.0.0.1", 0))
        environment["HTTPS_PROXY"] = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        environment["XDG_CACHE_HOME"] = environment["RATTLER_CACHE_DIR"] = str(tmp_path / "cache")
        result = navarch("up", "--dir", folder, env=environment)
    assert result.returncode == 1
    assert "cannot download Kubernetes from conda-forge" in result.stderr
    assert "--binaries" in result.stderr
    assert "Traceback" not in result.stderr
