"""Nodes, pods and quotas, and the cluster that a member which has them reports."""

from msgspec.structs import replace

from navarch.interpreters.pods import pod_requests, pod_requirements
from navarch.kube.runtime.informer import Name
from navarch.member.capacity.admission import pack_admission, read_limit_range, read_quota, read_runtime_class
from navarch.member.capacity.nodes import MemberNode, pack_labels
from navarch.member.capacity.summary import room_summary
from navarch.objects.quantities import add_resources
from navarch.planner.scheduling import Candidate, Needs
from tests.support.manifests import resource
from tests.support.model_hub import member

TEAM = "team"
GPU = "example.com/gpu"


def node(name, cpu=4, *, labels=None, ready=True, offers=None, **spec):
    offered = {"cpu": str(cpu), "memory": "16Gi", "pods": "110", **(offers or {})}
    condition = {"type": "Ready", "status": "True" if ready else "False"}
    status = {"capacity": offered, "allocatable": offered, "conditions": [condition]}
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return resource("v1", "Node", name, labels=labels, spec=spec, status=status)


def container(requests=None, limits=None, name="main", **fields):
    resources = {side: amounts for side, amounts in (("requests", requests), ("limits", limits)) if amounts}
    return {"name": name, "image": "shop:1", "resources": resources, **fields}


def asking(cpu=1, more=None, **spec):
    """The spec of a pod with one container."""
    return {"containers": [container({"cpu": str(cpu), **(more or {})})], **spec}


def needs(pod_spec, namespace=TEAM):
    return Needs.of(namespace, pod_requirements(pod_spec))


def quota(hard, used=None, namespace=TEAM, **spec):
    status = {"hard": hard, "used": used or {}}
    return resource("v1", "ResourceQuota", "budget", namespace, spec={"hard": hard, **spec}, status=status)


def limit_range(namespace=TEAM, **limits):
    return resource(
        "v1", "LimitRange", "sizes", namespace, spec={"limits": [{"type": "Container", **limits}]}
    )


def summary_of(*objects, running=(), waiting=None, default_priority=""):
    """`running` is the specs of pods that name their nodes."""

    def read(kind, reader) -> dict[Name, object]:
        found = (obj for obj in objects if obj["kind"] == kind)
        return {(obj["metadata"].get("namespace", ""), obj["metadata"]["name"]): reader(obj) for obj in found}

    requested = {}
    for spec in running:
        before = requested.get(spec["nodeName"], {})
        requested[spec["nodeName"]] = add_resources((before, pod_requests(spec), {"pods": 1000}))
    labels = pack_labels([found for found in read("Node", MemberNode.of).values() if found.is_usable])
    classes = {name: found for (_, name), found in read("RuntimeClass", read_runtime_class).items()}
    admission = pack_admission(
        read("ResourceQuota", read_quota), read("LimitRange", read_limit_range), classes, default_priority
    )
    return room_summary(labels, requested, waiting or {}, admission)


def candidate(summary, name="a", **options):
    plain = member(name, **options)
    return Candidate.of(replace(plain, status=replace(plain.status, room=summary)))


def members_with(**nodes):
    """`members_with(a=[4, 4])`: clusters with empty nodes of so many CPUs."""
    summaries = {
        name: summary_of(*(node(f"node-{index}", cpu) for index, cpu in enumerate(sizes)))
        for name, sizes in nodes.items()
    }
    return {name: candidate(summary, name) for name, summary in summaries.items()}
