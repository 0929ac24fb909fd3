"""The whole decision about one template: its binding, and an intent for each cluster that it names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from dataclasses import replace as amend
from datetime import datetime, timedelta

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.bindings import Binding, BindingSpec, CopyStatus, Departure, Dependency
from navarch.api.delivery import Action, DriftMode, Handling, Intent
from navarch.dialects.karmada import ClaimMarks
from navarch.errors import NavarchError
from navarch.kinds.interpreter import RETRY_SECONDS, InterpreterError
from navarch.objects.identity import labels_of
from navarch.plan import records
from navarch.plan.departures import departures
from navarch.plan.dependencies import record_uses
from navarch.plan.drafting import Draft, draft
from navarch.plan.eviction import finish_evictions, is_direct
from navarch.plan.handover import heir_of
from navarch.plan.overlap import Terms, settle, shares
from navarch.plan.rendering import ConversionError, Rendered
from navarch.plan.revisions import Revision
from navarch.plan.scheduling import divides
from navarch.plan.situation import Hold, Situation
from navarch.plan.staging import NoRevisionError, Unstaged, stage
from navarch.plan.status import Outlook, Role, Target, copy_status

_BRAKED = Hold("RemovalHeld", "the deletion brake holds its removal; see `navarch brake`")
_HOLD_REASONS = {
    InterpreterError: "InterpreterError",
    NoRevisionError: "AwaitingWave",
    ConversionError: "ConversionFailed",
}


@dataclass(frozen=True, kw_only=True)
class Decision:
    binding: Binding | None = None
    """As it should be stored. None if there should be none."""
    intents: Mapping[str, Intent] = field(default_factory=dict)
    rendered: Mapping[str, Rendered] = field(default_factory=dict)
    copies: Mapping[str, CopyStatus] = field(default_factory=dict)
    outlook: Outlook = field(default_factory=Outlook)
    verdicts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The scheduler's reasons, for every cluster. Those of other claims are in `outlook.allotments`."""
    terms: Mapping[str, Terms] = field(default_factory=dict)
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
            name: _holding(intent) if name in holds else intent for name, intent in self.intents.items()
        }
        targets = tuple(amend(each, waiting=holds.get(each.cluster)) for each in self.outlook.targets)
        return amend(self, intents=intents, outlook=amend(self.outlook, targets=targets))


def decide(situation: Situation) -> Decision:
    plan = draft(situation)
    if plan is None or _is_spent(situation, plan):
        return Decision()
    terms = settle(plan)
    plan, staging = _stage(situation, plan, terms)
    targets, rendered, copies = _render(situation, plan, terms, staging)
    if staging and staging.advance(targets, copies):
        targets, rendered, copies = _render(situation, plan, terms, staging)
    spec, wake_at = _finish_evictions(situation, plan, copies)
    if not plan.hold:
        spec = replace(spec, rollout=staging.rollout if staging else None)
    if spec.graceful_eviction_tasks != plan.binding.spec.graceful_eviction_tasks:
        targets = {name: targets[name] for name in shares(spec)}
    rendered = {name: copy for name, copy in rendered.items() if name in targets}
    spec = replace(spec, leaving=departures(situation, spec, targets))
    if situation.template is None and not situation.hold and not spec.leaving:
        return Decision()
    spec = _record_uses(spec, targets, rendered, copies)

    intents = {
        name: _intent(situation, spec, targets[name], terms[name].handling, rendered.get(name), copies[name])
        for name in targets
    }
    for departure in spec.leaving:
        intents[departure.name] = _parting(situation, spec, departure)
        hold = _BRAKED if departure.brake == "Held" else None
        targets[departure.name] = Target(cluster=departure.name, role=Role.LEAVING, hold=hold)
    holds = (plan.hold, *(target.hold for target in targets.values()))
    if any(hold and hold.reason in ("InterpreterError", "ConversionFailed") for hold in holds):
        wake_at = situation.now + timedelta(seconds=RETRY_SECONDS)
    metadata = records.without_orders(plan.binding.metadata)
    if plan.dependent_ids is not None:
        metadata = records.with_relations(metadata, spec, plan.dependent_ids)
    alarms = (
        plan.wake_at,
        wake_at,
        staging.wake_at if staging else None,
        *(each.wake_at for each in plan.allotments),
    )
    return Decision(
        binding=replace(plan.binding, metadata=metadata, spec=spec),
        intents=intents,
        rendered=rendered,
        copies=copies,
        outlook=Outlook(
            targets=tuple(targets[name] for name in sorted(targets)),
            scheduled=plan.scheduled,
            template=None if plan.hold else situation.template,
            per_cluster=plan.options.per_cluster_status and not _is_divided(spec),
            reports_drift=any(each.handling.drift is DriftMode.REPORT for each in terms.values()),
            rollout=staging.status if staging else plan.binding.status.rollout if spec.rollout else None,
            allotments=plan.allotments,
            aggregates=not plan.allotments
            or any(each.propagated for each in terms.values())
            or any(each.claim.aggregated_status for each in plan.allotments),
        ),
        warnings=plan.warnings + _new_evictions(situation, spec),
        verdicts=plan.schedule.verdicts if plan.schedule else {},
        terms=terms,
        revisions=staging.to_store if staging else {},
        wake_at=min(filter(None, alarms), default=None),
    )


def _is_divided(spec: BindingSpec) -> bool:
    shared = any(target.replicas is not None for claim in spec.claims for target in claim.clusters)
    return shared or (spec.placement is not None and divides(spec.placement))


def _is_spent(situation: Situation, plan: Draft) -> bool:
    """Whether the binding has nothing left to record. One that is being deleted makes way for a new one."""
    stored, spec, template = situation.binding, plan.binding.spec, situation.template
    if stored is None or template is None or stored.spec.named_clusters():
        return False
    wanted = spec.placement or spec.claims or spec.required_by or ClaimMarks.on(plan.binding)
    return bool(stored.metadata.deletion_timestamp) or not (
        wanted or marks.RETURN_LABELS & labels_of(template).keys()
    )


def _stage(situation: Situation, plan: Draft, terms: Mapping[str, Terms]) -> tuple[Draft, Unstaged | None]:
    if situation.template is None or plan.hold:
        return plan, None
    try:
        return plan, stage(situation, situation.template, plan, terms)
    except InterpreterError as error:
        return amend(plan, hold=Hold("InterpreterError", str(error))), None


def _render(
    situation: Situation, plan: Draft, terms: Mapping[str, Terms], staging: Unstaged | None
) -> tuple[dict[str, Target], dict[str, Rendered], dict[str, CopyStatus]]:
    spec, stored = plan.binding.spec, situation.stored_copies()
    wanted, targets, rendered = spec.wanted_clusters(), {}, {}
    for name, agreed in terms.items():
        hold, digest, heir = (
            _hold(plan, name, agreed, _has_copy(situation, name)),
            "",
            heir_of(situation, name),
        )
        if isinstance(heir, Hold):
            hold, heir = heir, ""
        if staging and name not in plan.unclaimed and not heir:
            try:
                copy = staging.render(name)
                _check_reach(situation, plan.binding, copy.uses)
                rendered[name], digest = copy, copy.digest
            except NavarchError as error:
                hold = Hold(_HOLD_REASONS.get(type(error), "RenderFailed"), str(error))
        targets[name] = Target(
            cluster=name,
            role=Role.PLACED if name in wanted else Role.EVICTING,
            digest=digest,
            hold=None if heir else hold,
            replicas=agreed.share.replicas if agreed.share else spec.replicas,
            disagreement=agreed.disagreement,
            heir=heir,
            lag=staging.lag(name) if staging else "",
        )
    copies = {name: _status(situation, target, stored.get(name)) for name, target in targets.items()}
    return targets, rendered, copies


def _has_copy(situation: Situation, cluster: str) -> bool:
    return cluster in situation.reports and bool(situation.reports[cluster].digest)


def _hold(plan: Draft, cluster: str, terms: Terms, has_copy: bool) -> Hold | None:
    spec = plan.binding.spec
    if hold := plan.hold or plan.unclaimed.get(cluster):
        return hold
    if terms.claimed and not terms.propagated:
        return None
    if spec.suspension and spec.suspension.covers(cluster) and ClaimMarks.on(plan.binding):
        return Hold("SuspendDispatching", "dispatching is suspended")
    if has_copy and not _is_divided(spec):
        return None  # It takes over nothing from a copy that is being purged.
    if purging := [task.from_cluster for task in spec.graceful_eviction_tasks if is_direct(task)]:
        return Hold("Purging", f"waiting for the old copy to leave {', '.join(purging)}")
    return None


def _check_reach(situation: Situation, binding: Binding, uses: Iterable[Dependency]) -> None:
    if marks.POLICY_ID in binding.metadata.labels:
        for dependency in uses:
            if dependency.namespace != situation.key.namespace:
                raise NavarchError(
                    f"it depends on {dependency.scope}, outside the namespace of its PropagationPolicy"
                )


def _status(situation: Situation, target: Target, stored: CopyStatus | None) -> CopyStatus:
    ready = situation.candidates[target.cluster].cluster.ready
    return copy_status(target, situation.reports.get(target.cluster), stored, ready=ready, now=situation.now)


def _finish_evictions(
    situation: Situation, plan: Draft, copies: Mapping[str, CopyStatus]
) -> tuple[BindingSpec, datetime | None]:
    spec = plan.binding.spec
    if plan.schedule is None or not spec.graceful_eviction_tasks:
        return spec, None
    # A replacement's health must be first-hand, not remembered from before a restart.
    reported = {name: copy for name, copy in copies.items() if name in situation.reports}
    tasks, wake_at = finish_evictions(
        spec.graceful_eviction_tasks, plan.schedule, reported, cut_off=situation.cut_off, now=situation.now
    )
    return replace(spec, graceful_eviction_tasks=tasks), wake_at


def _new_evictions(situation: Situation, spec: BindingSpec) -> tuple[Hold, ...]:
    known = situation.binding.spec.graceful_eviction_tasks if situation.binding else ()
    started = (task for task in spec.graceful_eviction_tasks if task not in known)
    return tuple(
        Hold("EvictWorkloadFromCluster", f"leaving {task.from_cluster}: {task.message}") for task in started
    )


def _record_uses(
    spec: BindingSpec,
    targets: Mapping[str, Target],
    rendered: Mapping[str, Rendered],
    copies: Mapping[str, CopyStatus],
) -> BindingSpec:
    uses = {name: copy.uses for name, copy in rendered.items() if not targets[name].hold}
    settled = {name for name in uses if copies[name].applied and copies[name].health == "Healthy"}
    return replace(spec, dependencies=record_uses(spec.dependencies, uses, spec.named_clusters() - settled))


def _intent(
    situation: Situation,
    spec: BindingSpec,
    target: Target,
    handling: Handling,
    copy: Rendered | None,
    state: CopyStatus,
) -> Intent:
    key, api_version = situation.key, spec.resource.api_version
    if target.heir:
        return Intent(key=key, action=Action.RELEASE, api_version=api_version, heir=target.heir)
    if copy is None or target.hold:
        return _holding(Intent(key=key, action=Action.HOLD, api_version=api_version, handling=handling))
    ended = state.finished or (
        situation.template is not None and situation.interpreter.finished(situation.template)
    )
    return Intent(
        key=situation.key,
        action=Action.APPLY,
        manifest=copy.manifest,
        api_version=copy.api_version,
        digest=copy.digest,
        handling=replace(handling, create=False) if ended else handling,
    )


def _parting(situation: Situation, spec: BindingSpec, departure: Departure) -> Intent:
    """A copy that is meant for another hub is not removed, even if that hub's id is mistyped."""
    heir = heir_of(situation, departure.name)
    intent = Intent(
        key=situation.key,
        action=Action.RELEASE if departure.release or heir else Action.REMOVE,
        api_version=spec.resource.api_version,
        heir=heir if isinstance(heir, str) else "",
    )
    return _holding(intent) if departure.brake else intent


def _holding(intent: Intent) -> Intent:
    handling = Handling(whole_status=intent.handling.whole_status)
    return Intent(key=intent.key, action=Action.HOLD, api_version=intent.api_version, handling=handling)
