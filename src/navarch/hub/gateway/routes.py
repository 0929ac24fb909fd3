"""The gateway's URLs, and who may use them."""

import re
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

import msgspec
from aiohttp import web

from navarch.admin.checkup import HUB_ITSELF, Checkup, HubCheckup
from navarch.admin.webhooks.endpoints import WebhookEndpoints
from navarch.api.gateway import GROUP, MAX_VIEWED_NAMESPACES, PREFIX, SERVICE_SHARING, VIEW_PROXY
from navarch.hub.cache.clusters import Clusters
from navarch.hub.connections.agent import Agents
from navarch.hub.gateway.access import Access
from navarch.hub.gateway.callers import Caller
from navarch.hub.gateway.checkup import check_hub, check_member
from navarch.hub.gateway.paths import only_reads
from navarch.hub.gateway.proxy import MemberProxy
from navarch.hub.gateway.sharing import serve_sharing
from navarch.hub.gateway.view import TenantView
from navarch.hub.gateway.webhooks import serve_call
from navarch.hub.metrics import Metrics
from navarch.hub.search.api import Search
from navarch.hub.state.member_clients import MemberClient, MemberClients
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube import Client
from navarch.kube.errors import RefusalError
from navarch.kube.rights import Right

_URL = re.compile(
    rf"{re.escape(PREFIX)}(?:/namespaces/([-a-z0-9]+))?/([a-z]+)/([-a-z0-9.]+)/(checkup|link|proxy|sharing)(/.*)?"
)
_VERBS = {
    "GET": "get",
    "HEAD": "get",
    "POST": "create",
    "PUT": "update",
    "PATCH": "patch",
    "DELETE": "delete",
}


@dataclass
class Routes:
    """Passes each request to its handler, once the caller is authorized."""

    client: Client
    hub_id: str
    access: Access
    fleet: Clusters
    members: MemberClients
    agents: Agents
    search: Search
    view: TenantView
    metrics: Metrics
    system_names: tuple[str, ...]
    services: ServiceRoutes
    webhooks: WebhookEndpoints

    async def serve(self, request: web.Request, caller: Caller) -> web.StreamResponse:
        path = request.rel_url.raw_path
        if {".", ".."} & set(re.split(r"[/\\]", unquote(path))):
            raise RefusalError(400, "a path may not hold . or .. as a segment")
        if path == f"{PREFIX}/metrics":  # The API server has checked the right to list `metrics`.
            return self.metrics.page()
        found = _URL.fullmatch(path)
        match found.groups("") if found else None:
            case "", "clusters", cluster, "link", "":
                # An agent's registration, which `accept` checks, is its permission.
                return await self.agents.accept(request, cluster, caller.user, frozenset(caller.groups))
            case "", "clusters", cluster, "checkup", "":
                # The API server has checked the right to `clusters/checkup`.
                body = msgspec.json.encode(await self._checkup(cluster))
                return web.Response(body=body, content_type="application/json")
            case "", "clusters", cluster, "proxy", rest:
                await self._authorize(request, caller, "clusters", "", cluster, rest)
                return await self._proxy(request, caller, cluster).as_caller(rest or "/")
            case namespace, "members", cluster, "proxy", rest if namespace:
                await self._authorize(request, caller, "members", namespace, cluster, rest)
                proxy = self._proxy(request, caller, cluster)
                return await proxy.within(namespace, rest, self.access, self.hub_id)
            case namespace, "search", "cache", "proxy", rest:
                await self._authorize(request, caller, "search", namespace, "cache")
                require = partial(self.access.require, caller, why="which search asks for too")
                return await self.search.serve(request, rest, namespace, require)
            case namespace, "services", name, "sharing", "" if request.method == "GET":
                await self.access.confirm(caller, Right("get", GROUP, SERVICE_SHARING, namespace, name))
                return await serve_sharing(self.services, namespace, name)
            case namespace, "views", name, "proxy", rest if name.partition(".")[0] == namespace != "":
                await self._authorize(request, caller, "views", namespace, name)
                return await self.view.serve(request, caller, await self._viewed(caller, name), rest)
            case namespace, "interpreters", "webhooks", "proxy", "":
                await self._authorize(request, caller, "interpreters", namespace, "webhooks")
                return await serve_call(
                    request, self.webhooks, namespace, partial(self.view.may_read, caller)
                )
        raise RefusalError(404, "the gateway serves no such path")

    def _member(self, cluster: str) -> MemberClient | None:
        if cluster not in self.fleet.candidates:
            raise RefusalError(404, f"there is no cluster named {cluster}")
        return self.members.get(cluster)

    async def _checkup(self, cluster: str) -> Checkup | HubCheckup:
        if cluster == HUB_ITSELF:
            return await check_hub(self.client)
        session = self.agents.sessions.get(cluster)
        return await check_member(self._member(cluster), session.build if session else None)

    def _proxy(self, request: web.Request, caller: Caller, cluster: str) -> MemberProxy:
        if (member := self._member(cluster)) is None:
            raise RefusalError(503, f"{cluster} is not connected to the hub")
        return MemberProxy(request, caller, cluster, member, self.system_names)

    async def _viewed(self, caller: Caller, name: str) -> list[str]:
        """The namespaces in a view's name. The URL's own authorizes only the first."""
        namespaces = name.split(".")
        if len(namespaces) > MAX_VIEWED_NAMESPACES or not all(namespaces):
            raise RefusalError(400, f"a view is named by up to {MAX_VIEWED_NAMESPACES} namespaces, with dots")
        for namespace in namespaces[1:]:
            await self.access.require(caller, Right("get", GROUP, VIEW_PROXY, namespace))
        return namespaces

    async def _authorize(
        self, request: web.Request, caller: Caller, resource: str, namespace: str, name: str, path: str = ""
    ) -> None:
        """`path` is what a member will be asked for. A GET that does more than read needs `create` too."""
        if (verb := _VERBS.get(request.method)) is None:
            raise RefusalError(405, f"the gateway does not serve {request.method}")
        right = Right(verb, GROUP, f"{resource}/proxy", namespace, name)
        await self.access.confirm(caller, right)
        if path and verb == "get" and not only_reads(path, is_upgrade="Upgrade" in request.headers):
            why = "which exec, attach, port-forward and proxying need"
            await self.access.require(caller, right._replace(verb="create"), why)
