"""Builds a binding's status from what a decision expects and what members report.

With many copies, it is stored as totals, a compressed ledger and the worst copies.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from navarch.api import conditions
from navarch.api.compaction.ledger import copies_of, ledger_of, with_unhealthy_since
from navarch.api.conditions import Condition, clip, condition, find_condition, set_transition_times
from navarch.api.delivery import Action, Report
from navarch.api.fields import MAX_LISTED
from navarch.api.kinds.bindings import Binding, BindingStatus, JobDivision
from navarch.api.kinds.copies import CopyStatus, Summary
from navarch.api.kinds.rollouts import RolloutStatus, WaveStatus
from navarch.interpreters.volumes import is_bound, is_storage
from navarch.objects.identity import SECRET
from navarch.objects.text import name_some
from navarch.planner.model.order import ORDERED
from navarch.planner.model.results import ExpectedState, Role, Target
from navarch.planner.status.copy_state import (
    HANDED_OVER,
    NOT_READY,
    PENDING,
    CopyHealth,
    copy_health,
    copy_state,
    describe_dropped,
)
from navarch.planner.status.scheduling import scheduling_conditions

MAX_IN_TROUBLE = 20
_MAX_LISTED_IN_WAVE = 5
_MAX_LISTED_BYTES, _MAX_TROUBLE_BYTES = 512 * 2**10, 16 * 2**10


def copy_status(
    target: Target, report: Report | None, stored: CopyStatus | None, *, ready: bool, now: datetime
) -> CopyStatus:
    """One copy's status. Until its member reports, the stored one stands, so a restart changes nothing."""
    staged = target.staged
    if stored is None or (staged and staged.is_new_run and stored.digest != target.digest):
        stored = CopyStatus(cluster_name=target.cluster, health="Unknown")
    if target.role is Role.RETAINED or (target.role is Role.LEAVING and (target.move or target.hold)):
        item = _left_in_place(target, report, stored)
    elif target.role is Role.LEAVING or (staged and staged.withheld is Action.REMOVE):
        message = (report and report.error) or "waiting for the cluster to give up its copy"
        item = CopyStatus(cluster_name=target.cluster, health="Unknown", applied_message=clip(message))
    elif staged and staged.withheld:
        item = CopyStatus(cluster_name=target.cluster, health="Unknown", applied_message=target.lag)
    elif target.new_hub_id:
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
        return replace(_of_unknown_health(item), stale=True, applied_message=message)
    return replace(item, stale=False) if item.stale else item


def _of_unknown_health(item: CopyStatus) -> CopyStatus:
    return replace(item, health="Unknown", progressing=False, causes=(), blockage=None, unhealthy_since=None)


def _left_in_place(target: Target, report: Report | None, stored: CopyStatus) -> CopyStatus:
    """The state of a copy that is no longer rendered, and that stays for its data or until a wait ends."""
    item = stored
    if report is not None:
        item = CopyStatus(
            cluster_name=target.cluster,
            health=report.health,
            progressing=report.progressing,
            causes=report.causes,
            status=report.status,
            digest=report.digest,
        )
    is_retained = target.role is Role.RETAINED
    return replace(item, applied=is_retained, applied_message=target.move, unhealthy_since=None)


def _handed_over(target: Target, report: Report | None, stored: CopyStatus) -> CopyStatus:
    done = HANDED_OVER + target.new_hub_id
    if report.departed if report else stored.applied_message == done:
        message = done
    else:
        message = (report and report.error) or f"being {done}"
    return CopyStatus(cluster_name=target.cluster, health="Unknown", applied_message=clip(message))


def _reported(target: Target, report: Report, stored: CopyStatus, now: datetime) -> CopyStatus:
    if stored.finished and not report.digest:
        return replace(stored, applied=True, applied_message="")  # It was cleaned up after it finished.
    applied = bool(target.digest) and report.digest == target.digest and not report.error
    item = CopyStatus(
        cluster_name=target.cluster,
        applied=applied,
        applied_message=clip(report.error or report.status_error or ("" if applied else PENDING)),
        health=report.health,
        progressing=report.progressing,
        causes=report.causes,
        blockage=report.blockage,
        wanted=None if report.wanted == target.replicas else report.wanted,
        status=stored.status if report.status_error else report.status,
        digest=report.digest,
        drift=stored.drift if report.action is Action.HOLD else report.drift,
        dropped=stored.dropped if report.action is Action.HOLD else report.dropped,
        finished=report.finished or bool(report.status_error and stored.finished),
        unhealthy_since=(stored.unhealthy_since or now) if report.health == "Unhealthy" else None,
    )
    # A held copy has no newer form to be compared with, so its reported health counts.
    return item if applied or (target.hold and report.digest) else _of_unknown_health(item)


def binding_status(
    binding: Binding,
    expected: ExpectedState,
    reports: Mapping[str, Report],
    is_ready: Callable[[str], bool],
    now: datetime,
    unhealthy_again: Mapping[str, datetime] | None = None,
) -> BindingStatus:
    """The binding's new status, with every copy listed. `summarised` gives the form that is stored."""
    before, stored = binding.status, with_unhealthy_since(copies_of(binding.status), unhealthy_again or {})

    def item_for(target: Target) -> CopyStatus:
        name = target.cluster
        item = copy_status(target, reports.get(name), stored.get(name), ready=is_ready(name), now=now)
        return as_stored(binding, target, item)

    items = tuple(map(item_for, expected.targets))
    fresh = *_conditions(expected, items, before), *scheduling_conditions(binding.spec)
    status = replace(
        before,
        aggregated_status=items,
        summary=None,
        rollout=expected.rollout,
        conditions=set_transition_times(fresh, before.conditions, now),
        scheduler_observing_affinity_name=binding.spec.affinity_name,
    )
    generation = binding.metadata.generation
    is_scheduled = expected.scheduled and expected.scheduled.status == "True"
    if is_scheduled and before.scheduler_observed_generation != generation:
        return replace(status, scheduler_observed_generation=generation, last_scheduled_time=now)
    return status


def placed_copies(expected: ExpectedState, items: Iterable[CopyStatus]) -> list[CopyStatus]:
    """The copies that count towards the template's status. Evicted ones do only if none is placed."""
    roles = {target.cluster: target.role for target in expected.targets}
    counted = Role.PLACED if Role.PLACED in roles.values() else Role.EVICTING
    return [item for item in items if roles.get(item.cluster_name) is counted]


def copies_to_aggregate(expected: ExpectedState, items: Iterable[CopyStatus]) -> list[CopyStatus]:
    """The copies to sum into the template's status. It must not look finished while a last wave soaks."""
    if _is_only_retained(expected):  # A claim must not read as Pending, and so as safe to delete.
        return list(items)
    copies = placed_copies(expected, items)
    if expected.job:
        copies = _with_earlier_completions(copies, expected.job)
    if expected.progress and expected.progress.runs_first:
        # Helm applies the rest of a release only once this hook has finished, so the first wave answers.
        reached = {target.cluster for target in expected.targets if not target.lag}
        return [copy for copy in copies if copy.cluster_name in reached] or copies
    rollout = expected.rollout
    if copies and rollout and rollout.phase != "Complete" and all(copy.applied for copy in copies):
        copies[-1] = replace(copies[-1], applied=False, applied_message=rollout.message)
    return copies


def _with_earlier_completions(copies: Sequence[CopyStatus], job: JobDivision) -> list[CopyStatus]:
    """Counts a Job's finished work, even if its cluster is unreachable or its copy has been removed."""
    counted = [replace(copy, stale=False) if copy.finished else copy for copy in copies]
    first = next((index for index, copy in enumerate(counted) if copy.status and not copy.stale), None)
    if job.succeeded and first is not None:
        status = counted[first].status or {}
        succeeded = status.get("succeeded", 0) + job.succeeded
        counted[first] = replace(counted[first], status=status | {"succeeded": succeeded})
    return counted


def unstarted_replicas(target: Target, item: CopyStatus | None) -> int:
    """The replicas of a share that have no pods yet, so that the member's resource summary lacks them."""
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
    """A copy's status as the binding stores it. A copy on an older revision does not count as applied."""
    if target.lag and item.applied:
        item = replace(item, applied=False, applied_message=target.lag)
    if binding.spec.resource.key.group_kind == SECRET:
        item = replace(item, digest="")  # Anyone who reads the binding could test guesses against it.
    if item.unhealthy_since and not (binding.spec.failover and binding.spec.failover.application):
        item = replace(item, unhealthy_since=None)
    return item


def _is_only_retained(expected: ExpectedState) -> bool:
    return bool(expected.targets) and all(target.role is Role.RETAINED for target in expected.targets)


def _conditions(
    expected: ExpectedState, items: Sequence[CopyStatus], before: BindingStatus
) -> Iterator[Condition]:
    """The conditions that apply, in the order in which they are stored."""
    targets = expected.targets
    if expected.scheduled:
        yield expected.scheduled
    if not _is_only_retained(expected):
        yield _fully_applied(placed_copies(expected, items))
    if moving := [(target.cluster, target.move) for target in targets if target.move]:
        yield condition(conditions.MOVING, True, "OldCopyStays", by_cluster(moving))
    if retained := [(target.cluster, target.retention) for target in targets if target.retention]:
        yield condition(conditions.RETAINED, True, "HoldsData", by_cluster(retained))
    holds = [(target.cluster, target.hold) for target in targets if target.hold]
    if held := [(name, hold) for name, hold in holds if hold.reason != conditions.REMOVAL_HELD]:
        message = by_cluster((name, hold.message) for name, hold in held)
        yield condition(conditions.DISPATCHING, False, held[0][1].reason, message)
    if faults := [(target.cluster, target.order_fault) for target in targets if target.order_fault]:
        message = by_cluster((name, fault.message) for name, fault in faults)
        yield condition(ORDERED, False, faults[0][1].reason.value, message)
    if rollout := expected.rollout:
        yield condition(conditions.ROLLED_OUT, rollout.phase == "Complete", rollout.phase, rollout.message)
    if braked := [(name, hold.message) for name, hold in holds if hold.reason == conditions.REMOVAL_HELD]:
        yield condition(conditions.REMOVAL_HELD, True, "TooManyRemovals", by_cluster(braked))
    if disputed := [(target.cluster, target.disagreement) for target in targets if target.disagreement]:
        yield condition(conditions.CLAIMS_DISAGREE, True, "ConflictingClaims", by_cluster(disputed))
    if drifted := [(item.cluster_name, ", ".join(item.drift)) for item in items if item.drift]:
        yield condition(conditions.DRIFTED, True, "LocalChanges", by_cluster(drifted))
    elif expected.reports_drift or find_condition(before.conditions, conditions.DRIFTED):
        yield condition(conditions.DRIFTED, False, "InSync", "no copy has local changes")


def _fully_applied(items: Sequence[CopyStatus]) -> Condition:
    behind = [(item.cluster_name, item.applied_message) for item in items if not item.applied]
    dropped = [(item.cluster_name, describe_dropped(item)) for item in items if item.applied and item.dropped]
    if dropped and not behind:
        return condition(conditions.FULLY_APPLIED, False, conditions.FIELDS_DROPPED, by_cluster(dropped))
    if items and not behind:
        return condition(conditions.FULLY_APPLIED, True, "FullyAppliedSuccess", "every cluster has its copy")
    message = by_cluster(behind + dropped) or "no cluster is targeted"
    return condition(conditions.FULLY_APPLIED, False, "FullyAppliedFailed", message)


def by_cluster(messages: Iterable[tuple[str, str]]) -> str:
    """One text for pairs of a cluster and a message. Clusters with the same message are named together."""
    grouped: dict[str, list[str]] = {}
    for cluster, message in messages:
        grouped.setdefault(message, []).append(cluster)
    return "; ".join(f"{name_some(clusters)}: {message}" for message, clusters in grouped.items())


def with_aggregation_error(
    binding: Binding, status: BindingStatus, error: str, now: datetime
) -> BindingStatus:
    """The binding's new status, saying why the template's could not be written, if it could not."""
    if not error:
        return status
    failed = [condition(conditions.STATUS_AGGREGATED, False, "AggregationFailed", error)]
    added = set_transition_times(failed, binding.status.conditions, now)
    return replace(status, conditions=status.conditions + added)


def summarised(status: BindingStatus) -> BindingStatus:
    """The form in which to store a status that lists every copy."""
    items = status.aggregated_status
    if len(items) <= MAX_LISTED and len(msgspec.json.encode(items)) <= _MAX_LISTED_BYTES:
        return status
    troubled = sorted(filter(_is_troubled, items), key=_worst_first)
    summary = Summary(
        clusters=len(items),
        applied=sum(item.applied for item in items),
        healthy=sum(item.health == "Healthy" for item in items),
        unhealthy=sum(item.health == "Unhealthy" for item in items),
        stale=sum(item.stale for item in items),
        drifted=sum(bool(item.drift) for item in items),
        in_trouble=len(troubled),
        progressing=sum(copy_health(item) is CopyHealth.PROGRESSING for item in items),
        ledger=ledger_of(items),
    )
    rollout = status.rollout and _with_wave_totals(status.rollout)
    return replace(status, aggregated_status=_worst(troubled), summary=summary, rollout=rollout)


def _is_troubled(item: CopyStatus) -> bool:
    has_detail = bool(item.drift or item.dropped or item.applied_message)
    return has_detail or not item.applied or copy_health(item) is CopyHealth.FAILING or item.stale


def _worst_first(item: CopyStatus) -> tuple[bool, ...]:
    """A sort key: errors, then failing, stale and drifted copies, and last those that are pending."""
    has_error = bool(item.applied_message) if item.applied else copy_state(item).is_error
    return (
        not has_error or item.stale,
        copy_health(item) is not CopyHealth.FAILING,
        not item.stale,
        not (item.drift or item.dropped),
    )


def _worst(troubled: Sequence[CopyStatus]) -> tuple[CopyStatus, ...]:
    """The first copies that fit the byte limit. Each is listed whole or not at all."""
    listed, room = list[CopyStatus](), _MAX_TROUBLE_BYTES
    for item in troubled[:MAX_IN_TROUBLE]:
        if (size := len(msgspec.json.encode(item))) <= room:
            listed.append(item)
            room -= size
    return tuple(listed)


def _with_wave_totals(rollout: RolloutStatus) -> RolloutStatus:
    waves = (
        WaveStatus(state=wave.state, totals=wave.counts) if len(wave.clusters) > _MAX_LISTED_IN_WAVE else wave
        for wave in rollout.waves
    )
    return replace(rollout, waves=tuple(waves))
