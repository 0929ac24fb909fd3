"""The whole decision about one template: its binding, and an intent for each cluster that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from dataclasses import replace as amend
from datetime import datetime, timedelta

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import DriftMode, Intent
from navarch.api.kinds.bindings import Binding, BindingSpec, CopyStatus
from navarch.dialects.karmada import ClaimMarks
from navarch.interpreters.interpreter import RETRY_SECONDS, InterpreterError
from navarch.objects.identity import labels_of
from navarch.planner.intents import holding, keeping, parting, retaining
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.model.results import ExpectedState, Rendered, Role, Target, Targets
from navarch.planner.model.revisions import Revision
from navarch.planner.placement import binding_metadata
from navarch.planner.placement.autoscaling import leave_replicas_to_members, record_scale_targets
from navarch.planner.placement.draft import Draft, draft
from navarch.planner.placement.overlap import CopySettings, settle, shares
from navarch.planner.removal.moves import begin_move
from navarch.planner.removal.orders import without_orders
from navarch.planner.removal.outgoing import plan_outgoing
from navarch.planner.removal.retention import describe_retention
from navarch.planner.rollout.staging import Unstaged, stage
from navarch.planner.status.job_stops import record_stops
from navarch.planner.targets import find_targets, is_divided
from navarch.planner.uses import record_uses

_BRAKED = Hold("RemovalHeld", "the deletion brake holds its removal; see `navarch brake`")
_PASSING_HOLDS = ("InterpreterError", "ConversionFailed")


@dataclass(frozen=True, kw_only=True)
class Decision:
    binding: Binding | None = None
    """As it should be stored. None if there should be none."""
    intents: Mapping[str, Intent] = field(default_factory=dict)
    rendered: Mapping[str, Rendered] = field(default_factory=dict)
    copies: Mapping[str, CopyStatus] = field(default_factory=dict)
    expected: ExpectedState = field(default_factory=ExpectedState)
    verdicts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The scheduler's reasons, for every cluster. Those of other claims are in `expected.allotments`."""
    terms: Mapping[str, CopySettings] = field(default_factory=dict)
    """What the claims on each cluster came to."""
    revisions: Mapping[str, Revision] = field(default_factory=dict)
    """To be stored before the binding is."""
    warnings: tuple[Hold, ...] = ()
    """What a person should hear of, if this decision changes the binding."""
    wake_at: datetime | None = None
    """When time alone may change this decision."""

    def postponing(self, holds: Mapping[str, Hold]) -> "Decision":
        """The same, except that some clusters must wait."""
        intents = {
            name: holding(intent) if name in holds else intent for name, intent in self.intents.items()
        }
        targets = tuple(
            amend(each, waiting=holds.get(each.cluster, each.waiting)) for each in self.expected.targets
        )
        return amend(self, intents=intents, expected=amend(self.expected, targets=targets))


def decide(inputs: Inputs) -> Decision:
    plan = draft(inputs)
    if plan is None or _is_spent(inputs, plan):
        return Decision()
    plan = amend(plan, binding=replace(plan.binding, spec=begin_move(inputs, plan.binding.spec)))
    terms = leave_replicas_to_members(inputs, settle(plan))
    plan, staging = _stage(inputs, plan, terms)
    found = find_targets(inputs, plan, terms, staging)
    if staging and staging.advance(found.targets, found.copies):
        found = find_targets(inputs, plan, terms, staging)

    outgoing = plan_outgoing(inputs, plan, found)
    spec = outgoing.spec
    if spec.graceful_eviction_tasks != plan.binding.spec.graceful_eviction_tasks:
        found = found.only(shares(spec))
    if not plan.hold:
        spec = replace(spec, rollout=staging.rollout if staging else None)
    if inputs.template is None and not inputs.hold and not spec.leaving:
        return Decision()
    spec = record_scale_targets(inputs, record_stops(inputs, spec, found), found)
    binding = _as_recorded(inputs, plan, spec, found)

    intents = {
        name: keeping(
            inputs, spec, target, terms[name].handling, found.rendered.get(name), found.copies[name]
        )
        for name, target in found.targets.items()
    }
    intents |= {departure.name: parting(inputs, spec, departure) for departure in spec.leaving}
    intents |= {retention.name: retaining(inputs, spec) for retention in spec.retained}
    alarms = (
        plan.wake_at,
        outgoing.wake_at,
        staging.wake_at if staging else None,
        _retry_at(inputs, plan, found),
    )
    return Decision(
        binding=binding,
        intents=intents,
        rendered=found.rendered,
        copies=found.copies,
        expected=_expected(inputs, amend(plan, binding=binding), terms, found, staging, outgoing.waits),
        warnings=plan.warnings + _new_evictions(inputs, spec) + _new_retentions(inputs, spec),
        verdicts=plan.schedule.verdicts if plan.schedule else {},
        terms=terms,
        revisions=staging.to_store if staging else {},
        wake_at=min(filter(None, (*alarms, *(each.wake_at for each in plan.claim_schedules))), default=None),
    )


def _is_spent(inputs: Inputs, plan: Draft) -> bool:
    """Whether the binding has nothing left to record. One that is being deleted makes way for a new one."""
    stored, spec, template = inputs.binding, plan.binding.spec, inputs.template
    if stored is None or template is None or stored.spec.named_clusters():
        return False
    wanted = spec.placement or spec.claims or spec.required_by or ClaimMarks.on(plan.binding)
    return bool(stored.metadata.deletion_timestamp) or not (
        wanted or marks.RETURN_LABELS & labels_of(template).keys()
    )


def _stage(inputs: Inputs, plan: Draft, terms: Mapping[str, CopySettings]) -> tuple[Draft, Unstaged | None]:
    if inputs.template is None or plan.hold:
        return plan, None
    try:
        return plan, stage(inputs, inputs.template, plan, terms)
    except InterpreterError as error:
        return amend(plan, hold=Hold("InterpreterError", str(error))), None


def _new_evictions(inputs: Inputs, spec: BindingSpec) -> tuple[Hold, ...]:
    known = inputs.binding.spec.graceful_eviction_tasks if inputs.binding else ()
    started = (task for task in spec.graceful_eviction_tasks if task not in known)
    return tuple(
        Hold("EvictWorkloadFromCluster", f"leaving {task.from_cluster}: {task.message}") for task in started
    )


def _new_retentions(inputs: Inputs, spec: BindingSpec) -> tuple[Hold, ...]:
    known = {retention.name for retention in inputs.binding.spec.retained} if inputs.binding else set()
    return tuple(
        Hold("Retained", f"{retention.name}: {describe_retention(inputs.key, retention)}")
        for retention in spec.retained
        if retention.name not in known
    )


def _as_recorded(inputs: Inputs, plan: Draft, spec: BindingSpec, found: Targets) -> Binding:
    spec = replace(spec, dependencies=record_uses(inputs, spec, found))
    metadata = without_orders(plan.binding.metadata, spec)
    if inputs.is_deleted and (spec.required_by or any(d.waiting_for == "Users" for d in spec.leaving)):
        metadata = binding_metadata.without_blocking(metadata)
    if plan.dependent_ids is not None:
        metadata = binding_metadata.with_relations(metadata, spec, plan.dependent_ids)
    return replace(plan.binding, metadata=metadata, spec=spec)


def _retry_at(inputs: Inputs, plan: Draft, found: Targets) -> datetime | None:
    holds = (plan.hold, *(target.hold for target in found.targets.values()))
    may_pass = any(hold and hold.reason in _PASSING_HOLDS for hold in holds)
    return inputs.now + timedelta(seconds=RETRY_SECONDS) if may_pass else None


def _expected(
    inputs: Inputs,
    plan: Draft,
    terms: Mapping[str, CopySettings],
    found: Targets,
    staging: Unstaged | None,
    waits: Mapping[str, str],
) -> ExpectedState:
    spec = plan.binding.spec
    leaving = (
        Target(cluster=each.name, role=Role.LEAVING, hold=_BRAKED if each.brake == "Held" else None)
        for each in spec.leaving
    )
    retained = (
        Target(cluster=each.name, role=Role.RETAINED, retention=describe_retention(inputs.key, each))
        for each in spec.retained
    )
    targets = (
        amend(target, move=waits[target.cluster]) if target.cluster in waits else target
        for target in (*found.targets.values(), *leaving, *retained)
    )
    last_rollout = plan.binding.status.rollout if spec.rollout else None
    return ExpectedState(
        targets=tuple(sorted(targets, key=lambda target: target.cluster)),
        scheduled=plan.scheduled,
        template=None if plan.hold else inputs.template,
        per_cluster=plan.options.per_cluster_status and not is_divided(spec),
        reports_drift=any(each.handling.drift is DriftMode.REPORT for each in terms.values()),
        rollout=staging.status if staging else last_rollout,
        claim_schedules=plan.claim_schedules,
        job=spec.job,
        aggregates=not plan.claim_schedules
        or any(each.propagated for each in terms.values())
        or any(each.claim.aggregated_status for each in plan.claim_schedules),
    )
