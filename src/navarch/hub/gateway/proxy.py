"""A member's API, as the caller."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from aiohttp import web

from navarch.hub.gateway.callers import Caller
from navarch.hub.state.hub_state import HubState
from navarch.kube.errors import RefusalError
from navarch.kube.forward import forward

DEFAULT_SYSTEM_NAMES = ("system:authenticated", "system:masters")


def impersonation(user: str, groups: Iterable[str], allowed: tuple[str, ...]) -> list[tuple[str, str]]:
    """A `system:` name on the hub is not the component or service account of that name on a member."""

    def passes(name: str) -> bool:
        return not name.startswith("system:") or any(fnmatchcase(name, pattern) for pattern in allowed)

    if not passes(user):
        raise RefusalError(403, f"the hub's --proxy-system-names does not pass {user} on to members")
    return [("Impersonate-User", user), *(("Impersonate-Group", group) for group in groups if passes(group))]


class Proxy:
    def __init__(self, state: HubState, system_names: tuple[str, ...]) -> None:
        self._state, self._system_names = state, system_names

    async def serve(
        self, request: web.Request, caller: Caller, cluster: str, path: str
    ) -> web.StreamResponse:
        if cluster not in self._state.fleet.candidates:
            raise RefusalError(404, f"there is no cluster named {cluster}")
        headers = caller.headers.copy()
        headers.extend(impersonation(caller.user, caller.groups, self._system_names))
        if (reach := self._state.member_clients.get(cluster)) is None:
            raise RefusalError(503, f"{cluster} is not connected to the hub")
        if reach.impersonator is None:
            raise RefusalError(503, f"{cluster} has no usable spec.impersonatorSecretRef")
        query = request.rel_url.raw_query_string
        return await forward(
            request, reach.impersonator.transport, f"{path}?{query}" if query else path, headers
        )
