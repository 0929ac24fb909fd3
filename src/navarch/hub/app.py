"""Assembles the hub and runs it."""

import asyncio
from dataclasses import dataclass

import structlog

from navarch.hub.bootstrap import bootstrap
from navarch.hub.customizations import Customizations
from navarch.hub.events import Events
from navarch.hub.members import Members
from navarch.hub.placer import Placer
from navarch.hub.rebalancers import Rebalancers
from navarch.hub.state import HubState
from navarch.hub.statuses import Statuses
from navarch.hub.triggers import Triggers
from navarch.kube import Client, Connection

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class HubOptions:
    hub_id: str | None = None
    allow_nodes: bool = False
    cluster_failure_threshold: float = 15.0


async def run_hub(connection: Connection, options: HubOptions) -> None:
    async with Client(connection) as client:
        hub_id = await bootstrap(client, hub_id=options.hub_id, allow_nodes=options.allow_nodes)
        await _serve(HubState(client, hub_id), options)


async def _serve(state: HubState, options: HubOptions) -> None:
    async with asyncio.TaskGroup() as tasks:
        events, placer = Events(state.client), Placer(state)
        statuses = Statuses(state, events, lambda: len(placer.queue) + state.dispatch.backlog)
        members = Members(state, failure_threshold=options.cluster_failure_threshold)
        rebalancers, customizations = Rebalancers(state, placer), Customizations(state)
        Triggers(state, placer, statuses.refresh)
        placer.decided.connect(statuses.refresh)
        placer.warned.connect(events.warn)

        # Nothing is decided from a cache that has not loaded.
        caches = state, members.taint_policies, rebalancers.store, customizations.store
        for cache in caches:
            tasks.create_task(cache.run())
        for cache in caches:
            await cache.synced()
        log.info("the hub is running", hub_id=state.hub_id)

        for controller in (members, placer.queue, statuses.queue, rebalancers.queue, events):
            tasks.create_task(controller.run())
        tasks.create_task(state.policies.label_policies())
        tasks.create_task(customizations.report())
