"""Delivery order between templates: which clusters must wait for another template before they get a copy."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace as amend
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from navarch.api.delivery import Action, Intent, Report
from navarch.api.kinds.bindings import Dependency
from navarch.interpreters.interpreter import Interpreter
from navarch.objects.identity import GroupKind, Key, Obj, labels_of
from navarch.planner.decide import Decision
from navarch.planner.intents import as_hold
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.model.inputs import Hold
from navarch.planner.model.options import replica_field


class Deliveries(Protocol):
    """What has been sent of each template, and what members answered. Both are by cluster."""

    def intents(self, key: Key) -> Mapping[str, Intent]: ...

    def reports(self, key: Key) -> Mapping[str, Report]: ...


class Blocker(NamedTuple):
    """One cluster's reason to wait."""

    cluster: str
    awaited: Key | GroupKind
    """A template, or a kind that is still loading."""
    hold: Hold


def missing_dependencies(
    key: Key, decision: Decision, find: Callable[[Dependency], Iterable[Obj] | None], sent: Deliveries
) -> Iterator[Blocker]:
    """Holds a workload back from each cluster until what it uses has arrived there.

    `find` gives the templates in a dependency's scope, or None while their kind is loading.
    """
    for cluster, copy in decision.rendered.items():
        missing = (found for use in copy.uses for found in _missing(use, find(use), cluster, sent))
        if (first := next((found for found in missing if found != key), None)) is not None:
            hold = Hold("WaitingForDependency", f"waiting for {first} to arrive first")
            yield Blocker(cluster, first, hold)


def _missing(
    dependency: Dependency, templates: Iterable[Obj] | None, cluster: str, sent: Deliveries
) -> Iterator[Key | GroupKind]:
    """A dependency that does not exist, or that the member has refused, is not waited for."""
    if templates is None:
        yield dependency.scope.group_kind
    for template in templates or ():
        if ineligibility(template) or template["metadata"].get("deletionTimestamp"):
            continue
        key = Key.of(template)
        if not _is_answered(key, cluster, sent) and dependency.covers(key, labels_of(template)):
            yield key


def _is_answered(key: Key, cluster: str, sent: Deliveries) -> bool:
    if (report := sent.reports(key).get(cluster)) is None or report.lacks_namespace:
        return False
    return report.action in (Action.APPLY, Action.HOLD) or bool(sent.intents(key)[cluster].new_hub_id)


def with_removals_waiting(decision: Decision, waits: Mapping[str, str]) -> Decision:
    """The same decision, except that some clusters keep their old copy for now, each for its reason."""
    intents = {name: as_hold(decision.intents[name]) for name in waits}
    targets = tuple(
        replace(target, move=waits.get(target.cluster, target.move)) for target in decision.expected.targets
    )
    expected = amend(decision.expected, targets=targets)
    return amend(decision, intents={**decision.intents, **intents}, expected=expected)


def unready_scale_targets(
    key: Key, decision: Decision, interpreter_of: Callable[[GroupKind], Interpreter], sent: Deliveries
) -> Iterator[Blocker]:
    """Holds an autoscaler back from each cluster until its target's replicas are left to the member.

    Otherwise a syncer could take the autoscaler's first move for drift, and undo it.
    """
    for use in decision.binding.spec.scales if decision.binding else ():
        target = use.scope
        for cluster in use.clusters if target != key else ():
            own, scaled = decision.intents.get(cluster), sent.intents(target).get(cluster)
            if not (own and scaled and own.action is scaled.action is Action.APPLY):
                continue
            if replica_field(interpreter_of(target.group_kind)) not in scaled.handling.member_fields:
                message = f"waiting for the replicas of {target} to be left to the member"
                yield Blocker(cluster, target, Hold("WaitingForScaleTarget", message))
