"""Fits pods to nodes by their requests, as kube-scheduler does."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import floor
from operator import mul
from typing import TypeAlias

from navarch.api.capacity.tables import NodeToleration
from navarch.planner.scheduling.room.labels import NodeLabels
from navarch.planner.scheduling.room.needs import NodeClaim, PodGroup, PodNeeds, Pods, amounts_of

PODS = "pods"
Columns: TypeAlias = Mapping[str, Sequence[float]]
"""Each node's amount of each resource: whole pods, and thousandths of anything else.

Floats divide several times as fast as large integers, and hold these amounts exactly.
"""

MAX_SORTS = 8
"""More sorts of pod than this are placed by their average size, which bounds the work."""
_MAX_TRIALS = 3
"""Up to so many times, pods of several sorts are placed for a trial, since the sure count can be too low."""
_ONE_PLACE = ((PODS, 1), (PODS, 1))
"""Stands in for the first two resources of a request that has fewer."""
_ANYWHERE = NodeClaim(tolerations=(NodeToleration(operator="Exists"),))


@dataclass(frozen=True, slots=True)
class Nodes:
    """What some nodes have free. Placing pods gives a new value."""

    free: Columns
    labels: NodeLabels | None = None
    """Without them, this is a cluster's totals as a single node, which allows any pod."""
    allocatable: Callable[[], Columns] | None = None

    def fits(self, pod: PodNeeds) -> list[int]:
        """How many more such pods each node can run."""
        return list(map(floor, self._quotients(pod)))

    def count(self, groups: Sequence[PodGroup]) -> int:
        """How many times all these pods fit. For pods of several sorts, how many times they surely do."""
        if len(groups) == 1:
            return self._total(groups[0].pod) // groups[0].size
        rooms = [self._total(group.pod) for group in groups]
        sure = min(
            room // sum(other.size * _displaced(group.pod, other.pod) for other in groups)
            for group, room in zip(groups, rooms, strict=True)
        )
        slack = {group: room / group.size for group, room in zip(groups, rooms, strict=True)}
        scarcest, largest = (
            sorted(groups, key=slack.__getitem__),
            sorted(groups, key=lambda g: slack[g] * g.size),
        )
        orders = dict.fromkeys(map(tuple, (scarcest, largest, groups)))
        while sure + 1 <= min(_MAX_TRIALS, *slack.values()) and any(
            self._hold(order, sure + 1) for order in orders
        ):
            sure += 1
        return sure

    def with_pods(self, pods: Pods) -> "Nodes":
        """The nodes once these pods run, as far as they fit. Like kube-scheduler, it fills the emptiest."""
        nodes = self
        for pod, count in sorted(_few_sorts(pods).items(), key=lambda item: item[0].request, reverse=True):
            nodes = nodes._changed(pod, _from_the_top(nodes.fits(pod), count), -1)
        return nodes

    def without_pods(self, pods: Pods) -> "Nodes":
        """The nodes once these pods have ended.

        No summary says where a pod runs. They are taken to be spread over the nodes that could be running
        them, so a pod that no node can be running frees nothing.
        """
        nodes, allocatable = self, self.allocatable() if self.allocatable else None
        for pod, count in sorted(pods.items(), key=lambda item: item[0].request, reverse=True):
            if allocatable is None:
                nodes = nodes._changed(pod, {0: count}, 1)
                continue
            used = {
                name: [max(0, whole - free) for whole, free in zip(allocatable[name], column, strict=True)]
                for name, column in nodes.free.items()
                if name in allocatable
            }
            running, left = Nodes(used, self.labels).fits(pod), nodes._quotients(pod)
            emptiest = sorted(range(len(running)), key=left.__getitem__, reverse=True)
            nodes = nodes._changed(pod, _evenly({node: running[node] for node in emptiest}, count), 1)
        return nodes

    def _total(self, pod: PodNeeds) -> int:
        """The sum of `fits`, in one pass: this is the inner loop of a decision over a whole fleet."""
        free = self.free
        (first, size), (second, other_size), *rest = *pod.request, *_ONE_PLACE[len(pod.request) :]
        if first not in free or second not in free:
            return 0
        rows = zip(self._most(rest), free[first], free[second], strict=False)
        total, divisor, other_divisor = 0, float(size), float(other_size)
        for most, one, other in compress(rows, self.labels.allowed(pod.claim)) if self.labels else rows:
            if most * divisor <= one and most * other_divisor <= other:
                total += floor(most)
            else:
                one /= divisor
                other /= other_divisor
                total += floor(one if one < other else other)
        return total

    def _quotients(self, pod: PodNeeds) -> Sequence[float]:
        most = self._most(pod.request)
        return list(map(mul, most, self.labels.allowed(pod.claim))) if self.labels else most

    def _most(self, request: Iterable[tuple[str, int]]) -> Sequence[float]:
        """How many pods of this request each node has the places and the resources for, unrounded."""
        fits = self.free.get(PODS, ())
        for name, amount in request:
            if (column := self.free.get(name)) is None:
                return [0] * len(fits)
            size = float(amount)
            fits = [n if (n := free / size) < most else most for most, free in zip(fits, column, strict=True)]
        return fits

    def _hold(self, groups: Sequence[PodGroup], times: int) -> bool:
        """Whether the pods fit so many times in this order, with the fullest nodes filled first."""
        nodes = self
        for pod, size, _ in groups:
            fits, placed = nodes.fits(pod), dict[int, int]()
            left = size * times
            for node in sorted(range(len(fits)), key=fits.__getitem__):
                if left and fits[node]:
                    placed[node] = min(left, fits[node])
                    left -= placed[node]
            if left:
                return False
            nodes = nodes._changed(pod, placed, -1)
        return True

    def _changed(self, pod: PodNeeds, counts: Mapping[int, int], sign: int) -> "Nodes":
        free = dict(self.free)
        for name, request in ((PODS, 1), *pod.request):
            if name in free:
                free[name] = column = array("d", free[name])
                for node, count in counts.items():
                    column[node] += sign * count * request
        return replace(self, free=free)


def _displaced(pod: PodNeeds, other: PodNeeds) -> int:
    """The most places for the pod that one of the other can take from a node."""
    taken = dict(other.request)
    return max([1, *(-(-taken.get(name, 0) // request) for name, request in pod.request)])


def _from_the_top(fits: Sequence[int], count: int) -> dict[int, int]:
    """Where so many pods go, if each goes to the node that has room for most."""
    order, total, used = sorted(range(len(fits)), key=fits.__getitem__, reverse=True), 0, 0
    while used < len(order) and total - used * fits[order[used]] < count:
        total += fits[order[used]]
        used += 1
    level, higher = divmod(max(0, total - count), used or 1)
    return {node: fits[node] - level - (rank < higher) for rank, node in enumerate(order[:used])}


def _evenly(limits: Mapping[int, int], count: int) -> dict[int, int]:
    """So many pods spread over the nodes within their limits. The first nodes get what does not divide."""
    shares, able = {}, sorted(filter(limits.get, limits), key=limits.__getitem__)
    while able and limits[able[0]] * len(able) <= count:
        node = able.pop(0)
        shares[node] = limits[node]
        count -= limits[node]
    rest = [node for node in limits if limits[node] and node not in shares]
    level, higher = divmod(count, len(rest) or 1)
    return shares | {node: level + (rank < higher) for rank, node in enumerate(rest)}


def _few_sorts(pods: Pods) -> Pods:
    if len(pods) <= MAX_SORTS:
        return pods
    claims = Counter[NodeClaim]()
    for pod, count in pods.items():
        claims[pod.claim] += count
    common = dict(claims.most_common(MAX_SORTS))
    alike: dict[tuple[NodeClaim, tuple[str, ...]], list[PodNeeds]] = {}
    for pod in pods:
        claim = pod.claim if pod.claim in common else _ANYWHERE
        alike.setdefault((claim, tuple(name for name, _ in pod.request)), []).append(pod)
    merged = {}
    for (claim, names), sorts in alike.items():
        count = sum(pods[pod] for pod in sorts)
        totals = (sum(pod.request[index][1] * pods[pod] for pod in sorts) for index in range(len(names)))
        average = {name: -(-total // count) for name, total in zip(names, totals, strict=True)}
        merged[PodNeeds(amounts_of(average), claim)] = count
    return merged
