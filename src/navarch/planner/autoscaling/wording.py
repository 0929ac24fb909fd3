"""Names metrics, and writes their amounts, for the steps of a calculation and for screens."""

from fractions import Fraction

from navarch.api.autoscaling.metrics import (
    ContainerResourceMetricSource,
    MetricSpec,
    MetricValue,
    ObjectMetricSource,
    ResourceMetricSource,
)
from navarch.objects.quantities import format_quantity

_MEBIBYTE = 2**20 * 1000


def metric_title(metric: MetricSpec) -> str:
    match metric.source:
        case ContainerResourceMetricSource(name=name, container=container):
            return f"{name} of the container {container}"
        case ResourceMetricSource(name=name):
            return name
        case ObjectMetricSource(metric=identifier, described_object=described):
            return f"{identifier.name} of {described.kind} {described.name}"
        case source:
            return source.metric.name


def describe_target(metric: MetricSpec) -> str:
    target = metric.source.target
    if target.average_utilization:
        return f"{target.average_utilization}%"
    return str(target.average_value or target.value)


def describe_value(value: MetricValue) -> str:
    if value.average_utilization is not None:
        return f"{value.average_utilization}%"
    return str(value.value if value.average_value is None else value.average_value)


def write_amount(amount: int, metric: MetricSpec) -> str:
    """As a quantity. Memory is rounded to whole Ki, since an average of bytes is hard to read."""
    is_memory = isinstance(metric.source, ResourceMetricSource) and metric.source.name == "memory"
    return format_quantity(amount - amount % (1024 * 1000) if is_memory and amount > _MEBIBYTE else amount)


def write_average(amount: int, metric: MetricSpec) -> str:
    """For a step: 28.6 messages, not 28572m. Resources keep the units in which they are requested."""
    if isinstance(metric.source, ResourceMetricSource) or amount < 1000 or amount % 1000 == 0:
        return write_amount(amount, metric)
    return write_number(round(Fraction(amount, 1000), 2 if amount < 10_000 else 1))


def write_number(number: Fraction) -> str:
    return f"{float(number):.3f}".rstrip("0").rstrip(".")
