"""The status of a BindingPolicy or a Subscription, from that of the templates it claims."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import fields, replace

from navarch.api import marks
from navarch.api.conditions import (
    COLLECTORS_AVAILABLE,
    POLICY_READY,
    SYNCED,
    Condition,
    clip,
    condition,
    set_transition_times,
)
from navarch.api.kinds.bindings import CopyStatus
from navarch.api.kinds.clusternet import (
    Feed,
    FeedDetail,
    FeedState,
    FeedStatus,
    ReplicaStatus,
    Subscription,
    SubscriptionStatus,
)
from navarch.api.kinds.kubestellar import BindingPolicy, BindingPolicyStatus
from navarch.dialects.clusternet import DIVISIBLE
from navarch.objects.digests import digest
from navarch.objects.identity import GroupKind, Key
from navarch.planner.model.results import ClaimSchedule, ExpectedState
from navarch.planner.status.binding import by_cluster
from navarch.planner.status.singleton import status_request

_MOST_NAMED = 4
_COUNTED = DIVISIBLE | {GroupKind("batch", "Job")}
_FAULTS = ("RenderFailed", "InterpreterError", "InvalidAnnotation")


@dataclass(frozen=True, kw_only=True)
class ClaimStatus:
    """How one template fares under one policy."""

    key: Key
    expected: ExpectedState = field(default_factory=ExpectedState)
    claim_schedule: ClaimSchedule | None = None
    """None until a decision has taken in the policy as it is now."""
    copies: Mapping[str, CopyStatus] = field(default_factory=dict)
    """Those on the policy's own clusters."""


def binding_policy_status(
    policy: BindingPolicy,
    claim_statuses: Sequence[ClaimStatus],
    unusable_collectors: Sequence[str],
    now: datetime,
) -> BindingPolicyStatus:
    collectors = condition(
        COLLECTORS_AVAILABLE,
        not unusable_collectors,
        "MissingStatusCollectors" if unusable_collectors else "StatusCollectorsAvailable",
        "; ".join(unusable_collectors) or "every StatusCollector that the policy names is there",
    )
    generation = policy.metadata.generation
    conditions = (
        replace(each, observed_generation=generation) for each in (*_progress(claim_statuses), collectors)
    )
    return BindingPolicyStatus(
        observed_generation=generation,
        errors=(*_some(list(_faults(claim_statuses))), *_some(list(_singleton_errors(claim_statuses)))),
        conditions=set_transition_times(conditions, policy.status.conditions, now),
    )


def subscription_status(
    subscription: Subscription,
    claim_statuses: Sequence[ClaimStatus],
    cluster_ids: Mapping[str, str],
    lack: str,
    now: datetime,
) -> SubscriptionStatus:
    """There is one standing for each feed, in order."""
    feeds = list(zip(subscription.spec.feeds, claim_statuses, strict=True))
    clusters = sorted({cluster for each in claim_statuses for cluster in each.copies})
    generation = subscription.metadata.generation
    conditions = (replace(each, observed_generation=generation) for each in _progress(claim_statuses, lack))
    return SubscriptionStatus(
        binding_clusters=tuple(f"{marks.CLUSTER_NAMESPACE}/{name}" for name in clusters),
        replicas={
            "/".join(filter(None, (feed.api_version, feed.kind, each.key.namespace, feed.name))): tuple(
                each.claim_schedule.shares.get(name) or 0 for name in clusters
            )
            for feed, each in feeds
            if each.claim_schedule and any(share is not None for share in each.claim_schedule.shares.values())
        },
        spec_hash=int(digest(subscription.spec, 8), 16),
        desired_releases=len(clusters),
        completed_releases=sum(
            all(name in each.copies and each.copies[name].applied for each in claim_statuses)
            for name in clusters
        ),
        aggregated_statuses=tuple(_feed_status(feed, each, cluster_ids) for feed, each in feeds),
        conditions=set_transition_times(conditions, subscription.status.conditions, now),
    )


def _progress(claim_statuses: Sequence[ClaimStatus], lack: str = "") -> tuple[Condition, Condition]:
    behind = [lack] if lack else list(_complaints(claim_statuses, _unapplied))
    unready = behind or list(_complaints(claim_statuses, _unhealthy))
    count = sum(len(each.copies) for each in claim_statuses)
    return (
        condition(
            SYNCED,
            not behind,
            "Pending" if behind else "Applied",
            "; ".join(_some(behind)) or f"copies applied: {count}",
        ),
        condition(
            POLICY_READY,
            not unready,
            "Unavailable" if unready else "Available",
            "; ".join(_some(unready)) or f"copies healthy: {count}",
        ),
    )


def _unapplied(copy: CopyStatus) -> str:
    return "" if copy.applied else copy.applied_message


def _unhealthy(copy: CopyStatus) -> str:
    return "" if copy.health == "Healthy" else f"its health is {copy.health}"


def _complaints(claim_statuses: Sequence[ClaimStatus], of: Callable[[CopyStatus], str]) -> Iterator[str]:
    for each in claim_statuses:
        if each.claim_schedule is None:
            holds = (target.hold.message for target in each.expected.targets if target.hold)
            yield f"{each.key}: {next(holds, 'waiting for the hub')}"
        elif not each.copies:
            yield f"{each.key}: no cluster fits"
        elif each.claim_schedule.record.unplaced:
            yield f"{each.key}: not enough free capacity for {each.claim_schedule.record.unplaced} replicas"
        elif found := [(name, of(copy)) for name, copy in each.copies.items() if of(copy)]:
            yield f"{each.key}: {by_cluster(found)}"


def _faults(claim_statuses: Sequence[ClaimStatus]) -> Iterator[str]:
    for each in claim_statuses:
        holds = ((t.cluster, t.hold) for t in each.expected.targets if t.cluster in each.copies)
        if found := [(name, hold.message) for name, hold in holds if hold and hold.reason in _FAULTS]:
            yield f"{each.key}: {by_cluster(found)}"


def _singleton_errors(claim_statuses: Sequence[ClaimStatus]) -> Iterator[str]:
    for each in claim_statuses:
        if each.claim_schedule and each.claim_schedule.claim.single_status:
            request = status_request(each.key, each.expected.claim_schedules)
            if request and not request.sources:
                yield (
                    f"{each.key}: singleton reported state needs exactly one cluster, "
                    f"and it has {len(request.qualified)}"
                )


def _some(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_NAMED
    return [*map(clip, lines[:_MOST_NAMED]), *([f"and {more} more like these"] if more > 0 else [])]


def _feed_status(feed: Feed, standing: ClaimStatus, cluster_ids: Mapping[str, str]) -> FeedStatus:
    counted = standing.key.group_kind in _COUNTED
    details = tuple(
        FeedDetail(
            cluster_name=name,
            cluster_id=cluster_ids.get(name, ""),
            available=copy.applied and not copy.stale,
            replica_status=_counts([copy]) if counted else None,
        )
        for name, copy in standing.copies.items()
    )
    return FeedStatus(
        api_version=feed.api_version,
        kind=feed.kind,
        namespace=standing.key.namespace,
        name=feed.name,
        feed_status_details=details,
        feed_status_summary=FeedState(
            available=bool(details) and all(each.available for each in details),
            replica_status=_counts(list(standing.copies.values())) if counted else None,
        ),
    )


def _counts(copies: Sequence[CopyStatus]) -> ReplicaStatus:
    counts = {}
    for each in fields(ReplicaStatus):
        found = ((copy.status or {}).get(each.encode_name) for copy in copies)
        values = [value for value in found if isinstance(value, int)]
        counts[each.name] = max(values, default=0) if each.name == "observed_generation" else sum(values)
    return ReplicaStatus(**counts)
