"""The metrics that a FederatedHPA scales by, and their observed values."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from navarch.api import fields
from navarch.api.autoscaling.references import CrossVersionObjectReference, PathSegment
from navarch.api.kinds.selectors import LabelSelector
from navarch.api.model import Model, Rule

MetricType: TypeAlias = Literal["Resource", "ContainerResource", "Pods", "Object", "External"]
Aggregation: TypeAlias = Literal["Sum", "Max"]

QUANTITY_SUFFIX = "([eE][+-]?[0-9]{1,2}|[KMGTPE]i|[numkMGTPE])?"
_ABOVE_ZERO = r"0{0,9}[1-9][0-9]{0,19}(\.[0-9]{0,20})?|0{0,9}\.0{0,9}[1-9][0-9]{0,19}"
_Amount = Annotated[str, Meta(pattern=rf"^\+?({_ABOVE_ZERO}){QUANTITY_SUFFIX}$")] | Annotated[int, Meta(ge=1)]
_ResourceName = Annotated[str, Meta(min_length=1, max_length=317)]
_SOURCES = {
    "Resource": "resource",
    "ContainerResource": "containerResource",
    "Pods": "pods",
    "Object": "object",
    "External": "external",
}


def _target_takes(*allowed: str) -> Rule:
    """The rule that a source's target has exactly one value, and that it is among these."""
    given = " + ".join(f"(has(self.target.{name}) ? 1 : 0)" for name in allowed)
    others = (name for name in ("value", "averageValue", "averageUtilization") if name not in allowed)
    expression = " && ".join((f"{given} == 1", *(f"!has(self.target.{name})" for name in others)))
    return Rule(expression, f"needs {' or '.join(allowed)}, and no other value", "target")


class MetricTarget(Model, frozen=True, kw_only=True):
    """MetricTarget is the value at which a metric is to be kept."""

    type: Literal["Utilization", "Value", "AverageValue"]
    """Kind of target. If it disagrees with the field that is set, that field counts."""
    value: _Amount | None = None
    """Target for the metric itself. A quantity above zero."""
    average_value: _Amount | None = None
    """Target for the metric divided by the number of pods on all clusters. A quantity above zero."""
    average_utilization: fields.Positive | None = None
    """Target for the pods' use of a resource, as a percentage of their requests."""


class MetricIdentifier(Model, frozen=True, kw_only=True):
    """MetricIdentifier names a metric, and selects among its series."""

    name: PathSegment
    """Name of the metric."""
    selector: LabelSelector | None = None
    """Label selector for the metric's series, which the metrics API is given."""


class ResourceMetricSource(Model, frozen=True, kw_only=True):
    """ResourceMetricSource is the pods' use of a resource, from metrics.k8s.io."""

    name: _ResourceName
    """Name of the resource, such as cpu or memory."""
    target: MetricTarget
    """Target, with averageUtilization or averageValue."""

    rules = (_target_takes("averageUtilization", "averageValue"),)


class ContainerResourceMetricSource(ResourceMetricSource, frozen=True, kw_only=True):
    """ContainerResourceMetricSource is one container's use of a resource, from metrics.k8s.io."""

    container: Annotated[str, Meta(pattern=f"^{fields.DNS_LABEL}$", max_length=63)]
    """Name of the container in each pod."""


class PodsMetricSource(Model, frozen=True, kw_only=True):
    """PodsMetricSource is a metric of each pod, from custom.metrics.k8s.io."""

    metric: MetricIdentifier
    """Metric to read."""
    target: MetricTarget
    """Target, with averageValue."""

    rules = (_target_takes("averageValue"),)


class ObjectMetricSource(Model, frozen=True, kw_only=True):
    """ObjectMetricSource is a metric of one object, such as an Ingress, from custom.metrics.k8s.io."""

    described_object: CrossVersionObjectReference
    """Object that the metric describes. A Namespace is always the autoscaler's own."""
    metric: MetricIdentifier
    """Metric to read."""
    target: MetricTarget
    """Target, with value or averageValue."""
    aggregation: Aggregation = "Sum"
    """How the clusters' values become one. Sum suits a rate of requests, and Max a latency."""

    rules = (_target_takes("value", "averageValue"),)


class ExternalMetricSource(Model, frozen=True, kw_only=True):
    """ExternalMetricSource is a metric of something outside the clusters, from external.metrics.k8s.io."""

    metric: MetricIdentifier
    """Metric to read. The series that one cluster returns are added up."""
    target: MetricTarget
    """Target, with value or averageValue."""
    aggregation: Aggregation = "Max"
    """How the clusters' values become one. Max suits a queue that all see, and Sum one for each cluster."""

    rules = (_target_takes("value", "averageValue"),)


MetricSource: TypeAlias = ResourceMetricSource | PodsMetricSource | ObjectMetricSource | ExternalMetricSource


class MetricSpec(Model, frozen=True, kw_only=True):
    """MetricSpec is one metric to scale by. It has the one source that its type names."""

    type: MetricType
    """Type of the source."""
    resource: ResourceMetricSource | None = None
    """Source of the type Resource."""
    container_resource: ContainerResourceMetricSource | None = None
    """Source of the type ContainerResource."""
    pods: PodsMetricSource | None = None
    """Source of the type Pods."""
    object: ObjectMetricSource | None = None
    """Source of the type Object."""
    external: ExternalMetricSource | None = None
    """Source of the type External."""

    rules = tuple(
        Rule(
            f"(self.type == '{type_}') == has(self.{name})",
            f"{name} must be set if type is {type_}, and only then",
            name,
        )
        for type_, name in _SOURCES.items()
    )

    @property
    def source(self) -> MetricSource:
        source = self.resource or self.container_resource or self.pods or self.object or self.external
        assert source is not None  # The rules above see to that.
        return source


class MetricValue(Model, frozen=True, kw_only=True):
    """MetricValue is the observed value of a metric, over the clusters that answered."""

    value: str | int | None = None
    """Value of the metric itself."""
    average_value: str | int | None = None
    """Value for each pod."""
    average_utilization: int | None = None
    """Use of a resource, as a percentage of the pods' requests."""


class SourceStatus(Model, frozen=True, kw_only=True):
    """SourceStatus is a metric's source as the spec names it, with its observed value."""

    name: str = ""
    """Name of the resource."""
    container: str = ""
    """Name of the container."""
    described_object: CrossVersionObjectReference | None = None
    """Object that the metric describes."""
    metric: MetricIdentifier | None = None
    """Metric that was read."""
    current: MetricValue
    """Observed value."""


class MetricStatus(Model, frozen=True, kw_only=True):
    """MetricStatus is the observed value of one metric. It has no source if it could not be read."""

    type: MetricType
    """Type of the source."""
    resource: SourceStatus | None = None
    """Value of a metric of the type Resource."""
    container_resource: SourceStatus | None = None
    """Value of a metric of the type ContainerResource."""
    pods: SourceStatus | None = None
    """Value of a metric of the type Pods."""
    object: SourceStatus | None = None
    """Value of a metric of the type Object."""
    external: SourceStatus | None = None
    """Value of a metric of the type External."""

    @property
    def current(self) -> MetricValue | None:
        source = self.resource or self.container_resource or self.pods or self.object or self.external
        return source.current if source else None
