"""Assembles the hub and runs it."""

import asyncio
from dataclasses import dataclass

import structlog

from navarch.hub.bootstrap import bootstrap
from navarch.hub.controllers import Controllers
from navarch.hub.gateway.address import LOOPBACK, Address
from navarch.hub.gateway.proxy import DEFAULT_SYSTEM_NAMES, Proxy
from navarch.hub.gateway.routes import Routes
from navarch.hub.gateway.server import Gateway
from navarch.hub.members import Members
from navarch.hub.search.api import Search
from navarch.hub.search.cache import Cache
from navarch.hub.search.readiness import Readiness
from navarch.hub.state import HubState
from navarch.kube import Client, Connection

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class HubOptions:
    hub_id: str | None = None
    allow_nodes: bool = False
    cluster_failure_threshold: float = 15.0
    deletion_brake: int = 100
    gateway_listen: Address = LOOPBACK
    gateway_advertise: Address | None = None
    proxy_system_names: tuple[str, ...] = DEFAULT_SYSTEM_NAMES
    search_secrets: bool = False
    search_cache_mib: int = 256


async def run_hub(connection: Connection, options: HubOptions) -> None:
    async with Client(connection) as client:
        hub_id = await bootstrap(client, hub_id=options.hub_id, allow_nodes=options.allow_nodes)
        await _serve(HubState(client, hub_id), options)


async def _serve(state: HubState, options: HubOptions) -> None:
    async with asyncio.TaskGroup() as tasks:
        state.brake.limit = options.deletion_brake or None
        controllers = Controllers(state)
        members = Members(state, failure_threshold=options.cluster_failure_threshold)
        search = Cache(state, allow_secrets=options.search_secrets, limit=options.search_cache_mib * 2**20)
        readiness = Readiness(search)
        gateway = Gateway(state.client, options.gateway_listen, options.gateway_advertise)
        tasks.create_task(gateway.run())

        # Nothing is decided from a cache that has not loaded.
        caches = state, *members.caches, *controllers.caches, search.registries
        for cache in caches:
            tasks.create_task(cache.run())
        for cache in caches:
            await cache.synced()
        log.info("the hub is running", hub_id=state.hub_id)
        tasks.create_task(search.run())
        tasks.create_task(readiness.queue.run())
        proxy = Proxy(state, options.proxy_system_names)
        gateway.open(Routes(state.client, members.agents, proxy, Search(state.client, search)).serve)
        tasks.create_task(members.run())
        tasks.create_task(controllers.run())
