"""Reads a FederatedHPA's latest decision, and a CronFederatedHPA's next tick."""

from msgspec import Struct

from navarch.api.autoscaling.cron import SCHEDULES_READY, CronFederatedHPA
from navarch.api.autoscaling.federated_hpa import SCALING_LIMITED, FederatedHPA
from navarch.api.conditions import find_condition
from navarch.api.model import load
from navarch.api.problems import PolicyProblem
from navarch.objects.identity import Obj
from navarch.planner.autoscaling.decision import SCALING_DISABLED
from navarch.planner.autoscaling.wording import describe_target, describe_value, metric_title
from navarch.views.policies import problems_of


class MetricUse(Struct, frozen=True, kw_only=True):
    """One metric's value and target, as quantities or percentages."""

    metric: str
    current: str | None
    """None if it has not been read."""
    target: str

    def __str__(self) -> str:
        return f"{self.metric} {self.current or '?'}/{self.target}"


class AutoscalerRow(Struct, frozen=True, kw_only=True, rename="camel"):
    """A FederatedHPA in `navarch status`. The fields are its `-o json` output."""

    namespace: str
    name: str
    target: str
    """Kind/name."""
    min_replicas: int
    max_replicas: int
    replicas: int | None
    """The count that was decided on, if any."""
    metrics: list[MetricUse]
    note: str
    """What keeps the count from following the metrics, if that is no fault."""
    problems: list[PolicyProblem]


class ScheduleRow(Struct, frozen=True, kw_only=True):
    """A CronFederatedHPA in `navarch status`. The fields are its `-o json` output."""

    namespace: str
    name: str
    target: str
    """Kind/name."""
    next: str
    """What its next tick does, and when. Empty if something stands in the way."""
    problems: list[PolicyProblem]


def schedule_row(obj: Obj) -> ScheduleRow:
    cron = load(CronFederatedHPA, obj)
    ready = find_condition(cron.status.conditions, SCHEDULES_READY)
    if ready is None or cron.status.observed_generation != cron.metadata.generation:
        upcoming = "the hub has yet to read it as it is now"
    else:
        upcoming = ready.message if ready.status == "True" else ""
    return ScheduleRow(
        namespace=cron.metadata.namespace,
        name=cron.metadata.name,
        target=f"{cron.target.kind}/{cron.target.name}",
        next=upcoming,
        problems=problems_of(obj),
    )


def autoscaler_row(obj: Obj) -> AutoscalerRow:
    autoscaler = load(FederatedHPA, obj)
    spec, status = autoscaler.spec, autoscaler.status
    is_current = status.observed_generation == autoscaler.metadata.generation
    values = dict(enumerate(metric.current for metric in status.current_metrics if is_current))
    return AutoscalerRow(
        namespace=autoscaler.metadata.namespace,
        name=autoscaler.metadata.name,
        target=f"{spec.scale_target_ref.kind}/{spec.scale_target_ref.name}",
        min_replicas=spec.min_replicas,
        max_replicas=spec.max_replicas,
        replicas=status.desired_replicas,
        metrics=[
            MetricUse(
                metric=metric_title(metric),
                current=describe_value(value) if (value := values.get(index)) else None,
                target=describe_target(metric),
            )
            for index, metric in enumerate(spec.effective_metrics)
        ],
        note=_note(autoscaler) if is_current else "the hub has yet to run it as it is now",
        problems=problems_of(obj),
    )


def _note(autoscaler: FederatedHPA) -> str:
    conditions = autoscaler.status.conditions
    limited = find_condition(conditions, SCALING_LIMITED)
    if limited and limited.status == "True":
        return limited.message
    return next((found.message for found in conditions if found.reason == SCALING_DISABLED), "")
