"""Finds the requests that a Utilization target needs and a template lacks, before any pod exists."""

from collections.abc import Iterable, Iterator

from navarch.api.autoscaling.metrics import ContainerResourceMetricSource, MetricSpec, ResourceMetricSource
from navarch.objects.identity import Key, Obj
from navarch.objects.pointers import dig


def missing_requests(metrics: Iterable[MetricSpec], template: Obj) -> Iterator[str]:
    """One fault for each metric that has any. A kind with no pod template in the usual place has none."""
    pod = dig(template, "spec", "template", "spec")
    containers = {str(it.get("name")): it for it in _listed(pod, "containers")}
    if not containers:
        return
    sidecars = (it for it in _listed(pod, "initContainers") if it.get("restartPolicy") == "Always")
    containers |= {str(it.get("name")): it for it in sidecars}
    for source in (metric.source for metric in metrics):
        if not (isinstance(source, ResourceMetricSource) and source.target.average_utilization):
            continue
        if isinstance(source, ContainerResourceMetricSource):
            counted = {source.container: containers.get(source.container)}
        else:
            counted = {} if _requests(pod, source.name) else dict(containers)
        if lacking := [name for name, it in counted.items() if not _requests(it, source.name)]:
            yield f"{Key.of(template)} requests no {source.name} for the container {lacking[0]}"


def _listed(pod: object, field: str) -> list[Obj]:
    found = dig(pod, field)
    return [it for it in found if isinstance(it, dict)] if isinstance(found, list) else []


def _requests(holder: object, resource: str) -> bool:
    """A pod's request defaults to its limit."""
    return any(dig(holder, "resources", field, resource) is not None for field in ("requests", "limits"))
