"""Clusters that dial in."""

from aiohttp import web

from navarch.hub.state import HubState


class Agents:
    def __init__(self, state: HubState) -> None:
        self._state = state

    async def accept(
        self, request: web.Request, cluster: str, user: str, groups: frozenset[str]
    ) -> web.StreamResponse:
        """Serve one agent's link. The gateway has established who is calling."""
        raise web.HTTPNotFound(text=f"{cluster} has no agent")
