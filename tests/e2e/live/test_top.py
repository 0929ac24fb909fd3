"""`navarch top`, on a Push member and on one with an agent."""

import pytest

from navarch.sandbox.metrics.usage import CPU, MEMORY
from tests.support.gateway import temporarily
from tests.support.manifests import annotated, labelled, pod, resource, unique
from tests.support.namespaces import new_namespace
from tests.support.sites import command
from tests.support.waits import becomes


@pytest.fixture(scope="module")
def home(hub, members):
    """`web` runs on member1 and, with two containers, on member3. `odd`, on member2, has no sample."""
    with new_namespace(hub, members, "top") as name:
        web = labelled(pod(name, "web"), {"app": name})
        members[0].create(annotated(web, {CPU: "100m", MEMORY: "1Gi"}), pod(name, "idle"))
        members[1].create(annotated(pod(name, "odd"), {CPU: "lots"}))
        proxy = {"name": "proxy", "image": "proxy:1", "resources": {"requests": {"cpu": "1"}}}
        web["spec"]["containers"].append(proxy)
        members[2].create(annotated(web, {MEMORY: "200Mi"}))
        becomes(lambda: len(rows(command(hub, "top", "pods", "-n", name))), 4)
        becomes(lambda: members[1].get(pod(name, "odd"))["status"]["phase"], "Running")
        yield name


def rows(outcome):
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


HEADINGS = "CLUSTER NAME CPU(cores) MEMORY(bytes)"
IDLE, WEB1, WEB3 = "member1 idle 0m 0Mi", "member1 web 100m 1024Mi", "member3 web 500m 200Mi"
TABLES = {
    "pods": [HEADINGS, IDLE, WEB1, WEB3],
    "po --sort-by cpu --no-headers": [WEB3, WEB1, IDLE],
    "pods --sort-by memory --sum": [HEADINGS, WEB1, WEB3, IDLE, "________ ________", "600m 1224Mi"],
    "pod web": [HEADINGS, WEB1, WEB3],
    "pods --field-selector metadata.name!=web,spec.nodeName=simulated": [HEADINGS, IDLE],
    "pods -A -l app={} --cluster member1": [
        HEADINGS.replace(" ", " NAMESPACE ", 1),
        "member1 {} web 100m 1024Mi",
    ],
    "pods --containers --cluster member3 --sort-by cpu --show-swap": [
        "CLUSTER POD NAME CPU(cores) MEMORY(bytes) SWAP(bytes)",
        "member3 web proxy 500m 100Mi 0Mi",
        "member3 web main 0m 100Mi 0Mi",
    ],
    "pods -l app=none": [],
}


@pytest.mark.parametrize(("words", "expected"), TABLES.items(), ids=TABLES)
def test_pods(hub, home, words, expected):
    outcome = command(hub, "top", *words.format(home).split(), "-n", home)
    assert (outcome.code, rows(outcome)) == (0, [row.format(home) for row in expected])


MISTAKES = {
    "pod odd": "error: member2: it has no metrics yet for the pod odd",
    "pod nobody": "pod/nobody was not found in the namespace",
    "pod deploy/web": "expected the NAME of a pod",
    "pod web -l a=b": "a NAME cannot be combined",
    "pods -l (": "no cluster gave an answer",
    "node nobody": "node/nobody was not found on member1, member2, member3",
}


@pytest.mark.parametrize(("words", "message"), MISTAKES.items(), ids=MISTAKES)
def test_mistakes(hub, home, words, message):
    outcome = command(hub, "top", *words.split(), "-n", home)
    assert (outcome.code, outcome.out) == (1, "")
    assert message in outcome.err


def test_nodes_with_and_without_a_sample(hub, members, home):
    name, labels = unique("top"), {"top": home}
    ready = [{"type": "Ready", "status": "True"}]
    size = {"allocatable": {"cpu": "1", "memory": "1Gi"}, "capacity": {"cpu": "2", "memory": "4Gi"}}
    working, dead = (
        resource("v1", "Node", name, labels=labels, spec={"unschedulable": True}, status=status)
        for status in (size | {"conditions": ready}, {})
    )
    busy = annotated(pod("default", name, nodeName=name), {CPU: "500m", MEMORY: "1Gi"})
    with temporarily(members[2], working, busy), temporarily(members[0], dead):
        becomes(
            lambda: rows(command(hub, "top", "nodes", f"-ltop={home}", "--sort-by=cpu")),
            [
                "CLUSTER NAME CPU(cores) CPU(%) MEMORY(bytes) MEMORY(%)",
                f"member3 {name} 500m 50% 1024Mi 100%",
                f"member1 {name} <unknown> <unknown> <unknown> <unknown>",
            ],
        )
        of_capacity = command(hub, "top", "node", name, "--show-capacity", "--cluster=member3")
        assert rows(of_capacity)[1:] == [f"member3 {name} 500m 25% 1024Mi 25%"]
