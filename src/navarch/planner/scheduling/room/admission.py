"""Does to a pod what a member's API server would: LimitRanges, then its RuntimeClass, then ResourceQuotas."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from navarch.api.capacity.tables import ContainerRange, MemberQuota, PodRuntime, QuotaScope
from navarch.errors import NavarchError
from navarch.interpreters.pods import container_limits, container_requests, pod_limits, pod_requests
from navarch.interpreters.references import collect
from navarch.objects.identity import Obj
from navarch.objects.quantities import ONE_POD, Resources, add_resources, format_quantity, format_resources
from navarch.planner.scheduling.room.needs import PodGroup, PodNeeds, Pods, amounts_of

_COUNTS = {"pods": ONE_POD, "count/pods": ONE_POD}
_MANDATORY = frozenset(f"{side}.{name}" for side in ("requests", "limits") for name in ("cpu", "memory"))
"""A quota on one of these refuses a pod with a container that does not state it."""


class RefusedError(NavarchError):
    """A member's API server would not create the pod."""


class QuotaRoom(NamedTuple):
    """How many times some pods fit into one resource of a ResourceQuota."""

    times: int
    quota: str
    resource: str
    left: int
    needed: int


@lru_cache(maxsize=1024)
def admitted(pod: PodNeeds, containers: ContainerRange | None, runtime: PodRuntime | None) -> PodNeeds:
    """The pod as the member's scheduler would see it. Raises RefusedError."""
    spec, claim = _spec_of(pod), pod.claim
    if containers and (pod.spec or not pod.request):  # A bare request may be the sum of any containers.
        for container in _containers(spec):
            container["resources"] = _within_range(container, containers)
    if runtime:
        spec["overhead"] = format_resources(dict(runtime.overhead))
        selector = tuple(sorted({*claim.selector, *runtime.node_selector}))
        claim = replace(claim, selector=selector, tolerations=claim.tolerations + runtime.tolerations)
    known = msgspec.json.encode(spec) if pod.spec else b""
    return replace(pod, request=amounts_of(pod_requests(spec)), claim=claim, spec=known)


def _spec_of(pod: PodNeeds) -> Obj:
    if not pod.spec:
        return {"containers": [{"resources": {"requests": format_resources(dict(pod.request))}}]}
    spec: Obj = msgspec.json.decode(pod.spec)
    return spec


def _containers(spec: Obj) -> list[Obj]:
    listed = (*collect(spec, "initContainers.*"), *collect(spec, "containers.*"))
    return [container for container in listed if isinstance(container, dict)]


def _within_range(container: Obj, allowed: ContainerRange) -> Obj:
    requests = dict(allowed.default_request) | container_requests(container)
    limits = dict(allowed.default) | container_limits(container)
    for name, bound in allowed.min:
        if requests.get(name, 0) < bound:
            raise RefusedError(f"a LimitRange there asks for at least {format_quantity(bound)} of {name}")
    for name, bound in allowed.max:
        if limits.get(name, 0) > bound:
            raise RefusedError(f"a LimitRange there allows at most {format_quantity(bound)} of {name}")
    for name, bound in allowed.default:
        if requests.get(name, 0) > limits[name]:
            raise RefusedError(
                f"a LimitRange there sets a limit of {format_quantity(bound)} on {name}, below the request"
            )
    return {"requests": format_resources(requests), "limits": format_resources(limits)}


class _Charge(NamedTuple):
    """What quotas see of a pod."""

    usage: Resources
    scopes: frozenset[str]
    unstated: frozenset[str]


@lru_cache(maxsize=1024)
def _charge(pod: PodNeeds) -> _Charge:
    spec, requests = _spec_of(pod), dict(pod.request)
    limits = pod_limits(spec) if pod.spec else requests
    overhead = pod_requests({"overhead": spec.get("overhead")})
    limits = {name: amount + overhead.get(name, 0) for name, amount in limits.items() if amount}
    is_best_effort = all(
        requests.get(name, 0) <= overhead.get(name, 0) and name not in limits for name in ("cpu", "memory")
    )
    scopes = {
        "BestEffort" if is_best_effort else "NotBestEffort",
        "Terminating" if "activeDeadlineSeconds" in spec else "NotTerminating",
        *(["CrossNamespacePodAffinity"] if spec.get("crossNamespacePodAffinity") else ()),
    }
    stated = (_named(container_requests(found), container_limits(found)) for found in _containers(spec))
    is_checked = pod.spec and not spec.get("resources")
    unstated = {name for names in stated for name in _MANDATORY - names.keys()} if is_checked else ()
    return _Charge(_named(requests, limits) | _COUNTS, frozenset(scopes), frozenset(unstated))


def _named(requests: Resources, limits: Resources) -> dict[str, int]:
    sides = ("requests", requests), ("limits", limits)
    return {f"{side}.{name}": amount for side, amounts in sides for name, amount in amounts.items()}


def _is_in_scope(pod: PodNeeds, scope: QuotaScope) -> bool:
    if scope.scope_name != "PriorityClass":
        return scope.scope_name in _charge(pod).scopes
    if scope.operator in ("In", "NotIn"):
        return (pod.priority_class in scope.values) == (scope.operator == "In")
    return bool(pod.priority_class) == (scope.operator == "Exists")


def _covers(quota: MemberQuota, pod: PodNeeds) -> bool:
    return all(_is_in_scope(pod, scope) for scope in quota.scopes)


def _usage(quota: MemberQuota, pods: Pods) -> Resources:
    return add_resources(
        {name: amount * count for name, amount in _charge(pod).usage.items()}
        for pod, count in pods.items()
        if _covers(quota, pod)
    )


def quota_rooms(
    quotas: Sequence[MemberQuota], groups: Sequence[PodGroup], assumed: Pods, released: Pods
) -> Iterator[QuotaRoom]:
    """The room in each resource of each quota that the pods are charged to. Raises RefusedError."""
    wanted: dict[PodNeeds, int] = {}
    for group in groups:
        wanted[group.pod] = wanted.get(group.pod, 0) + group.size
    for quota in quotas:
        _check_stated(quota, wanted)
        needed, taken, freed = (_usage(quota, pods) for pods in (wanted, assumed, released))
        for name, hard in quota.hard.items():
            if needed.get(name):
                used = max(0, quota.used.get(name, 0) + taken.get(name, 0) - freed.get(name, 0))
                left = max(0, hard - used)
                yield QuotaRoom(left // needed[name], quota.name, name, left, needed[name])


def within_quotas(quotas: Sequence[MemberQuota], pods: Pods) -> Pods:
    """As many of these pods as the quotas admit."""
    if not quotas:
        return pods
    taken: dict[PodNeeds, int] = {}
    for pod in sorted(pods, key=lambda pod: pod.request, reverse=True):
        with suppress(NavarchError):
            count = min([pods[pod], *(room.times for room in quota_rooms(quotas, [PodGroup(pod)], {}, {}))])
            if count:
                taken[pod] = count
                quotas = [
                    replace(quota, used=add_resources((quota.used, _usage(quota, {pod: count}))))
                    for quota in quotas
                ]
    return taken


def _check_stated(quota: MemberQuota, pods: Mapping[PodNeeds, int]) -> None:
    for pod in pods:
        if _covers(quota, pod) and (missing := sorted(_charge(pod).unstated & quota.hard.keys())):
            raise RefusedError(
                f"ResourceQuota {quota.name} needs every container to state {', '.join(missing)}"
            )
