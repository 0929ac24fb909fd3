"""Translates Subscriptions into claims, and Globalizations and Localizations into patches."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from navarch.api.kinds.bindings import Patch
from navarch.api.kinds.clusternet import Globalization, Localization, Subscription, SubscriptionSpec
from navarch.api.kinds.clusters import NOT_READY_TAINT, UNREACHABLE_TAINT
from navarch.api.kinds.placement import Toleration
from navarch.api.kinds.selectors import LabelSelector
from navarch.dialects.claims import CLUSTER_NAME, Author, Claim, Division, Group
from navarch.objects.digests import digest
from navarch.objects.identity import GroupKind

DIVISIBLE = frozenset(GroupKind("apps", kind) for kind in ("Deployment", "StatefulSet", "ReplicaSet"))
_UNSCHEDULABLE_TAINT = "clusters.clusternet.io/unschedulable"
"""Taint on Clusters.

Never set. A Subscription that tolerates it tolerates a cluster that is not ready or unreachable.
"""
_UNDATED = datetime.max.replace(tzinfo=UTC)


def claim_of(subscription: Subscription, group_kind: GroupKind, *, waiting: str = "") -> Claim:
    spec = subscription.spec
    return Claim(
        author=Author.of("Subscription", subscription.metadata),
        generation=subscription.metadata.generation,
        annotations=subscription.metadata.annotations,
        groups=tuple(_groups(spec)),
        tolerations=tuple(_tolerations(spec)),
        division=_division(spec) if group_kind in DIVISIBLE else Division.WHOLE,
        aggregated_status=True,
        waiting=waiting,
    )


def patches_of(
    globalizations: Iterable[Globalization], localizations: Iterable[tuple[Localization, str]]
) -> tuple[Patch, ...]:
    """The patches in the order that they apply. Each Localization comes with the name of its cluster."""
    patches = [_patch(0, policy, policy.spec.cluster_affinity) for policy in globalizations]
    for policy, cluster in localizations:
        patches.append(_patch(1, policy, LabelSelector(match_labels={CLUSTER_NAME: cluster})))
    return in_order(patches)


def in_order(patches: Iterable[Patch]) -> tuple[Patch, ...]:
    return tuple(sorted(patches, key=lambda patch: (patch.rank, patch.source)))


def _patch(tier: int, policy: Globalization | Localization, clusters: LabelSelector) -> Patch:
    metadata, spec = policy.metadata, policy.spec
    return Patch(
        source=Author.of(type(policy).__name__, metadata).source,
        edition=digest((metadata.uid, metadata.generation, clusters)),
        rank=(tier, spec.priority, int((metadata.creation_timestamp or _UNDATED).timestamp())),
        deferred=spec.override_policy == "ApplyLater",
        clusters=clusters,
        overrides=spec.overrides,
    )


def _groups(spec: SubscriptionSpec) -> Iterator[Group]:
    for source in spec.subscribers:
        strategy = source.sub_group_strategy if spec.scheduling_by_sub_group else None
        yield Group(source.cluster_affinity, source.weight, strategy.min_clusters if strategy else None)


def _tolerations(spec: SubscriptionSpec) -> Iterator[Toleration]:
    for toleration in spec.cluster_tolerations:
        yield toleration
        if toleration.key == _UNSCHEDULABLE_TAINT:
            yield from (replace(toleration, key=key) for key in (NOT_READY_TAINT, UNREACHABLE_TAINT))


def _division(spec: SubscriptionSpec) -> Division:
    if spec.scheduling_strategy == "Replication":
        return Division.WHOLE
    dividing = spec.dividing_scheduling
    if dividing is None or dividing.type == "Static" or dividing.dynamic_dividing is None:
        return Division.WEIGHTED
    return Division.PACKED if dividing.dynamic_dividing.strategy == "Binpack" else Division.SPREAD
