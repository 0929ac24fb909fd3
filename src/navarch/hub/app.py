"""Assembles the hub and runs it, as the leader or as a standby."""

import asyncio
from dataclasses import dataclass

import structlog

from navarch.admin.install import bootstrap
from navarch.api import marks
from navarch.hub.controllers.cluster.controller import ClusterController
from navarch.hub.controllers.cluster.orphans import OrphanController
from navarch.hub.controllers.csr.controller import CsrController
from navarch.hub.controllers.csr.expiries import AgentExpiryController
from navarch.hub.gateway.proxy import DEFAULT_SYSTEM_NAMES, Proxy
from navarch.hub.gateway.routes import Routes
from navarch.hub.gateway.server import Gateway
from navarch.hub.gateway.standby import relay_to_leader
from navarch.hub.manager import Manager
from navarch.hub.metrics import Metrics
from navarch.hub.search.api import Search
from navarch.hub.search.cache import SearchCache
from navarch.hub.search.status import RegistryStatusController
from navarch.hub.state.hub_state import HubState
from navarch.kube import Client, Connection, KubeError
from navarch.kube.runtime.address import LOOPBACK, Address
from navarch.kube.runtime.freshness import catch_up
from navarch.kube.runtime.lease import Lease
from navarch.kube.runtime.probes import serve_probes

LEASE = "navarch-hub"
_RETRY_PAUSE = 0.5
log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class HubOptions:
    hub_id: str | None = None
    restore: str | None = None
    allow_nodes: bool = False
    cluster_failure_threshold: float = 15.0
    deletion_brake: int = 100
    gateway_listen: Address = LOOPBACK
    gateway_advertise: Address | None = None
    gateway_peer: Address | None = None
    probe_listen: Address | None = None
    proxy_system_names: tuple[str, ...] = DEFAULT_SYSTEM_NAMES
    search_secrets: bool = False
    search_cache_mib: int = 256


async def run_hub(connection: Connection, options: HubOptions) -> None:
    metrics = Metrics()
    async with Client(connection) as client, serve_probes(options.probe_listen, metrics):
        hub_id = await bootstrap(
            client, hub_id=options.hub_id, allow_nodes=options.allow_nodes, restore=options.restore
        )
        while True:
            await _Term(HubState(client, hub_id), options, metrics).run()


class _Term:
    """From loading the caches to losing the lead. What a deposed leader believed is thrown away with it."""

    def __init__(self, state: HubState, options: HubOptions, metrics: Metrics) -> None:
        self._state, self._options, self._metrics = state, options, metrics
        state.brake.limit = options.deletion_brake or None
        self._controllers = Manager(state)
        self._members = ClusterController(state, failure_threshold=options.cluster_failure_threshold)
        self._orphans = OrphanController(state)
        self._search = SearchCache(
            state, allow_secrets=options.search_secrets, limit=options.search_cache_mib * 2**20
        )
        self._readiness = RegistryStatusController(self._search)
        peer = options.gateway_peer or (options.gateway_listen if options.gateway_listen.port else None)
        self._lease = Lease(state.client, marks.SYSTEM_NAMESPACE, LEASE, address=str(peer) if peer else "")
        self._over = asyncio.Event()

    async def run(self) -> None:
        # Nothing is decided from a cache that has not loaded.
        state = self._state
        caches = (
            state,
            state.restore,
            *self._members.caches,
            *self._controllers.caches,
            self._search.registries,
        )
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(cache.run()) for cache in caches]
            for cache in caches:
                await cache.synced()
            standby = group.create_task(relay_to_leader(self._options.gateway_listen, self._lease))
            tasks += standby, group.create_task(self._lease.lead(lambda: self._lead(standby)))
            with self._metrics.reading(self._state, self._lease, self._controllers.queues):
                await self._over.wait()
            for task in tasks:
                task.cancel()

    async def _lead(self, standby: asyncio.Task[None]) -> None:
        state, options = self._state, self._options
        try:
            standby.cancel()
            await asyncio.wait([standby])
            proxy, search = Proxy(state, options.proxy_system_names), Search(state.client, self._search)
            routes = Routes(state.client, self._members.agents, proxy, search, self._metrics)
            gateway = Gateway(state.client, options.gateway_listen, options.gateway_advertise, routes.serve)
            log.info("the hub is running", hub_id=state.hub_id)
            async with asyncio.TaskGroup() as tasks:
                for part in (
                    gateway,
                    self._search,
                    self._readiness.queue,
                    self._members,
                    CsrController(state),
                    state.epochs,
                    AgentExpiryController(state),
                ):
                    tasks.create_task(part.run())
                # A hub that is older than its members finds that out here, before it has decided anything.
                await state.epochs.roll_call(filter(state.fleet.is_ready, state.fleet.candidates))
                # The last leader may have delivered edits that a standby's watches have yet to bring.
                await catch_up(state.client)
                while state.restore.holds:
                    await self._wait_for_release()
                    await catch_up(state.client)  # The release may have overtaken the edits made for it.
                tasks.create_task(self._controllers.run())
                tasks.create_task(self._orphans.run())
                while not state.restore.holds:
                    await state.restore.changed()
                # Syncers go on repairing for as long as they have intents, so those must go with the term.
                self._over.set()
        except asyncio.CancelledError:
            self._over.set()
            raise

    async def _wait_for_release(self) -> None:
        """With no decisions there are no intents, and without an intent no syncer touches a copy."""
        restore = self._state.restore
        log.warning(f"{restore.current.notice}; see `navarch restore plan`")
        while restore.holds:
            try:
                await restore.confirm()
            except KubeError:
                await asyncio.sleep(_RETRY_PAUSE)
            else:
                await restore.changed()
        log.info("the restore is released", restore=restore.current.name)
