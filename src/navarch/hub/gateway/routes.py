"""The gateway's URLs, and who may use them."""

import re
import time
from urllib.parse import unquote

import msgspec
from aiohttp import web

from navarch.api.gateway import GROUP, PREFIX, VERSION
from navarch.hub.connections.agent import Agents
from navarch.hub.gateway.callers import Caller
from navarch.hub.gateway.checkup import Checkups
from navarch.hub.gateway.proxy import Proxy
from navarch.hub.metrics import Metrics
from navarch.hub.search.api import Search
from navarch.kube import Client, Resource
from navarch.kube.errors import RefusalError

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


class Routes:
    """Passes each request to its handler, once the caller is authorized."""

    def __init__(
        self,
        client: Client,
        agents: Agents,
        proxy: Proxy,
        checkups: Checkups,
        search: Search,
        metrics: Metrics,
    ) -> None:
        self._client, self._agents, self._proxy, self._search = client, agents, proxy, search
        self._checkups, self._metrics = checkups, metrics
        self._allowed_until: dict[bytes, float] = {}

    async def serve(self, request: web.Request, caller: Caller) -> web.StreamResponse:
        path = request.rel_url.raw_path
        if {".", ".."} & set(re.split(r"[/\\]", unquote(path))):
            raise RefusalError(400, "a path may not hold . or .. as a segment")
        if path == f"{PREFIX}/metrics":  # The API server has checked the right to list `metrics`.
            return self._metrics.page()
        found = _URL.fullmatch(path)
        match found.groups("") if found else None:
            case "clusters", cluster, "link", "":
                # An agent's registration, which `accept` checks, is its permission.
                return await self._agents.accept(request, cluster, caller.user, frozenset(caller.groups))
            case "clusters", cluster, "checkup", "":
                # The API server has checked the right to `clusters/checkup`.
                session = self._agents.sessions.get(cluster)
                return await self._checkups.serve(cluster, session.build if session else None)
            case "clusters", cluster, "proxy", rest:
                await self._authorize(request, caller, "clusters", cluster)
                return await self._proxy.serve(request, caller, cluster, rest or "/")
            case "search", "cache", "proxy", rest:
                await self._authorize(request, caller, "search", "cache")
                return await self._search.serve(request, rest)
        raise RefusalError(404, "the gateway serves no such path")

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
        if not (await self._client.create(_REVIEWS, review))["status"].get("allowed"):
            raise RefusalError(403, f"{caller.user} may not {verb} {resource}/proxy of {name} in {GROUP}")
        if len(self._allowed_until) >= _MAX_REMEMBERED:
            self._allowed_until.clear()
        self._allowed_until[key] = time.monotonic() + _REMEMBER_SECONDS
