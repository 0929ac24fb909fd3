"""Finds a workload's pods on a member, and reads their logs."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack

import msgspec

from navarch.admin.live.members import MemberGateway
from navarch.api.kinds.selectors import LabelSelector
from navarch.interpreters.status import holds, status_of
from navarch.kube.resources import PODS
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_MAX_STREAM_SECONDS = 365 * 86400


def pod_selector(workload: Obj) -> str:
    """The label selector of its pods. Empty if it has none that is in one of Kubernetes' usual forms."""
    selector = dig(workload, "spec", "selector") or dig(workload, "status", "selector")
    if not isinstance(selector, dict):
        return selector if isinstance(selector, str) else ""
    if all(isinstance(value, str) for value in selector.values()):
        selector = {"matchLabels": selector}  # As a Service has it.
    try:
        return msgspec.convert(selector, LabelSelector).as_text()
    except msgspec.ValidationError:
        return ""


def pod_to_enter(pods: list[Obj]) -> Obj | None:
    """The running pod that is likeliest to work: one that is not stopping, is ready, and is the newest."""

    def fitness(pod: Obj) -> tuple[bool, bool, str]:
        metadata = pod["metadata"]
        return (
            "deletionTimestamp" not in metadata,
            holds(status_of(pod), "Ready"),
            metadata["creationTimestamp"],
        )

    return max((pod for pod in pods if status_of(pod).get("phase") == "Running"), key=fitness, default=None)


def container_names(pod: Obj) -> list[str]:
    fields = ("initContainers", "containers", "ephemeralContainers")
    return [container["name"] for field in fields for container in pod["spec"].get(field) or ()]


def default_container(pod: Obj) -> str:
    named = annotations_of(pod).get(_DEFAULT_CONTAINER, "")
    return named if named in container_names(pod) else str(pod["spec"]["containers"][0]["name"])


async def read_log(
    gateway: MemberGateway, cluster: str, pod: Obj, options: Mapping[str, str]
) -> AsyncGenerator[bytes, None]:
    """The log, in chunks. Only its start is timed, since a log that is followed can be silent for days."""
    path = PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], "log")
    request = gateway.member(cluster).transport.open("GET", path, query=options, seconds=_MAX_STREAM_SECONDS)
    async with AsyncExitStack() as stack:
        async with gateway.in_time():
            response = await stack.enter_async_context(request)
        async for chunk in response.content.iter_any():
            yield chunk
