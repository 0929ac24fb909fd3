"""Packs a member's ResourceQuotas, LimitRanges and RuntimeClasses into the table of its summary."""

from collections.abc import Iterable, Mapping

import msgspec

from navarch.api.capacity.summary import Coarsening
from navarch.api.capacity.tables import (
    MAX_AMOUNT,
    MAX_RESOURCES,
    OTHERS,
    AdmissionTable,
    Amounts,
    ContainerRange,
    MemberQuota,
    NamespaceLimits,
    NodeToleration,
    PodRuntime,
    QuotaScope,
    pack,
)
from navarch.kube import Name
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig
from navarch.objects.quantities import Resources, highest, parse_resources

_LIMITED = ("cpu", "memory", "ephemeral-storage")


def read_quota(quota: Obj) -> MemberQuota | None:
    """None for a quota that does not bear on pods, so that its changes cause no write."""
    spec, hard, used = quota.get("spec") or {}, dict[str, int](), dict[str, int]()
    counted = _read(dig(quota, "status", "used"))
    for given, amount in _read(spec.get("hard")).items():
        if (name := _pod_resource(given)) and amount <= hard.get(name, amount):
            hard[name], used[name] = amount, counted.get(given, 0)
    scopes = [{"scopeName": name} for name in spec.get("scopes") or ()]
    scopes += dig(spec, "scopeSelector", "matchExpressions") or ()
    found = MemberQuota(
        quota["metadata"]["name"], hard, used, msgspec.convert(scopes, tuple[QuotaScope, ...])
    )
    return found if hard else None


def _pod_resource(name: str) -> str:
    """The full name of a quota's resource, or nothing if pods are not charged for it."""
    if name in _LIMITED or name.startswith("hugepages-"):
        return f"requests.{name}"
    side, _, resource = name.partition(".")
    is_charged = resource in _LIMITED if side == "limits" else side == "requests" and resource != "storage"
    return name if is_charged or name in ("pods", "count/pods") else ""


def read_limit_range(limit_range: Obj) -> ContainerRange | None:
    fields = ("defaultRequest", "default", "min", "max")
    return _merged(
        ContainerRange(*(_amounts(_read(item.get(field))) for field in fields))
        for item in dig(limit_range, "spec", "limits") or ()
        if item.get("type") == "Container"
    )


def _merged(given: Iterable[ContainerRange]) -> ContainerRange | None:
    """Which of several defaults a pod gets is not defined, so the largest counts."""
    if not (ranges := list(given)):
        return None
    return ContainerRange(
        default_request=_amounts(highest(dict(found.default_request) for found in ranges)),
        default=_amounts(highest(dict(found.default) for found in ranges)),
        min=_amounts(highest(dict(found.min) for found in ranges)),
        max=_amounts(_lowest(dict(found.max) for found in ranges)),
    )


def read_runtime_class(runtime_class: Obj) -> PodRuntime:
    scheduling = runtime_class.get("scheduling") or {}
    return PodRuntime(
        overhead=_amounts(_read(dig(runtime_class, "overhead", "podFixed"))),
        node_selector=tuple(sorted((scheduling.get("nodeSelector") or {}).items())),
        tolerations=msgspec.convert(scheduling.get("tolerations") or (), tuple[NodeToleration, ...]),
    )


def pack_admission(
    quotas: Mapping[Name, MemberQuota | None],
    ranges: Mapping[Name, ContainerRange | None],
    runtime_classes: Mapping[str, PodRuntime],
) -> tuple[bytes, frozenset[Coarsening]]:
    """If there are too many namespaces, those with most left share one entry, which has the least of each."""
    limits, classes = _by_namespace(quotas, ranges), sorted(runtime_classes)
    tightest = sorted(limits, key=lambda name: (_share_left(limits[name]), name))
    kept = len(tightest)
    while True:
        namespaces = {name: limits[name] for name in tightest[:kept]}
        if rest := [limits[name] for name in tightest[kept:]]:
            namespaces[OTHERS] = _strictest(rest)
        table = AdmissionTable(namespaces, {name: runtime_classes[name] for name in classes})
        if (packed := pack(table)) is not None:
            are_classes_cut = len(classes) < len(runtime_classes)
            cuts = {Coarsening.QUOTAS: bool(rest), Coarsening.RUNTIME_CLASSES: are_classes_cut}
            return packed, frozenset(filter(cuts.get, cuts))
        if kept:
            kept = kept * 2 // 3
        else:
            classes = classes[: len(classes) // 2]


def _by_namespace(
    quotas: Mapping[Name, MemberQuota | None], ranges: Mapping[Name, ContainerRange | None]
) -> dict[str, NamespaceLimits]:
    found: dict[str, tuple[list[MemberQuota], list[ContainerRange]]] = {}
    for name in sorted(quotas):
        if quota := quotas[name]:
            found.setdefault(name[0], ([], []))[0].append(quota)
    for (namespace, _), allowed in ranges.items():
        if allowed:
            found.setdefault(namespace, ([], []))[1].append(allowed)
    return {name: NamespaceLimits(tuple(own), _merged(allowed)) for name, (own, allowed) in found.items()}


def _left(quota: MemberQuota) -> Resources:
    return {name: max(0, hard - quota.used.get(name, 0)) for name, hard in quota.hard.items()}


def _share_left(limits: NamespaceLimits) -> float:
    """The part of its tightest limit that a namespace has left. A ban on a resource does not count."""
    shares = (
        left / quota.hard[name]
        for quota in limits.quotas
        for name, left in _left(quota).items()
        if quota.hard[name]
    )
    return min(shares, default=1)


def _strictest(namespaces: list[NamespaceLimits]) -> NamespaceLimits:
    left = _lowest(_left(quota) for limits in namespaces for quota in limits.quotas)
    common = dict(sorted(left.items(), key=lambda item: ("/" in item[0], item))[:MAX_RESOURCES])
    defaults = highest(dict(limits.containers.default_request) for limits in namespaces if limits.containers)
    requests = _amounts({name: amount for name, amount in defaults.items() if name in _LIMITED})
    return NamespaceLimits((MemberQuota(OTHERS, common),), ContainerRange(requests) if requests else None)


def _lowest(parts: Iterable[Resources]) -> dict[str, int]:
    least: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            least[name] = min(least.get(name, amount), amount)
    return least


def _read(quantities: Obj | None) -> dict[str, int]:
    return {name: min(max(0, amount), MAX_AMOUNT) for name, amount in parse_resources(quantities).items()}


def _amounts(resources: Resources) -> Amounts:
    return tuple(sorted(resources.items()))
