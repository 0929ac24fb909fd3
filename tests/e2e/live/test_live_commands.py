"""`logs`, `describe`, `events`, `exec` and `get`, on a Push member and on one with an agent."""

import os
import signal
import subprocess
import sys
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace

import pytest

from navarch.sandbox.folder import read_fleet
from navarch.sandbox.pki import Authority
from tests.support.copies import wait_applied
from tests.support.dashboards import kubeconfig_like
from tests.support.fleets import binaries, navarch
from tests.support.gateway import RBAC, Kubectl, registry, running, temporarily, wait_for_line
from tests.support.kubelet import kubelet
from tests.support.manifests import (
    condition_of,
    config_map,
    deployment,
    job,
    namespace_named,
    pod,
    propagation_policy,
    resource,
    service,
    unique,
)
from tests.support.server import Server
from tests.support.sites import command
from tests.support.waits import becomes, eventually

BOTH = ["member1", "member3"]


@pytest.fixture(scope="module")
def shop(hub, members, tmp_path_factory):
    """A Deployment and a Service on two members, with one pod each, whose streams a stand-in serves."""
    name, holders = unique("live"), [members[0], members[2]]
    workload = deployment(name)
    workload["spec"]["template"]["spec"] |= {"nodeName": name, "terminationGracePeriodSeconds": 0}
    templates = workload, service(name)
    with ExitStack() as stack:
        kubelets = [stack.enter_context(kubelet(tmp_path_factory.mktemp("kubelet"))) for _ in holders]
        for member, server in zip(holders, kubelets, strict=True):
            status = {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
            }
            node = resource("v1", "Node", name, spec={"unschedulable": True}, status=status)
            stack.enter_context(temporarily(member, node))
        hub.create(namespace_named(name))
        stack.enter_context(temporarily(hub, *templates, propagation_policy(*templates, clusters=BOTH)))
        pods = []
        for member in holders:
            [found] = eventually(lambda member=member: member.list(pod(name)))
            pods.append(found["metadata"]["name"])
            member.patch(pod(name, pods[-1]), {"status": {"phase": "Running"}}, "status")
        wait_applied(hub, *templates)
        yield SimpleNamespace(namespace=name, pods=pods, kubelets=kubelets, hub=hub)


def ask(shop, *words, server=None):
    return command(server or shop.hub, *words, "-n", shop.namespace)


def command_line(shop, verb, *words, server=None):
    kubeconfig = (server or shop.hub).kubeconfig
    return [
        sys.executable,
        "-m",
        "navarch",
        verb,
        f"--kubeconfig={kubeconfig}",
        f"-n{shop.namespace}",
        *words,
    ]


def run(shop, *words, stdin="", server=None):
    """As a process of its own, for the commands that start kubectl."""
    path = {"PATH": str(binaries()), "KUBECACHEDIR": str(shop.hub.kubeconfig.parent / "kubectl-cache")}
    return navarch(*command_line(shop, *words, server=server)[3:], stdin=stdin, env=os.environ | path)


def firsts(text):
    return sorted({line.split()[0].strip("[]") for line in text.splitlines()})


def test_logs_of_a_workload_a_selector_and_a_pod(shop):
    def lines(query=""):
        return [
            f"[{cluster}] [pod/{name}/main] /containerLogs/{shop.namespace}/{name}/main{query}"
            for cluster, name in zip(BOTH, shop.pods, strict=True)
        ]

    for workload in ("deploy/shop", "svc/shop"):
        code, out, err = ask(shop, "logs", workload)
        assert (code, sorted(out.splitlines()), err) == (0, lines(), "")
    assert sorted(ask(shop, "logs", "-l", "app=shop").out.splitlines()) == lines("?tailLines=10")
    flags = "-p", "--since=1m", "--timestamps", "--tail=3", "--limit-bytes=999"
    named = ask(shop, "logs", shop.pods[1], "main", *flags).out
    assert named.startswith("[member3] /containerLogs/")
    options = {"previous=true", "sinceSeconds=60", "timestamps=true", "tailLines=3", "limitBytes=999"}
    assert set(named.strip().partition("?")[2].split("&")) == options
    assert firsts(ask(shop, "logs", "deploy/shop", "--cluster", "member1").out) == ["member1"]


def test_logs_of_a_kind_that_has_no_selector(shop, members):
    run_once = job(shop.namespace)["spec"]
    run_once["template"]["spec"] |= {"nodeName": shop.namespace, "terminationGracePeriodSeconds": 0}
    spec = {"schedule": "@yearly", "jobTemplate": {"spec": run_once}}
    with temporarily(members[0], resource("batch/v1", "CronJob", "report", shop.namespace, spec=spec)):
        assert ask(shop, "logs", "cj/report").err.endswith("error: cj/report has no pods\n")
        members[0].kubectl("create", "job", "now", "--from=cj/report", "-n", shop.namespace)
        [line] = eventually(lambda: ask(shop, "logs", "cj/report").out).splitlines()
    assert line.startswith("[member1] [pod/now-")


MISTAKES = {
    "logs": "name a POD or a TYPE/NAME",
    "logs deploy/shp": "deploy/shp was not found in the namespace",
    "logs unicorn/shop": "no kind called 'unicorn' is served",
    "logs deploy/shop -c mian": "container mian is not valid for pod",
    "logs deploy/shop --cluster member2": "deploy/shop was not found in the namespace {} on member2\n",
    "logs deploy/shop --cluster membr1": "there is no cluster named membr1; did you mean member1?",
    "logs deploy/shop --since-time noon": "--since-time must be",
    "events --for deploy": "expected one TYPE/NAME",
    "events --for deploy/shp": "deploy/shp was not found in the namespace {} on member1, member2, member3",
    "events --for deploy/shop --cluster member2": "deploy/shop was not found in the namespace {} on member2",
    "get deploy --sort-by .spec.replics": "no object has the field .spec.replics",
    "get deploy --show-labels -o json": "are for the default output",
    "events --types Error": "--types must be",
    "get deploy,svc -w": "--watch takes one TYPE",
    "get deploy -o go-template=x": "--output must be",
    "get deploy/shop deploy/shp": 'deployments "shp" not found',
}


@pytest.mark.parametrize(("words", "saying"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_is_named(shop, words, saying):
    code, _, err = ask(shop, *words.split())
    assert (code, saying.format(shop.namespace) in err) == (1, True), err


@contextmanager
def following(shop):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell that runs the tests in the background has them ignore SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command_line(shop, "logs", "-f", "deploy/shop"), preexec_fn=heed, **pipes
    ) as process:
        try:
            for cluster, server in zip(BOTH, shop.kubelets, strict=True):
                server.log.put(b"first\n")
                assert process.stdout.readline().split()[::2] == [f"[{cluster}]", "first"]
            yield process
        finally:
            process.kill()
            for server in shop.kubelets:
                server.log.put(None)
                becomes(server.log.empty, True)


def test_following_ends_quietly_on_an_interrupt_or_a_closed_pipe(shop):
    with following(shop) as process:
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, "")
    with following(shop) as process:
        process.stdout.close()
        shop.kubelets[0].log.put(b"unread\n")
        assert (process.wait(60), process.stderr.read()) == (1, "")


def test_describe_and_events(shop):
    described = run(shop, "describe", "deploy/shop", "svc/shop")
    assert (described.returncode, firsts(described.stdout), described.stderr) == (0, BOTH, "")
    assert described.stdout.count("StrategyType:") == described.stdout.count("TargetPort:") == 2
    code, out, _ = ask(shop, "events", "--for", "deploy/shop")
    headings, *rows = (line.split() for line in out.splitlines())
    assert (code, headings[:3]) == (0, ["CLUSTER", "LAST", "SEEN"])
    scaled = sorted((row[0], row[4]) for row in rows if row[3] == "ScalingReplicaSet")
    assert scaled == [(cluster, "deployment/shop") for cluster in BOTH]
    assert sorted(row[3] for row in rows) == 2 * ["ScalingReplicaSet"] + 2 * ["SuccessfulCreate"]
    nothing = f"No resources found in {shop.namespace} namespace.\n"
    assert ask(shop, "events", "deploy/shop", "--types=warning") == (0, "", nothing)
    assert ask(shop, "events", "svc/shop") == ask(shop, "get", "sts") == (0, "", nothing)
    assert ask(shop, "get", "nodes", "-lno=such") == (0, "", "No resources found\n")
    with temporarily(shop.hub, config_map(shop.namespace, "unselected")):
        code, _, err = ask(shop, "events", "cm/unselected")
    assert (code, "cm/unselected is only on the hub" in err) == (0, True)


def test_a_workloads_events_include_those_of_what_it_owns(hub, members):
    name, member = unique("owned"), members[0]
    site = SimpleNamespace(namespace=name, hub=hub)
    stuck, other = deployment(name, "web"), deployment(name, "web-api", image="unmountable")
    stuck["spec"]["template"]["spec"]["nodeSelector"] = {"no": "such"}
    schedule = {"schedule": "@yearly", "jobTemplate": {"spec": job(name, image="unready")["spec"]}}
    nightly = resource("batch/v1", "CronJob", "report", name, spec=schedule)

    def warnings(target):
        columns = "-ocustom-columns=KIND:.involvedObject.kind,REASON:.reason"
        out = ask(site, "events", "--for", target, "--types=Warning", "--no-headers", columns).out
        return {tuple(line.split()) for line in out.splitlines()}

    with temporarily(member, namespace_named(name), stuck, other, nightly):
        becomes(lambda: warnings("deploy/web-api"), {("member1", "Pod", "FailedMount")})
        becomes(lambda: warnings("deploy/web"), {("member1", "Pod", "FailedScheduling")})
        with running(command_line(site, "events", "--for=deploy/web", "-w")) as lines:
            wait_for_line(lines, "FailedScheduling")
            member.kubectl("create", "job", "now", "--from=cj/report", "-n", name)
            eventually(lambda: ("member1", "Pod", "Unhealthy") in warnings("cj/report"))
            member.patch(stuck, {"spec": {"template": {"spec": {"serviceAccountName": "ghost"}}}})
            assert "replicaset/web-" in wait_for_line(lines, "FailedCreate")
        assert not [line for line in lines if "web-api" in line or "now-" in line]
        # The troubleshooting guide quotes what a simulated node answers.
        for words in (["logs", "cj/report"], ["exec", "cj/report", "--", "env"]):
            assert "no preferred addresses found; known addresses: []" in run(site, *words).stderr


def test_exec_reaches_every_cluster_and_exits_with_the_worst_code(shop, monkeypatch):
    monkeypatch.setattr(shop.kubelets[1], "exit_code", 3)
    result = run(shop, "exec", "-iq", "deploy/shop", "--", "cat", "-n", stdin="hello\n")
    assert (result.returncode, sorted(result.stdout.splitlines())) == (
        3,
        ["[member1] HELLO", "[member3] HELLO"],
    )
    raw = run(shop, "exec", "-i", "--no-prefix", shop.pods[0], "--", "cat", stdin="no line end")
    assert (raw.returncode, raw.stdout) == (0, "NO LINE END")
    ambiguous = run(shop, "exec", "-it", "deploy/shop", "--", "sh")
    assert (ambiguous.returncode, "pass --cluster with one of member1" in ambiguous.stderr) == (1, True)


def test_get_prints_several_kinds_and_kubectls_formats(shop):
    tables = [table.splitlines() for table in ask(shop, "get", "svc,deploy").out.split("\n\n")]
    assert [[line.split()[:2] for line in table] for table in tables] == [
        [["CLUSTER", "NAME"], *([cluster, name] for cluster in BOTH)]
        for name in ("service/shop", "deployment.apps/shop")
    ]
    kinds = {line.split()[1].partition("/")[0] for line in ask(shop, "get", "all", "-oname").out.splitlines()}
    assert kinds == {"pod", "service", "deployment.apps", "replicaset.apps"}
    assert (
        ask(shop, "get", "pods", "-lapp=shop", "-ojsonpath={.items[*].metadata.name}").out.split()
        == shop.pods
    )
    replicas = "get", "deploy/shop", "-ojsonpath={.spec.replicas}"
    assert ask(shop, *replicas).out == "[member1] 1\n[member3] 1\n"
    assert ask(shop, *replicas, "--cluster=member3").out == "1"
    columns = ask(shop, "get", "deploy", "-ocustom-columns=IMAGE:..image,NONE:.spec.paused").out
    assert columns == "CLUSTER   IMAGE    NONE\nmember1   shop:1   <none>\nmember3   shop:1   <none>\n"
    headings, *rows = ask(shop, "get", "pods", "-lapp=shop", "-Lapp", "--show-labels").out.splitlines()
    assert headings.split()[-2:] == ["APP", "LABELS"]
    assert [row.split()[-2] for row in rows if "app=shop,pod-template-hash=" in row] == ["shop", "shop"]
    by_address = ask(shop, "get", "svc", "--sort-by=spec.clusterIP", "-oname").out
    assert by_address == "member1   service/shop\nmember3   service/shop\n"


@pytest.fixture
def cached_accounts(shop, hub):
    covering = registry(shop.namespace, ("v1", "ServiceAccount", shop.namespace), clusters=BOTH)
    with temporarily(hub, covering):
        becomes(lambda: (condition_of(hub.get(covering), "Ready") or {}).get("status"), "True")
        yield


@pytest.mark.usefixtures("cached_accounts")
def test_a_member_that_is_down_is_named_hides_no_other_and_is_caught_up_with(fleet, shop, members):
    watch = command_line(
        shop, "get", "cm", "-w", "--output-watch-events", "--field-selector=metadata.name!=x"
    )
    top = ["top", "pods", "--no-headers"]
    gone, late = (config_map(shop.namespace, name) for name in ("gone", "late"))
    members[0].create(gone, config_map(shop.namespace, "x"))
    with running(watch) as lines, running(command_line(shop, "get", "sa", "-w")) as from_cache:
        wait_for_line(lines, "gone")
        wait_for_line(from_cache, "default")
        with fleet.without("member1-apiserver"):
            wait_for_line(lines, "no changes are shown from member1")
            members[2].create(late)
            assert wait_for_line(lines, "late").split()[:2] == ["ADDED", "member3"]
            for words in (["logs", "deploy/shop"], ["events", "deploy/shop", "--no-headers"], top):
                code, out, err = ask(shop, *words)
                assert (code, firsts(out), "member1: " in err) == (1, ["member3"], True)
            wait_for_line(from_cache, "Warning: results from member1")
        members[0].delete(gone)
        assert wait_for_line(lines, "DELETED").split()[1:3] == ["member1", "gone"]
        wait_for_line(lines, "member1 answers again")
    rows = [tuple(line.split()[:3]) for line in lines]
    assert (len(rows), "x" in {row[2] for row in rows}) == (len(set(rows)), False)


def test_a_tenant_needs_rights_only_in_the_namespace(shop, hub, fleet, tmp_path):
    user = unique("tenant")
    pair = Authority(read_fleet(fleet.folder).pki("hub")).issue_client(user, user)
    credentials = {
        "client-certificate-data": b64encode(pair.certificate.read_bytes()).decode(),
        "client-key-data": b64encode(pair.key.read_bytes()).decode(),
    }
    tenant = Server(kubeconfig_like(hub, tmp_path, user=credentials), binaries())
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "edit"}
    subjects = [{"kind": "User", "name": user}]
    rights = resource(f"{RBAC}/v1", "RoleBinding", user, shop.namespace, roleRef=role, subjects=subjects)
    with temporarily(hub, rights):
        becomes(lambda: firsts(ask(shop, "get", "deploy", "--no-headers", server=tenant).out), BOTH)
        refused = ask(shop, "logs", "deploy/shop", server=tenant)
        assert (refused.code, refused.out, f'User "{user}" cannot get' in refused.err) == (1, "", True)
        assert f'User "{user}" cannot list' in ask(shop, "top", "pods", server=tenant).err
        hub.create(propagation_policy(rights, clusters=BOTH))
        becomes(lambda: firsts(ask(shop, "logs", "deploy/shop", server=tenant).out), BOTH)
        code, out, err = ask(shop, "logs", shop.pods[0], server=tenant)
        assert (code, firsts(out), err.startswith("Warning: member2: ")) == (0, ["member1"], True)
        assert firsts(ask(shop, "events", "deploy/shop", "--no-headers", server=tenant).out) == BOTH
        code, out, err = ask(shop, "top", "pods", "--no-headers", server=tenant)
        assert (code, firsts(out), err.startswith("Warning: member2: ")) == (0, BOTH, True)
        for words in (["describe", "deploy", "shop"], ["exec", "-i", "deploy/shop", "--", "cat"]):
            result = run(shop, *words, stdin="hello\n", server=tenant)
            assert (result.returncode, firsts(result.stdout), result.stderr) == (0, BOTH, "")
        (path := tmp_path / "member1").write_text(ask(shop, "kubeconfig", "member1", server=tenant).out)
        assert shop.pods[0] in Kubectl(path, tmp_path)("get", "pods")
