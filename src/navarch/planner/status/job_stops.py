"""Records when a stopping copy of a Job has no pod left."""

from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingSpec, JobPart
from navarch.interpreters.status import count
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import Targets


def record_stops(inputs: Inputs, spec: BindingSpec, found: Targets) -> BindingSpec:
    if spec.job is None:
        return spec

    def with_stop(part: JobPart) -> JobPart:
        report, copy = inputs.reports.get(part.name), found.copies.get(part.name)
        if part.phase != "Stopping" or report is None or copy is None:
            return part
        is_idle = not report.digest or (copy.applied and not count(report.status, "active"))
        return replace(part, stopped_at=(part.stopped_at or inputs.now) if is_idle else None)

    return replace(spec, job=replace(spec.job, parts=tuple(map(with_stop, spec.job.parts))))
