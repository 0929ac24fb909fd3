"""Starts Navarch on a fleet's control planes: the hub process, the joins and the agents."""

from datetime import timedelta
from functools import partial

import msgspec

from navarch.admin.checkup import Checkup, checkup_path
from navarch.admin.membership import CLUSTERS, JoinRequest, join
from navarch.admin.tokens import create_token
from navarch.api import marks
from navarch.api.gateway import PREFIX
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.kube import Client
from navarch.kube.resources import LEASES
from navarch.objects.clock import utc_now
from navarch.objects.pointers import dig
from navarch.sandbox.folder import HUB, write_private
from navarch.sandbox.launch import Launch
from navarch.sandbox.planes import Clients
from navarch.sandbox.programs import Programs

TOKEN_LIFETIME = timedelta(minutes=30)


async def start_hub(launch: Launch, programs: Programs, clients: Clients) -> None:
    launch.start(programs.hub())
    await launch.wait(programs.hub(), "take its Lease", partial(_is_installed, clients[HUB]))


async def join_members(launch: Launch, programs: Programs, clients: Clients) -> None:
    """Join the Push members, and create the token with which the agents join when they start."""
    fleet = programs.fleet

    async def joined(name: str) -> bool:
        await join(clients[HUB], clients[name], JoinRequest(name=name))
        return True

    for name in fleet.members:
        if name not in fleet.agent_members:
            await launch.wait(programs.hub(), f"admit {name}", partial(joined, name))
    if fleet.agent_members:
        ca = clients[HUB].transport.connection.ca
        token = await create_token(clients[HUB], ca, utc_now() + TOKEN_LIFETIME, auto_approve=True)
        write_private(fleet.token, token.encode())


async def start_agents(launch: Launch, programs: Programs, clients: Clients) -> None:
    """Wait for the gateway, start the agents, and wait for their links.

    On a restart the Lease and each Cluster's Ready may be left from before, so these ask the running hub.
    """
    fleet, hub = programs.fleet, clients[HUB]
    # The API server passes a request on only while the APIService is Available.
    await launch.wait(programs.hub(), "serve its gateway", partial(hub.read, PREFIX, seconds=5))
    names = [name for name in fleet.agent_members if not fleet.record.joined or await _has_agent(hub, name)]
    launch.start(*map(programs.agent, names))
    for name in names:
        await launch.wait(programs.agent(name), "link to the hub", partial(_is_linked, hub, name))


async def wait_for_members(launch: Launch, programs: Programs, clients: Clients) -> None:
    for name in programs.fleet.members:
        await launch.wait(programs.hub(), f"find {name} Ready", partial(_ready_or_gone, clients[HUB], name))


async def _ready_or_gone(hub: Client, name: str) -> bool:
    cluster = await hub.get(CLUSTERS, name)
    return cluster is None or load(Cluster, cluster).ready


async def _has_agent(hub: Client, name: str) -> bool:
    cluster = await hub.get(CLUSTERS, name)
    return cluster is not None and bool(load(Cluster, cluster).registration)


async def _is_installed(hub: Client) -> bool:
    """Whether a hub has taken the Lease, which it does only after it has installed its kinds."""
    return bool(dig(await hub.get(LEASES, marks.HUB_LEASE, marks.SYSTEM_NAMESPACE), "spec", "holderIdentity"))


async def _is_linked(hub: Client, name: str) -> bool:
    """Whether the hub can call the member through the link of any replica of its agent."""
    return not msgspec.json.decode(await hub.read(checkup_path(name), seconds=10), type=Checkup).error
