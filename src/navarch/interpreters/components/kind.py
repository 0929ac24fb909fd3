"""An interpreter for a workload with several pod templates, which always goes whole."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum, auto
from typing import Any, NamedTuple, TypeVar

from navarch.api.kinds.bindings import Component, Dependency
from navarch.api.kinds.copies import CopyStatus, Health
from navarch.errors import NavarchError
from navarch.interpreters.aggregation import CopySet
from navarch.interpreters.causes.symptoms import Symptoms, make_cause
from navarch.interpreters.custom.conventions import whole_status
from navarch.interpreters.custom.described import MAX_REPLICAS, Described, read_replicas
from navarch.interpreters.interpreter import MAX_COMPONENT_NAME, InterpreterError, Workload
from navarch.interpreters.pods import pod_dependencies, pod_limits, pod_requirements
from navarch.interpreters.references import find_dependencies
from navarch.interpreters.status import GENERATION_FIELDS, generations
from navarch.objects.digests import digest
from navarch.objects.identity import Obj
from navarch.objects.pointers import Path, dig, drop
from navarch.objects.quantities import Resources, add_resources

T = TypeVar("T")


class PodSet(NamedTuple):
    """The pods of one component, as the kind's controller would make them."""

    name: str
    replicas: int
    spec: Obj


class RunState(IntEnum):
    """How far a copy has come. The template shows the lowest, so it ends only when every copy has."""

    FAILING = auto()
    STARTING = auto()
    SUSPENDED = auto()
    RUNNING = auto()
    FAILED = auto()
    SUCCEEDED = auto()


class RunStatus(NamedTuple):
    """A copy's state, with the kind's own words for it."""

    state: RunState
    reason: Any = ""
    message: Any = ""


_HEALTHY = (RunState.SUSPENDED, RunState.RUNNING, RunState.SUCCEEDED)


@dataclass(frozen=True, kw_only=True)
class ComponentKind(Described):
    """Interprets a kind by its pod sets and its state. `counts` may name maps, whose numbers are summed."""

    pod_sets: Callable[[Obj], Iterable[PodSet]]
    run_status: Callable[[Obj], RunStatus]
    unreported: tuple[Path, ...] = ()
    """Fields of the status that only tick, repeat the spec, or cannot be relied on."""
    keep: Callable[[Obj, Obj], None] | None = None
    """Puts into a manifest, from its copy, what the member's controllers write in the spec."""

    def workload(self, template: Obj) -> Workload | None:
        components: dict[str, Component] = {}
        for index, pods in enumerate(self._pod_sets(template)):
            name = pods.name
            if not name or len(name) > MAX_COMPONENT_NAME or name in components:
                name = f"{name[: MAX_COMPONENT_NAME - 7]}-{digest((name, index), 6)}".lstrip("-")
            needs = _read(pod_requirements, pods.spec)
            replicas = min(pods.replicas, MAX_REPLICAS)
            components[name] = Component(name=name, replicas=replicas, replica_requirements=needs)
        return Workload.of_components(components.values())

    def limits(self, manifest: Obj) -> Resources:
        return add_resources(
            {name: amount * pods.replicas for name, amount in _read(pod_limits, pods.spec).items()}
            for pods in self._pod_sets(manifest)
        )

    def dependencies(self, manifest: Obj) -> Sequence[Dependency]:
        namespace = dig(manifest, "metadata", "namespace") or ""
        found = [use for pods in self._pod_sets(manifest) for use in pod_dependencies(pods.spec, namespace)]
        found += find_dependencies(manifest, self.references, namespace)
        return sorted({use.scope: use for use in found}.values(), key=lambda use: use.scope)

    def _pod_sets(self, obj: Obj) -> list[PodSet]:
        return _read(lambda obj: list(self.pod_sets(obj)), obj)

    def retain(self, manifest: Obj, copy: Obj) -> Obj:
        if self.keep:
            self.keep(manifest, copy)
        return manifest

    def reflect(self, copy: Obj) -> Obj | None:
        if (status := whole_status(copy)) is None:
            return None
        for path in self.unreported:
            drop(status, *path)
        return status | generations(copy) if "observedGeneration" in status else status

    def health(self, copy: Obj) -> Health:
        return "Healthy" if self.run_status(copy).state in _HEALTHY else "Unhealthy"

    def symptoms(self, copy: Obj, health: Health) -> Symptoms | None:
        state, reason, message = self.run_status(copy)
        if state in _HEALTHY:
            return None
        causes = (make_cause(reason, message),) if reason else ()
        return Symptoms(waits=causes) if state is RunState.STARTING else Symptoms(failures=causes)

    def finished(self, obj: Obj) -> bool:
        return self.run_status(obj).state >= RunState.FAILED

    def aggregate(
        self, template: Obj, copies: Sequence[CopyStatus], *, per_cluster: bool, now: datetime
    ) -> Obj | None:
        """The least advanced copy's status, with the counts of all. It has no state while one is unknown."""
        copy_set = CopySet(template, copies, now, tracks_generation=False)
        ended = {copy.cluster_name: copy.status or {} for copy in copies if copy.finished}
        statuses = [ended.get(report.cluster, report.status) for report in copy_set.reports]
        statuses.sort(key=lambda status: self.run_status({"spec": template.get("spec"), "status": status})[0])
        is_known = all(report.current or report.cluster in ended for report in copy_set.reports)
        status = dict(statuses[0]) if statuses and is_known else {}
        for field in self.counts:
            parts = [part[field] for part in (statuses[:1] if per_cluster else statuses) if field in part]
            status |= {field: _total(parts)} if parts else {}
        for field in GENERATION_FIELDS:
            status.pop(field, None)
        if any("observedGeneration" in part for part in (*statuses, copy_set.old)):
            status["observedGeneration"] = copy_set.observed_generation
        if not (status or copy_set.old):
            return None
        return self.definition.version_of(template).fit(status, (*statuses, copy_set.old))


def _read(read: Callable[[Obj], T], obj: Obj) -> T:
    try:
        return read(obj)
    except NavarchError as error:
        raise InterpreterError(f"its components cannot be read: {error}") from None


def _total(values: Sequence[Any]) -> Any:
    """Adds up numbers, also inside maps. Of anything else, the first is taken."""
    if all(isinstance(value, dict) for value in values):
        names = dict.fromkeys(name for value in values for name in value)
        return {name: _total([value[name] for value in values if name in value]) for name in names}
    return sum(values) if all(type(value) is int for value in values) else values[0]


def map_at(root: Any, *path: str) -> Obj:
    """The map at the path, or an empty one. Nothing has checked the shape of a wrapped object."""
    found = dig(root, *path)
    return found if isinstance(found, dict) else {}


def maps_at(root: Any, *path: str) -> list[Obj]:
    found = dig(root, *path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def count_at(root: Obj, *path: str, default: int) -> int:
    return default if dig(root, *path) is None else read_replicas(root, path)


def with_main_container(pod: Obj, name: str, resources: Obj, **lists: list[Obj]) -> Obj:
    """The pod with what its operator gives the container of this name, which it may add."""
    containers = maps_at(pod, "containers")
    main = next((container for container in containers if container.get("name") == name), {})
    sized = {
        side: map_at(main, "resources", side) | map_at(resources, side) for side in ("requests", "limits")
    }
    longer = {field: maps_at(main, field) + items for field, items in lists.items()}
    others = (container for container in containers if container is not main)
    return pod | {"containers": [main | longer | {"resources": sized}, *others]}
