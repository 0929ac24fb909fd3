"""Works out the CPU and memory that simulated pods and nodes use."""

import math
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction

from navarch.errors import NavarchError
from navarch.objects.apportion import apportion
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig
from navarch.objects.quantities import parse_quantity, write_binary, write_decimal

CPU = "simulated.navarch.io/cpu"
"""Annotation on simulated pods.

The CPU that the whole pod uses, such as `250m`. Without it, the pod uses half its request.
"""
MEMORY = "simulated.navarch.io/memory"
"""Annotation on simulated pods.

The memory that the whole pod uses, such as `200Mi`. Without it, the pod uses half its request.
"""

_ANNOTATIONS = {"cpu": CPU, "memory": MEMORY}
_UNITS = {"cpu": 10**9, "memory": 1}
"""Usage is counted in nanocores and in bytes."""


class NoSampleError(NavarchError):
    """A simulated object has no such metric."""


def container_usage(pod: Obj) -> dict[str, dict[str, int]]:
    """What each container and sidecar uses. They share the pod's usage in proportion to their requests."""
    if (phase := pod["status"]["phase"]) != "Running":
        raise NoSampleError(f"it is {phase}")
    if not all("running" in status["state"] for status in pod["status"].get("containerStatuses", ())):
        raise NoSampleError("its containers are not running")
    spec = pod["spec"]
    sidecars = (init for init in spec.get("initContainers", ()) if init.get("restartPolicy") == "Always")
    containers = {container["name"]: container for container in (*sidecars, *spec["containers"])}
    usage: dict[str, dict[str, int]] = {name: {} for name in containers}
    for resource in _ANNOTATIONS:
        requests = {name: _request(container, resource) for name, container in containers.items()}
        total = _annotated(pod, resource)
        if total is None:
            total = (_request(spec, resource) or sum(requests.values())) // 2
        for name, share in apportion(total, requests).items():
            usage[name][resource] = share
    return usage


def node_usage(pods: Iterable[Obj]) -> dict[str, int]:
    """The sum over a node's pods. The node itself uses nothing."""
    containers: list[dict[str, int]] = []
    for pod in pods:
        with suppress(NoSampleError):
            containers += container_usage(pod).values()
    return {resource: sum(usage[resource] for usage in containers) for resource in _ANNOTATIONS}


def as_quantities(usage: dict[str, int]) -> dict[str, str]:
    cpu, memory = (Fraction(usage[resource], units) for resource, units in _UNITS.items())
    return {"cpu": write_decimal(cpu), "memory": write_binary(memory)}


def _annotated(pod: Obj, resource: str) -> int | None:
    annotation = _ANNOTATIONS[resource]
    if (text := annotations_of(pod).get(annotation)) is None:
        return None
    try:
        amount = _in_units(text, resource)
    except NavarchError as error:
        raise NoSampleError(f"in its annotation {annotation}, {error}") from None
    if amount < 0:
        raise NoSampleError(f"its annotation {annotation} is negative")
    return amount


def _request(holder: Obj, resource: str) -> int:
    return _in_units(dig(holder, "resources", "requests", resource) or "0", resource)


def _in_units(quantity: str, resource: str) -> int:
    return math.ceil(parse_quantity(quantity) * _UNITS[resource])
