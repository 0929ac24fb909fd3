"""Puts the count of a cluster's room into words, for `navarch explain`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import and_

from navarch.api.capacity.summary import Coarsening
from navarch.errors import NavarchError
from navarch.objects.quantities import write_amounts
from navarch.objects.text import count, name_some
from navarch.planner.scheduling.room.cluster import ClusterRoom, Fit
from navarch.planner.scheduling.room.labels import NodeLabels
from navarch.planner.scheduling.room.needs import Needs, PodGroup, PodNeeds, Pods
from navarch.planner.scheduling.room.nodes import PODS, Nodes

_MAX_TERMS = 5
_COARSENINGS: dict[str, str] = {
    Coarsening.AMOUNTS: "rounds free amounts down",
    Coarsening.NODES: "leaves out some nodes",
    Coarsening.RESOURCES: "leaves out the rarest resources",
    Coarsening.QUOTAS: "merges the loosest quotas",
    Coarsening.RUNTIME_CLASSES: "leaves out some RuntimeClasses",
}


def describe_room(room: ClusterRoom, needs: Needs, assumed: Pods, released: Pods) -> list[str]:
    """The steps that lead to `room.count` of the same arguments."""
    try:
        return list(_steps(room, room.fit(needs, assumed, released), assumed, released))
    except NavarchError as error:
        return [f"it can run no such pod: {error}"]


def lasting_obstacle(rooms: Iterable[ClusterRoom], pod: PodNeeds) -> str:
    """Why no node of these clusters would take the pod even if it were empty. Empty if one would.

    It does not change as pods come and go, so it can be part of a condition.
    """
    obstacles = (
        "no node is Ready and schedulable",
        f"no node matches its {_selector(pod)}",
        "no node matches its node affinity",
        "every node that it selects has a taint that it does not tolerate",
        f"no node that it may run on offers {_size(pod)}",
    )
    furthest = -1
    for room in rooms:
        if (furthest := max(furthest, _tests_passed(room, pod))) >= len(obstacles):
            break
    return obstacles[furthest] if 0 <= furthest < len(obstacles) else ""


def _tests_passed(room: ClusterRoom, given: PodNeeds) -> int:
    """How many of the tests of `lasting_obstacle` the best node passes. All of them, if that is not known."""
    try:
        pod, nodes = room.admitted(given), room.nodes
        if not (labels := nodes.labels) or not nodes.allocatable or (room.summary and room.summary.coarsened):
            return sys.maxsize
        claim = pod.claim
        sets = labels.everything, labels.selected(claim), labels.affine(claim), labels.tolerated(claim)
        if (passed := sum(map(bool, accumulate(sets, and_)))) < len(sets):
            return passed
        return sys.maxsize if Nodes(nodes.allocatable(), labels).count([PodGroup(pod)]) else passed
    except NavarchError:
        return sys.maxsize


def _size(pod: PodNeeds) -> str:
    request = write_amounts(dict(pod.request)).items()
    return ", ".join(f"{name} {amount}" for name, amount in request) or "no request"


def _steps(room: ClusterRoom, fit: Fit, assumed: Pods, released: Pods) -> Iterator[str]:
    if pods := sum(assumed.values()):
        yield f"room is set aside for up to {count(pods, 'pod')} placed there and not yet started"
    if pods := sum(released.values()):
        yield f"what its present {count(pods, 'pod')} would free counts as room"
    for group in fit.groups:
        yield _describe_group(fit.nodes, group)
    if len(fit.groups) > 1 and all(fit.nodes.count([group]) for group in fit.groups):
        yield f"these pods {'also' if fit.nodes.count(fit.groups) else 'do not'} fit together"
    if fit.quotas:
        quota = min(fit.quotas)
        left, needed = write_amounts({"left": quota.left, "needed": quota.needed}).values()
        yield f"ResourceQuota {quota.quota} allows {quota.times}: {left} of {quota.resource} left / {needed}"
    cuts = [
        _COARSENINGS[cut] for cut in (room.summary.coarsened if room.summary else ()) if cut in _COARSENINGS
    ]
    if cuts:
        yield f"there may be more room, since its summary {' and '.join(cuts)}"


def _describe_group(nodes: Nodes, group: PodGroup) -> str:
    size = _size(group.pod)
    subject = f"{group.component} needs {group.size}, and " if group.component else ""
    fits = nodes.fits(group.pod)
    if nodes.labels is None:
        return f"{subject}its totals have room for {count(sum(fits), 'pod')} ({size}); it reports no nodes"
    sizes = sorted(Counter(filter(None, fits)).items(), reverse=True)
    terms = [f"{count(alike, 'node')} x {fit}" for fit, alike in sizes[:_MAX_TERMS]]
    if rest := sizes[_MAX_TERMS:]:
        terms.append(f"{sum(fit * alike for fit, alike in rest)} on the others")
    total = f"{subject}its nodes have room for {count(sum(fits), 'pod')} ({size})"
    total += f": {' + '.join(terms)}" if terms else ""
    if not fits:
        return f"{total}; none is Ready and schedulable"
    if not (causes := list(_why_not(nodes, nodes.labels, group.pod))):
        return total
    return f"{total}; of {len(fits)} Ready and schedulable, {', '.join(causes)}"


def _why_not(nodes: Nodes, labels: NodeLabels, pod: PodNeeds) -> Iterator[str]:
    """Counts the nodes that take no pod, each under the first test that it fails."""
    left = labels.everything
    omitted = name_some([key.removeprefix(".") for key in labels.omitted(pod.claim)])
    unknown = f" (the summary is too large to hold {omitted})" if omitted else ""
    tests = (_selector(pod), labels.selected(pod.claim)), ("affinity", labels.affine(pod.claim))
    for test, passed in tests:
        if failed := left & ~passed:
            yield f"{failed.bit_count()} outside the {test}{unknown}"
        left &= passed
    if failed := left & ~labels.tolerated(pod.claim):
        keys = sorted({taint.key for taint in labels.barring_taints(pod.claim, failed)})
        yield f"{failed.bit_count()} tainted {name_some(keys)}"
    short: Counter[str] = Counter()
    for node, is_allowed in enumerate(labels.allowed(pod.claim)):
        for name, request in (*pod.request, (PODS, 1)) if is_allowed else ():
            if name not in nodes.free or nodes.free[name][node] < request:
                short[name] += 1
                break
    yield from (f"{number} short of {name}" for name, number in sorted(short.items()))


def _selector(pod: PodNeeds) -> str:
    return f"nodeSelector ({name_some([f'{key}={value}' for key, value in pod.claim.selector])})"
