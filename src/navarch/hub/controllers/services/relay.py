"""Runs the relay that moves endpoints between members."""

import asyncio

from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.tenancy.access import ClusterAccess
from navarch.hub.controllers.base import Controller
from navarch.hub.services.drains import EndpointDrains
from navarch.hub.services.relay import EndpointRelay
from navarch.hub.state.backlog import Backlog
from navarch.hub.state.epochs import Epochs
from navarch.hub.state.member_clients import MemberClients
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube import Client
from navarch.member.epochs.guard import epoch_record
from navarch.member.identity import check_cluster


class RelayController(Controller):
    """Lets the relay act on a member only if that is the cluster that joined, and no newer than the hub."""

    metric_label = "endpoints"

    def __init__(
        self,
        hub_id: str,
        routes: ServiceRoutes,
        fleet: Clusters,
        clients: MemberClients,
        access: ClusterAccess,
        epochs: Epochs,
        bindings: Bindings,
        backlog: Backlog,
        timeout: float,
    ) -> None:
        self._hub_id, self._fleet, self._epochs, self._bindings = hub_id, fleet, epochs, bindings
        self._relay = EndpointRelay(hub_id, routes, fleet, clients, access, self.verify, timeout)
        self.drains = EndpointDrains(routes, self._relay, fleet, clients, lambda key: backlog.queue.add(key))
        self.queues = (self._relay.queue,)

    def subscribe(self) -> None:
        self._relay.subscribe()
        self._bindings.store.indexed.connect(self.drains.forget_deleted)

    async def run(self) -> None:
        await asyncio.gather(self._relay.run(), self.drains.run())

    async def verify(self, name: str, member: Client) -> None:
        cluster = self._fleet.store.get(("", name))
        await check_cluster(member, cluster.spec.id if cluster else "")
        record = epoch_record(member, self._hub_id)
        await self._epochs.accept(name, record.value_of(await record.read()))
