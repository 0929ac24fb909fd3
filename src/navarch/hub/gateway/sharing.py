"""The sharing URL: the hub's live account of shared Services, which its API server does not store."""

import asyncio

import msgspec
from aiohttp import web

from navarch.api.gateway import EVERY_SERVICE
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube.client import JSON


async def serve_sharing(routes: ServiceRoutes, namespace: str, name: str) -> web.Response:
    """Lists the Services of this name, or all. An empty namespace stands for all."""
    items = []
    for key in sorted(routes):
        if namespace in ("", key.namespace) and name in (EVERY_SERVICE, key.name):
            items.append(routes.outcome(key))
            await asyncio.sleep(0)  # Delivery goes on meanwhile.
    return web.Response(body=msgspec.json.encode({"items": list(filter(None, items))}), content_type=JSON)
