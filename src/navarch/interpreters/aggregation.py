"""Aggregates the reports of a template's copies: which have caught up, and what they add up to."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct

from navarch.api.conditions import clip
from navarch.api.helm import RELEASE_NAME
from navarch.api.kinds.copies import CopyStatus
from navarch.interpreters.status import conditions_of, count, is_behind, status_of, whole_number
from navarch.objects.clock import format_time
from navarch.objects.identity import Obj, annotations_of, labels_of
from navarch.objects.text import name_some

_TOOL_MARKS = frozenset(
    {
        RELEASE_NAME,
        "helm.toolkit.fluxcd.io/name",
        "kustomize.toolkit.fluxcd.io/name",
        "argocd.argoproj.io/tracking-id",
        "argocd.argoproj.io/instance",
    }
)


class ReportedCopy(Struct, frozen=True):
    """One cluster's report of its copy."""

    cluster: str
    status: Obj
    """The copy's status. Empty if the cluster is unreachable."""
    stale: bool
    current: bool
    """The copy is as currently rendered, and its controller has observed that."""
    done: bool
    """The copy is current and healthy."""
    was_done: bool
    """The copy is done, or had caught up at the cluster's last report."""

    @classmethod
    def of(cls, copy: CopyStatus, tracks_generation: bool) -> "ReportedCopy":
        caught_up = copy.applied and _has_observed(copy, tracks_generation)
        if copy.stale:  # Its health is unknown by now.
            return cls(copy.cluster_name, {}, stale=True, current=False, done=False, was_done=caught_up)
        was_done = caught_up and copy.health == "Healthy"
        return cls(copy.cluster_name, copy.status or {}, False, caught_up, was_done, was_done)

    def condition(self, type_: str) -> Obj | None:
        """A condition, if it describes the copy as it is rendered now."""
        found = conditions_of(self.status).get(type_) if self.current else None
        return None if found is None or is_behind(found, count(self.status, "generation")) else found


def _has_observed(copy: CopyStatus, tracks_generation: bool) -> bool:
    if copy.status is None:
        return False
    if whole_number(copy.status.get("observedGeneration")) is None:
        return not tracks_generation
    if "generation" not in copy.status:  # A script made this report, and left the comparison to health.
        return copy.health != "Unhealthy"
    return not is_behind(copy.status, count(copy.status, "generation"))


class CopySet:
    """A template and the reports of all its copies, from which its status is built."""

    def __init__(
        self, template: Obj, copies: Sequence[CopyStatus], now: datetime, *, tracks_generation: bool
    ) -> None:
        """With `tracks_generation`, a copy that has no observedGeneration has not been observed yet."""
        self.template = template
        self.old = status_of(template)
        self.generation = count(template, "metadata", "generation")
        self.now = format_time(now)
        reports = (ReportedCopy.of(copy, tracks_generation) for copy in copies)
        self.reports = sorted(reports, key=lambda report: report.cluster)
        self.current = bool(copies) and all(report.current for report in self.reports)
        self.done = bool(copies) and all(report.done for report in self.reports)

    @property
    def observed_generation(self) -> int:
        if self.current:
            return self.generation
        old = self.old.get("observedGeneration")
        # Some kinds start at -1.
        return old if isinstance(old, int) else count(self.old, "observedGeneration")

    def ranked(self, progress: Sequence[str] = ()) -> list[Obj]:
        """The statuses of the reachable clusters, the least advanced first."""

        def advance(report: ReportedCopy) -> tuple[int, ...]:
            return report.done, report.current, *(count(report.status, field) for field in progress)

        # Of equals the last by name comes first, as when a script lets each item overwrite the one before.
        reachable = [report for report in reversed(self.reports) if not report.stale]
        return [report.status for report in sorted(reachable, key=advance)]

    def waiting(self) -> str:
        """A condition's message that names the clusters that are not done."""
        if not self.reports:
            return "No cluster is chosen"
        behind = [report for report in self.reports if not report.done]
        return f"Waiting for {name_clusters(behind or self.reports)}"

    def dated(self, conditions: Iterable[Obj]) -> list[Obj]:
        """Set lastTransitionTime. An unchanged status keeps its time, so that it causes no write."""
        old = conditions_of(self.old)

        def since(fresh: Obj) -> str:
            before = old.get(fresh["type"], {})
            kept = before.get("lastTransitionTime") if before.get("status") == fresh.get("status") else None
            return kept or self.now

        return [fresh | {"lastTransitionTime": since(fresh)} for fresh in conditions]


def is_managed_by_tool(template: Obj) -> bool:
    """Whether Helm, Flux or Argo CD manages the template. They compare its counts with `spec.replicas`."""
    labels = labels_of(template)
    is_marked = not (_TOOL_MARKS.isdisjoint(labels) and _TOOL_MARKS.isdisjoint(annotations_of(template)))
    return is_marked or labels.get("app.kubernetes.io/managed-by") == "Helm"


def name_clusters(reports: Sequence[ReportedCopy]) -> str:
    return name_some([report.cluster + (" (unreachable)" if report.stale else "") for report in reports])


def carry(statuses: Sequence[Obj], fields: Iterable[str]) -> Obj:
    """Take each field from the first status that has it."""
    carried: Obj = {}
    for field in fields:
        values = (status[field] for status in statuses if status.get(field) not in (None, ""))
        if (value := next(values, None)) is not None:
            carried[field] = value
    return carried


_ABNORMAL_TRUE = frozenset({"Reconciling", "Stalled", "Degraded", "Failed", "ScalingLimited", "Conflict"})
"""Conditions that are True for the template if they are on any copy. Others must be True on all."""


def make_condition(type_: str, status: str, reason: str, message: str) -> Obj:
    return {"type": type_, "status": status, "reason": reason, "message": message}


def not_yet_ready(copies: CopySet) -> Obj:
    return make_condition("Ready", "Unknown", "Progressing", copies.waiting())


def merge_conditions(copies: CopySet, types: Iterable[str]) -> list[Obj]:
    return copies.dated(merged for type_ in types if (merged := _merge(copies, type_)))


def _merge(copies: CopySet, type_: str) -> Obj | None:
    reported = [(report, found) for report in copies.reports if (found := report.condition(type_))]
    usual = "False" if type_ in _ABNORMAL_TRUE else "True"
    if abnormal := [(report, found) for report, found in reported if found.get("status") != usual]:
        report, worst = min(abnormal, key=lambda pair: pair[1].get("status") == "Unknown")
        message = f"{report.cluster}: {worst['message']}" if worst.get("message") else report.cluster
        return _with_template_generation(copies, worst) | {"message": clip(message)}
    if reported and len(reported) == len(copies.reports):
        return _with_template_generation(copies, reported[0][1])
    return not_yet_ready(copies) if type_ == "Ready" else None


def _with_template_generation(copies: CopySet, condition: Obj) -> Obj:
    if "observedGeneration" in condition:
        return condition | {"observedGeneration": copies.generation}
    return condition
