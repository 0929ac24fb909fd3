"""Watches a member's nodes, pods and quotas, and summarises them when they have changed."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from navarch.api.capacity.summary import Coarsening, RoomSummary
from navarch.api.kinds.clusters import NodeSummary, ResourceSummary
from navarch.errors import NavarchError
from navarch.interpreters.pods import pod_requests, pod_requirements
from navarch.interpreters.references import collect
from navarch.interpreters.status import conditions_of, status_of
from navarch.kube import Client, Informer, Name, Resource
from navarch.kube.resources import NODES, PODS, RESOURCE_QUOTAS
from navarch.member.capacity.admission import (
    pack_admission,
    read_default_priority,
    read_limit_range,
    read_quota,
    read_runtime_class,
)
from navarch.member.capacity.nodes import MemberNode, PackedLabels, pack_labels
from navarch.member.capacity.summary import room_summary
from navarch.member.status.pods import OwnedPod, PodIndex, owned_pod
from navarch.objects.identity import Obj
from navarch.objects.quantities import ONE_POD, Resources, add_resources, format_resources, highest
from navarch.planner.scheduling.room.needs import PodNeeds

T = TypeVar("T")

_LIMIT_RANGES = Resource("", "v1", "LimitRange", "limitranges")
_RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "RuntimeClass", "runtimeclasses", namespaced=False)
_PRIORITY_CLASSES = Resource("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses", namespaced=False)
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_FIRST_LIST_SECONDS = 10.0
_NODES_PER_SECOND, _MAX_PAUSE_SECONDS = 500, 10.0
"""A member changes more often the larger it is, so it pauses longer between summaries."""
_THREAD_THRESHOLD = 200
"""More nodes or quotas than this are packed beside the event loop."""


class Summaries(NamedTuple):
    """The parts of a Cluster's status that tell of its capacity."""

    nodes: NodeSummary | None = None
    resources: ResourceSummary | None = None
    room: RoomSummary | None = None


class _Pod(NamedTuple):
    node: str
    requests: Resources
    waiting: PodNeeds | None
    """Set while the scheduler is about to give it a node."""
    owned: OwnedPod | None


class Capacity:
    """Keeps a member's summaries. Its watch of the pods also feeds the `index` of those not ready."""

    def __init__(self, client: Client, changed: Callable[[], None], index: PodIndex) -> None:
        self._changed, self._index = changed, index
        self._nodes = Informer(client, NODES, MemberNode.of, self._node_changed)
        self._pods = Informer(client, PODS, _pod, self._pod_changed, fields=_UNFINISHED)
        self._quotas = Informer(client, RESOURCE_QUOTAS, read_quota, self._admission_changed)
        self._ranges = Informer(client, _LIMIT_RANGES, read_limit_range, self._admission_changed)
        self._classes = Informer(client, _RUNTIME_CLASSES, read_runtime_class, self._admission_changed)
        self._priorities = Informer(client, _PRIORITY_CLASSES, read_default_priority, self._admission_changed)
        self._watches: list[Informer[Any]] = [
            self._nodes,
            self._pods,
            self._quotas,
            self._ranges,
            self._classes,
            self._priorities,
        ]
        self._requested: dict[str, Resources] = {}
        """By node. Pods that have none are under the empty name."""
        self._waiting = Counter[PodNeeds]()
        self._labels: PackedLabels | None = None
        self._admission: tuple[bytes, frozenset[Coarsening]] | None = None
        self._summaries = Summaries()
        self._is_stale = self._are_labels_stale = self._is_admission_stale = True
        self._due_at = 0.0
        self._has_waited = False

    async def run(self) -> None:
        await asyncio.gather(*(watch.run() for watch in self._watches), self._announce_pods())

    async def _announce_pods(self) -> None:
        with contextlib.suppress(NavarchError):
            await self._pods.current()
        self._index.loaded.set()

    async def lag(self) -> str:
        """Why the summaries may be out of date, if they may. Raises if nodes or pods may not be read.

        The first call waits briefly for the lists, so that a new member is as a rule Ready with its capacity.
        """
        if not self._has_waited:
            self._has_waited = True
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FIRST_LIST_SECONDS):
                    for watch in self._watches:
                        with contextlib.suppress(NavarchError):
                            await watch.current()
                        if not self._is_settled(watch):  # Its error is from before the last probe.
                            await watch.synced.wait()
        for watch in self._nodes, self._pods:
            if watch.error and watch.is_forbidden:
                raise NavarchError(f"cannot watch {watch.resource.plural}: {watch.error}")
        for watch in self._watches:
            if watch.error:
                return f"cannot watch {watch.resource.plural}: {watch.error}"
            if not watch.synced.is_set():
                return f"its {watch.resource.plural} are still being listed"
        return ""

    def _is_settled(self, watch: Informer[Any]) -> bool:
        """Whether there is no first list to wait for. A member need not serve RuntimeClasses."""
        return watch.synced.is_set() or watch.is_forbidden or (watch is self._classes and watch.is_refused)

    async def summaries(self) -> Summaries:
        """The last that is known. Before the first lists nothing is, and the Cluster keeps what it has."""
        is_listed = self._nodes.synced.is_set() and self._pods.synced.is_set()
        is_due = self._is_stale and time.monotonic() >= self._due_at
        if is_due and is_listed and all(map(self._is_settled, self._watches)):
            pause = min(len(self._nodes) / _NODES_PER_SECOND, _MAX_PAUSE_SECONDS)
            self._is_stale, self._due_at = False, time.monotonic() + pause
            self._summaries = await self._summarise(pause)
        return self._summaries

    @property
    def seconds_until_due(self) -> float:
        """How long until there is a new summary to make, as far as is known."""
        is_waiting = self._is_stale and self._summaries.room
        return max(0, self._due_at - time.monotonic()) if is_waiting else math.inf

    async def _summarise(self, pause: float) -> Summaries:
        nodes, requested, waiting = list(self._nodes.values()), dict(self._requested), dict(self._waiting)
        usable = [node for node in nodes if node.is_usable]
        if self._are_labels_stale or self._labels is None:
            self._are_labels_stale = False
            self._labels = await _run(len(usable), partial(pack_labels, usable))
        if self._is_admission_stale or self._admission is None:
            self._is_admission_stale = False
            classes = {name: runtime for (_, name), runtime in self._classes.items()}
            defaults = ((value, name) for (_, name), value in self._priorities.items() if value is not None)
            default = min(defaults, default=(0, ""))[1]
            packing = partial(pack_admission, dict(self._quotas), dict(self._ranges), classes, default)
            self._admission = await _run(len(self._quotas) + len(self._ranges), packing)
        packing_all = partial(
            room_summary, self._labels, requested, waiting, self._admission, 1 + round(pause)
        )
        room = await _run(len(usable), packing_all)
        resources = ResourceSummary(
            allocatable=format_resources(add_resources(node.allocatable for node in usable)),
            allocated=format_resources(add_resources(requested.get(node.name, {}) for node in usable)),
            allocating=format_resources(requested.get("", {})),
        )
        counts = NodeSummary(total_num=len(nodes), ready_num=sum(node.is_ready for node in nodes))
        return Summaries(counts, resources, room)

    def _note_change(self) -> None:
        if not self._is_stale or self._summaries.room is None:
            self._is_stale = True
            self._changed()

    def _node_changed(self, _: Name, old: MemberNode | None, new: MemberNode | None) -> None:
        if old != new:
            self._are_labels_stale = True
            self._note_change()

    def _admission_changed(self, _: Name, old: object, new: object) -> None:
        if old != new:
            self._is_admission_stale = True
            self._note_change()

    def _pod_changed(self, name: Name, old: _Pod | None, new: _Pod | None) -> None:
        self._index.update(name, old.owned if old else None, new.owned if new else None)
        if old and new and old._replace(owned=None) == new._replace(owned=None):
            return
        for pod, sign in (old, -1), (new, 1):
            if pod:
                self._count(pod, sign)
        self._note_change()

    def _count(self, pod: _Pod, sign: int) -> None:
        change = {name: sign * amount for name, amount in pod.requests.items()}
        total = add_resources((self._requested.pop(pod.node, {}), change))
        if total := {name: amount for name, amount in total.items() if amount}:
            self._requested[pod.node] = total
        if pod.waiting:
            self._waiting[pod.waiting] += sign
            if not self._waiting[pod.waiting]:
                del self._waiting[pod.waiting]


async def _run(size: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if size > _THREAD_THRESHOLD else work()


def _pod(pod: Obj) -> _Pod:
    spec, status = pod["spec"], status_of(pod)
    node, conditions = spec.get("nodeName", ""), conditions_of(status)
    # A pod that the scheduler has refused, or that is gated, has this condition and takes no room.
    waiting = None if node or "PodScheduled" in conditions else PodNeeds.of("", pod_requirements(spec))
    requests = pod_requests(spec)
    if "PodResizePending" in conditions or "PodResizeInProgress" in conditions or status.get("resize"):
        requests = highest((requests, pod_requests(_before_resize(spec, status))))  # As the scheduler counts.
    return _Pod(node, requests | {"pods": ONE_POD}, waiting, owned_pod(pod))


def _before_resize(spec: Obj, status: Obj) -> Obj:
    statuses = collect(status, "containerStatuses.*") + collect(status, "initContainerStatuses.*")
    actual = {
        found["name"]: {"resources": found["resources"]} for found in statuses if found.get("resources")
    }
    return spec | {
        name: [container | actual.get(container["name"], {}) for container in spec.get(name) or ()]
        for name in ("containers", "initContainers")
    }
