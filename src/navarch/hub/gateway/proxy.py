"""A member's API, as the caller."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from aiohttp import web

from navarch.hub.cache.clusters import Clusters
from navarch.hub.gateway.callers import Caller
from navarch.hub.state.member_clients import MemberClients
from navarch.kube.errors import RefusalError
from navarch.kube.forward import forward

DEFAULT_SYSTEM_NAMES = ("system:authenticated", "system:masters")


def impersonation(user: str, groups: Iterable[str], allowed: tuple[str, ...]) -> list[tuple[str, str]]:
    """The Impersonate headers. Only `allowed` `system:` names pass, as they mean others on a member."""

    def passes(name: str) -> bool:
        return not name.startswith("system:") or any(fnmatchcase(name, pattern) for pattern in allowed)

    if not passes(user):
        raise RefusalError(403, f"the hub's --proxy-system-names does not pass {user} on to members")
    return [("Impersonate-User", user), *(("Impersonate-Group", group) for group in groups if passes(group))]


class Proxy:
    """Forwards a request to a member's API server, impersonating the caller."""

    def __init__(self, fleet: Clusters, members: MemberClients, system_names: tuple[str, ...]) -> None:
        self._fleet, self._members, self._system_names = fleet, members, system_names

    async def serve(
        self, request: web.Request, caller: Caller, cluster: str, path: str
    ) -> web.StreamResponse:
        if cluster not in self._fleet.candidates:
            raise RefusalError(404, f"there is no cluster named {cluster}")
        headers = caller.headers.copy()
        headers.extend(impersonation(caller.user, caller.groups, self._system_names))
        if (member := self._members.get(cluster)) is None:
            raise RefusalError(503, f"{cluster} is not connected to the hub")
        if member.impersonator is None:
            raise RefusalError(503, f"{cluster} has no usable spec.impersonatorSecretRef")
        query = request.rel_url.raw_query_string
        return await forward(
            request, member.impersonator.transport, f"{path}?{query}" if query else path, headers
        )
