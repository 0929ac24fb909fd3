"""Describes the rules that shape one cluster's copy, for `plan` and `explain`."""

from collections.abc import Iterator, Sequence

from navarch.api.kinds.bindings import JobDivision, JobPart
from navarch.api.kinds.placement import Toleration
from navarch.planner.model.inputs import Inputs
from navarch.planner.placement.draft import Draft
from navarch.planner.scheduling import divides
from navarch.planner.scheduling.filters import describe_limit, limiting_taint


def notes_on(inputs: Inputs, draft: Draft, cluster: str) -> tuple[str, ...]:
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
