"""Assembles the hub and runs it, as the leader or as a standby."""

import asyncio
from dataclasses import dataclass

import structlog

from navarch.admin.install import bootstrap
from navarch.api import marks
from navarch.hub.controllers.base import ControllerOptions
from navarch.hub.controllers.cluster.controller import ClusterController
from navarch.hub.controllers.registry import RegistryController
from navarch.hub.gateway.access import Access
from navarch.hub.gateway.proxy import DEFAULT_SYSTEM_NAMES
from navarch.hub.gateway.routes import Routes
from navarch.hub.gateway.server import Gateway
from navarch.hub.gateway.standby import relay_to_leader
from navarch.hub.gateway.view import TenantView
from navarch.hub.manager import Manager
from navarch.hub.metrics import Gauges, Metrics
from navarch.hub.search.api import Search
from navarch.hub.state.hub_state import HubState
from navarch.kube import Client, Connection
from navarch.kube.runtime.address import LOOPBACK, Address
from navarch.kube.runtime.lag import measure_lag
from navarch.kube.runtime.lease import Lease
from navarch.kube.runtime.probes import serve_probes

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class HubOptions(ControllerOptions):
    """All the flags of `navarch hub`."""

    hub_id: str | None = None
    restore: str | None = None
    allow_nodes: bool = False
    gateway_listen: Address = LOOPBACK
    gateway_advertise: Address | None = None
    gateway_peer: Address | None = None
    probe_listen: Address | None = None
    proxy_system_names: tuple[str, ...] = DEFAULT_SYSTEM_NAMES


async def run_hub(connection: Connection, options: HubOptions) -> None:
    metrics = Metrics()
    async with Client(connection) as client, serve_probes(options.probe_listen, metrics):
        hub_id = await bootstrap(
            client, hub_id=options.hub_id, allow_nodes=options.allow_nodes, restore=options.restore
        )
        while True:
            await _run_term(client, hub_id, options, metrics)


async def _run_term(client: Client, hub_id: str, options: HubOptions, metrics: Metrics) -> None:
    """Runs from loading the caches to losing the lead. All that a deposed leader believed is thrown away."""
    state, over = HubState(client, hub_id, summarizes=True), asyncio.Event()
    webhooks = state.definitions.webhook_endpoints
    state.interpreters.webhooks.caller = webhooks.call  # A simulation of the hub calls none itself.
    manager, fleet, members = Manager(state, options), state.fleet, state.member_clients
    peer = options.gateway_peer or (options.gateway_listen if options.gateway_listen.port else None)
    lease = Lease(client, marks.SYSTEM_NAMESPACE, marks.HUB_LEASE, address=str(peer) if peer else "")
    agents, queues = manager[ClusterController].agents, manager.metered_queues
    search = Search(client, manager[RegistryController].cache)
    access, names = Access(client), options.proxy_system_names
    view = TenantView(client, access, state.templates, state.bindings, state.interpreters)
    routes = Routes(
        client, hub_id, access, fleet, members, agents, search, view, metrics, names, state.routes, webhooks
    )
    gateway = Gateway(client, options.gateway_listen, options.gateway_advertise, routes.serve)
    gauges = Gauges(lease, queues, fleet, members, state.bindings, state.dispatch, state.brake, state.restore)

    async def lead() -> None:
        try:
            standby.cancel()
            await asyncio.wait([standby])
            log.info("the hub is running", hub_id=hub_id)
            async with asyncio.TaskGroup() as leading:
                leading.create_task(gateway.run())
                await manager.lead(over.set)
        except asyncio.CancelledError:
            over.set()
            raise

    async with asyncio.TaskGroup() as tasks:
        caches = tasks.create_task(manager.run_caches())
        lag = tasks.create_task(measure_lag(metrics.lag.observe))
        await manager.synced()  # Nothing is decided from a cache that has not loaded.
        standby = tasks.create_task(relay_to_leader(options.gateway_listen, lease))
        election = tasks.create_task(lease.lead(lead))
        with metrics.reading(gauges):
            await over.wait()
        for task in (caches, lag, standby, election):
            task.cancel()
