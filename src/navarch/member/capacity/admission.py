"""Packs a member's ResourceQuotas, LimitRanges and RuntimeClasses into the table of its summary."""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import astuple

from navarch.api.capacity.summary import Coarsening
from navarch.api.capacity.tables import (
    MAX_AMOUNT,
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
    short_hash,
)
from navarch.kube import Name
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig
from navarch.objects.quantities import Resources, highest, parse_resources

_LIMITED = ("cpu", "memory", "ephemeral-storage")
_MAX_MERGED_NAMES, _MAX_MERGED_RESOURCES, _MAX_MERGED_SCOPES, _MAX_SCOPE_LENGTH = 6000, 16, 4, 500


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


def read_default_priority(priority_class: Obj) -> int | None:
    """The value of a PriorityClass that pods without one get."""
    return int(priority_class.get("value", 0)) if priority_class.get("globalDefault") else None


def pack_admission(
    quotas: Mapping[Name, MemberQuota | None],
    ranges: Mapping[Name, ContainerRange | None],
    runtime_classes: Mapping[str, PodRuntime],
    default_priority_class: str = "",
) -> tuple[bytes, frozenset[Coarsening]]:
    """If there are too many namespaces, those with most left share one entry, which has the least of each."""
    limits, classes = _by_namespace(quotas, ranges), sorted(runtime_classes)
    tightest = sorted(limits, key=lambda name: (_tightness(limits[name]), name))
    kept = len(tightest)
    while True:
        namespaces, rest = {name: limits[name] for name in tightest[:kept]}, tightest[kept:]
        if rest:
            namespaces[OTHERS] = _strictest([limits[name] for name in rest])
        merged = tuple(sorted(set(map(short_hash, rest)))) if len(rest) <= _MAX_MERGED_NAMES else ()
        listed = {name: runtime_classes[name] for name in classes}
        if (packed := pack(AdmissionTable(namespaces, listed, default_priority_class, merged))) is not None:
            cuts = {
                Coarsening.QUOTAS: bool(rest),
                Coarsening.RUNTIME_CLASSES: len(listed) < len(runtime_classes),
            }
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


def _tightness(limits: NamespaceLimits) -> tuple[bool, float]:
    """Those that ban a resource come first, then those with the least share of some limit left."""
    amounts = [(left, quota.hard[name]) for quota in limits.quotas for name, left in _left(quota).items()]
    return all(hard for _, hard in amounts), min((left / hard for left, hard in amounts if hard), default=1)


def _strictest(namespaces: list[NamespaceLimits]) -> NamespaceLimits:
    """The least that any of them has left in each scope, within bounds that leave the entry small."""
    quotas = [quota for limits in namespaces for quota in limits.quotas]
    counts = Counter(quota.scopes for quota in quotas if len(repr(quota.scopes)) <= _MAX_SCOPE_LENGTH)
    common = dict(counts.most_common(_MAX_MERGED_SCOPES))
    by_scope: dict[tuple[QuotaScope, ...], list[Resources]] = {}
    for quota in quotas:
        by_scope.setdefault(quota.scopes if quota.scopes in common else (), []).append(_left(quota))
    merged = (
        MemberQuota(OTHERS, dict(_few(_lowest(left).items())), {}, scopes)
        for scopes, left in by_scope.items()
    )
    ranges = _merged(limits.containers for limits in namespaces if limits.containers)
    return NamespaceLimits(tuple(merged), ranges and ContainerRange(*map(_few, astuple(ranges))))


def _few(amounts: Iterable[tuple[str, int]]) -> Amounts:
    """Kubernetes' own resources, and as many others as a merged entry takes."""
    return tuple(sorted(sorted(amounts, key=lambda item: ("/" in item[0], item))[:_MAX_MERGED_RESOURCES]))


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
