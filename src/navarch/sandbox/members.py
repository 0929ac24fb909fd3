"""The process that simulates the node and the metrics of every member. Its argument is the fleet's record."""

import asyncio
import signal
import sys
from pathlib import Path

import uvloop

from navarch.kube import Client, Informer, load_kubeconfig
from navarch.kube.resources import NAMESPACES
from navarch.objects.identity import Obj, annotations_of
from navarch.sandbox.addresses import pod_range
from navarch.sandbox.credentials import component_kubeconfig, metrics_tls
from navarch.sandbox.folder import FleetFolder, read_fleet
from navarch.sandbox.metrics.registration import CUSTOM_API, EXTERNAL_API, RESOURCE_API, MetricsRegistration
from navarch.sandbox.metrics.series import CUSTOM_METRICS, EXTERNAL_METRICS
from navarch.sandbox.metrics.server import MetricsServer
from navarch.sandbox.node import SimulatedNode

_ON_DEMAND = {CUSTOM_METRICS: CUSTOM_API, EXTERNAL_METRICS: EXTERNAL_API}
"""An API is registered when its annotation is first seen, so that until then a user's own adapter can be."""


async def _simulate(fleet: FleetFolder, member: str) -> None:
    connection = await load_kubeconfig(component_kubeconfig(fleet, member, "node"))
    async with Client(connection, manager="simulated-node") as client:
        registration = MetricsRegistration(client, (fleet.pki(member) / "ca.crt").read_bytes())
        registration.offer(RESOURCE_API)

        def offer_for(obj: Obj | None) -> None:
            for annotation in _ON_DEMAND.keys() & annotations_of(obj or {"metadata": {}}):
                registration.offer(_ON_DEMAND[annotation])

        node = SimulatedNode(client, pod_range(fleet.clusters.index(member)))
        node.pod_seen.connect(offer_for)
        namespaces: Informer[Obj] = Informer(client, NAMESPACES, dict, lambda _, __, new: offer_for(new))
        server = MetricsServer(client, node.pods, node.nodes, namespaces)
        async with server.listening(metrics_tls(fleet, member)) as port, asyncio.TaskGroup() as tasks:
            tasks.create_task(node.run())
            tasks.create_task(namespaces.run())
            for cache in (node.pods, node.nodes, namespaces):  # An empty answer would mean that nothing runs.
                await cache.synced.wait()
            await registration.run(port)


async def _main(record: Path) -> None:
    fleet, stopped = read_fleet(record.parent), asyncio.Event()
    assert fleet
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with asyncio.TaskGroup() as tasks:
        members = [tasks.create_task(_simulate(fleet, member)) for member in fleet.members]
        await stopped.wait()
        for member in members:
            member.cancel()


if __name__ == "__main__":
    uvloop.run(_main(Path(sys.argv[1])))
