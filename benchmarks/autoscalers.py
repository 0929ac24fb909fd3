"""What FederatedHPAs cost the hub while the load is steady."""

import asyncio
import random
from collections.abc import AsyncIterator

from benchmarks.figures import Figure, require
from benchmarks.rig import Rig, local_rig, writes_to
from benchmarks.workloads import DEPLOYMENTS, POLICIES, policy, workload, write
from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.autoscaling.federated_hpa import METRICS_COMPLETE, SCALING_ACTIVE
from navarch.hub.controllers.autoscaling.controller import PERIOD_SECONDS
from navarch.interpreters.status import holds, status_of
from navarch.kube.resources import NAMESPACES, PODS, SERVICE_ACCOUNTS
from navarch.objects.identity import Obj
from navarch.sandbox.node import NODE_NAME

_AUTOSCALERS = resource_of(served.FEDERATED_HPA)
_DIVIDED = {"replicaScheduling": {"replicaSchedulingType": "Divided"}}
_CPU = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}},
}
_MAX_PASSES_TO_START = 20


async def autoscalers(
    count: int = 500,
    members: int = 10,
    namespaces: int = 100,
    pods: int = 1,
    external: int = 10,
    pull: int = 0,
) -> AsyncIterator[Figure]:
    """Every workload has `pods` on every member. All scale by CPU, and `external` percent by a queue too."""
    require(1, count=count, members=members, namespaces=namespaces, pods=pods)
    homes = [f"team-{number}" for number in range(min(namespaces, count))]
    targets = [workload(homes[number % len(homes)], number) for number in range(count)]
    for target in targets:
        target["spec"]["replicas"] = members * pods
    async with local_rig(members, pull) as rig:
        await _deliver(rig, homes, targets, pods)
        yield Figure("the hub without autoscalers, % of a core", await rig.percent_of_a_core())
        memory = rig.process.memory_info().rss / 2**20
        scalers = [_autoscaler(it, has_queue=100 * n < external * count) for n, it in enumerate(targets)]
        await write([rig.hub], scalers, _AUTOSCALERS)
        for _ in range(_MAX_PASSES_TO_START):
            await asyncio.sleep(PERIOD_SECONDS)
            if not await _not_working(rig):
                break
        await asyncio.sleep(PERIOD_SECONDS)  # The next pass merges the watches.
        writes, _ = await rig.until_quiet()
        yield Figure(f"the hub with {count} of them, % of a core", await rig.percent_of_a_core(), 10)
        yield Figure("its writes meanwhile", await writes_to(rig.hub) - writes, 0)
        yield Figure("autoscalers that lack a metric or a cluster", await _not_working(rig), 0)
        yield Figure("memory that they add, MiB", rig.process.memory_info().rss / 2**20 - memory)


async def _deliver(rig: Rig, homes: list[str], targets: list[Obj], pods: int) -> None:
    """The members run no workload controllers, so the pods are made here."""
    for home in homes:
        await rig.add_namespace(home)
        await rig.hub.create(POLICIES, policy(home, placement=_DIVIDED))
    await write([rig.hub], targets)
    await rig.until_quiet()
    queues = dict.fromkeys(homes, "")
    for metadata in (target["metadata"] for target in targets):
        queues[metadata["namespace"]] += f"queue{{of={metadata['name']}}}=100 "
    marked = [
        NAMESPACES.manifest({"name": home, "annotations": {"simulated.navarch.io/external-metrics": values}})
        for home, values in queues.items()
    ]
    await write(rig.members, marked, NAMESPACES)
    accounts = [SERVICE_ACCOUNTS.manifest({"name": "default", "namespace": home}) for home in homes]
    await write(rig.members, accounts, SERVICE_ACCOUNTS)
    for member in rig.members:
        await write([member], [_pod(target, number) for target in targets for number in range(pods)], PODS)
    await rig.until_quiet()


def _pod(target: Obj, number: int) -> Obj:
    """As on a real node, no two pods use the same amount."""
    metadata, template = target["metadata"], target["spec"]["template"]
    use = {"simulated.navarch.io/cpu": f"{random.randrange(48_000_000, 52_000_000)}n"}
    name = {"name": f"{metadata['name']}-{number}", "namespace": metadata["namespace"]}
    container = template["spec"]["containers"][0] | {"resources": {"requests": {"cpu": "100m"}}}
    spec = {"nodeName": NODE_NAME, "containers": [container]}
    return PODS.manifest(template["metadata"] | name | {"annotations": use}, spec=spec)


def _autoscaler(target: Obj, *, has_queue: bool) -> Obj:
    name = target["metadata"]["name"]
    metric = {"name": "queue", "selector": {"matchLabels": {"of": name}}}
    queue = {"type": "External", "external": {"metric": metric, "target": {"type": "Value", "value": 100}}}
    spec = {
        "scaleTargetRef": DEPLOYMENTS.type_meta | {"name": name},
        "maxReplicas": 2 * target["spec"]["replicas"],
        "metrics": [_CPU, queue] if has_queue else [_CPU],
    }
    return _AUTOSCALERS.manifest(target["metadata"], spec=spec)


async def _not_working(rig: Rig) -> int:
    statuses = map(status_of, await rig.hub.list(_AUTOSCALERS))
    return sum(not (holds(status, SCALING_ACTIVE) and holds(status, METRICS_COMPLETE)) for status in statuses)
