"""Holds a workload back from a cluster until what it uses has arrived there."""

from collections.abc import Callable, Iterator

from navarch.api.delivery import Action
from navarch.api.kinds.bindings import Dependency
from navarch.hub.state.hub_state import HubState
from navarch.objects.identity import GroupKind, Key, labels_of
from navarch.planner.decide import Decision
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.model.inputs import Hold


class DependencyGate:
    def __init__(self, state: HubState, wake: Callable[[Key], object]) -> None:
        self._state, self._wake = state, wake
        self._waiting: dict[Key | GroupKind, set[Key]] = {}
        state.dispatch.reported.connect(self._release)
        state.templates.kind_changed.connect(self._release)
        state.templates.changed.connect(lambda key, *_: self._release(key))

    def in_order(self, key: Key, decision: Decision) -> Decision:
        holds = {}
        for cluster, copy in decision.rendered.items():
            awaited = (each for dependency in copy.uses for each in self._outstanding(dependency, cluster))
            if (first := next((each for each in awaited if each != key), None)) is not None:
                self._waiting.setdefault(first, set()).add(key)
                holds[cluster] = Hold("WaitingForDependency", f"waiting for {first} to arrive first")
        return decision.postponing(holds) if holds else decision

    def _outstanding(self, dependency: Dependency, cluster: str) -> Iterator[Key | GroupKind]:
        """A dependency that does not exist, or that the member has refused, is not waited for."""
        templates = self._state.templates
        if templates.is_loading(dependency.scope.group_kind):
            yield dependency.scope.group_kind
        for key in templates.within(dependency.scope):
            template = templates.get(key)
            if template is None or ineligibility(template) or template["metadata"].get("deletionTimestamp"):
                continue
            if not self._is_answered(key, cluster) and dependency.covers(key, labels_of(template)):
                yield key

    def _is_answered(self, key: Key, cluster: str) -> bool:
        dispatch = self._state.dispatch
        if (report := dispatch.reports(key).get(cluster)) is None or report.lacks_namespace:
            return False
        return report.action in (Action.APPLY, Action.HOLD) or bool(dispatch.intents(key)[cluster].heir)

    def _release(self, awaited: Key | GroupKind) -> None:
        for key in self._waiting.pop(awaited, ()):
            self._wake(key)
