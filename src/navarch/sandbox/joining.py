"""Bringing up Navarch on a fleet's control planes: the hub process, and each member's membership."""

import asyncio
from datetime import timedelta
from functools import partial
from pathlib import Path

from navarch.admin.membership import CLUSTERS, JoinRequest, join
from navarch.admin.tokens import create_token
from navarch.agent.uplink import DOWN, UP
from navarch.api.gateway import PREFIX
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.kube import Client
from navarch.kube.runtime.lease import STANDING_BY
from navarch.objects.clock import utc_now
from navarch.sandbox.files import write_private
from navarch.sandbox.folder import HUB
from navarch.sandbox.launch import Launch
from navarch.sandbox.planes import Clients
from navarch.sandbox.programs import Programs

# On a restart, the kinds and each Cluster's Ready are there from before, and only the logs tell.
HUB_AT_WORK = b"the hub is running"
TOKEN_LIFE = timedelta(minutes=30)


async def start_hub(launch: Launch, programs: Programs) -> None:
    async def at_work() -> bool:
        return HUB_AT_WORK in programs.fleet.log(HUB).read_bytes()

    if launch.start(programs.hub()):
        await launch.wait(programs.hub(), "start work", at_work)


async def join_members(launch: Launch, programs: Programs, clients: Clients) -> None:
    """Those with an agent get a token, and join when it starts."""
    fleet = programs.fleet

    async def joined(name: str) -> bool:
        await join(clients[HUB], clients[name], JoinRequest(name=name))
        return True

    for name in fleet.members:
        if name not in fleet.agent_members:
            await launch.wait(programs.hub(), f"admit {name}", partial(joined, name))
    if fleet.agent_members:
        ca = clients[HUB].transport.connection.ca
        token = await create_token(clients[HUB], ca, utc_now() + TOKEN_LIFE, auto_approve=True)
        write_private(fleet.token, token.encode())


async def start_agents(launch: Launch, programs: Programs, clients: Clients) -> None:
    fleet, hub = programs.fleet, clients[HUB]
    await launch.wait(programs.hub(), "serve its gateway", partial(_gateway_answers, hub))
    agents = [
        programs.agent(name)
        for name in fleet.agent_members
        if not fleet.record.joined or await _has_agent(hub, name)
    ]
    launch.start(*agents)
    for agent in agents:
        await launch.wait(agent, "link to the hub", partial(_is_linked, fleet.log(agent.name)))


async def wait_for_members(launch: Launch, programs: Programs, clients: Clients) -> None:
    for name in programs.fleet.members:
        await launch.wait(programs.hub(), f"find {name} Ready", partial(_ready_or_gone, clients[HUB], name))


async def _ready_or_gone(hub: Client, name: str) -> bool:
    cluster = await hub.get(CLUSTERS, name)
    return cluster is None or load(Cluster, cluster).ready


async def _gateway_answers(hub: Client) -> bool:
    """The API server passes a request on only while the APIService is Available."""
    return bool(await hub.read(PREFIX, seconds=5))


async def _has_agent(hub: Client, name: str) -> bool:
    cluster = await hub.get(CLUSTERS, name)
    return cluster is not None and bool(load(Cluster, cluster).registration)


async def _is_linked(log: Path) -> bool:
    """Or leaves that to a replica that someone else has started."""
    text = await asyncio.to_thread(log.read_text)
    return max(text.rfind(UP), text.rfind(STANDING_BY)) > text.rfind(DOWN)
