"""Applies the planner's delivery gates, and queues a template again when what it waits for has moved."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from navarch.api.kinds.bindings import Dependency
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.hub.services.drains import EndpointDrains
from navarch.hub.state.backlog import Backlog
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.order import OrderIndex
from navarch.hub.state.pacing import Debouncer
from navarch.interpreters.registry import Interpreters
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.planner.decide import Decision
from navarch.planner.gates import Blocker, missing_dependencies, unready_scale_targets, with_removals_waiting


class _Gate:
    """The templates that one gate holds back, by what they wait for."""

    def __init__(self, wake: Callable[[Key], object]) -> None:
        self._wake = wake
        self._waiting: dict[Key | GroupKind, set[Key]] = {}

    def hold(self, key: Key, decision: Decision, blockers: Iterable[Blocker]) -> Decision:
        holds = {}
        for cluster, awaited, hold in blockers:
            self._waiting.setdefault(awaited, set()).add(key)
            holds[cluster] = hold
        return decision.postponing(holds) if holds else decision

    def release(self, awaited: Key | GroupKind, *_: object) -> None:
        for key in self._waiting.pop(awaited, ()):
            self._wake(key)


@dataclass
class Gates(Controller):
    """Holds a workload back until its dependencies have arrived, and an autoscaler until its target has.

    It also holds a moving workload's old copy until other clusters have stopped calling its pods.
    """

    templates: Templates
    interpreters: Interpreters
    dispatch: Dispatcher
    order: OrderIndex
    backlog: Backlog
    drains: EndpointDrains
    paced: bool
    simulated = True

    def subscribe(self) -> None:
        wake = self.backlog.queue.add
        self._wake_soon = Debouncer(wake, self.dispatch.breadth) if self.paced else wake
        self._dependencies = _Gate(self._wake_soon)
        self._autoscalers = _Gate(wake)
        self.dispatch.reported.connect(self._dependencies.release)
        self.dispatch.reported.connect(self._reported)
        self.templates.kind_changed.connect(self._dependencies.release)
        self.templates.changed.connect(self._dependencies.release)

    def apply(self, key: Key, decision: Decision) -> Decision:
        missing = missing_dependencies(key, decision, self._watch_dependency, self.dispatch)
        decision = self._dependencies.hold(key, decision, missing)
        if waits := self.drains.waits(key, decision):
            decision = with_removals_waiting(decision, waits)
        unready = unready_scale_targets(key, decision, self.interpreters.get, self.dispatch)
        return self._autoscalers.hold(key, decision, unready)

    def note_decided(self, key: Key) -> None:
        self._autoscalers.release(key)

    def _reported(self, key: Key) -> None:
        for ordered in self.order.awaiting_reports(key):
            self._wake_soon(ordered)

    def _watch_dependency(self, dependency: Dependency) -> Iterator[Obj] | None:
        keys = self.templates.watch_scope(dependency.scope)
        is_loading = self.templates.is_loading(dependency.scope.group_kind)
        return None if is_loading else filter(None, map(self.templates.get, keys))
