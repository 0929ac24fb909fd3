"""The eight operations that a script or a webhook can implement, and the checks of their results."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec

from navarch.api.kinds.bindings import Component, Dependency, ReplicaRequirements
from navarch.errors import NavarchError
from navarch.interpreters.custom.described import MAX_REPLICAS
from navarch.interpreters.interpreter import MAX_COMPONENT_NAME, MAX_COMPONENTS, Workload
from navarch.interpreters.status import MAX_REPORT_BYTES
from navarch.objects.identity import Obj
from navarch.objects.quantities import parse_resources, write_amounts

T = TypeVar("T")


@dataclass(frozen=True)
class Operation(Generic[T]):
    """One operation of a customization: its names, and how its script's results are read."""

    name: str
    field: str
    """The attribute of `Scripts` that holds its script."""
    function: str
    read: Callable[..., T]
    """Checks and converts the function's results. Raises `NavarchError` if they are not valid."""
    results: tuple[str, ...]
    """The names that `navarch interpret` gives the results."""
    returns_object: bool = False


def _convert(value: Any, type_: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, type_)
    except msgspec.ValidationError as error:
        raise NavarchError(f"it must return {what}: {error}") from None


def _table(value: Any) -> Obj:
    return _convert(value, dict[str, Any], "a table with string keys")


def _items(value: Any) -> list[Obj]:
    return _convert([] if value == {} else value, list[dict[str, Any]], "a list of tables")


def _replicas(value: Any) -> int:
    replicas = math.trunc(_convert(value, float, "a number of replicas"))
    if not 0 <= replicas <= MAX_REPLICAS:
        raise NavarchError(f"the number of replicas must be from 0 to {MAX_REPLICAS}")
    return replicas


def _requirements(value: Any) -> ReplicaRequirements | None:
    if value is None:
        return None
    table = _table(value)
    requests = _convert(table.get("resourceRequest") or {}, dict[str, Any], "a table as resourceRequest")
    amounts = parse_resources({name: str(quantity) for name, quantity in requests.items()})
    if any(amount < 0 for amount in amounts.values()):
        raise NavarchError("a resourceRequest must not be negative")
    return _convert(table | {"resourceRequest": write_amounts(amounts)}, ReplicaRequirements, "requirements")


def _workload(replicas: Any, requirements: Any) -> Workload:
    return Workload(_replicas(replicas), _requirements(requirements))


def _components(value: Any) -> list[Component]:
    components = [
        Component(
            name=_convert(item.get("name", f"component-{number}"), str, "a string as a component's name"),
            replicas=_replicas(item.get("replicas", 0)),
            replica_requirements=_requirements(item.get("replicaRequirements")),
        )
        for number, item in enumerate(_items([] if value is None else value), start=1)
    ]
    if len(components) > MAX_COMPONENTS:
        raise NavarchError(f"a workload may have at most {MAX_COMPONENTS} components")
    names = [component.name for component in components]
    for name in names:
        if not 0 < len(name) <= MAX_COMPONENT_NAME:
            raise NavarchError(f"a component's name must have 1 to {MAX_COMPONENT_NAME} characters")
        if names.count(name) > 1:
            raise NavarchError(f"two components have the name {name!r}")
    return components


def _report(value: Any) -> Obj:
    if len(msgspec.json.encode(value)) > MAX_REPORT_BYTES:
        raise NavarchError(f"the status is larger than {MAX_REPORT_BYTES // 1024} KiB")
    return _table(value)


def _aggregated(value: Any) -> Obj:
    _convert(_table(value).get("status") or {}, dict[str, Any], "an object whose status has string keys")
    return _table(value)


def _dependencies(value: Any) -> list[Dependency]:
    found = _convert(_items(value), list[Dependency], "a list of references")
    if not all(item.api_version and item.kind and (item.name or item.label_selector) for item in found):
        raise NavarchError("each dependency needs an apiVersion, a kind, and a name or a labelSelector")
    return found


_boolean = partial(_convert, type_=bool, what="true or false")

RETAIN = Operation("Retain", "retention", "Retain", _table, ("retained",), returns_object=True)
REPLICAS = Operation(
    "InterpretReplica", "replica_resource", "GetReplicas", _workload, ("replica", "requires")
)
COMPONENTS = Operation(
    "InterpretComponent", "component_resource", "GetComponents", _components, ("components",)
)
REVISE = Operation(
    "ReviseReplica", "replica_revision", "ReviseReplica", _table, ("revised",), returns_object=True
)
REFLECT = Operation("InterpretStatus", "status_reflection", "ReflectStatus", _report, ("status",))
AGGREGATE = Operation(
    "AggregateStatus", "status_aggregation", "AggregateStatus", _aggregated, ("aggregatedStatus",)
)
HEALTH = Operation("InterpretHealth", "health_interpretation", "InterpretHealth", _boolean, ("healthy",))
DEPENDENCIES = Operation(
    "InterpretDependency", "dependency_interpretation", "GetDependencies", _dependencies, ("dependencies",)
)

OPERATIONS: tuple[Operation[Any], ...] = (
    RETAIN,
    REPLICAS,
    COMPONENTS,
    REVISE,
    REFLECT,
    AGGREGATE,
    HEALTH,
    DEPENDENCIES,
)
