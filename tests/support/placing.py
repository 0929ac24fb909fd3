"""Short ways to write clusters, placements and demands for tests of scheduling and eviction."""

from datetime import UTC, datetime, timedelta

from navarch.api.kinds.bindings import ReplicaRequirements, TargetCluster
from navarch.api.kinds.clusters import Cluster
from navarch.api.kinds.placement import Placement
from navarch.api.model import load
from navarch.objects.identity import GroupKind
from navarch.planner.scheduling import Candidate, Demand, Needs, schedule

NOW = datetime(2030, 1, 1, tzinfo=UTC)
DEPLOYMENTS = {"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]}
EQUAL = {"replicaScheduling": {}}
DYNAMIC = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}
AGGREGATED = {"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}
ONE_CPU = Needs.of("", ReplicaRequirements(resource_request={"cpu": 1}))


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def cluster(
    name,
    *,
    room=100,
    labels=None,
    apis=(DEPLOYMENTS,),
    conditions=(),
    deleting=False,
    annotations=None,
    **spec,
):
    """A cluster with room for so many replicas of one CPU."""
    metadata = {"name": name, "labels": labels or {}, "deletionTimestamp": NOW if deleting else None}
    metadata["annotations"] = annotations or {}
    summary = {"allocatable": {"cpu": room, "pods": 10**12}}
    status = {"apiEnablements": apis, "resourceSummary": summary, "conditions": conditions}
    return load(Cluster, {"metadata": metadata, "spec": {"syncMode": "Push", **spec}, "status": status})


def fleet(*clusters, **rooms):
    everyone = [*clusters, *(cluster(name, room=room) for name, room in rooms.items())]
    return {each.name: Candidate.of(each) for each in everyone}


def taint(effect="NoExecute", key="down", age=0):
    return {"key": key, "effect": effect, "timeAdded": at(-age)}


def tolerate(seconds=None, key="down"):
    return {"clusterTolerations": [{"key": key, "operator": "Exists", "tolerationSeconds": seconds}]}


def on(*names):
    return {"clusterAffinity": {"clusterNames": names}}


def terms(**groups):
    return {"clusterAffinities": [{"affinityName": k, "clusterNames": list(v)} for k, v in groups.items()]}


def weighted(**weights):
    entries = [{"targetCluster": {"clusterNames": [name]}, "weight": w} for name, w in weights.items()]
    return {"replicaScheduling": {"weightPreference": {"staticWeightList": entries}}}


def spread(**bounds):
    """`spread(region=(2, 3))`. A name that is not a field is a label."""
    fields = ("cluster", "region", "zone", "provider")
    constraints = [
        {"spreadByField" if by in fields else "spreadByLabel": by, "minGroups": least, "maxGroups": most}
        for by, (least, most) in bounds.items()
    ]
    return {"spreadConstraints": constraints}


def targets(shares):
    return tuple(TargetCluster(name=name, replicas=replicas) for name, replicas in sorted(shares.items()))


def shares_of(result):
    return {target.name: target.replicas for target in result.clusters}


def place(candidates, placement, replicas, current=None, assumed=None, **options):
    demand = Demand(
        **{"seed": "", "versions": ("v1",), "needs": ONE_CPU, "now": NOW} | options,
        group_kind=GroupKind("apps", "Deployment"),
        placement=load(Placement, placement),
        replicas=replicas,
        current=targets(current or {}),
    )
    return schedule(demand, candidates, assumed or {})
