"""Bringing up Navarch on a fleet's control planes: the hub process, and each member's membership."""

from functools import partial

from navarch.api.clusters import Cluster
from navarch.api.model import load
from navarch.hub.membership import CLUSTERS, JoinRequest, join
from navarch.kube import Client
from navarch.sandbox.folder import HUB
from navarch.sandbox.launch import Launch
from navarch.sandbox.planes import Clients
from navarch.sandbox.programs import Programs

# On a restart, the kinds and each Cluster's Ready are there from before, and only the log tells.
HUB_AT_WORK = b"the hub is running"


async def start_hub(launch: Launch, programs: Programs) -> None:
    async def at_work() -> bool:
        return HUB_AT_WORK in programs.fleet.log(HUB).read_bytes()

    if launch.start(programs.hub()):
        await launch.wait(programs.hub(), "start work", at_work)


async def join_members(launch: Launch, programs: Programs, clients: Clients) -> None:
    async def joined(name: str) -> bool:
        await join(clients[HUB], clients[name], JoinRequest(name=name))
        return True

    for name in programs.fleet.members:
        await launch.wait(programs.hub(), f"admit {name}", partial(joined, name))


async def wait_for_members(launch: Launch, programs: Programs, clients: Clients) -> None:
    for name in programs.fleet.members:
        await launch.wait(programs.hub(), f"find {name} Ready", partial(_ready_or_gone, clients[HUB], name))


async def _ready_or_gone(hub: Client, name: str) -> bool:
    cluster = await hub.get(CLUSTERS, name)
    return cluster is None or load(Cluster, cluster).ready
