"""Runs the hub's own caches and controllers against an overlay, and members that exist only in memory."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from navarch.admin.webhooks.through_hub import call_through_hub
from navarch.api.delivery import Intent
from navarch.api.kinds.envelopes import envelope_of
from navarch.api.kinds.placement import Placement
from navarch.errors import NavarchError
from navarch.hub.cache.index import Scope
from navarch.hub.controllers.base import Controller, ControllerOptions
from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.manager import Manager
from navarch.hub.state.hub_state import HubState
from navarch.interpreters.interpreter import run_interpreter
from navarch.objects.identity import NAMESPACE, Key, Obj
from navarch.planner.decide import Decision, decide
from navarch.planner.lookup import clashing
from navarch.planner.model.inputs import Inputs
from navarch.planner.placement.order import allowed_prerequisites
from navarch.planner.quota.limits import QUOTA_EXCEEDED
from navarch.planner.status.envelope import clash_condition
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.members import Delivery, SimulatedMember, SimulatedProgress
from navarch.simulator.narrow.caches import NarrowBindings, NarrowTemplates

_POLL_SECONDS = 0.002
_QUIET_TURNS = 20
"""With no I/O under way, news crosses the hub in fewer turns of the event loop than this."""
_MAX_ATTEMPTS = 3
_TIMEOUT_SECONDS = 900


class _NarrowState(HubState):
    bindings: NarrowBindings
    templates: NarrowTemplates
    bindings_class, templates_class = NarrowBindings, NarrowTemplates


class Simulation:
    """A hub that starts as after a restart, but decides only what it is asked about or a write bears on."""

    def __init__(self, overlay: Overlay, hub_id: str, also: tuple[type[Controller], ...]) -> None:
        self._excerpt = overlay.reader.excerpt if overlay.reader else None
        self.overlay, self.state = overlay, (_NarrowState if self._excerpt else HubState)(overlay, hub_id)
        if overlay.reader:
            self.state.interpreters.webhooks.caller = partial(call_through_hub, overlay.reader.client)
        self.decided: set[Key] = set()
        self._manager = Manager(self.state, ControllerOptions(), lambda c: c.simulated or isinstance(c, also))
        self._queue = self._manager[BindingController].queue
        self._members: dict[str, SimulatedMember] = {}
        self._progress = SimulatedProgress.NONE
        self._tasks: list[asyncio.Task[None]] = []
        self.state.expected_states.decided.connect(self._note_decided)
        self.state.fleet.store.indexed.connect(lambda name, *_: self._connect(name[1]))

    @classmethod
    @asynccontextmanager
    async def of(cls, overlay: Overlay, hub_id: str, *also: type[Controller]) -> AsyncIterator["Simulation"]:
        """`also` names controllers to run that a preview leaves out."""
        simulation = cls(overlay, hub_id, also)
        try:
            await simulation._load()
            yield simulation
        finally:
            for task in simulation._tasks:
                task.cancel()
            await asyncio.gather(*simulation._tasks, return_exceptions=True)

    @property
    def delayed(self) -> set[Key]:
        """The templates that the hub would come back to after a while."""
        return set(self._queue.delayed)

    def on_decision(self, listener: Callable[[Inputs, Decision], None]) -> None:
        self._manager[BindingController].recording.connect(listener)

    def deliveries(self, key: Key) -> dict[str, Delivery]:
        members = self._members.items()
        return {name: member.deliveries[key] for name, member in members if key in member.deliveries}

    def take_sent(self) -> dict[tuple[Key, str], Intent]:
        """By template and cluster, the latest intents that went out since the last call."""
        sent = {(key, name): it for name, member in self._members.items() for key, it in member.sent.items()}
        for member in self._members.values():
            member.sent.clear()
        return sent

    def clashes(self, key: Key) -> dict[str, str]:
        """The message of Clash for each Envelope that shares this identity with something else."""
        templates, binding = self.state.templates, self.state.bindings.of(key)
        chosen, found = templates.get(key), {}
        for wrapped in templates.envelopes.holding(key):
            if chosen and (rivals := clashing(wrapped, templates.candidates(key), binding)):
                found[envelope_of(wrapped)] = clash_condition(wrapped, chosen, rivals).message
        return found

    def waiting_for_quota(self) -> list[Key]:
        """The templates that a running hub would wake if a quota had room again."""
        bindings = self.state.bindings.store.values() if self.state.quotas.store else ()
        refused = (it for it in bindings if any(c.reason == QUOTA_EXCEEDED for c in it.status.conditions))
        return [binding.spec.resource.key for binding in refused]

    def every_template(self) -> set[Key]:
        """The templates that a hub which has just started would decide."""
        kinds = self.state.needed_kinds() | {NAMESPACE}  # A namespace needs no policy.
        selected = (key for kind in kinds for key in self.state.templates.watch_scope(Scope.of_kind(kind)))
        return {*self.state.bindings.templates(), *selected}

    def placement_of(self, template: Obj) -> Placement | None:
        """The placement of the propagation policy that would hold the template, stored yet or not."""
        policy = self.state.policies.match(Key.of(template), template).policy
        return policy.spec.placement if policy else None

    async def consider(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.state.templates.watch(key.group_kind)
            self._queue.add(key)
        await self.settle()

    async def advance(self, progress: SimulatedProgress) -> None:
        self._progress = progress
        for member in self._members.values():
            member.advance(progress)
        await self.settle()

    async def settle(self) -> None:
        """Waits until nothing changes any more."""
        for _ in range(_MAX_ATTEMPTS):
            await self._until_quiet()
            if not (failures := self._queue.failures):
                return
            self._queue.retry_failed()
        key, message = min(failures.items())
        raise NavarchError(f"cannot work out what becomes of {key}: {message}")

    async def record_statuses(self) -> None:
        """Stores what the members reported, for a later simulation to start from."""
        bindings, expected = self.state.bindings, self.state.expected_states
        for binding in filter(None, map(bindings.of, list(expected))):
            await bindings.store.update_status(binding, expected.binding_status(binding))

    async def inputs(self, key: Key) -> Inputs:
        """What the binding controller would decide from now."""
        self.state.templates.watch(key.group_kind)
        return await self._manager[BindingController].reader.read(key)

    async def _load(self) -> None:
        self._start(self._manager.run_caches())
        await self._until(self._start(self._manager.synced()).done)
        for group_kind in self.state.bindings.kinds():
            self.state.templates.watch(group_kind)
        await self._until_quiet(working=False)
        if self._excerpt and isinstance(self.state, _NarrowState):
            # Until now the caches were only searched for templates to queue, and the queues are cleared.
            self.state.templates.excerpt = self.state.bindings.store.excerpt = self._excerpt
        for source in self.state.sources:
            source.warm_up()
        self._manager.clear_queues()
        self._start(self._manager.run())

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    def _connect(self, cluster: str) -> None:
        if cluster not in self._members:
            self._members[cluster] = SimulatedMember(
                cluster, self.state.bindings, self.state.fleet, self.state.dispatch, self._progress
            )
            self.state.dispatch.attach(cluster, self._members[cluster])

    def _note_decided(self, key: Key) -> None:
        """Queues what it waits for too, since that takes reports which a running hub would have."""
        self.decided.add(key)
        binding = self.state.bindings.of(key)
        for dependency in binding.spec.dependencies if binding else ():
            if not (dependency.propagate or dependency.revision or self.state.bindings.of(dependency.scope)):
                continue
            for used in self.state.templates.watch_scope(dependency.scope):
                if used not in self.decided:
                    self._queue.add(used)
        if binding:
            dependents = self.state.order.dependents(key) if binding.spec.leaving else ()
            later = (dependent.spec.resource.key for dependent in dependents)
            for ordered in {*allowed_prerequisites(binding.spec), *later} - self.decided:
                if self.state.bindings.of(ordered):
                    self._queue.add(ordered)

    async def _until_quiet(self, *, working: bool = True) -> None:
        def is_idle() -> bool:
            return (self._manager.idle or not working) and not self.overlay.reading

        deadline, turns = time.monotonic() + _TIMEOUT_SECONDS, 0
        while turns < _QUIET_TURNS:
            activity = self.overlay.activity
            await asyncio.sleep(0)
            turns = turns + 1 if is_idle() and activity == self.overlay.activity else 0
            await self._until(is_idle, deadline)

    async def _until(self, holds: Callable[[], bool], deadline: float | None = None) -> None:
        deadline = deadline or time.monotonic() + _TIMEOUT_SECONDS
        while True:
            if self._excerpt:
                self._excerpt.check()
            if self.overlay.failure:
                raise self.overlay.failure
            for task in self._tasks:
                if task.done():
                    task.result()
            if time.monotonic() > deadline:
                raise NavarchError(f"the preview did not come to rest within {_TIMEOUT_SECONDS} seconds")
            if holds():
                return
            await asyncio.sleep(_POLL_SECONDS)


async def decision_in(inputs: Inputs) -> Decision:
    return await run_interpreter(inputs.interpreter, lambda: decide(inputs))
