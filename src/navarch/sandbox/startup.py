"""The steps that start a fleet: its control planes, then the hub process, the joins and the agents."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial

import msgspec

from navarch.admin.checkup import Checkup, checkup_path
from navarch.admin.joining import join
from navarch.admin.membership import CLUSTERS, JoinRequest
from navarch.admin.tokens import create_token
from navarch.api import marks
from navarch.api.gateway import PREFIX
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.kube import Client, load_kubeconfig
from navarch.kube.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, LEASES, NODES, SERVICE_ACCOUNTS
from navarch.objects.clock import utc_now
from navarch.objects.pointers import dig
from navarch.sandbox.credentials import ADMIN, write_credentials
from navarch.sandbox.folder import HUB, FleetFolder, write_private
from navarch.sandbox.launch import Launch
from navarch.sandbox.metrics.registration import are_metrics_ready
from navarch.sandbox.node import NODE_NAME
from navarch.sandbox.programs import Programs

Clients = Mapping[str, Client]
TOKEN_LIFETIME = timedelta(minutes=30)


@asynccontextmanager
async def admin_clients(fleet: FleetFolder) -> AsyncIterator[Clients]:
    """A client for each cluster, with credentials made first if need be."""
    fleet.prepare()
    write_credentials(fleet)
    async with AsyncExitStack() as stack:
        yield {
            name: await stack.enter_async_context(Client(await load_kubeconfig(fleet.kubeconfig(name))))
            for name in fleet.clusters
        }


async def start_api_servers(launch: Launch, programs: Programs, clients: Clients) -> None:
    launch.start(programs.etcd(), *map(programs.api_server, clients))
    for name, client in clients.items():
        await launch.wait(programs.api_server(name), "become ready", partial(_serves, client))


async def start_controllers(launch: Launch, programs: Programs, clients: Clients) -> None:
    members = {name: client for name, client in clients.items() if name != HUB}
    launch.start(*map(programs.controller_manager, clients))
    if members:
        schedulers = () if programs.fleet.record.bare else map(programs.scheduler, members)
        launch.start(*schedulers, programs.nodes())
    for name, client in clients.items():
        await launch.wait(programs.controller_manager(name), "start work", partial(_aggregates_roles, client))
    for name, client in members.items():
        has_account = partial(client.get, SERVICE_ACCOUNTS, "default", "default")  # Pods need it.
        await launch.wait(programs.controller_manager(name), "start work", has_account)
        await launch.wait(programs.nodes(), f"register with {name}", partial(client.get, NODES, NODE_NAME))
        has_metrics = partial(are_metrics_ready, client, is_starting=launch.has_started(programs.nodes()))
        await launch.wait(programs.nodes(), f"serve the metrics of {name}", has_metrics)
        await _grant_admin(client)


async def _serves(client: Client) -> bool:
    return await client.read("/readyz", seconds=5) == b"ok"


async def _aggregates_roles(client: Client) -> bool:
    role = await client.get(CLUSTER_ROLES, "admin")
    return bool(role and role.get("rules"))


async def _grant_admin(member: Client) -> None:
    """Bind cluster-admin to the admin's name, for when the admin is impersonated without groups."""
    role = {"apiGroup": CLUSTER_ROLES.group, "kind": "ClusterRole", "name": "cluster-admin"}
    user = {"apiGroup": CLUSTER_ROLES.group, "kind": "User", "name": ADMIN}
    binding = CLUSTER_ROLE_BINDINGS.manifest({"name": ADMIN}, roleRef=role, subjects=[user])
    if not await member.get(CLUSTER_ROLE_BINDINGS, ADMIN):
        await member.create(CLUSTER_ROLE_BINDINGS, binding)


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
