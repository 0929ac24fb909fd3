"""Starts the Kubernetes control planes of a fleet: everything but Navarch itself."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from navarch.kube import Client, load_kubeconfig
from navarch.kube.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, NODES, SERVICE_ACCOUNTS
from navarch.sandbox.credentials import ADMIN, write_credentials
from navarch.sandbox.folder import HUB, FleetFolder
from navarch.sandbox.launch import Launch
from navarch.sandbox.node import NODE_NAME
from navarch.sandbox.programs import Programs

Clients = Mapping[str, Client]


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
        launch.start(
            *map(programs.scheduler, () if programs.fleet.record.bare else members), programs.nodes()
        )
    for name, client in clients.items():
        await launch.wait(programs.controller_manager(name), "start work", partial(_aggregates_roles, client))
    for name, client in members.items():
        has_account = partial(client.get, SERVICE_ACCOUNTS, "default", "default")  # Pods need it.
        await launch.wait(programs.controller_manager(name), "start work", has_account)
        await launch.wait(programs.nodes(), f"register with {name}", partial(client.get, NODES, NODE_NAME))
        await _grant_admin(client)


async def _serves(client: Client) -> bool:
    return await client.read("/readyz", seconds=5) == b"ok"


async def _aggregates_roles(client: Client) -> bool:
    role = await client.get(CLUSTER_ROLES, "admin")
    return bool(role and role.get("rules"))


async def _grant_admin(member: Client) -> None:
    """Bind cluster-admin to the admin's name, for when the admin is impersonated without groups."""
    group = CLUSTER_ROLE_BINDINGS.group
    binding = {
        "apiVersion": CLUSTER_ROLE_BINDINGS.api_version,
        "kind": CLUSTER_ROLE_BINDINGS.kind,
        "metadata": {"name": ADMIN},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": group, "kind": "User", "name": ADMIN}],
    }
    if not await member.get(CLUSTER_ROLE_BINDINGS, ADMIN):
        await member.create(CLUSTER_ROLE_BINDINGS, binding)
