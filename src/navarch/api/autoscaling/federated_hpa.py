"""FederatedHPA: scales a template by the load on all of its copies."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from navarch.api import fields
from navarch.api.autoscaling.metrics import (
    QUANTITY_SUFFIX,
    MetricSpec,
    MetricStatus,
    MetricTarget,
    ResourceMetricSource,
)
from navarch.api.autoscaling.references import KEEPS_SPEC, MAY_SCALE_RULE, CrossVersionObjectReference
from navarch.api.conditions import Condition
from navarch.api.fields import stored_default
from navarch.api.model import Metadata, Model, Rule, dump
from navarch.objects.identity import Key

ABLE_TO_SCALE = "AbleToScale"
"""Condition on a FederatedHPA. Whether the target's replica count can be read and written.

- `ReadyForNewScale`, `SucceededGetScale`: it can.
- `SucceededRescale`: it has just been changed.
- `ScaleUpStabilized`, `ScaleDownStabilized`: a change waits for its stabilization window.
- `FailedGetScaleTargetRef`: the target does not exist.
- `FailedGetScale`: its kind has no `scale` subresource, or it has no replica count.
- `FailedGetBinding`, `FailedGetTargetClusters`: no policy selects it, or it is on no cluster.
- `FailedUpdateScale`: the write was refused.
"""
SCALING_ACTIVE = "ScalingActive"
"""Condition on a FederatedHPA. Whether a replica count can be worked out from the metrics.

- `ValidMetricFound`: it can.
- `ScalingDisabled`: the target has zero replicas.
- `AmbiguousSelector`: another FederatedHPA has the same target, or some of the same pods.
- `ReplicasOwnedByMembers`: every member sets its copy's replicas itself.
- `InvalidSelector`: the copies' `scale` has no selector to find their pods by.
- `FailedGetResourceMetric`, and likewise for each other type: the message names the metric and the cause.
"""
SCALING_LIMITED = "ScalingLimited"
"""Condition on a FederatedHPA. Whether the target gets another count than the metrics ask for.

- `DesiredWithinRange`: it does not.
- `TooFewReplicas`, `TooManyReplicas`: the count is at `minReplicas` or `maxReplicas`.
- `ScaleUpLimit`, `ScaleDownLimit`: `behavior` limits the rate of change.
- `PartialMetrics`: it is not lowered while a cluster does not answer.
- `QuotaExceeded`: a FederatedResourceQuota has no room for more.
- `NotPlaced`: the target has the count, but its copies do not. The message is the binding's.
"""
METRICS_COMPLETE = "MetricsComplete"
"""Condition on a FederatedHPA. Whether every cluster that holds the target gave every metric.

- `AllClustersAnswered`: they did. An external metric that all see alike needs only one cluster that has it.
- `ClustersNotAnswering`: the message names each cluster that did not, and why. The target is not scaled down.
"""

MAX_METRICS = 20
UP_WINDOW_SECONDS, DOWN_WINDOW_SECONDS = 0, 300

_Window = Annotated[int, Meta(ge=0, le=3600)]
_Tolerance = (
    Annotated[str, Meta(pattern=rf"^\+?([0-9]{{1,9}}\.?[0-9]{{0,20}}|\.[0-9]{{1,20}}){QUANTITY_SUFFIX}$")]
    | Annotated[float, Meta(ge=0)]
)


class ScalingPolicy(Model, frozen=True, kw_only=True):
    """ScalingPolicy is the most that the replica count may change within a period."""

    type: Literal["Pods", "Percent"]
    """Whether value is a number of replicas, or a percentage of those at the period's start."""
    value: fields.Positive
    """Size of the change."""
    period_seconds: Annotated[int, Meta(ge=1, le=1800)]
    """Length of the period."""


_Policies = Annotated[tuple[ScalingPolicy, ...], Meta(min_length=1, max_length=fields.MAX_ENTRIES)]
_ALL = ScalingPolicy(type="Percent", value=100, period_seconds=15)
_UP_POLICIES, _DOWN_POLICIES = (ScalingPolicy(type="Pods", value=4, period_seconds=15), _ALL), (_ALL,)
_CPU = MetricSpec(
    type="Resource",
    resource=ResourceMetricSource(
        name="cpu", target=MetricTarget(type="Utilization", average_utilization=80)
    ),
)


class ScalingRules(Model, frozen=True, kw_only=True):
    """ScalingRules limit scaling in one direction."""

    stabilization_window_seconds: _Window
    """Seconds for which the metrics must have asked for a change before it is made."""
    select_policy: Literal["Max", "Min", "Disabled"] = "Max"
    """Which policy applies: the one that allows the most change, or the least. Disabled allows none."""
    policies: _Policies
    """Limits on the rate of change."""
    tolerance: _Tolerance | None = None
    """Fraction of its target by which a metric may differ before it causes a change. Unset means 0.1."""


class ScaleUpRules(ScalingRules, frozen=True, kw_only=True):
    """ScaleUpRules limit how fast replicas are added."""

    stabilization_window_seconds: Annotated[_Window, stored_default(UP_WINDOW_SECONDS)] = UP_WINDOW_SECONDS
    policies: Annotated[_Policies, stored_default(list(map(dump, _UP_POLICIES)))] = _UP_POLICIES


class ScaleDownRules(ScalingRules, frozen=True, kw_only=True):
    """ScaleDownRules limit how fast replicas are removed."""

    stabilization_window_seconds: _Window = DOWN_WINDOW_SECONDS
    policies: Annotated[_Policies, stored_default(list(map(dump, _DOWN_POLICIES)))] = _DOWN_POLICIES


class ScalingBehavior(Model, frozen=True, kw_only=True):
    """ScalingBehavior limits scaling in each direction."""

    scale_up: Annotated[ScaleUpRules, stored_default({})] = ScaleUpRules()
    """Rules for adding replicas."""
    scale_down: Annotated[ScaleDownRules, stored_default({})] = ScaleDownRules()
    """Rules for removing replicas."""


class FederatedHPASpec(Model, frozen=True, kw_only=True):
    """FederatedHPASpec describes what is scaled, and by which metrics.

    Counts are the template's own, so under a Duplicated placement they are those of each cluster.
    """

    scale_target_ref: CrossVersionObjectReference
    """Template to scale. Its kind needs a scale subresource."""
    min_replicas: fields.Positive = 1
    """Lowest replica count."""
    max_replicas: fields.Positive
    """Highest replica count."""
    metrics: Annotated[
        tuple[MetricSpec, ...], Meta(max_length=MAX_METRICS), stored_default([dump(_CPU)])
    ] = ()
    """Metrics to scale by. The one that asks for most replicas wins. Empty means CPU at 80% of requests."""
    behavior: ScalingBehavior | None = None
    """Limits on scaling. Unset, the count at most doubles, or rises to 4, and falls after 5 minutes."""

    rules = (Rule("self.minReplicas <= self.maxReplicas", "must be at least minReplicas", "maxReplicas"),)

    @property
    def effective_metrics(self) -> tuple[MetricSpec, ...]:
        return self.metrics or (_CPU,)


class ScaleEvent(Model, frozen=True, kw_only=True):
    """ScaleEvent is one change that the autoscaler made."""

    time: datetime
    """Time of the change."""
    change: int
    """Number of replicas that were added. Negative if they were removed."""


class Calculation(Model, frozen=True, kw_only=True):
    """Calculation is the arithmetic that led to desiredReplicas."""

    time: datetime
    """Time at which the metrics were read. Later readings are recorded only if they differ notably."""
    steps: tuple[str, ...] = ()
    """Human-readable steps, in order."""


class FederatedHPAStatus(Model, frozen=True, kw_only=True):
    """FederatedHPAStatus is the autoscaler's latest decision."""

    observed_generation: int | None = None
    """Generation of the object that the status describes."""
    current_replicas: int | None = None
    """Replica count that the template had."""
    desired_replicas: int | None = None
    """Replica count that was decided on."""
    last_scale_time: datetime | None = None
    """Time at which the autoscaler last changed the count."""
    current_metrics: Annotated[tuple[MetricStatus, ...], Meta(max_length=MAX_METRICS)] = ()
    """Observed value of each metric, in the order of the spec."""
    conditions: tuple[Condition, ...] = ()
    """Conditions: AbleToScale, ScalingActive, ScalingLimited and MetricsComplete."""
    calculation: Calculation | None = None
    """Arithmetic of the decision, which `navarch explain` shows."""
    recent_scales: tuple[ScaleEvent, ...] = ()
    """Changes that count against the policies of behavior, also after the hub restarts."""


class FederatedHPA(Model, frozen=True, kw_only=True):
    """FederatedHPA scales a template by the load on its copies on all clusters."""

    metadata: Metadata
    spec: FederatedHPASpec
    """Target, bounds and metrics."""
    status: FederatedHPAStatus = FederatedHPAStatus()
    """Latest decision."""

    @property
    def target(self) -> Key:
        return self.spec.scale_target_ref.key(self.metadata.namespace)


_METRICS = "object.spec.?metrics.orValue([])"
_MAY_WRITE_HPAS = (
    "authorizer.group('autoscaling').resource('horizontalpodautoscalers')"
    ".namespace(request.namespace).check('create').allowed()"
)
RIGHTS_RULES = (
    MAY_SCALE_RULE,
    Rule(
        f"{KEEPS_SPEC} || {_METRICS}.all(m, m.type.endsWith('Resource')) || {_MAY_WRITE_HPAS}",
        "spec.metrics: an autoscaler lends no rights, so custom and external metrics are for those who may "
        "create a HorizontalPodAutoscaler in the namespace, which reads the same",
    ),
    Rule(
        f"{_METRICS}.all(m, m.type != 'Object' || m.object.describedObject.kind != 'Namespace'"
        " || m.object.describedObject.name == request.namespace)",
        "spec.metrics: a describedObject that is a Namespace must be the autoscaler's own",
    ),
)
"""For an admission policy. The hub scales, and reads members' metrics, with its own rights."""
