"""What deciding and reporting cost, against the number of clusters. No server runs."""

import gc
import itertools
import random
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import replace

from msgspec import structs

from benchmarks.figures import Figure, require
from benchmarks.simulated import cluster_name, cluster_status
from benchmarks.workloads import DEPLOYMENTS, policy, workload
from navarch.api.capacity.tables import NODE_NAME, NodeTaint
from navarch.api.delivery import Report
from navarch.api.kinds.clusters import Cluster, ClusterSpec
from navarch.api.kinds.kubestellar import BindingPolicy
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.api.model import Metadata, load
from navarch.dialects.karmada import match_policy
from navarch.dialects.kubestellar.claims import Subject, claim_of
from navarch.interpreters.registry import Interpreters
from navarch.kube import Catalog, Resource
from navarch.member.capacity.nodes import MemberNode, pack_labels
from navarch.member.capacity.summary import room_summary
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key, Obj
from navarch.objects.quantities import parse_resources
from navarch.planner.decide import decide
from navarch.planner.model.inputs import Inputs
from navarch.planner.scheduling import Candidate, PodNeeds, Pods
from navarch.planner.status.binding import binding_status, summarised

Candidates = Mapping[str, Candidate]

_JOBS = Resource("batch", "v1", "Job", "jobs")
_DIVIDED = {
    "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
}
_ROUNDS = 3
_MAX_GROWTH = 1.5
"""Sorting and the processor's caches account for this much."""
_BY_ROOM = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}
_NODES, _MAX_COST_OF_NODES = 100, 2.0


async def planner(clusters: int = 2000, objects: int = 20) -> AsyncIterator[Figure]:
    """CPU per object and cluster, which must stay level from a tenth of the clusters to all of them."""
    require(100, clusters=clusters)
    require(10, objects=objects)
    gc.set_threshold(20_000, 20, 20)  # As in the hub.
    small, large = fleet_of(clusters // 10), fleet_of(clusters)
    for name, case in CASES.items():
        before, after = _cost(case, small, objects), _cost(case, large, objects // 10)
        yield Figure(f"{name}: µs per copy on {clusters} clusters", after)
        yield Figure(f"{name}: as a multiple of that on {clusters // 10}", after / before, _MAX_GROWTH)
    more, fewer = (_cost(_duplicated, small, count) for count in (10 * objects, objects))
    yield Figure(f"per copy, {10 * objects} objects as a multiple of {objects}", more / fewer, _MAX_GROWTH)
    for figure in room_figures(large):
        yield figure


def room_figures(by_totals: Candidates) -> Iterator[Figure]:
    """What it costs to count room node by node, against counting it from each cluster's totals."""
    by_nodes = {name: _with_nodes(candidate) for name, candidate in by_totals.items()}
    sizes = itertools.count(100)
    everywhere, in_flight = 5 * len(by_totals) // 2, {name: _starting_pods() for name in by_totals}
    cases: list[tuple[str, int, Mapping[str, Pods]]] = [
        ("on every cluster", everywhere, {}),
        ("with pods starting on each", everywhere, in_flight),
        ("of ten replicas", 10, {}),
    ]
    for name, replicas, assumed in cases:
        costs: tuple[list[float], list[float]] = [], []
        for _ in range(2 * _ROUNDS):
            for fleet, taken in zip((by_totals, by_nodes), costs, strict=True):
                # A size of its own for each, so that no cluster can answer from memory.
                inputs = replace(_by_room(fleet, replicas, next(sizes)), assumed=assumed)
                start = time.process_time()
                decide_and_report(inputs, everywhere=False)
                taken.append((time.process_time() - start) * 1000)
        totals, nodes = map(min, costs)
        yield Figure(f"by room, {name}: ms on {len(by_nodes)} clusters of {_NODES} nodes", nodes)
        yield Figure(f"by room, {name}: as a multiple of that by totals", nodes / totals, _MAX_COST_OF_NODES)


def _starting_pods() -> Pods:
    return {PodNeeds((("cpu", 50 * size),)): 2 for size in range(1, 9)}


def _with_nodes(candidate: Candidate) -> Candidate:
    """The cluster with nodes of several types, some of them tainted, each with a load of its own."""
    cluster = candidate.cluster
    chance, nodes, requested = random.Random(cluster.name), [], {}
    for number in range(_NODES):
        name, cpus = f"node-{number}", chance.choice((8, 16, 32, 64))
        labels = {
            NODE_NAME: name,
            "kubernetes.io/os": "linux",
            "type": f"m{cpus}",
            "zone": chance.choice("abc"),
        }
        offered = parse_resources({"cpu": cpus, "memory": f"{4 * cpus}Gi", "pods": 110})
        taints = (NodeTaint("dedicated", "NoSchedule"),) if chance.random() < 0.05 else ()
        nodes.append(MemberNode(True, True, offered, labels, taints))
        used = {"cpu": f"{chance.randrange(1000 * cpus)}m", "memory": f"{chance.randrange(4096 * cpus)}Mi"}
        requested[name] = parse_resources(used | {"pods": chance.randrange(5, 100)})
    room = room_summary(pack_labels(nodes), requested)
    return Candidate.of(structs.replace(cluster, status=structs.replace(cluster.status, room=room)))


def _by_room(fleet: Candidates, replicas: int, size: int) -> Inputs:
    template = workload("placed", 0)
    template["spec"]["replicas"], pod = replicas, template["spec"]["template"]["spec"]
    pod["containers"][0]["resources"] = {"requests": {"cpu": f"{size}m", "memory": f"{4 * size}Mi"}}
    pod["nodeSelector"] = {"kubernetes.io/os": "linux"}
    return inputs_for(template, fleet, placement=_BY_ROOM)


def _cost(case: Callable[[Obj, Candidates], Inputs], fleet: Candidates, objects: int) -> float:
    """Microseconds of CPU per copy, in the best of a few rounds."""
    all_inputs, costs = [case(workload("placed", number), fleet) for number in range(objects)], []
    for _ in range(_ROUNDS):
        start = time.process_time()
        for inputs in all_inputs:
            decide_and_report(inputs)
        costs.append(time.process_time() - start)
    return min(costs) * 1e6 / (objects * len(fleet))


def decide_and_report(inputs: Inputs, *, everywhere: bool = True) -> None:
    """Two decisions, the second with a binding and reports, and one status."""
    first, fleet = decide(inputs), inputs.candidates
    assert len(first.intents) == len(fleet) if everywhere else first.intents
    assert first.binding is not None
    reports = {c: Report(key=i.key, action=i.action, digest=i.digest) for c, i in first.intents.items()}
    second = decide(replace(inputs, binding=first.binding, reports=reports, revisions=first.revisions))
    summarised(binding_status(first.binding, second.expected, reports, fleet.__contains__, inputs.now))


def fleet_of(count: int) -> Candidates:
    status = cluster_status(Catalog({resource.group_kind: (resource,) for resource in (DEPLOYMENTS, _JOBS)}))
    return {
        (name := cluster_name(number)): Candidate.of(
            Cluster(
                metadata=Metadata(name=name, labels={"ring": str(number % 4)}),
                spec=ClusterSpec(sync_mode="Pull", region=f"region-{number % 10}"),
                status=status,
            )
        )
        for number in range(count)
    }


def inputs_for(template: Obj, fleet: Candidates, **spec: object) -> Inputs:
    key, template["metadata"]["uid"] = Key.of(template), "template"
    selectors = [{"apiVersion": template["apiVersion"], "kind": key.kind}]
    manifest = policy("placed", resourceSelectors=selectors, **spec)
    placing = load(PropagationPolicy, manifest | {"metadata": manifest["metadata"] | {"uid": "policy"}})
    return Inputs(
        key=key,
        now=utc_now(),
        hub_id="hub",
        interpreter=_INTERPRETERS.get(key.group_kind),
        candidates=fleet,
        template=template,
        versions=["v1"],
        policy_match=match_policy(template, None, [placing]),
    )


def _duplicated(template: Obj, fleet: Candidates) -> Inputs:
    return inputs_for(template, fleet)


def _named(template: Obj, fleet: Candidates) -> Inputs:
    return inputs_for(template, fleet, placement={"clusterAffinity": {"clusterNames": list(fleet)}})


def _divided(template: Obj, fleet: Candidates) -> Inputs:
    template["spec"]["replicas"] = 5 * len(fleet) // 2
    return inputs_for(template, fleet, placement=_DIVIDED)


def _divided_job(template: Obj, fleet: Candidates) -> Inputs:
    spec = {
        "parallelism": 2 * len(fleet),
        "completions": 5 * len(fleet),
        "template": template["spec"]["template"],
    }
    job = template | {"apiVersion": _JOBS.api_version, "kind": _JOBS.kind, "spec": spec}
    return inputs_for(job, fleet, placement=_DIVIDED)


def _spread(template: Obj, fleet: Candidates) -> Inputs:
    bounds = [("region", 10), ("cluster", len(fleet))]
    constraints = [{"spreadByField": field, "minGroups": n, "maxGroups": n} for field, n in bounds]
    return inputs_for(template, fleet, placement={"spreadConstraints": constraints})


def _overridden(template: Obj, fleet: Candidates) -> Inputs:
    rules = [
        {
            "targetCluster": {"labelSelector": {"matchLabels": {"ring": ring}}},
            "overriders": {"labelsOverrider": [{"operator": "add", "value": {"ring": ring}}]},
        }
        for ring in "0123"
    ]
    overrides = load(OverridePolicy, {"metadata": {"name": "rings"}, "spec": {"overrideRules": rules}})
    return replace(inputs_for(template, fleet), overrides=[overrides])


def _staged(template: Obj, fleet: Candidates) -> Inputs:
    template["spec"]["template"]["spec"]["volumes"] = [{"name": "files", "configMap": {"name": "files"}}]
    waves = [{"clusters": {"labelSelector": {"matchLabels": {"ring": ring}}}} for ring in "012"]
    staging = load(RolloutPolicy, policy("placed", waves=waves))
    failover: Obj = {"application": {"decisionConditions": {}}}
    return replace(
        inputs_for(template, fleet, propagateDeps=True, failover=failover), rollout_policies=[staging]
    )


def _claimed(template: Obj, fleet: Candidates) -> Inputs:
    inputs = inputs_for(template, fleet)
    spec = {"clusterSelectors": [{}], "downsync": [{"resources": [DEPLOYMENTS.plural]}]}
    claiming = load(BindingPolicy, {"metadata": {"name": "everything", "uid": "policy"}, "spec": spec})
    claim = claim_of(claiming, Subject(inputs.key, DEPLOYMENTS.plural, {}, {}))
    assert claim is not None
    return replace(inputs, claims=[claim])


def _withdrawn(template: Obj, fleet: Candidates) -> Inputs:
    inputs = inputs_for(template, fleet)
    nowhere = inputs_for(template, fleet, placement={"clusterAffinity": {"clusterNames": [cluster_name(0)]}})
    return replace(nowhere, binding=decide(inputs).binding, rulings={})


_INTERPRETERS = Interpreters()
CASES = {
    "duplicated": _duplicated,
    "clusters listed by name": _named,
    "divided": _divided,
    "a divided Job": _divided_job,
    "spread over regions": _spread,
    "four overrides": _overridden,
    "waves, dependencies, failover": _staged,
    "with a BindingPolicy too": _claimed,
    "withdrawn from all but one": _withdrawn,
}
