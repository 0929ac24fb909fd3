"""Makes a FederatedHPA's status from a decision, and says whether it is worth a write."""

from datetime import datetime, timedelta
from fractions import Fraction

from navarch.api.autoscaling.federated_hpa import (
    ABLE_TO_SCALE,
    Calculation,
    FederatedHPA,
    FederatedHPAStatus,
    ScaleEvent,
)
from navarch.api.autoscaling.metrics import MetricSpec, MetricStatus, MetricValue, SourceStatus
from navarch.api.conditions import clip, set_transition_times
from navarch.objects.quantities import thousandths
from navarch.planner.autoscaling.decision import ScalingDecision

_MIN_REFRESH_INTERVAL = timedelta(minutes=1)
_NOTABLE_CHANGE = Fraction(1, 10)


def status_after(
    autoscaler: FederatedHPA,
    decision: ScalingDecision,
    now: datetime,
    *,
    scaled_at: datetime | None,
    events: tuple[ScaleEvent, ...],
) -> FederatedHPAStatus | None:
    """The status to write, if any.

    A new count or state is written at once. Metrics that moved by a tenth, and new messages, are written
    at most once a minute, and smaller changes never.
    """
    old, metrics = autoscaler.status, autoscaler.spec.effective_metrics
    new = FederatedHPAStatus(
        observed_generation=autoscaler.metadata.generation,
        current_replicas=decision.current,
        desired_replicas=decision.desired,
        last_scale_time=scaled_at,
        current_metrics=tuple(map(_metric_status, metrics, decision.values)),
        conditions=set_transition_times(decision.conditions, old.conditions, now),
        calculation=Calculation(time=now, steps=tuple(map(clip, decision.steps))),
        recent_scales=events,
    )
    if old.calculation is None or _state(old) != _state(new):
        return new
    if now - old.calculation.time < _MIN_REFRESH_INTERVAL:
        return None
    before, after = ([it.current for it in status.current_metrics] for status in (old, new))
    return new if old.conditions != new.conditions or any(map(_has_moved, metrics, before, after)) else None


def _state(status: FederatedHPAStatus) -> list[object]:
    """Whether a window is holding a change back flips with the jitter of a metric, so it is left out."""
    return [
        status.observed_generation,
        status.current_replicas,
        status.desired_replicas,
        status.last_scale_time,
        *(
            (it.type, it.reason)
            for it in status.conditions
            if (it.type, it.status) != (ABLE_TO_SCALE, "True")
        ),
    ]


def _has_moved(metric: MetricSpec, old: MetricValue | None, new: MetricValue | None) -> bool:
    """By a tenth of the target, or of the old value if that is more."""
    if old is None or new is None:
        return old is not new
    target = metric.source.target
    if target.average_utilization:
        before, after = old.average_utilization or 0, new.average_utilization or 0
        scale = target.average_utilization
    else:
        before, after, scale = (thousandths(it.value or it.average_value or 0) for it in (old, new, target))
    return abs(after - before) > _NOTABLE_CHANGE * max(scale, before)


def _metric_status(metric: MetricSpec, value: MetricValue | None) -> MetricStatus:
    if value is None:
        return MetricStatus(type=metric.type)
    resource, described = metric.resource or metric.container_resource, metric.object
    named = metric.pods or metric.object or metric.external
    source = SourceStatus(
        name=resource.name if resource else "",
        container=metric.container_resource.container if metric.container_resource else "",
        described_object=described.described_object if described else None,
        metric=named.metric if named else None,
        current=value,
    )
    return MetricStatus(
        type=metric.type,
        resource=source if metric.resource else None,
        container_resource=source if metric.container_resource else None,
        pods=source if metric.pods else None,
        object=source if metric.object else None,
        external=source if metric.external else None,
    )
