"""Which changes make which templates worth deciding again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from navarch.api.kinds.bindings import Binding
from navarch.hub.cache.bindings import Bindings, only_binding_status_changed
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.index import EVERY_KIND, Scope
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.summaries.summary import Summary
from navarch.hub.cache.templates import Templates, only_status_changed
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.state.assumed import AssumedCapacity
from navarch.hub.state.brake import Brake
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.neighbours import NeighbourIndex
from navarch.hub.state.pacing import Bursts, Debouncer
from navarch.kube import Name
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.placement.dependencies import is_config

_CAPACITY_DELAY_SECONDS = 0.5
_MAX_NEW_AGE = timedelta(seconds=5)


@dataclass
class BindingWatches(Controller):
    """Feeds the binding controller's queue."""

    controller: BindingController
    templates: Templates
    bindings: Bindings
    fleet: Clusters
    sources: Sequence[PolicySource]
    dispatch: Dispatcher
    neighbours: NeighbourIndex
    assumed: AssumedCapacity
    brake: Brake
    paced: bool
    simulated = True

    def __post_init__(self) -> None:
        self._queue, self._bursts = self.controller.queue, Bursts()
        self._decided_cut_off: set[Key] = set()

    def subscribe(self) -> None:
        self._queue.added.connect(self.templates.expect)
        self.templates.changed.connect(self._template_changed)
        self.templates.kind_changed.connect(self._kind_changed)
        for source in self.sources:
            source.changed.connect(lambda key, urgent: self._queue.add(key, urgent=urgent))
        for signal in (self.bindings.scaling_changed, self.neighbours.changed, self.brake.ruled):
            signal.connect(self._queue.add)
        self.bindings.needs_changed.connect(self._needs_changed)
        self.bindings.store.changed.connect(self._binding_changed)
        self.fleet.capacity_changed.connect(self._capacity_appeared)
        self.fleet.cut_off_changed.connect(self._cut_off_changed)
        self.controller.backlog.begun.connect(self._note_begun)
        self.assumed.freed.connect(self._capacity_appeared)
        # Clusters join, fail, return, report and are upgraded many at a time.
        add_bound = Debouncer(self._add_bound, lambda _: len(self.fleet.candidates) if self.paced else 0)
        self.fleet.changed.connect(lambda: add_bound(EVERY_KIND))
        self.fleet.kind_changed.connect(add_bound)
        reported = Debouncer(self._reported, self.dispatch.breadth) if self.paced else self._reported
        self.dispatch.reported.connect(reported)

    def _add(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._queue.add(key)

    def _add_bound(self, group_kind: GroupKind, namespace: str = "") -> None:
        self._add(self.bindings.within(Scope.of_kind(group_kind, namespace)))

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if isinstance(new, Summary):
            self._queue.add(key)  # It may be only its status, which must not use up the turns of edits.
        elif not only_status_changed(old, new):
            if new and (old or _is_new(new)) and self._bursts.is_isolated(key.namespace):
                self.controller.add_urgent(key)
            else:
                self._queue.add(key)
        if key.group_kind == NAMESPACE and dig(new, "metadata", "deletionTimestamp"):
            self._add_bound(EVERY_KIND, key.name)

    def _kind_changed(self, group_kind: GroupKind) -> None:
        self._add_bound(group_kind)
        self._add(self.templates.within(Scope.of_kind(group_kind)))
        self.dispatch.reinterpret(group_kind)

    def _needs_changed(self, scope: Scope) -> None:
        if self.templates.cache(scope.group_kind) is None and not self.bindings.fetches(scope):
            return  # A mere reference is no reason to watch a kind.
        self._add(self.templates.watch_scope(scope))
        if is_config(scope):  # Its template may be deleted, and its copies kept for their users.
            self._queue.add(Key(*scope))

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if not only_binding_status_changed(old, new):
            self._add(binding.spec.resource.key for binding in (old, new) if binding)

    def _capacity_appeared(self) -> None:
        for key in self.bindings.waiting_for_room:
            self._queue.add_after(key, _CAPACITY_DELAY_SECONDS)

    def _note_begun(self, key: Key) -> None:
        if self.fleet.cut_off:
            self._decided_cut_off.add(key)

    def _cut_off_changed(self) -> None:
        """Being cut off only stops evictions, so only what was decided meanwhile is decided again."""
        self._add(self._decided_cut_off)
        self._decided_cut_off = set(self.controller.backlog) if self.fleet.cut_off else set()

    def _reported(self, key: Key) -> None:
        requeue = self.controller.requeues.get(key)
        if requeue is not None and requeue.on_reports(self.dispatch.reports(key).values()):
            self._queue.add(key)


def _is_new(template: Obj) -> bool:
    """Whether it was just created, and is not merely new to a cache that is loading."""
    return bool(template["metadata"].get("creationTimestamp", "") >= format_time(utc_now() - _MAX_NEW_AGE))
