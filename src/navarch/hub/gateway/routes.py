"""The gateway's URLs, and who may use them."""

import re
import time
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import unquote

import msgspec
from aiohttp import web

from navarch.admin.checkup import HUB_ITSELF, Checkup, HubCheckup
from navarch.api.gateway import GROUP, PREFIX, VERSION
from navarch.hub.cache.clusters import Clusters
from navarch.hub.connections.agent import Agents
from navarch.hub.gateway.callers import Caller
from navarch.hub.gateway.checkup import check_hub, check_member
from navarch.hub.metrics import Metrics
from navarch.hub.search.api import Search
from navarch.hub.state.member_clients import MemberClient, MemberClients
from navarch.kube import Client, Resource
from navarch.kube.errors import RefusalError
from navarch.kube.forward import forward

DEFAULT_SYSTEM_NAMES = ("system:authenticated", "system:masters")
_URL = re.compile(rf"{re.escape(PREFIX)}/(clusters|search)/([-a-z0-9.]+)/(checkup|link|proxy)(/.*)?")
_VERBS = {
    "GET": "get",
    "HEAD": "get",
    "POST": "create",
    "PUT": "update",
    "PATCH": "patch",
    "DELETE": "delete",
}
_REVIEWS = Resource("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews", False)
_REMEMBER_SECONDS, _MAX_REMEMBERED = 60.0, 1024


@dataclass
class Routes:
    """Passes each request to its handler, once the caller is authorized."""

    client: Client
    fleet: Clusters
    members: MemberClients
    agents: Agents
    search: Search
    metrics: Metrics
    system_names: tuple[str, ...]
    _allowed_until: dict[bytes, float] = field(default_factory=dict)

    async def serve(self, request: web.Request, caller: Caller) -> web.StreamResponse:
        path = request.rel_url.raw_path
        if {".", ".."} & set(re.split(r"[/\\]", unquote(path))):
            raise RefusalError(400, "a path may not hold . or .. as a segment")
        if path == f"{PREFIX}/metrics":  # The API server has checked the right to list `metrics`.
            return self.metrics.page()
        found = _URL.fullmatch(path)
        match found.groups("") if found else None:
            case "clusters", cluster, "link", "":
                # An agent's registration, which `accept` checks, is its permission.
                return await self.agents.accept(request, cluster, caller.user, frozenset(caller.groups))
            case "clusters", cluster, "checkup", "":
                # The API server has checked the right to `clusters/checkup`.
                body = msgspec.json.encode(await self._checkup(cluster))
                return web.Response(body=body, content_type="application/json")
            case "clusters", cluster, "proxy", rest:
                await self._authorize(request, caller, "clusters", cluster)
                return await self._proxy(request, caller, cluster, rest or "/")
            case "search", "cache", "proxy", rest:
                await self._authorize(request, caller, "search", "cache")
                return await self.search.serve(request, rest)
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

    async def _proxy(
        self, request: web.Request, caller: Caller, cluster: str, path: str
    ) -> web.StreamResponse:
        """Forwards a request to a member's API server, impersonating the caller."""
        member, headers = self._member(cluster), caller.headers.copy()
        headers.extend(_impersonation(caller, self.system_names))
        if member is None:
            raise RefusalError(503, f"{cluster} is not connected to the hub")
        if member.impersonator is None:
            raise RefusalError(503, f"{cluster} has no usable spec.impersonatorSecretRef")
        query = request.rel_url.raw_query_string
        target = f"{path}?{query}" if query else path
        return await forward(request, member.impersonator.transport, target, headers)

    async def _authorize(self, request: web.Request, caller: Caller, resource: str, name: str) -> None:
        """Checks the caller's rights for our reading of the URL. The API server has just checked its own.

        So a yes can be remembered: a right that is withdrawn stops the request before it gets here.
        """
        if (verb := _VERBS.get(request.method)) is None:
            raise RefusalError(405, f"the gateway does not serve {request.method}")
        action = {"group": GROUP, "version": VERSION, "resource": resource, "subresource": "proxy"}
        spec = {
            "user": caller.user,
            "groups": caller.groups,
            "uid": caller.uid,
            "extra": caller.extra,
            "resourceAttributes": action | {"name": name, "verb": verb},
        }
        key = msgspec.json.encode(spec, order="sorted")
        if self._allowed_until.get(key, 0) > time.monotonic():
            return
        review = {"apiVersion": _REVIEWS.api_version, "kind": _REVIEWS.kind, "spec": spec}
        if not (await self.client.create(_REVIEWS, review))["status"].get("allowed"):
            raise RefusalError(403, f"{caller.user} may not {verb} {resource}/proxy of {name} in {GROUP}")
        if len(self._allowed_until) >= _MAX_REMEMBERED:
            self._allowed_until.clear()
        self._allowed_until[key] = time.monotonic() + _REMEMBER_SECONDS


def _impersonation(caller: Caller, allowed: tuple[str, ...]) -> list[tuple[str, str]]:
    """The Impersonate headers. Only `allowed` `system:` names pass, as they mean others on a member."""

    def passes(name: str) -> bool:
        return not name.startswith("system:") or any(fnmatchcase(name, pattern) for pattern in allowed)

    if not passes(caller.user):
        raise RefusalError(403, f"the hub's --proxy-system-names does not pass {caller.user} on to members")
    groups = [("Impersonate-Group", group) for group in caller.groups if passes(group)]
    return [("Impersonate-User", caller.user), *groups]
