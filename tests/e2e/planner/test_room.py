"""Room, against the members' real schedulers and admission."""

import random
from contextlib import contextmanager

from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.planner.scheduling import Candidate
from tests.support.manifests import cluster, deployment, propagation_policy, resource
from tests.support.nodes import GPU, asking, container, limit_range, needs, node, quota
from tests.support.server import Refused
from tests.support.waits import becomes, eventually

SEED, TRIALS, SURPLUS = 17, 12, 2
DEDICATED = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
PACKED = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}


def private(namespace, name, cpu, *, labels=None, taints=(), **options):
    """A node that only the pods of one test run on."""
    own = {"key": namespace, "effect": "NoSchedule"}
    labels = {"pool": namespace, **(labels or {})}
    return node(f"{namespace}-{name}", cpu, labels=labels, taints=[own, *taints], **options)


def on_private_nodes(namespace, spec):
    return spec | {
        "nodeSelector": {"pool": namespace, **spec.get("nodeSelector", {})},
        "tolerations": [{"key": namespace, "operator": "Exists"}, *spec.get("tolerations", ())],
        "terminationGracePeriodSeconds": 0,
    }


@contextmanager
def existing_on(member, *objects):
    try:
        member.create(*objects)
        yield
    finally:
        member.delete(*objects)


def reported(hub, name):
    return Candidate.of(load(Cluster, hub.get(cluster(name))))


def random_node(chance, namespace, number):
    ready = number != 0
    return private(
        namespace,
        number,
        f"{chance.randrange(2000, 9000)}m",
        labels={"zone": chance.choice("abc"), "age": str(chance.randrange(20))},
        taints=[*([DEDICATED] if chance.random() < 0.3 else ()), *(() if ready else [NOT_READY])],
        offers={"memory": f"{chance.randrange(4_000_000, 16_000_000)}Ki", "pods": str(chance.randrange(3, 8))}
        | ({GPU: str(chance.randrange(1, 5))} if chance.random() < 0.5 else {}),
        ready=ready,
        unschedulable=number == 1,
    )


def random_container(chance, name, **fields):
    amounts = {"cpu": f"{chance.randrange(200, 1500)}m", "memory": f"{chance.randrange(200, 2500)}M"}
    return container(**{chance.choice(("requests", "limits")): amounts}, name=name, **fields)


def random_pod(chance, namespace, trial):
    """Each trait is in every few trials, so that all are tried, alone and together."""
    spec = {"containers": [random_container(chance, "main")]}
    if trial % 2:
        sidecar = random_container(chance, "sidecar", restartPolicy="Always")
        spec["initContainers"] = chance.sample([sidecar, random_container(chance, "init")], 2)
    if trial % 3 == 0:
        spec["tolerations"] = [{"key": "dedicated", "operator": "Exists"}]
    if trial % 4 == 0:
        spec["containers"].append(container(limits={GPU: "1"}, name="device"))
    if trial % 5 == 1:
        spec["runtimeClassName"] = namespace
    if trial % 5 == 2:
        spec["nodeSelector"] = {"zone": chance.choice("abc")}
    if trial % 6 == 4:
        spec["resources"] = {"requests": {"cpu": "2500m"}}
    if trial % 3 == 2:
        older = {"key": "age", "operator": "Gt", "values": [str(chance.randrange(15))]}
        named = {"key": "metadata.name", "operator": "In", "values": [f"{namespace}-{chance.randrange(10)}"]}
        terms = {"nodeSelectorTerms": [{"matchExpressions": [older]}, {"matchFields": [named]}]}
        spec["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    return on_private_nodes(namespace, spec)


def placed_of(member, namespace, spec, count):
    """Creates the pods, and returns how many of them the member admits and schedules."""
    pods = resource("v1", "Pod", "", namespace, spec=spec)
    pods["metadata"] = {"namespace": namespace, "generateName": "trial-", "labels": {"trial": "yes"}}
    for _ in range(count):
        try:
            member.create(pods)
        except Refused as refusal:
            if "exceeded quota" not in str(refusal):
                raise

    def judged():
        found = member.list(pods, labelSelector="trial")
        return all(pod["status"].get("conditions") for pod in found) and [found]

    (found,) = eventually(judged, "the scheduler's verdicts")
    # The waiting pods go first, or they would take the room that the others free.
    for nodes in ("spec.nodeName=", "spec.nodeName!="):
        member.request("DELETE", member.collection_path(pods), labelSelector="trial", fieldSelector=nodes)
    return sum("nodeName" in pod["spec"] for pod in found)


def test_the_predicted_room_is_what_the_scheduler_places(hub, members, namespace):
    chance, member = random.Random(SEED), members[2]
    nodes = [random_node(chance, namespace, number) for number in range(10)]
    overhead = {"podFixed": {"cpu": "300m", "memory": "200Mi"}}
    runtime = resource("node.k8s.io/v1", "RuntimeClass", namespace, handler="sandbox", overhead=overhead)
    specs = [random_pod(chance, namespace, trial) for trial in range(TRIALS)]
    specs.append(on_private_nodes(namespace, asking("100m", activeDeadlineSeconds=600)))
    residents = [
        {"containers": [random_container(chance, "main")], "nodeName": found["metadata"]["name"]}
        for found in chance.choices(nodes, k=10)
    ]
    budget = quota({"limits.cpu": "17"}, namespace=namespace, scopes=["Terminating"])
    member.wait_for(resource("v1", "ServiceAccount", "default", namespace))
    member.create(limit_range(namespace, default={"cpu": "3"}, defaultRequest={"cpu": "250m"}), budget)
    eventually(lambda: member.get(budget)["status"]["used"], "the quota's first count")
    for number, spec in enumerate(residents):
        member.create(resource("v1", "Pod", f"resident-{number}", namespace, spec=spec))
    # It comes last in its watch, and the pods came before any node, so a summary with it has them all.
    last = private(namespace, "last", 0, labels={"last": "yes"}, offers={"pods": "1"}, taints=[DEDICATED])
    probe = on_private_nodes(namespace, asking(0, nodeSelector={"last": "yes"}, tolerations=[DEDICATED]))
    with existing_on(member, runtime, *nodes, last):
        eventually(lambda: reported(hub, "member3").room(needs(probe, "")), "the new nodes")
        member3 = reported(hub, "member3")
        predicted = [member3.room(needs(spec, namespace)) for spec in specs]
        placed = [
            placed_of(member, namespace, spec, n + SURPLUS) for spec, n in zip(specs, predicted, strict=True)
        ]
    assert placed == predicted
    assert predicted[-1] == 5
    assert len(set(predicted)) > TRIALS // 2


def test_workloads_that_are_decided_together_do_not_overbook(hub, members, namespace):
    spec = on_private_nodes(namespace, asking(3))
    apps = [deployment(namespace, f"app-{number}") for number in range(3)]
    for app in apps:
        app["spec"]["template"]["spec"] = spec
    policy = propagation_policy(*apps, placement={"replicaScheduling": PACKED})

    def ready():
        return [
            sum(copy["status"].get("readyReplicas", 0) for copy in member.list(apps[0])) for member in members
        ]

    with (
        existing_on(members[0], *(private(namespace, number, 2) for number in range(6))),
        existing_on(members[1], private(namespace, "one", 5)),
        existing_on(members[2], private(namespace, "two", 8)),
    ):
        becomes(lambda: [reported(hub, f"member{n}").room(needs(spec)) for n in (1, 2, 3)], [0, 1, 2])
        hub.create(*apps, policy)
        becomes(ready, [0, 1, 2])
        hub.delete(*apps)
