"""Reads what pods and nodes use from one member's `metrics.k8s.io`, as the caller."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, KubeError, NotFoundError, Resource
from navarch.kube.resources import NODES, PODS
from navarch.kube.tables import TableReader
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig
from navarch.objects.quantities import Resources, add_resources, parse_resources
from navarch.objects.text import name_some

_POD_METRICS = Resource("metrics.k8s.io", "v1beta1", "PodMetrics", "pods")
_NODE_METRICS = Resource("metrics.k8s.io", "v1beta1", "NodeMetrics", "nodes", namespaced=False)


@dataclass(frozen=True, kw_only=True)
class UsageQuery:
    """Which pods or nodes to read: the named one, or else those that the selectors match."""

    name: str = ""
    namespace: str = ""
    labels: str = ""
    fields: str = ""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What one pod or node uses."""

    namespace: str = ""
    name: str
    used: Resources
    """Empty for a node that has no sample."""
    containers: Mapping[str, Resources] = field(default_factory=dict)
    allocatable: Resources = field(default_factory=dict)
    capacity: Resources = field(default_factory=dict)


@dataclass
class MemberUsage:
    """One member's answer."""

    rows: list[Usage] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unsampled: str = ""
    """Says so if the member has what was asked for, and no sample of any of it."""


async def read_pod_usage(member: Client, query: UsageQuery) -> MemberUsage:
    answer = MemberUsage()
    samples = await _samples(member, _POD_METRICS, query, answer.warnings)
    if query.fields:  # The metrics API knows only the fields of metadata.
        pods = await member.list(
            PODS, query.namespace, labels=query.labels, fields=query.fields, metadata_only=True
        )
        wanted = set(map(_name, pods))
        samples = [sample for sample in samples if _name(sample) in wanted]
    for sample in samples:
        containers = {part["name"]: _amounts(part.get("usage")) for part in sample.get("containers") or ()}
        (namespace, name), used = _name(sample), add_resources(containers.values())
        answer.rows.append(Usage(namespace=namespace, name=name, used=used, containers=containers))
    if not samples and (names := await _unsampled_pods(member, query)):
        answer.unsampled = f"it has no metrics yet for the pod {name_some(names)}"
    return answer


async def read_node_usage(member: Client, query: UsageQuery) -> MemberUsage:
    answer = MemberUsage()
    samples = await _samples(member, _NODE_METRICS, query, answer.warnings)
    used = {sample["metadata"]["name"]: _amounts(sample.get("usage")) for sample in samples}
    for node in await _objects(member, NODES, query):
        name, status = node["metadata"]["name"], node.get("status") or {}
        swap = _amounts({"swap": size} if (size := dig(status, "nodeInfo", "swap", "capacity")) else {})
        allocatable, capacity = (_amounts(status.get(part)) | swap for part in ("allocatable", "capacity"))
        answer.rows.append(
            Usage(name=name, used=used.get(name, {}), allocatable=allocatable, capacity=capacity)
        )
    if answer.rows and not samples:
        answer.unsampled = (
            f"it has no metrics yet for the node {name_some([row.name for row in answer.rows])}"
        )
    return answer


async def _samples(member: Client, resource: Resource, query: UsageQuery, warnings: list[str]) -> list[Obj]:
    try:
        if query.name:
            return await _objects(member, resource, query)
        reader = TableReader(member, resource, query.namespace)
        pages = [page async for page in reader.pages({"labelSelector": query.labels})]
    except NotFoundError:
        raise KubeError(f"it does not serve {resource.group}; is metrics-server installed there?") from None
    except ApiError as error:
        if error.code == 503 and not error.reason:  # The aggregation layer's refusal is plain text.
            raise KubeError(f"its server for {resource.group} does not answer") from None
        raise
    warnings += pages[0].warnings
    return [row.obj for page in pages for row in page.rows]


async def _objects(member: Client, resource: Resource, query: UsageQuery) -> list[Obj]:
    if not query.name:
        return await member.list(resource, query.namespace, labels=query.labels)
    found = await member.get(resource, query.name, query.namespace)
    return [found] if found else []


async def _unsampled_pods(member: Client, query: UsageQuery) -> list[str]:
    """The pods that should have had a sample, so that an empty answer does not read as nothing running."""
    fields = ",".join(filter(None, ("status.phase=Running", query.fields)))
    with suppress(ApiError):  # The caller may have no right to pods.
        if query.name:
            return [query.name] if await member.get(PODS, query.name, query.namespace) else []
        pods = await member.list(
            PODS, query.namespace, labels=query.labels, fields=fields, metadata_only=True
        )
        return [pod["metadata"]["name"] for pod in pods]
    return []


def _name(obj: Obj) -> tuple[str, str]:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _amounts(quantities: Obj | None) -> dict[str, int]:
    try:
        return parse_resources(quantities)
    except NavarchError as error:
        raise KubeError(f"in its answer, {error}") from None
