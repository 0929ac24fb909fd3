"""Orders templates on each cluster: one arrives after its prerequisites are healthy, and leaves before them.

Only the first arrival waits. A prerequisite that fails later must not stop the edit that mends things.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from navarch.api.compaction.ledger import copies_of
from navarch.api.delivery import Action, Intent, Report
from navarch.api.kinds.bindings import Binding, BindingSpec, Prerequisite
from navarch.api.kinds.copies import CopyStatus
from navarch.errors import NavarchError
from navarch.objects.identity import Key, Obj, annotations_of
from navarch.objects.rbac import RBAC_GROUP
from navarch.objects.text import name_some
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.model.order import (
    DEPENDS_ON,
    PREREQUISITE_FOR,
    Order,
    OrderFault,
    OrderReason,
    PrerequisiteState,
)
from navarch.planner.model.workloads import JOB
from navarch.planner.placement.prerequisites import Kinds, is_offered, may_name_any, named_keys
from navarch.planner.status.problems.near_misses import suggestion

_MAX_BEFORE = 1000
"""How many templates may come before one, directly or not."""


class OrderFacts(Protocol):
    """The hub, as far as order depends on it. Intents and reports are by cluster."""

    def kinds_served(self) -> Kinds: ...

    def template(self, key: Key) -> Obj | None: ...

    def names_beside(self, key: Key) -> Iterable[str]:
        """The names of the templates of the same kind and namespace."""

    def binding(self, key: Key) -> Binding | None: ...

    def dependents(self, key: Key) -> Iterable[Binding]:
        """The bindings that record the template as an allowed prerequisite."""

    def intents(self, key: Key) -> Mapping[str, Intent]: ...

    def reports(self, key: Key) -> Mapping[str, Report]: ...


def read_order(key: Key, template: Obj | None, hub: OrderFacts) -> Order:
    needed_by = _needed_by(key, hub)
    if template is None or DEPENDS_ON not in annotations_of(template):
        return Order(named=None if template is None else (), needed_by=needed_by)
    recorded = binding.spec.prerequisites if (binding := hub.binding(key)) else ()
    is_trusted = may_name_any(key, template)

    def is_offered_here(other: Key) -> bool:
        # A deleted template can no longer say to whom it was offered, and still has to leave last.
        found = hub.template(other)
        return is_offered(found, key.namespace) if found else Prerequisite.of(other) in recorded

    def is_open(other: Key) -> bool:
        return is_trusted or other.namespace == key.namespace

    def record(other: Key) -> Prerequisite:
        """To keep a grant from leaving would keep its rights, so that takes an offer too."""
        may_keep = is_trusted or (is_open(other) and other.group != RBAC_GROUP) or is_offered_here(other)
        return Prerequisite.of(other, allowed=may_keep)

    try:
        keys = named_keys(key, template, hub.kinds_served(), recorded)
    except NavarchError as error:
        invalid = OrderFault(OrderReason.INVALID, f"the annotation {DEPENDS_ON} is not valid: {error}")
        return Order(named=tuple(record(known.key) for known in recorded), fault=invalid, needed_by=needed_by)
    faults = [
        _missing(other, hub) if is_open(other) else _not_offered(other, key.namespace)
        for other in keys
        if not (hub.template(other) and (is_open(other) or is_offered_here(other)))
    ]
    return Order(
        named=tuple(map(record, keys)),
        fault=next(iter(faults), None) or _cycle(key, keys, hub),
        states=() if faults else tuple(_state(other, hub) for other in keys),
        needed_by=needed_by,
    )


def _missing(key: Key, hub: OrderFacts) -> OrderFault:
    message = f"it depends on {key}, which is not on the hub{suggestion(key.name, hub.names_beside(key))}"
    return OrderFault(OrderReason.MISSING, message)


def _not_offered(key: Key, namespace: str) -> OrderFault:
    """The same words whether or not it exists, since the template's author may have no right to know."""
    lacks = f"does not list {namespace} in its annotation {PREREQUISITE_FOR}"
    return OrderFault(OrderReason.MISSING, f"it depends on {key}, which is not on the hub or {lacks}")


def _cycle(key: Key, first: Sequence[Key], hub: OrderFacts) -> OrderFault | None:
    before = _earlier(key, first, hub)
    if key not in before:
        too_many = f"more than {_MAX_BEFORE} templates come before it"
        return OrderFault(OrderReason.INVALID, too_many) if len(before) > _MAX_BEFORE else None
    path = [key]
    while len(path) == 1 or path[-1] != key:
        path.append(before[path[-1]])
    steps = (
        str(step) if step.namespace == key.namespace or step in first else "another namespace's template"
        for step in reversed(path)
    )
    return OrderFault(OrderReason.CYCLE, f"these depend on each other in a cycle: {' -> '.join(steps)}")


def _earlier(key: Key, first: Iterable[Key], hub: OrderFacts) -> dict[Key, Key]:
    """The templates that come before the key, directly or not, each with one that names it."""
    before = dict.fromkeys(first, key)
    pending = deque(before)
    while pending and len(before) <= _MAX_BEFORE:
        binding = hub.binding(later := pending.popleft())
        for other in allowed_prerequisites(binding.spec) if binding and later != key else ():
            if other not in before:
                before[other] = later
                pending.append(other)
    return before


def allowed_prerequisites(spec: BindingSpec) -> list[Key]:
    return [prerequisite.key for prerequisite in spec.prerequisites if prerequisite.allowed]


def _state(key: Key, hub: OrderFacts) -> PrerequisiteState:
    """Only a report counts, so that nothing goes out on what was true before a restart."""
    if (binding := hub.binding(key)) is None:
        return PrerequisiteState(key, frozenset(), frozenset())
    placed, intents, stored = binding.spec.wanted_clusters(), hub.intents(key), copies_of(binding.status)
    reports = ((name, report) for name, report in hub.reports(key).items() if name in placed)
    healthy = {name for name, report in reports if _is_healthy(intents[name], report, stored.get(name))}
    return PrerequisiteState(key, placed, healthy)


def _is_healthy(intent: Intent, report: Report, stored: CopyStatus | None) -> bool:
    """A Job is healthy until it fails, so it has to be complete as well."""
    if intent.new_hub_id:
        return True  # Another hub has it now.
    if stored and stored.finished and not report.digest:
        return stored.health == "Healthy"  # It was cleaned up after it finished.
    is_current = bool(report.digest) and intent.digest in ("", report.digest) and not report.error
    is_done = report.finished or intent.key.group_kind != JOB
    return is_current and is_done and report.health == "Healthy" and not report.causes


def _needed_by(key: Key, hub: OrderFacts) -> dict[str, Key]:
    """In a cycle nothing could leave first, so its templates do not wait for each other."""
    dependents = sorted(hub.dependents(key), key=lambda dependent: dependent.spec.resource.key)
    if not dependents or (binding := hub.binding(key)) is None:
        return {}
    before, needed_by = _earlier(key, allowed_prerequisites(binding.spec), hub), dict[str, Key]()
    for dependent in dependents:
        if (other := dependent.spec.resource.key) not in before:
            needed_by = dict.fromkeys(_holding_clusters(dependent, hub.reports(other)), other) | needed_by
    return needed_by


def _holding_clusters(binding: Binding, reports: Mapping[str, Report]) -> Iterator[str]:
    """The clusters that may have a copy that is still at work. One that has not reported may."""
    spec = binding.spec
    released = {removal.name for removal in spec.leaving if removal.release}
    for name in (spec.wanted_clusters() | spec.outgoing_clusters()) - released:
        report = reports.get(name)
        is_absent = report and report.action is Action.HOLD and not (report.has_copy or report.error)
        if not (is_absent or (report and report.finished)):
            yield name


def fault_on(order: Order, cluster: str) -> OrderFault | None:
    if order.fault:
        return order.fault
    for state in order.states:
        if cluster not in state.placed:
            elsewhere = f"only on {name_some(sorted(state.placed))}" if state.placed else "on no cluster"
            message = f"it depends on {state.key}, which is placed {elsewhere}"
            return OrderFault(OrderReason.NOT_PLACED, message)
    return None


def arrival_wait(inputs: Inputs, cluster: str, stored: CopyStatus | None) -> Hold | None:
    """What the template waits for before it goes to the cluster. Nothing, once it has a copy there."""
    order, report = inputs.order, inputs.reports.get(cluster)
    if not (order.fault or order.states) or (report and report.has_copy) or (stored and stored.finished):
        return None
    if (report is None or report.error) and stored and (stored.digest or stored.applied):
        return None
    if fault := fault_on(order, cluster):
        return Hold(fault.reason, f"waiting for its prerequisites, but {fault.message}")
    is_ready = inputs.candidates[cluster].cluster.ready
    for state in order.states:
        if not (is_ready and cluster in state.healthy):
            goal = "complete" if state.key.group_kind == JOB else "be healthy"
            return Hold("WaitingForPrerequisite", f"waiting for {state.key} to {goal} first")
    return None
