"""The whole decision about one template: its binding, and an intent for each cluster that it names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from dataclasses import replace as amend
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.conditions import SCHEDULED, condition
from navarch.api.delivery import DriftMode, Intent, Report
from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.dialects.karmada import ClaimMarks
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import RETRY_SECONDS, InterpreterError
from navarch.interpreters.references import is_autoscaler
from navarch.interpreters.webhooks.rounds import noting_outages
from navarch.objects.identity import labels_of
from navarch.objects.work import Budget, OverBudgetError, metered
from navarch.planner.intents import as_hold, placement_intent, removal_intent, retention_intent
from navarch.planner.model.budget import over_budget, spend_on_template, work_budget
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.model.results import ExpectedState, Rendered, Role, Target, Targets
from navarch.planner.model.revisions import Revision
from navarch.planner.model.sizes import without_replaced_pods
from navarch.planner.model.workloads import CRON_JOB
from navarch.planner.placement import binding_metadata
from navarch.planner.placement.autoscaling import leave_replicas_to_members, record_scale_targets
from navarch.planner.placement.draft import Draft, make_draft
from navarch.planner.placement.failover.descheduling import is_divided_by_room
from navarch.planner.placement.jobs import record_stops
from navarch.planner.placement.overlap import CopySettings, is_divided, merge_settings, shares
from navarch.planner.quota.limits import refusal, smaller_requests
from navarch.planner.quota.usage import Account, account
from navarch.planner.removal.moves import begin_move
from navarch.planner.removal.orders import without_orders
from navarch.planner.removal.outgoing import plan_outgoing
from navarch.planner.removal.retention import describe_retention
from navarch.planner.rollout.ahead import still_ahead, with_ahead
from navarch.planner.rollout.choice import stage
from navarch.planner.rollout.deletions import unless_over
from navarch.planner.rollout.staging import Staging
from navarch.planner.targets import render_targets
from navarch.planner.uses import record_uses

_BRAKED = Hold("RemovalHeld", "the deletion brake holds its removal; see `navarch brake`")
_TRANSIENT_HOLDS = ("InterpreterError", "ConversionFailed")


class WarningEvent(NamedTuple):
    """A Kubernetes event for the template."""

    reason: str
    message: str


class Requeue(NamedTuple):
    """What, besides `Decision.wake_at`, calls for the next decision although no hub object has changed.

    A feature whose next step hangs on its own binding write, or on a report, adds its test to `requeue_for`.
    Without one it stalls in silence.
    """

    at_once: bool = False
    """Storing the binding makes the next step possible."""
    poll: bool = False
    """A template of the same name waits to take over the binding."""
    on_any_report: bool = False
    on_blockage: bool = False
    """Replicas that cannot start would be descheduled."""

    def on_reports(self, reports: Iterable[Report]) -> bool:
        """Whether these reports can change the decision. Most reports only change status."""
        return self.on_any_report or any(
            report.finished or report.drop or (self.on_blockage and report.blockage) for report in reports
        )


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What should become of one template. Its mappings are by cluster, except for `revisions`."""

    binding: Binding | None = None
    """As it should be stored. None if there should be none."""
    intents: Mapping[str, Intent] = field(default_factory=dict)
    rendered: Mapping[str, Rendered] = field(default_factory=dict)
    copies: Mapping[str, CopyStatus] = field(default_factory=dict)
    expected: ExpectedState = field(default_factory=ExpectedState)
    verdicts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The scheduler's reasons, for every cluster. Those of other claims are in `expected.claim_schedules`."""
    revisions: Mapping[str, Revision] = field(default_factory=dict)
    """To be stored before the binding is."""
    warnings: tuple[WarningEvent, ...] = ()
    """To be recorded if this decision changes the binding."""
    wake_at: datetime | None = None
    """When time alone may change this decision."""
    requeue: Requeue = field(default_factory=Requeue)
    over_budget: Hold | None = None
    account: Account | None = None
    """What it uses of its namespace's quotas, if it is a workload and there are some."""
    is_over_quota: bool = False
    """Some of it waits for room in a quota."""

    def postponing(self, holds: Mapping[str, Hold]) -> "Decision":
        """The same decision, except that some clusters must wait."""
        intents = {
            name: as_hold(intent) if name in holds else intent for name, intent in self.intents.items()
        }
        targets = tuple(
            replace(target, waiting=holds.get(target.cluster, target.waiting))
            for target in self.expected.targets
        )
        return amend(self, intents=intents, expected=amend(self.expected, targets=targets))


def decide(inputs: Inputs) -> Decision:
    """Schedules the template, stages its rollout, renders its copies and plans their removals. No I/O.

    If that takes more than the work budget, the template is held as it is.
    """
    inputs = unless_over(inputs)
    if inputs.refused is None:
        try:
            with metered(Budget(work_budget(inputs))):
                spend_on_template(inputs)
                return _unless_unanswered(inputs)
        except OverBudgetError as error:
            inputs = amend(inputs, refused=over_budget(inputs, error.purpose))
    return amend(_decide(inputs), over_budget=inputs.refused)


def _unless_unanswered(inputs: Inputs) -> Decision:
    """The decision, or a hold if a webhook gave no answer: no step may take that for the lack of one."""
    with noting_outages() as outages:
        decision = _within_quota(inputs)
        return _decide(amend(inputs, refused=Hold("InterpreterError", outages[0]))) if outages else decision


def _within_quota(inputs: Inputs) -> Decision:
    """The decision, or else the largest part of it that fits the namespace's quotas."""
    decision = _decide(inputs)
    if not (hold := _refusal(inputs, decision)):
        return decision
    attempts = map(_decide, smaller_requests(inputs))
    fitting = next((attempt for attempt in attempts if not _refusal(inputs, attempt)), None)
    partial = fitting or _decide(amend(inputs, refused=hold))
    expected = amend(partial.expected, scheduled=condition(SCHEDULED, False, *hold))
    return amend(partial, expected=expected, is_over_quota=True)


def _refusal(inputs: Inputs, decision: Decision) -> Hold | None:
    used = decision.account
    return refusal(inputs.quota, used.before, used.asked) if inputs.quota and used else None


def _decide(inputs: Inputs) -> Decision:
    draft = make_draft(inputs)
    if draft is None or _is_obsolete(inputs, draft):
        return Decision()
    return _follow(inputs, _with_spec(draft, begin_move(inputs, draft.binding.spec)))


def _follow(inputs: Inputs, draft: Draft) -> Decision:
    """Everything that follows from a placement: the copies, the removals and the intents."""
    settings = leave_replicas_to_members(inputs, merge_settings(draft))
    draft, staging = _stage(inputs, draft, settings)
    found = render_targets(inputs, draft, settings, staging)
    if staging and staging.advance(found.targets, found.copies):
        found = render_targets(inputs, draft, settings, staging)

    outgoing = plan_outgoing(inputs, draft, found)
    spec = outgoing.spec
    if spec.kept_shares != draft.binding.spec.kept_shares:
        # A cluster gives up its old share now, so its copy is rendered again.
        return _follow(inputs, _with_spec(draft, replace(draft.binding.spec, kept_shares=spec.kept_shares)))
    if spec.graceful_eviction_tasks != draft.binding.spec.graceful_eviction_tasks:
        found = found.only(shares(spec))
    if not draft.hold:
        spec = replace(spec, rollout=staging.rollout if staging else None)
    if inputs.template is None and not inputs.hold and not spec.leaving:
        return Decision()
    spec = record_scale_targets(inputs, record_stops(inputs, spec, found), found)
    spec = without_replaced_pods(spec, found.copies)
    try:
        used = account(inputs, spec, found, settings) if inputs.quota else None
    except NavarchError as error:
        return _decide(amend(inputs, refused=Hold("InterpreterError", f"a copy cannot be counted: {error}")))
    spec = replace(spec, usage=used.usage if used else None)
    binding = _as_recorded(inputs, draft, spec, found)

    intents = {
        name: placement_intent(
            inputs, spec, target, settings[name].handling, found.rendered.get(name), found.copies[name]
        )
        for name, target in found.targets.items()
    }
    intents |= {removal.name: removal_intent(inputs, spec, removal) for removal in spec.leaving}
    intents |= {retention.name: retention_intent(inputs, spec) for retention in spec.retained}
    requeue = requeue_for(inputs, binding, intents)
    wake_times = (
        draft.wake_at,
        outgoing.wake_at,
        staging.wake_at if staging else None,
        _retry_at(inputs, draft, found),
        *(schedule.wake_at for schedule in draft.claim_schedules),
    )
    return Decision(
        binding=binding,
        intents=intents,
        rendered=found.rendered,
        copies=found.copies,
        expected=_expected(inputs, amend(draft, binding=binding), settings, found, staging, outgoing.waits),
        warnings=tuple(_warnings(inputs, draft, spec)),
        verdicts=draft.schedule.verdicts if draft.schedule else {},
        revisions=staging.to_store if staging else {},
        wake_at=min(filter(None, wake_times), default=None),
        requeue=requeue._replace(on_any_report=True) if used and used.awaits_reports else requeue,
        account=used,
    )


def _with_spec(draft: Draft, spec: BindingSpec) -> Draft:
    return amend(draft, binding=replace(draft.binding, spec=spec))


def _is_obsolete(inputs: Inputs, draft: Draft) -> bool:
    """Whether the binding has nothing left to record. One that is being deleted makes way for a new one."""
    stored, spec, template = inputs.binding, draft.binding.spec, inputs.template
    if stored is None or template is None or stored.spec.named_clusters():
        return False
    wanted = spec.placement or spec.claims or spec.required_by or ClaimMarks.on(draft.binding)
    return bool(stored.metadata.deletion_timestamp) or not (
        wanted or marks.RETURN_LABELS & labels_of(template).keys()
    )


def _stage(
    inputs: Inputs, draft: Draft, settings: Mapping[str, CopySettings]
) -> tuple[Draft, Staging | None]:
    if inputs.template is None or draft.hold:
        return draft, None
    try:
        return draft, stage(inputs, inputs.template, draft, settings)
    except InterpreterError as error:
        return amend(draft, hold=Hold("InterpreterError", str(error))), None


def _warnings(inputs: Inputs, draft: Draft, spec: BindingSpec) -> Iterator[WarningEvent]:
    """The draft's own warnings, and one for each eviction or retention that begins now."""
    yield from (WarningEvent(*warning) for warning in draft.warnings)
    stored = inputs.binding.spec if inputs.binding else None
    for task in spec.graceful_eviction_tasks:
        if stored is None or task not in stored.graceful_eviction_tasks:
            yield WarningEvent("EvictWorkloadFromCluster", f"leaving {task.from_cluster}: {task.message}")
    known = {retention.name for retention in stored.retained} if stored else set()
    for retention in spec.retained:
        if retention.name not in known:
            yield WarningEvent("Retained", f"{retention.name}: {describe_retention(inputs.key, retention)}")


def _as_recorded(inputs: Inputs, draft: Draft, spec: BindingSpec, found: Targets) -> Binding:
    prerequisites = spec.prerequisites if inputs.order.named is None else inputs.order.named
    spec = replace(spec, dependencies=record_uses(inputs, spec, found), prerequisites=prerequisites)
    metadata = without_orders(draft.binding.metadata, spec)
    if marks.AHEAD in metadata.annotations and not draft.hold:
        metadata = with_ahead(metadata, still_ahead(inputs.binding, spec.rollout))
    is_used = inputs.is_deleted and (spec.required_by or any(d.waiting_for == "Users" for d in spec.leaving))
    if is_used or (inputs.is_stand_in and spec.rollout and spec.rollout.part_of):
        metadata = binding_metadata.without_blocking(metadata)
    if draft.dependent_ids is not None:
        metadata = binding_metadata.with_relations(metadata, spec, draft.dependent_ids)
    return replace(draft.binding, metadata=metadata, spec=spec)


def _retry_at(inputs: Inputs, draft: Draft, found: Targets) -> datetime | None:
    holds = (draft.hold, *(target.hold for target in found.targets.values()))
    may_pass = any(hold and hold.reason in _TRANSIENT_HOLDS for hold in holds)
    return inputs.now + timedelta(seconds=RETRY_SECONDS) if may_pass else None


def _expected(
    inputs: Inputs,
    draft: Draft,
    settings: Mapping[str, CopySettings],
    found: Targets,
    staging: Staging | None,
    waits: Mapping[str, str],
) -> ExpectedState:
    spec = draft.binding.spec
    leaving = (
        Target(cluster=removal.name, role=Role.LEAVING, hold=_BRAKED if removal.brake == "Held" else None)
        for removal in spec.leaving
    )
    retained = (
        Target(cluster=kept.name, role=Role.RETAINED, retention=describe_retention(inputs.key, kept))
        for kept in spec.retained
    )
    listed = dict(found.targets)
    for outgoing in (*leaving, *retained):  # A rollback leaves data on a cluster that is still placed.
        placed = listed.get(outgoing.cluster)
        listed[outgoing.cluster] = replace(placed, retention=outgoing.retention) if placed else outgoing
    targets = (
        replace(target, move=waits[name]) if name in waits else target for name, target in listed.items()
    )
    last_rollout = draft.binding.status.rollout if spec.rollout else None
    return ExpectedState(
        targets=tuple(sorted(targets, key=lambda target: target.cluster)),
        scheduled=draft.scheduled,
        template=None if draft.hold else inputs.template,
        per_cluster=draft.options.per_cluster_status and not is_divided(spec),
        reports_drift=any(copy.handling.drift is DriftMode.REPORT for copy in settings.values()),
        rollout=staging.status if staging else last_rollout,
        progress=staging.progress(found) if staging else None,
        claim_schedules=draft.claim_schedules,
        job=spec.job,
        aggregates=not draft.claim_schedules
        or any(copy.propagated for copy in settings.values())
        or any(schedule.claim.aggregated_status for schedule in draft.claim_schedules),
    )


def requeue_for(inputs: Inputs, binding: Binding, intents: Mapping[str, Intent]) -> Requeue:
    return Requeue(
        at_once=_has_next_step(inputs, binding, intents),
        poll=inputs.template is None and not inputs.hold and inputs.name_in_use,
        on_any_report=_awaits_reports(binding.spec),
        on_blockage=is_divided_by_room(binding.spec),
    )


def _has_next_step(inputs: Inputs, binding: Binding, intents: Mapping[str, Intent]) -> bool:
    stored, spec, match = inputs.binding, binding.spec, inputs.policy_match
    if stored and spec.job != stored.spec.job:
        return True  # A copy that has stopped sends no further report.
    if stored and spec.ceilings != stored.spec.ceilings:
        return True  # Other clusters' blocked replicas may be next.
    if stored and spec.retained != stored.spec.retained:
        return True  # The cluster's report may stay as it is.
    if stored and spec.drops != stored.spec.drops:
        return True  # A hold by the brake takes effect once it is recorded.
    is_activated = match.activation_mark and not match.awaiting_activation
    may_go_on = (
        is_activated  # The Lazy policy is active now, so its mark can go.
        or not intents  # The binding may have nothing left to record.
        or spec.rollout  # A wave whose copies do not change will send no report.
    )
    return bool(may_go_on) and binding != stored


def _awaits_reports(spec: BindingSpec) -> bool:
    return bool(
        spec.leaving
        or spec.drops
        or spec.retained
        or spec.kept_shares
        or spec.blocked
        or spec.previous_components
        or spec.rollout
        or spec.graceful_eviction_tasks
        or any(use.propagate or use.pinned for use in spec.dependencies)
        or (spec.dependencies and spec.resource.key.group_kind == CRON_JOB)
        or spec.failover
        or is_autoscaler(spec.resource.key.group_kind)
        or (spec.job and any(part.phase for part in spec.job.parts))
    )
