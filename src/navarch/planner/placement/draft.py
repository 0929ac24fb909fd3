"""Drafts a binding: the union of the clusters of a template's policy, its dependents and other claims."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as amend
from datetime import datetime

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.conditions import SCHEDULED, Condition, condition, find_condition
from navarch.api.delivery import Handling
from navarch.api.kinds.bindings import Binding, BindingSpec, Patch, PlacedClaim, TargetCluster
from navarch.dialects.claims import Author, Division
from navarch.dialects.karmada import ClaimMarks, policy_name, with_policy_settings
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import InterpreterError
from navarch.objects.identity import Obj, annotations_of, labels_of
from navarch.planner.model.eligibility import follows_everywhere, ineligibility
from navarch.planner.model.groups import groups_of
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.model.options import (
    CopyOptions,
    claim_handling,
    opts_out,
    read_options,
    replica_field,
    validate_annotations,
    with_opt_out,
)
from navarch.planner.model.results import ClaimSchedule
from navarch.planner.model.sizes import OUTGROWN, undividable, with_size
from navarch.planner.overrides.clusternet import patches_in_force
from navarch.planner.placement import binding_metadata, dependencies
from navarch.planner.placement.access import reserved_holds, without_closed
from navarch.planner.placement.claims import schedule_claim
from navarch.planner.placement.neighbours import followed_workloads, still_followed
from navarch.planner.placement.policy import place
from navarch.planner.placement.priority import missing_class, with_priority
from navarch.planner.scheduling import Schedule

_NAMESPACE_CLAIM = "Namespace"
_NO_POLICY = Hold("NoPolicy", "no policy selects the template any more, so the copy is held as it is")
_OPTED_OUT = Hold("NoPolicy", f"the namespace has the label {marks.SKIP_NAMESPACE}")


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A binding whose clusters are chosen, before its copies are rendered and its removals planned."""

    binding: Binding
    scheduled: Condition | None = None
    schedule: Schedule | None = None
    """Set if a propagation policy is in force and the scheduler ran."""
    hold: Hold | None = None
    """A hold that applies to every cluster."""
    unclaimed: Mapping[str, Hold] = field(default_factory=dict)
    """Clusters that keep a copy which nothing asks for any more, or which has no room to grow."""
    options: CopyOptions = field(default_factory=CopyOptions)
    claim_schedules: tuple[ClaimSchedule, ...] = ()
    """Where each BindingPolicy and Subscription puts the template, in order of name."""
    claim_handling: Mapping[str, Handling] = field(default_factory=dict)
    """How each of them wants its copies treated."""
    pulled_by: Mapping[str, set[Author]] = field(default_factory=dict)
    """For each cluster, the policies that pull the template along as a dependency."""
    patches: tuple[Patch, ...] = ()
    dependent_ids: Mapping[str, str] | None = None
    warnings: tuple[Hold, ...] = ()
    wake_at: datetime | None = None


def make_draft(inputs: Inputs) -> Draft | None:
    """Draft the template's binding. None if it has none and needs none."""
    template, stored = inputs.template, inputs.binding
    if stored and inputs.hold:
        return _held_everywhere(inputs, stored, inputs.hold)
    if template is None or inputs.hold:
        return Draft(binding=replace(stored, spec=_without_clusters(stored.spec))) if stored else None
    if inputs.pruned is not None:
        return amend(_for_pruned(inputs, template, inputs.pruned), hold=inputs.refused)
    binding = _with_claims(inputs, template, binding_metadata.open_binding(inputs, template))
    dependents = () if ineligibility(template, stored) else inputs.dependents
    needs = dependencies.needing(inputs.key, labels_of(template), dependents)
    binding = _with_dependents(inputs, binding, needs)
    if not (stored or ClaimMarks.on(binding) or binding.spec.claims or inputs.claims or needs):
        return None
    try:
        if inputs.refused:
            result = _held_everywhere(inputs, binding, inputs.refused, unscheduled=True)
        else:
            before = binding
            binding, claim_schedules = _with_claim_schedules(inputs, template, binding)
            result = _schedule(inputs, template, binding, [parent for parent, _ in needs], claim_schedules)
            result = _with_patches(inputs, template, result)
            if stored and (hold := undividable(stored.spec, result.binding.spec)):
                result = _held_everywhere(inputs, before, hold, unscheduled=True)
    except NavarchError as error:
        reason = "InterpreterError" if isinstance(error, InterpreterError) else "InvalidAnnotation"
        result = _held_everywhere(inputs, binding, Hold(reason, str(error)), unscheduled=True)
    if result.schedule is None and result.binding.spec.blocked:  # Nothing will move them now.
        result = amend(result, binding=replace(result.binding, spec=replace(result.binding.spec, blocked=())))
    if followed := (followed_workloads if result.schedule else still_followed)(inputs, result.binding):
        needs = [*needs, *followed]
        result = amend(result, binding=_with_dependents(inputs, result.binding, needs))
        if not ClaimMarks.on(result.binding):
            held = {name: _NO_POLICY for _, clusters in followed for name in clusters}
            result = amend(result, unclaimed={**result.unclaimed, **held})
    ids = {parent.metadata.name: parent.spec.resource.uid for parent, _ in needs}
    pulled_by = dependencies.authors(needs, result.binding.spec.required_by)
    unclaimed = reserved_holds(inputs, result.binding, pulled_by) | dict(result.unclaimed)
    return amend(result, dependent_ids=ids, pulled_by=pulled_by, unclaimed=unclaimed)


def _with_dependents(inputs: Inputs, binding: Binding, needs: Iterable[tuple[Binding, set[str]]]) -> Binding:
    members = ((parent, set(filter(inputs.is_member, clusters))) for parent, clusters in needs)
    return replace(binding, spec=replace(binding.spec, required_by=dependencies.required_by(members)))


def _for_pruned(inputs: Inputs, saved: Obj, allowed: frozenset[str]) -> Draft:
    """Draft for a deleted ConfigMap or Secret: it is made again where it is needed, and never updated."""
    binding = binding_metadata.open_binding(inputs, saved)
    binding = replace(
        binding,
        metadata=binding_metadata.with_claim(binding.metadata, ClaimMarks()),
        spec=replace(_without_clusters(binding.spec), placement=None, suspension=None, unscheduled=False),
    )
    needs = dependencies.pinning(inputs.key, inputs.dependents, allowed)
    return Draft(
        binding=_with_dependents(inputs, binding, needs),
        scheduled=condition(
            SCHEDULED, True, "Success", "the template is deleted, and stays where it is used"
        ),
        options=CopyOptions(handling=Handling(create_only=True)),
        patches=tuple(inputs.patches),
    )


def _with_claims(inputs: Inputs, template: Obj, binding: Binding) -> Binding:
    """Record the winning policy. A Lazy one that awaits activation changes nothing in the binding."""
    policy, metadata, spec = inputs.policy_match.policy, binding.metadata, binding.spec
    if policy is None:
        metadata = binding_metadata.with_claim(metadata, ClaimMarks())
        if inputs.policy_match.verdicts:  # A tenant's policy is overruled, so its settings go too.
            spec = replace(spec, conflict_resolution="Abort", preserve_resources_on_deletion=False)
    elif not inputs.policy_match.awaiting_activation:
        metadata = binding_metadata.with_claim(metadata, ClaimMarks.of(policy))
        spec = with_policy_settings(spec, policy)
    if follows_everywhere(template):
        everywhere = tuple(TargetCluster(name=name) for name in sorted(inputs.candidates))
        others = (claim for claim in spec.claims if claim.source != _NAMESPACE_CLAIM)
        spec = replace(spec, claims=(PlacedClaim(source=_NAMESPACE_CLAIM, clusters=everywhere), *others))
    if (groups := groups_of(template, spec.placement)) != spec.workload_affinity_groups:
        spec = replace(spec, workload_affinity_groups=groups)
    spec = with_priority(spec, inputs.priority_classes)
    return replace(binding, metadata=metadata, spec=_members_only(spec, inputs))


def _with_claim_schedules(
    inputs: Inputs, template: Obj, binding: Binding
) -> tuple[Binding, tuple[ClaimSchedule, ...]]:
    spec, claims = binding.spec, sorted(inputs.claims, key=lambda claim: claim.author)
    if not (claims or spec.claims):
        return binding, ()
    divided = any(claim.division is not Division.WHOLE for claim in claims)
    try:
        workload = inputs.interpreter.workload(template)
    except InterpreterError:
        if divided:
            raise
        workload = None  # A whole copy can go without being counted.
    if spec.placement is None:  # Otherwise its propagation policy keeps these.
        by_room = any(claim.division not in (Division.WHOLE, Division.WEIGHTED) for claim in claims)
        spec = with_size(spec, workload, by_room=by_room)
        spec = replace(
            spec,
            replica_requirements=spec.replica_requirements if divided else None,
            previous_components=() if spec.components else spec.previous_components,
            rescheduled_for=spec.reschedule_triggered_at,
        )
    claim_schedules = tuple(schedule_claim(claim, inputs, spec, workload) for claim in claims)
    automatic = (claim for claim in spec.claims if claim.source == _NAMESPACE_CLAIM)
    spec = replace(spec, claims=(*automatic, *(schedule.record for schedule in claim_schedules)))
    return replace(binding, spec=spec), claim_schedules


def _with_patches(inputs: Inputs, template: Obj, draft: Draft) -> Draft:
    spec = draft.binding.spec
    if draft.hold or not (inputs.patches or spec.deferred_patches or draft.claim_schedules):
        return draft
    patches, record = patches_in_force(inputs, spec, template)
    binding = replace(draft.binding, spec=replace(spec, deferred_patches=record))
    return amend(draft, binding=binding, patches=patches)


def _schedule(
    inputs: Inputs,
    template: Obj,
    binding: Binding,
    dependents: list[Binding],
    claim_schedules: tuple[ClaimSchedule, ...],
) -> Draft:
    spec, governed = binding.spec, bool(ClaimMarks.on(binding))
    warnings: tuple[Hold, ...] = ()
    if dependents and not governed and not spec.clusters:
        binding = replace(binding, spec=(spec := dependencies.inherit_settings(spec, dependents)))
        if dependencies.disagree(dependents):
            message = "its dependents' policies differ in conflictResolution or preserveResourcesOnDeletion"
            warnings = (Hold("DependencyPolicyConflict", message),)
    annotations, fault = _policy_annotations(inputs, template)
    if fault and not claim_schedules:
        return _held_everywhere(inputs, binding, fault, unscheduled=True)
    options = read_options(
        template,
        annotations,
        inputs.interpreter,
        overwrite=spec.conflict_resolution == "Overwrite",
        claims=inputs.claims,
    )
    votes = [opts_out(annotations)] if inputs.policy_match.policy else []
    votes += [opts_out(claim.annotations) for claim in inputs.claims]
    votes += [dependent.spec.delete_data for dependent in dependents]
    binding = replace(binding, spec=(spec := with_opt_out(spec, template, votes)))
    result = Draft(
        binding=binding,
        options=options,
        warnings=warnings,
        claim_schedules=claim_schedules,
        claim_handling={
            claim.author.source: claim_handling(template, claim, inputs.interpreter)
            for claim in inputs.claims
        },
        unclaimed=_unclaimed(spec, claim_schedules, governed=governed, follows=follows_everywhere(template)),
        scheduled=_claims_condition(spec, claim_schedules)
        if claim_schedules and not governed
        else _stored_condition(inputs, followed=bool(dependents or spec.claims)),
    )
    if fault:
        claimed = {
            name for schedule in claim_schedules if not schedule.claim.waiting for name in schedule.shares
        }
        holds = {**dict.fromkeys(spec.named_clusters() - claimed, fault), **result.unclaimed}
        return amend(result, unclaimed=holds, scheduled=condition(SCHEDULED, False, *fault))
    if not governed or spec.placement is None:
        return result
    if missing := _missing_overrides(inputs):
        hold = Hold("DependentOverridesMissing", f"waiting for the override policies {', '.join(missing)}")
        return _held_everywhere(inputs, binding, hold, unscheduled=True)
    if spec.suspension and spec.suspension.scheduling:
        return amend(
            result, scheduled=condition(SCHEDULED, False, "SchedulingSuspended", "scheduling is suspended")
        )
    if awaited := missing_class(binding, inputs.priority_classes):
        return amend(result, scheduled=condition(SCHEDULED, False, *awaited))
    # A release's hook has finished on the hub while later waves, and clusters that join them, still wait.
    is_awaited = spec.rollout and spec.rollout.part_of == "Release" and spec.rollout.phase != "Complete"
    if binding_metadata.was_scheduled(binding) and inputs.interpreter.finished(template) and not is_awaited:
        return result  # Work that has ended is not moved.
    workload = inputs.interpreter.workload(template)
    sets_replicas = replica_field(inputs.interpreter) not in options.handling.member_fields
    binding, outcome, wake_at = place(inputs, binding, spec.placement, workload, sets_replicas=sets_replicas)
    scheduled = condition(SCHEDULED, outcome.succeeded, outcome.reason, outcome.message)
    if outcome.is_outgrown:
        result = amend(
            result, unclaimed={target.name: OUTGROWN for target in outcome.clusters} | dict(result.unclaimed)
        )
    return amend(result, binding=binding, schedule=outcome, scheduled=scheduled, wake_at=wake_at)


def _policy_annotations(inputs: Inputs, template: Obj) -> tuple[dict[str, str], Hold | None]:
    """The propagation policy's valid annotations, and the hold that an invalid one causes."""
    if (policy := inputs.policy_match.policy) is None:
        return {}, None
    overruled = annotations_of(template)
    valid, fault = validate_annotations(
        {k: v for k, v in policy.metadata.annotations.items() if k not in overruled}
    )
    return valid, Hold("InvalidAnnotation", f"{policy_name(policy)}: {fault}") if fault else None


def _unclaimed(
    spec: BindingSpec, claim_schedules: Sequence[ClaimSchedule], *, governed: bool, follows: bool
) -> dict[str, Hold]:
    own = {target.name for target in spec.clusters} | spec.evicting_clusters()
    namespace = {t.name for claim in spec.claims if claim.source == _NAMESPACE_CLAIM for t in claim.clusters}
    claimed = {target.name for dependent in spec.required_by for target in dependent.clusters}
    claimed |= (own if governed else set()) | (namespace if follows else set())
    holds = dict.fromkeys(namespace, _OPTED_OUT) | dict.fromkeys(own, _NO_POLICY)
    for schedule in claim_schedules:
        if waiting := schedule.claim.waiting:
            hold = Hold("ClaimWaiting", f"{schedule.record.source}: {waiting}")
            holds |= dict.fromkeys(schedule.shares, hold)
        else:
            claimed.update(schedule.shares)
    return {name: hold for name, hold in holds.items() if name not in claimed}


def _claims_condition(spec: BindingSpec, claim_schedules: Sequence[ClaimSchedule]) -> Condition:
    for schedule in claim_schedules:
        record = schedule.record
        if schedule.claim.waiting:
            return condition(SCHEDULED, False, "ClaimWaiting", f"{record.source}: {schedule.claim.waiting}")
        if record.stranded:
            message = f"{record.source}: every cluster that it selects has a taint that is not tolerated"
            return condition(SCHEDULED, False, "NoClusterFit", message)
        if record.unplaced:
            message = f"{record.source}: not enough free capacity for {record.unplaced} replicas"
            return condition(SCHEDULED, False, "Unschedulable", message)
    if not spec.wanted_clusters():
        sources = ", ".join(schedule.record.source for schedule in claim_schedules)
        return condition(SCHEDULED, False, "NoClusterFit", f"no cluster fits {sources}")
    return condition(SCHEDULED, True, "Success", "the template goes where it is claimed")


def _missing_overrides(inputs: Inputs) -> list[str]:
    policy = inputs.policy_match.policy
    if policy is None or inputs.policy_match.awaiting_activation:
        return []
    return [name for name in policy.spec.dependent_overrides if name not in inputs.existing_overrides]


def _stored_condition(inputs: Inputs, *, followed: bool = False) -> Condition | None:
    stored = inputs.binding
    if followed and not (stored and stored.spec.clusters):
        return condition(SCHEDULED, True, "Success", "the template goes where it is needed")
    return find_condition(stored.status.conditions, "Scheduled") if stored else None


def _held_everywhere(inputs: Inputs, binding: Binding, hold: Hold, *, unscheduled: bool = False) -> Draft:
    scheduled = condition(SCHEDULED, False, *hold) if unscheduled else _stored_condition(inputs)
    binding = without_closed(inputs, replace(binding, spec=_members_only(binding.spec, inputs)))
    return Draft(binding=binding, hold=hold, scheduled=scheduled)


def _without_clusters(spec: BindingSpec) -> BindingSpec:
    spec = replace(spec, blocked=(), ceilings=(), preserved_state=())
    return replace(spec, clusters=(), required_by=(), claims=(), graceful_eviction_tasks=(), kept_shares=())


def _members_only(spec: BindingSpec, inputs: Inputs) -> BindingSpec:
    """Drop the clusters that are leaving the fleet, also from a binding that is held."""
    if all(map(inputs.is_member, spec.named_clusters())):
        return spec

    def staying(targets: tuple[TargetCluster, ...]) -> tuple[TargetCluster, ...]:
        return tuple(target for target in targets if inputs.is_member(target.name))

    return replace(
        spec,
        clusters=staying(spec.clusters),
        required_by=tuple(
            replace(dependent, clusters=staying(dependent.clusters)) for dependent in spec.required_by
        ),
        claims=tuple(replace(placed, clusters=staying(placed.clusters)) for placed in spec.claims),
        graceful_eviction_tasks=tuple(
            task for task in spec.graceful_eviction_tasks if inputs.is_member(task.from_cluster)
        ),
    )
