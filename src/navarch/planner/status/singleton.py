"""Returns members' status to a template, as BindingPolicies ask, and gives the labels that go with it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from navarch.api import marks
from navarch.api.delivery import Report
from navarch.dialects.kubestellar.merging import merge_statuses
from navarch.objects.identity import CRD, NAMESPACE, Key, Obj
from navarch.planner.model.results import ClaimSchedule, ExpectedState

_OBSERVED = "observedGeneration"


@dataclass(frozen=True, kw_only=True)
class StatusRequest:
    """The status that all the claims on one template ask for together."""

    qualified: tuple[str, ...]
    """The clusters selected by a clause that wants status."""
    single: bool
    merged: bool

    @property
    def sources(self) -> tuple[str, ...]:
        """The clusters whose status is returned."""
        return self.qualified if self.merged or len(self.qualified) == 1 else ()

    @property
    def labels(self) -> dict[str, str]:
        labels = {marks.EXECUTING_COUNT: str(len(self.qualified))} if self.single else {}
        if self.sources:
            labels[marks.SINGLE_STATUS if len(self.sources) == 1 else marks.MERGED_STATUS] = "true"
        return labels


def status_request(key: Key, claim_schedules: Iterable[ClaimSchedule]) -> StatusRequest | None:
    asking = [schedule for schedule in claim_schedules if schedule.claim.returns_status]
    if not asking or key.group_kind in (NAMESPACE, CRD):
        return None
    return StatusRequest(
        qualified=tuple(sorted({cluster for schedule in asking for cluster in schedule.shares})),
        single=any(schedule.claim.single_status for schedule in asking),
        merged=any(schedule.claim.merged_status for schedule in asking),
    )


def returned_status(
    template: Obj,
    request: StatusRequest,
    expected: ExpectedState,
    reports: Mapping[str, Report],
    generation: int,
) -> Obj | None:
    """The status for a template of this generation. None while a cluster has yet to report."""
    if not all(cluster in reports and not reports[cluster].status_error for cluster in request.sources):
        return None
    digests = {target.cluster: "" if target.lag else target.digest for target in expected.targets}
    statuses = [
        _translated(reports[cluster], digests[cluster], template.get("status") or {}, generation)
        for cluster in request.sources
    ]
    return statuses[0] if len(statuses) == 1 else merge_statuses(Key.of(template).group_kind, statuses)


def _translated(report: Report, digest: str, before: Obj, generation: int) -> Obj:
    """A copy's status in the hub's generations. The template's is observed once its copy's is."""
    applied = bool(digest) and report.digest == digest and not report.error

    def translate(part: Obj, earlier: Obj) -> Obj:
        if not isinstance(part.get(_OBSERVED), int):
            return part
        seen = applied and part[_OBSERVED] >= report.generation
        return part | {_OBSERVED: generation if seen else earlier.get(_OBSERVED, 0)}

    status = translate(report.status or {}, before)
    if conditions := _conditions(status):
        earlier = {str(entry.get("type")): entry for entry in _conditions(before)}
        translated = [translate(entry, earlier.get(str(entry.get("type")), {})) for entry in conditions]
        return status | {"conditions": translated}
    return status


def _conditions(status: Obj) -> list[Obj]:
    found = status.get("conditions")
    return found if isinstance(found, list) and all(isinstance(entry, dict) for entry in found) else []
