"""Renders each cluster's copy or finds why it is held, and compares it with the cluster's report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from navarch.api import marks
from navarch.api.kinds.bindings import Binding, Dependency, JobDivision, JobPart
from navarch.api.kinds.placement import Toleration
from navarch.dialects.karmada import ClaimMarks
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import InterpreterError
from navarch.objects.work import spend
from navarch.planner.model.inputs import Hold, Inputs, new_hub_for
from navarch.planner.model.results import Role, Target, Targets
from navarch.planner.overrides.variants import RENDERING
from navarch.planner.placement.draft import Draft
from navarch.planner.placement.order import arrival_wait, fault_on
from navarch.planner.placement.overlap import CopySettings, is_divided
from navarch.planner.removal.drops import drop_hold
from navarch.planner.removal.moves import purging_clusters
from navarch.planner.render import ConversionError
from navarch.planner.rollout.staging import NoRevisionError, Staging
from navarch.planner.scheduling import divides
from navarch.planner.scheduling.filters import describe_limit, limiting_taint
from navarch.planner.status.binding import copy_status
from navarch.planner.status.scheduling import scheduling_notes

_UNITS_PER_CLUSTER = 20
_SUSPENDED = Hold("SuspendDispatching", "dispatching is suspended")
_HOLD_REASONS = {
    InterpreterError: "InterpreterError",
    NoRevisionError: "AwaitingWave",
    ConversionError: "ConversionFailed",
}


def render_targets(
    inputs: Inputs, draft: Draft, settings: Mapping[str, CopySettings], staging: Staging | None
) -> Targets:
    spec, stored, result = draft.binding.spec, inputs.stored_copies(), Targets({}, {}, {})
    spend(_UNITS_PER_CLUSTER * len(settings), RENDERING)
    wanted, purging = spec.wanted_clusters(), sorted(purging_clusters(inputs, spec))
    divided = is_divided(spec)
    for name, merged in settings.items():
        report, new_hub_id = inputs.reports.get(name), new_hub_for(inputs, name)
        hold = _hold(draft, name, merged, purging, takes_over=divided or not (report and report.digest))
        if isinstance(new_hub_id, Hold):
            hold, new_hub_id = new_hub_id, ""
        staged, waiting = staging.treatment(name) if staging and not new_hub_id else None, None
        if staged and staged.withheld:
            hold = hold if hold == _SUSPENDED else None
        elif staging and name not in draft.unclaimed and not new_hub_id:
            try:
                copy = staging.render(name)
                _check_namespace(inputs, draft.binding, copy.uses)
                result.rendered[name], waiting = copy, staging.awaited(name, copy)
                hold = hold or drop_hold(inputs, name, copy.digest)
            except NavarchError as error:
                hold = Hold(_HOLD_REASONS.get(type(error), "RenderFailed"), str(error))
        if not (new_hub_id or (staged and staged.withheld)):
            waiting = arrival_wait(inputs, name, stored.get(name)) or waiting
        fault = fault_on(inputs.order, name) if name in wanted and not new_hub_id else None
        target = result.targets[name] = Target(
            cluster=name,
            role=Role.PLACED if name in wanted else Role.EVICTING,
            digest=result.rendered[name].digest if name in result.rendered else "",
            hold=None if new_hub_id else hold,
            waiting=waiting,
            order_fault=fault,
            staged=staged,
            replicas=merged.share.replicas if merged.share else spec.replicas,
            disagreement=merged.disagreement,
            new_hub_id=new_hub_id,
            lag=staging.lag(name) if staging else "",
            autoscaled=name in inputs.autoscalers,
            notes=_notes_on(inputs, draft, name)
            + (staging.notes() if staging else ())
            + ((fault.message,) if fault and not waiting else ()),
        )
        ready = inputs.candidates[name].cluster.ready
        result.copies[name] = copy_status(target, report, stored.get(name), ready=ready, now=inputs.now)
    return result


def _hold(
    draft: Draft, cluster: str, settings: CopySettings, purging: Sequence[str], *, takes_over: bool
) -> Hold | None:
    spec = draft.binding.spec
    if hold := draft.hold or draft.unclaimed.get(cluster):
        return hold
    if settings.claimed and not settings.propagated:
        return None
    if spec.suspension and spec.suspension.covers(cluster) and ClaimMarks.on(draft.binding):
        return _SUSPENDED
    if purging and takes_over:  # A whole copy that exists takes nothing from one that is being purged.
        return Hold("Purging", f"waiting for the old copy to leave {', '.join(purging)}")
    return None


def _check_namespace(inputs: Inputs, binding: Binding, uses: Iterable[Dependency]) -> None:
    if marks.POLICY_ID in binding.metadata.labels:
        for dependency in uses:
            if dependency.namespace != inputs.key.namespace:
                raise NavarchError(
                    f"it depends on {dependency.scope}, outside the namespace of its PropagationPolicy"
                )


def _notes_on(inputs: Inputs, draft: Draft, cluster: str) -> tuple[str, ...]:
    """The rules that shape one cluster's copy, for `plan` and `explain`."""
    candidate, notes = inputs.candidates[cluster], []
    if autoscaler := inputs.autoscalers.get(cluster):
        notes.append(f"{autoscaler} scales it there, so the hub sets its replicas only at creation")
    if candidate.cluster.spec.taints:
        taints = (
            limiting_taint(candidate, tolerations) for tolerations in _dividing_tolerations(draft, cluster)
        )
        notes += dict.fromkeys(describe_limit(taint) for taint in taints if taint)
    if (job := draft.binding.spec.job) and (part := job.part_of(cluster)):
        notes.append(_describe_part(job, part))
    spec = draft.binding.spec
    if spec.blocked or spec.ceilings or spec.preserved_state:
        notes += scheduling_notes(spec, cluster)
    return tuple(notes)


def _describe_part(job: JobDivision, part: JobPart) -> str:
    if part.phase == "Stopping":
        return "its pods are being stopped, so that no completion is done twice when the rest move"
    if job.indexed:
        return "an Indexed Job is never divided, since each copy would count its indexes from zero"
    earlier = f", and earlier copies did {job.succeeded}" if job.succeeded else ""
    return f"it does {part.completions} of the Job's {job.completions} completions{earlier}"


def _dividing_tolerations(draft: Draft, cluster: str) -> Iterator[Sequence[Toleration]]:
    """The tolerations of each policy that gives the cluster a divided share."""
    spec = draft.binding.spec
    has_share = any(target.name == cluster and target.replicas is not None for target in spec.clusters)
    if has_share and spec.placement and divides(spec.placement):
        yield spec.placement.cluster_tolerations
    for claim_schedule in draft.claim_schedules:
        if claim_schedule.shares.get(cluster) is not None:
            yield claim_schedule.claim.tolerations or ()
