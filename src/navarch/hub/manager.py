"""The controllers that turn policies into bindings, intents and status."""

import asyncio
import contextlib

from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.controllers.binding.watches import BindingWatches
from navarch.hub.controllers.collectors.combined_status import CombinedStatusController
from navarch.hub.controllers.collectors.controller import CollectorController
from navarch.hub.controllers.crd_protection import CrdProtectionController
from navarch.hub.controllers.customization import CustomizationController
from navarch.hub.controllers.rebalancer import RebalancerController
from navarch.hub.controllers.status.binding import BindingStatusController
from navarch.hub.controllers.status.events import EventRecorder
from navarch.hub.controllers.status.policy import PolicyStatusController
from navarch.hub.state.hub_state import HubState
from navarch.kube import KubeError


class Manager:
    """Make these before the caches start, and `run` them once the caches have loaded."""

    def __init__(self, state: HubState, *, paced: bool = True) -> None:
        self._state = state
        self._events, self.binding_controller = (
            EventRecorder(state.client),
            BindingController(state, paced=paced),
        )
        self._statuses = BindingStatusController(
            state,
            self._events,
            self.binding_controller.relapses,
            lambda: len(self.binding_controller.queue) + state.dispatch.backlog,
        )
        self._rebalancers, self._customizations = (
            RebalancerController(state, self.binding_controller),
            CustomizationController(state),
        )
        self._collectors = CollectorController(state.client)
        self._combined = CombinedStatusController(state, self.binding_controller, self._collectors)
        self._progress = PolicyStatusController(state, self.binding_controller, self._collectors)
        self.caches = (
            self._rebalancers.store,
            self._customizations.store,
            self._collectors.store,
            self._combined.store,
        )
        self.queues = {"place": self.binding_controller.queue, "status": self._statuses.queue}
        BindingWatches(state, self.binding_controller, self._statuses.refresh)
        self.binding_controller.decided.connect(self._statuses.refresh)
        self.binding_controller.warned.connect(self._events.warn)
        state.brake.warned.connect(self._events.warn)

    async def run(self) -> None:
        await self._sweep_revisions()
        async with asyncio.TaskGroup() as tasks:
            for controller in (
                self.binding_controller.queue,
                self.binding_controller.removal_check,
                self._statuses.queue,
                self._rebalancers.queue,
                self._collectors,
                self._combined.queue,
                self._progress.queue,
                self._events,
                CrdProtectionController(self._state.client),
                self._state.brake,
            ):
                tasks.create_task(controller.run())
            tasks.create_task(self._state.policies.label_policies())
            tasks.create_task(self._customizations.report())

    async def _sweep_revisions(self) -> None:
        with contextlib.suppress(KubeError):  # The next start tries again.
            await self._state.revisions.sweep(self._state.bindings.store.values())
