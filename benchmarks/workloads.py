"""The objects that the benchmarks deliver."""

import asyncio
from collections.abc import Iterable, Sequence

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.kube import Client, Resource
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
POLICIES = resource_of(served.PROPAGATION_POLICY)
_WRITERS = 16


def workload(namespace: str, number: int, release: int = 0) -> Obj:
    name = f"service-{number}"
    variables = [{"name": f"OPTION_{n}", "value": str(n)} for n in range(10)]
    container = {"name": "main", "image": f"service:{release}", "env": variables}
    labels = {"service": name}
    pods = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return {
        "apiVersion": DEPLOYMENTS.api_version,
        "kind": DEPLOYMENTS.kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": pods},
    }


def workloads(namespace: str, count: int, release: int = 0) -> list[Obj]:
    return [workload(namespace, number, release) for number in range(count)]


def release_of(deployment: Obj) -> int:
    return int(dig(deployment, "spec", "template", "spec", "containers", "0", "image").partition(":")[2])


def policy(namespace: str, **spec: object) -> Obj:
    """A policy for every Deployment in the namespace."""
    selector = {"apiVersion": DEPLOYMENTS.api_version, "kind": DEPLOYMENTS.kind}
    return {
        "apiVersion": POLICIES.api_version,
        "kind": POLICIES.kind,
        "metadata": {"name": "everything", "namespace": namespace},
        "spec": {"resourceSelectors": [selector], "placement": {}, **spec},
    }


async def write(clients: Iterable[Client], objects: Sequence[Obj], resource: Resource = DEPLOYMENTS) -> None:
    async def writer(client: Client, share: Sequence[Obj]) -> None:
        for obj in share:
            await client.apply(resource, obj)

    await asyncio.gather(*(writer(c, objects[n::_WRITERS]) for c in clients for n in range(_WRITERS)))
