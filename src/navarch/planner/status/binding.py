"""Reports become a binding's status."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from navarch.api.compaction.ledger import copies_of, since_relapses
from navarch.api.conditions import (
    CLAIMS_DISAGREE,
    DISPATCHING,
    DRIFTED,
    FULLY_APPLIED,
    MOVING,
    REMOVAL_HELD,
    RETAINED,
    ROLLED_OUT,
    Condition,
    clip,
    condition,
    find_condition,
    set_transition_times,
)
from navarch.api.delivery import Action, Report
from navarch.api.kinds.bindings import Binding, BindingStatus, CopyStatus
from navarch.api.kinds.jobs import JobDivision
from navarch.api.kinds.rollouts import RolloutStatus
from navarch.interpreters.volumes import is_bound, is_storage
from navarch.objects.identity import SECRET
from navarch.planner.model.results import ExpectedState, Role, Target
from navarch.planner.status.copy_state import HANDED_OVER, NOT_READY, PENDING

_MOST_NAMED = 5


def copy_status(
    target: Target, report: Report | None, stored: CopyStatus | None, *, ready: bool, now: datetime
) -> CopyStatus:
    """Until a member reports, what is stored stands. So a restart changes nothing."""
    stored = stored or CopyStatus(cluster_name=target.cluster, health="Unknown")
    if target.role is Role.RETAINED or (target.role is Role.LEAVING and (target.move or target.hold)):
        item = _left_in_place(target, report, stored)
    elif target.role is Role.LEAVING:
        message = (report and report.error) or "waiting for the cluster to give up its copy"
        item = CopyStatus(cluster_name=target.cluster, health="Unknown", applied_message=clip(message))
    elif target.heir:
        item = _handed_over(target, report, stored)
    elif report is not None and report.action in (Action.APPLY, Action.HOLD):
        item = _reported(target, report, stored, now)
    elif stored.digest in ("", target.digest) or not stored.applied:
        item = replace(stored, applied_message=stored.applied_message or ("" if stored.applied else PENDING))
    else:
        item = replace(stored, applied=False, applied_message=PENDING)
    if item.waiting_for != target.move:
        item = replace(item, waiting_for=target.move)
    if report and not item.bound and (stored.bound or (is_storage(report.key) and is_bound(report.status))):
        item = replace(item, bound=True)
    if not item.applied and (hold := target.hold or target.waiting):
        item = replace(item, applied_message=clip(hold.message))
    if not ready:
        message = NOT_READY if item.applied_message == PENDING else item.applied_message
        return replace(item, stale=True, health="Unknown", unhealthy_since=None, applied_message=message)
    return replace(item, stale=False) if item.stale else item


def _left_in_place(target: Target, report: Report | None, stored: CopyStatus) -> CopyStatus:
    """The state of a copy that is no longer rendered, and that stays for its data or until a wait ends."""
    item = stored
    if report is not None:
        item = CopyStatus(
            cluster_name=target.cluster, health=report.health, status=report.status, digest=report.digest
        )
    is_retained = target.role is Role.RETAINED
    return replace(item, applied=is_retained, applied_message=target.move, unhealthy_since=None)


def _handed_over(target: Target, report: Report | None, stored: CopyStatus) -> CopyStatus:
    done = HANDED_OVER + target.heir
    if report.departed if report else stored.applied_message == done:
        message = done
    else:
        message = (report and report.error) or f"being {done}"
    return CopyStatus(cluster_name=target.cluster, health="Unknown", applied_message=clip(message))


def _reported(target: Target, report: Report, stored: CopyStatus, now: datetime) -> CopyStatus:
    if stored.finished and not report.digest:
        return replace(stored, applied=True, applied_message="")  # Cleared away after it ended.
    applied = bool(target.digest) and report.digest == target.digest and not report.error
    # A copy that is merely held has no other form to be compared with, and its health is its own.
    health = report.health if applied or (target.hold and report.digest) else "Unknown"
    return CopyStatus(
        cluster_name=target.cluster,
        applied=applied,
        applied_message=clip(report.error or report.status_error or ("" if applied else PENDING)),
        health=health,
        status=stored.status if report.status_error else report.status,
        digest=report.digest,
        drift=stored.drift if report.action is Action.HOLD else report.drift,
        finished=report.finished,
        unhealthy_since=(stored.unhealthy_since or now) if health == "Unhealthy" else None,
    )


def binding_status(
    binding: Binding,
    expected: ExpectedState,
    reports: Mapping[str, Report],
    is_ready: Callable[[str], bool],
    now: datetime,
    relapses: Mapping[str, datetime] | None = None,
) -> BindingStatus:
    """It lists every copy. See `summarised` for the form that is stored."""
    before, stored = binding.status, since_relapses(copies_of(binding.status), relapses or {})
    items = tuple(
        as_stored(
            binding,
            each,
            copy_status(
                each,
                reports.get(each.cluster),
                stored.get(each.cluster),
                ready=is_ready(each.cluster),
                now=now,
            ),
        )
        for each in expected.targets
    )
    conditions = (
        expected.scheduled,
        None if _is_only_retained(expected) else _fully_applied(placed_copies(expected, items)),
        _moving(expected.targets),
        _retained(expected.targets),
        _dispatching(expected.targets),
        _rolled_out(expected.rollout),
        _removal_held(expected.targets),
        _disagreeing(expected.targets),
        _drifted(items, always=expected.reports_drift or bool(find_condition(before.conditions, "Drifted"))),
    )
    status = replace(
        before,
        aggregated_status=items,
        summary=None,
        rollout=expected.rollout,
        conditions=set_transition_times(filter(None, conditions), before.conditions, now),
        scheduler_observing_affinity_name=binding.spec.affinity_name,
    )
    generation = binding.metadata.generation
    if (
        expected.scheduled
        and expected.scheduled.status == "True"
        and before.scheduler_observed_generation != generation
    ):
        return replace(status, scheduler_observed_generation=generation, last_scheduled_time=now)
    return status


def placed_copies(expected: ExpectedState, items: Iterable[CopyStatus]) -> list[CopyStatus]:
    """The copies that speak for the template. One under eviction does so only while there is no other."""
    roles = {target.cluster: target.role for target in expected.targets}
    speaking = Role.PLACED if Role.PLACED in roles.values() else Role.EVICTING
    return [item for item in items if roles.get(item.cluster_name) is speaking]


def copies_to_aggregate(expected: ExpectedState, items: Iterable[CopyStatus]) -> list[CopyStatus]:
    """A template must not look finished while its last wave still soaks."""
    if _is_only_retained(expected):  # A claim must not read as Pending, and so as safe to delete.
        return list(items)
    copies = placed_copies(expected, items)
    if expected.job:
        copies = _with_earlier_completions(copies, expected.job)
    if (
        copies
        and expected.rollout
        and expected.rollout.phase != "Complete"
        and all(each.applied for each in copies)
    ):
        copies[-1] = replace(copies[-1], applied=False, applied_message=expected.rollout.message)
    return copies


def _with_earlier_completions(copies: Sequence[CopyStatus], job: JobDivision) -> list[CopyStatus]:
    """Work that is done counts, also if its cluster is out of reach or its copy has been removed."""
    counted = [replace(copy, stale=False) if copy.finished else copy for copy in copies]
    first = next((index for index, copy in enumerate(counted) if copy.status and not copy.stale), None)
    if job.succeeded and first is not None:
        status = counted[first].status or {}
        succeeded = status.get("succeeded", 0) + job.succeeded
        counted[first] = replace(counted[first], status=status | {"succeeded": succeeded})
    return counted


def unstarted_replicas(target: Target, item: CopyStatus | None) -> int:
    """How much of a share the member has made no pods for, so that its own summary leaves them out."""
    share = target.replicas or 0
    if item is None:
        return share
    if target.autoscaled and item.applied and item.health == "Healthy":
        return 0
    status = item.status or {}
    started = status.get("replicas", status.get("active"))
    if item.finished or (not isinstance(started, int) and item.health == "Healthy"):
        return 0
    return max(0, share - started) if isinstance(started, int) else share


def as_stored(binding: Binding, target: Target, item: CopyStatus) -> CopyStatus:
    if target.lag and item.applied:
        item = replace(item, applied=False, applied_message=target.lag)
    if binding.spec.resource.key.group_kind == SECRET:
        item = replace(item, digest="")  # Anyone who reads the binding could test guesses against it.
    if item.unhealthy_since and not (binding.spec.failover and binding.spec.failover.application):
        item = replace(item, unhealthy_since=None)
    return item


def _is_only_retained(expected: ExpectedState) -> bool:
    return bool(expected.targets) and all(target.role is Role.RETAINED for target in expected.targets)


def _moving(targets: Iterable[Target]) -> Condition | None:
    waiting = [(target.cluster, target.move) for target in targets if target.move]
    return condition(MOVING, True, "OldCopyStays", by_cluster(waiting)) if waiting else None


def _retained(targets: Iterable[Target]) -> Condition | None:
    retained = [(target.cluster, target.retention) for target in targets if target.retention]
    return condition(RETAINED, True, "HoldsData", by_cluster(retained)) if retained else None


def _fully_applied(items: Sequence[CopyStatus]) -> Condition:
    behind = [(item.cluster_name, item.applied_message) for item in items if not item.applied]
    if items and not behind:
        return condition(FULLY_APPLIED, True, "FullyAppliedSuccess", "every cluster has its copy")
    return condition(
        FULLY_APPLIED, False, "FullyAppliedFailed", by_cluster(behind) or "no cluster is targeted"
    )


def _dispatching(targets: Iterable[Target]) -> Condition | None:
    holds = [
        (target.cluster, target.hold) for target in targets if target.hold and target.role is not Role.LEAVING
    ]
    if not holds:
        return None
    return condition(
        DISPATCHING, False, holds[0][1].reason, by_cluster((c, hold.message) for c, hold in holds)
    )


def _rolled_out(rollout: RolloutStatus | None) -> Condition | None:
    if rollout is None:
        return None
    return condition(ROLLED_OUT, rollout.phase == "Complete", rollout.phase, rollout.message)


def _removal_held(targets: Iterable[Target]) -> Condition | None:
    held = [(each.cluster, each.hold.message) for each in targets if each.role is Role.LEAVING and each.hold]
    return condition(REMOVAL_HELD, True, "TooManyRemovals", by_cluster(held)) if held else None


def _disagreeing(targets: Iterable[Target]) -> Condition | None:
    found = [(target.cluster, target.disagreement) for target in targets if target.disagreement]
    return condition(CLAIMS_DISAGREE, True, "ConflictingClaims", by_cluster(found)) if found else None


def _drifted(items: Iterable[CopyStatus], *, always: bool) -> Condition | None:
    if drifted := [(item.cluster_name, ", ".join(item.drift)) for item in items if item.drift]:
        return condition(DRIFTED, True, "LocalChanges", by_cluster(drifted))
    return condition(DRIFTED, False, "InSync", "no copy has local changes") if always else None


def by_cluster(messages: Iterable[tuple[str, str]]) -> str:
    """Clusters with the same message are named together."""
    grouped: dict[str, list[str]] = {}
    for cluster, message in messages:
        grouped.setdefault(message, []).append(cluster)
    return "; ".join(f"{name_some(clusters)}: {message}" for message, clusters in grouped.items())


def name_some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
