"""The controllers that turn policies into bindings, intents and status."""

import asyncio
import contextlib

from navarch.hub.controllers.binding.controller import Placer
from navarch.hub.controllers.binding.watches import Triggers
from navarch.hub.controllers.collectors.combined_status import CombinedStatuses
from navarch.hub.controllers.collectors.controller import Collectors
from navarch.hub.controllers.crd_protection import CrdProtection
from navarch.hub.controllers.customization import Customizations
from navarch.hub.controllers.rebalancer import Rebalancers
from navarch.hub.controllers.status.binding import Statuses
from navarch.hub.controllers.status.events import Events
from navarch.hub.controllers.status.policy import Progress
from navarch.hub.state.hub_state import HubState
from navarch.kube import KubeError


class Controllers:
    """Make these before the caches start, and `run` them once the caches have loaded."""

    def __init__(self, state: HubState, *, paced: bool = True) -> None:
        self._state = state
        self._events, self.placer = Events(state.client), Placer(state, paced=paced)
        self._statuses = Statuses(
            state, self._events, self.placer.relapses, lambda: len(self.placer.queue) + state.dispatch.backlog
        )
        self._rebalancers, self._customizations = Rebalancers(state, self.placer), Customizations(state)
        self._collectors = Collectors(state.client)
        self._combined = CombinedStatuses(state, self.placer, self._collectors)
        self._progress = Progress(state, self.placer, self._collectors)
        self.caches = (
            self._rebalancers.store,
            self._customizations.store,
            self._collectors.store,
            self._combined.store,
        )
        self.queues = {"place": self.placer.queue, "status": self._statuses.queue}
        Triggers(state, self.placer, self._statuses.refresh)
        self.placer.decided.connect(self._statuses.refresh)
        self.placer.warned.connect(self._events.warn)
        state.brake.warned.connect(self._events.warn)

    async def run(self) -> None:
        await self._sweep_revisions()
        async with asyncio.TaskGroup() as tasks:
            for controller in (
                self.placer.queue,
                self.placer.second_look,
                self._statuses.queue,
                self._rebalancers.queue,
                self._collectors,
                self._combined.queue,
                self._progress.queue,
                self._events,
                CrdProtection(self._state.client),
                self._state.brake,
            ):
                tasks.create_task(controller.run())
            tasks.create_task(self._state.policies.label_policies())
            tasks.create_task(self._customizations.report())

    async def _sweep_revisions(self) -> None:
        with contextlib.suppress(KubeError):  # The next start tries again.
            await self._state.revisions.sweep(self._state.bindings.store.values())
