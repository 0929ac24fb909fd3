"""Sums up what was found of a release's objects as the report on one copy. Pure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from navarch.api.delivery import Report
from navarch.api.kinds.copies import Cause
from navarch.interpreters.causes.diagnosis import MAX_CAUSES
from navarch.interpreters.causes.symptoms import make_cause
from navarch.member.helm.history import Phase, StoredRevision
from navarch.planner.model.workloads import is_serving

_MAX_DRIFTED_FIELDS = 20


@dataclass(frozen=True)
class Finding:
    """The state of one object of a release."""

    report: Report
    drift: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    runs_pods: bool = False
    is_hook: bool = False
    created_at: str = ""
    """Its creationTimestamp. Empty if it does not exist."""
    is_watched: bool = True
    """A watch will show when this is out of date."""

    @property
    def is_failing(self) -> bool:
        report = self.report
        return not report.progressing and (bool(report.causes) or report.health == "Unhealthy")


def summarise(
    base: Report,
    revision: StoredRevision,
    findings: Sequence[Finding],
    mask: Callable[[str], str],
    *,
    waits: bool = True,
) -> Report:
    """A release is healthy if its latest revision is deployed and each of its objects is healthy.

    While it is pending, only what Helm waits for can fail it: a hook, or else the objects if it `waits`.
    """
    objects = [finding for finding in findings if not finding.is_hook]
    hooks = [f for f in findings if f.is_hook and (f.is_failing or not f.report.finished)]
    awaited = (hooks or (objects if waits else [])) if revision.phase.is_pending else findings
    failing = [finding for finding in awaited if finding.is_failing]
    waiting = [finding for finding in findings if finding.report.progressing]
    causes = list(_causes(failing or waiting, mask))
    is_busy = revision.phase.is_pending or revision.phase is Phase.UNINSTALLING
    if revision.phase is not Phase.DEPLOYED and not is_busy:
        failed = Cause(reason="ReleaseFailed", message=f"revision {revision.number} is {revision.phase}")
        causes, is_failing = [failed, *_causes(failing, mask)], True
    else:
        is_failing = bool(failing)
    healths = {finding.report.health for finding in objects}
    is_unhealthy = "Unhealthy" in healths or revision.phase is not Phase.DEPLOYED
    workloads = [finding.report for finding in objects if finding.runs_pods]
    status = {
        "phase": revision.phase.value,
        "revision": revision.number,
        "objects": len(objects),
        "workloads": len(workloads),
        "ready": sum(bool(is_serving(replace(report, digest="any"))) for report in workloads),
    }
    errors = (f"{f.report.key}: {f.report.status_error}" for f in objects if f.report.status_error)
    drift = [f"{finding.report.key}: {path}" for finding in objects for path in finding.drift]
    dropped = tuple(f"{finding.report.key}: {path}" for finding in objects for path in finding.dropped)
    return replace(
        base,
        status=(base.status or {}) | status,
        status_error=mask(next(errors, "")),
        health="Unhealthy" if is_unhealthy else "Unknown" if "Unknown" in healths else "Healthy",
        progressing=is_unhealthy and not is_failing,
        causes=tuple(causes[:MAX_CAUSES]),
        drift=(*base.drift, *drift)[:_MAX_DRIFTED_FIELDS],
        dropped=dropped[:_MAX_DRIFTED_FIELDS],
    )


def is_made_since(findings: Sequence[Finding], timestamp: str) -> bool:
    """Whether no object of the release was there before that time, and so none was adopted."""
    return all(finding.created_at >= timestamp for finding in findings if finding.created_at)


def describe_failures(report: Report) -> str:
    """Why hooks or objects fail, for the message of a copy that is not applied and so shows no health."""
    causes = () if report.progressing else report.causes
    return "; ".join(
        f"{cause.reason}: {cause.message}" for cause in causes if cause.reason != "ReleaseFailed"
    )


def _causes(findings: Iterable[Finding], mask: Callable[[str], str]) -> Iterator[Cause]:
    for finding in findings:
        report = finding.report
        for cause in report.causes or [Cause(reason="Progressing" if report.progressing else "Unhealthy")]:
            message = f"{report.key}: {mask(cause.message)}" if cause.message else str(report.key)
            yield replace(make_cause(cause.reason, message), pods=cause.pods)
