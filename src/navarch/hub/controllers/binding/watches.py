"""Which changes make which templates worth deciding again."""

from collections.abc import Callable, Iterable
from datetime import timedelta

from navarch.api.kinds.bindings import Binding
from navarch.dialects.kubestellar.expansion import wants_expansion
from navarch.hub.cache.index import EVERY_KIND
from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.state.hub_state import HubState
from navarch.hub.state.pacing import Bursts
from navarch.interpreters.autoscalers import is_autoscaler
from navarch.kube import Name
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.placement.dependencies import is_config

_CAPACITY_PAUSE = 0.5
_FRESH = timedelta(seconds=5)


class BindingWatches:
    def __init__(
        self, state: HubState, binding_controller: BindingController, status_changed: Callable[[Key], None]
    ) -> None:
        self._state, self._binding_controller, self._status_changed = (
            state,
            binding_controller,
            status_changed,
        )
        self._unscheduled: set[Key] = set()
        self._bursts = Bursts()
        state.templates.changed.connect(self._template_changed)
        state.templates.kind_changed.connect(self._kind_changed)
        state.policies.changed.connect(self._scope_changed)
        state.binding_policies.changed.connect(self._scope_changed)
        state.subscriptions.changed.connect(self._feed_changed)
        state.patches.changed.connect(self._patch_changed)
        state.patches.resource_changed.connect(lambda kind: self._add(self._bound(kind)))
        state.patches.properties_changed.connect(self._properties_changed)
        state.bindings.scaling_changed.connect(binding_controller.queue.add)
        state.bindings.needs_changed.connect(self._needs_changed)
        state.neighbours.changed.connect(binding_controller.queue.add)
        state.bindings.store.indexed.connect(self._note_unscheduled)
        state.bindings.store.indexed.connect(state.subscriptions.note_binding)
        state.bindings.store.changed.connect(self._binding_changed)
        # Clusters join, fail, return and are upgraded in crowds.
        fleet_changed = binding_controller.gathering(
            self._fleet_changed, lambda _: len(state.fleet.candidates)
        )
        state.fleet.reshaped.connect(lambda: fleet_changed(EVERY_KIND))
        state.fleet.kind_changed.connect(fleet_changed)
        state.fleet.capacity_changed.connect(self._capacity_appeared)
        state.brake.ruled.connect(binding_controller.queue.add)
        state.assumed.freed.connect(self._capacity_appeared)
        state.dispatch.reported.connect(binding_controller.gathering(self._reported, state.dispatch.breadth))

    def _add(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._binding_controller.queue.add(key)

    def _bound(self, group_kind: GroupKind) -> list[Key]:
        return [key for key in self._state.bindings.templates() if key.group_kind == group_kind]

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if old and new and _without_status(old) == _without_status(new):
            self._status_changed(key)
        elif new and (old or _is_fresh(new)) and self._bursts.is_isolated(key.namespace):
            self._binding_controller.hurry(key)
        else:
            self._binding_controller.queue.add(key)
        if key.group_kind == NAMESPACE and dig(new, "metadata", "deletionTimestamp"):
            self._scope_changed(Key(*EVERY_KIND, key.name, ""))

    def _kind_changed(self, group_kind: GroupKind) -> None:
        self._add(self._bound(group_kind))
        self._add(self._state.templates.within(Key(*group_kind, "", "")))
        self._state.dispatch.reinterpret(group_kind)

    def _scope_changed(self, scope: Key) -> None:
        if scope.group_kind == EVERY_KIND:
            self._add(
                key for key in self._state.bindings.templates() if scope.namespace in ("", key.namespace)
            )
        else:
            self._add(self._state.templates.within(scope))

    def _needs_changed(self, scope: Key) -> None:
        self._scope_changed(scope)
        if is_config(scope):
            self._binding_controller.queue.add(
                scope
            )  # Its template may be deleted, and its copies kept for their users.

    def _feed_changed(self, key: Key, urgent: bool) -> None:
        if self._state.templates.get(key) is not None or self._state.bindings.of(key):
            self._binding_controller.queue.add(key, urgent=urgent)

    def _patch_changed(self, key: Key) -> None:
        if self._state.bindings.of(key):
            self._binding_controller.queue.add(key)

    def _properties_changed(self) -> None:
        state = self._state
        self._add(
            key for key in state.bindings.templates() if wants_expansion(state.templates.get(key) or {})
        )

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        for binding in filter(None, (old, new)):
            key = binding.spec.resource.key
            if (
                old
                and new
                and old.status != new.status
                and old.metadata.generation == new.metadata.generation
            ):
                self._status_changed(key)
                if old.metadata.deletion_timestamp == new.metadata.deletion_timestamp:
                    continue
            self._binding_controller.queue.add(key)

    def _note_unscheduled(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old:
            self._unscheduled.discard(old.spec.resource.key)
        if new and (new.spec.unscheduled or any(claim.unplaced for claim in new.spec.claims)):
            self._unscheduled.add(new.spec.resource.key)

    def _fleet_changed(self, group_kind: GroupKind) -> None:
        self._add(self._state.bindings.templates() if group_kind == EVERY_KIND else self._bound(group_kind))

    def _capacity_appeared(self) -> None:
        for key in self._unscheduled:
            self._binding_controller.queue.add_after(key, _CAPACITY_PAUSE)

    def _reported(self, key: Key) -> None:
        """Most reports only change status. These are the ones that a decision may be waiting for."""
        if binding := self._state.bindings.of(key):
            spec = binding.spec
            finished = any(report.finished for report in self._state.dispatch.reports(key).values())
            if (
                spec.leaving
                or spec.retained
                or spec.kept_shares
                or spec.rollout
                or spec.graceful_eviction_tasks
                or spec.dependencies
                or is_autoscaler(key.group_kind)
                or (spec.job and any(part.phase for part in spec.job.parts))
                or spec.failover
                or finished
            ):
                self._binding_controller.queue.add(key)


def _is_fresh(template: Obj) -> bool:
    """Just created, and not merely new to a cache that is loading."""
    return bool(template["metadata"].get("creationTimestamp", "") >= format_time(utc_now() - _FRESH))


def _without_status(template: Obj) -> Obj:
    metadata = template["metadata"] | {"resourceVersion": None, "managedFields": None}
    return template | {"metadata": metadata, "status": None}
