"""A member's nodes and what its pods request, kept current by watches."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from navarch.api.kinds.clusters import NodeSummary, ResourceSummary
from navarch.interpreters.pods import pod_requests
from navarch.kube import Client, Informer, Name
from navarch.kube.resources import NODES, PODS
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig
from navarch.objects.quantities import Resources, add_resources, format_resources, parse_resources

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class _Node(NamedTuple):
    ready: bool
    allocatable: Resources


class _Pod(NamedTuple):
    bound: bool
    requests: Resources


class Capacity:
    """Sums up a member's allocatable and requested resources, for its Cluster's status."""

    def __init__(self, client: Client, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._requested = {True: Counter[str](), False: Counter[str]()}
        self._nodes = Informer(client, NODES, _node, self._node_changed)
        self._pods = Informer(client, PODS, _pod, self._pod_changed, fields=_UNFINISHED)

    async def run(self) -> None:
        await asyncio.gather(self._nodes.run(), self._pods.run())

    async def summaries(self) -> tuple[NodeSummary, ResourceSummary]:
        await self._nodes.current()
        await self._pods.current()
        nodes = self._nodes.values()
        summary = NodeSummary(total_num=len(nodes), ready_num=sum(node.ready for node in nodes))
        return summary, ResourceSummary(
            allocatable=format_resources(add_resources(node.allocatable for node in nodes)),
            allocated=format_resources(+self._requested[True]),
            allocating=format_resources(+self._requested[False]),
        )

    def _node_changed(self, _: Name, old: _Node | None, new: _Node | None) -> None:
        if old != new:
            self._changed()

    def _pod_changed(self, _: Name, old: _Pod | None, new: _Pod | None) -> None:
        if old == new:
            return
        if old:
            self._requested[old.bound].subtract(old.requests)
        if new:
            self._requested[new.bound].update(new.requests)
        self._changed()


def _node(node: Obj) -> _Node:
    conditions = dig(node, "status", "conditions") or ()
    ready = any((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions)
    return _Node(ready, parse_resources(dig(node, "status", "allocatable")))


def _pod(pod: Obj) -> _Pod:
    return _Pod(bool(pod["spec"].get("nodeName")), pod_requests(pod["spec"]) | {"pods": 1000})
