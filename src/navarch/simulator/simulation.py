"""The hub's own caches and placer, run against an overlay and members that exist only here."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import replace

from navarch.api.kinds.bindings import Binding
from navarch.dialects.karmada import PolicyMatch
from navarch.errors import NavarchError
from navarch.hub.app import HubOptions
from navarch.hub.controllers.binding.inputs import find_template, gather_all, policy_match_of
from navarch.hub.controllers.rebalancer import RebalancerController
from navarch.hub.manager import Manager
from navarch.hub.state.hub_state import HubState
from navarch.interpreters.run import run_interpreter
from navarch.kube import Name
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key
from navarch.planner.decide import Decision, decide
from navarch.planner.model.inputs import Inputs
from navarch.planner.status.binding import binding_status
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.members import Delivery, SimulatedMember, SimulatedProgress

_PAUSE = 0.002
_QUIET_TURNS = 20
"""With no I/O under way, news crosses the hub in fewer turns of the event loop than this."""
_RETRIES = 3
_LONGEST_SECONDS = 900


class Simulation:
    """It starts as a restarted hub does, but decides only what it is asked about or a write bears on."""

    def __init__(self, overlay: Overlay, hub_id: str) -> None:
        self.overlay, self.state = overlay, HubState(overlay, hub_id)
        self.decided: set[Key] = set()
        self._controllers = Manager(self.state, paced=False)
        self._binding_controller = self._controllers.binding_controller
        self._rebalancers = RebalancerController(self.state, self._binding_controller)
        self._senders: dict[str, SimulatedMember] = {}
        self._progress = SimulatedProgress.NONE
        self._tasks: list[asyncio.Task[None]] = []
        self._braking: set[Name] = set()
        self.state.brake.limit = HubOptions.deletion_brake
        self.state.bindings.store.indexed.connect(self._note_braking)
        self._binding_controller.decided.connect(self._note_decided)
        self.state.fleet.store.indexed.connect(lambda name, *_: self._connect(name[1]))

    @classmethod
    @asynccontextmanager
    async def of(cls, overlay: Overlay, hub_id: str) -> AsyncIterator["Simulation"]:
        simulation = cls(overlay, hub_id)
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
        return set(self._binding_controller.queue.delayed)

    def deliveries(self, key: Key) -> dict[str, Delivery]:
        senders = self._senders.items()
        return {name: each.deliveries[key] for name, each in senders if key in each.deliveries}

    async def consider(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.state.templates.need(key.group_kind)
            self._binding_controller.queue.add(key)
        await self.settle()

    async def advance(self, progress: SimulatedProgress) -> None:
        self._progress = progress
        for sender in self._senders.values():
            sender.advance(progress)
        await self.settle()

    async def settle(self) -> None:
        """Wait until nothing changes any more."""
        for _ in range(_RETRIES):
            await self._until_quiet()
            if not (failures := self._binding_controller.queue.failures):
                return
            self._binding_controller.queue.retry_failed()
        key, message = min(failures.items())
        raise NavarchError(f"cannot work out what becomes of {key}: {message}")

    async def record_statuses(self) -> None:
        """Write down what the members said, for a later rehearsal to start from."""
        state = self.state
        for key, expected in list(state.expected_states.items()):
            if binding := state.bindings.of(key):
                reports = state.dispatch.reports(key)
                status = binding_status(binding, expected, reports, state.fleet.is_ready, utc_now())
                await state.bindings.store.save(replace(binding, status=status), "status")

    async def inputs(self, key: Key) -> Inputs:
        """What the placer would go by now."""
        found = await find_template(self.state, key)
        policy_match = policy_match_of(self.state, key, found) if isinstance(found, dict) else PolicyMatch()
        return await gather_all(self.state, key, found, policy_match)

    async def _load(self) -> None:
        caches = self.state, *self._controllers.caches, self._rebalancers.store
        for cache in caches:
            self._start(cache.run())
        loading = [self._start(cache.synced()) for cache in caches]
        await self._until(lambda: all(task.done() for task in loading))
        for group_kind in self.state.bindings.kinds():
            self.state.templates.need(group_kind)
        await self._until_quiet(working=False)
        # A running hub has asked this of each, and reacts only when an answer that it gave changes.
        for name in self.state.subscriptions.store:
            self.state.subscriptions.lack(name)
        for queue in (self._binding_controller.queue, self._rebalancers.queue):
            queue.clear()
            self._start(queue.run())
        self._start(self.state.brake.run())

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    def _connect(self, cluster: str) -> None:
        if cluster not in self._senders:
            self._senders[cluster] = SimulatedMember(self.state, cluster, self._progress)
            self.state.dispatch.attach(cluster, self._senders[cluster])

    def _note_braking(self, name: Name, _: Binding | None, new: Binding | None) -> None:
        is_pending = new is not None and any(each.brake == "Pending" for each in new.spec.leaving)
        (self._braking.add if is_pending else self._braking.discard)(name)

    def _note_decided(self, key: Key) -> None:
        """A workload waits for word of its dependencies, which a running hub would have had."""
        self.decided.add(key)
        binding = self.state.bindings.of(key)
        for dependency in binding.spec.dependencies if binding else ():
            for each in self.state.templates.within(dependency.scope):
                if each not in self.decided:
                    self._binding_controller.queue.add(each)

    async def _until_quiet(self, *, working: bool = True) -> None:
        def is_idle() -> bool:
            queue = self._binding_controller.queue
            at_rest = (
                queue.idle and self._rebalancers.queue.idle and (not self._braking or bool(queue.failures))
            )
            return (at_rest or not working) and not self.overlay.reading

        deadline, turns = time.monotonic() + _LONGEST_SECONDS, 0
        while turns < _QUIET_TURNS:
            activity = self.overlay.activity
            await asyncio.sleep(0)
            turns = turns + 1 if is_idle() and activity == self.overlay.activity else 0
            await self._until(is_idle, deadline)

    async def _until(self, holds: Callable[[], bool], deadline: float | None = None) -> None:
        deadline = deadline or time.monotonic() + _LONGEST_SECONDS
        while True:
            if self.overlay.failure:
                raise self.overlay.failure
            for task in self._tasks:
                if task.done():
                    task.result()
            if time.monotonic() > deadline:
                raise NavarchError(f"the preview did not come to rest within {_LONGEST_SECONDS} seconds")
            if holds():
                return
            await asyncio.sleep(_PAUSE)


async def decision_in(inputs: Inputs) -> Decision:
    return await run_interpreter(inputs.interpreter, lambda: decide(inputs))
