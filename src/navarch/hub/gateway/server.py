"""The gateway's TLS server: it registers itself, and establishes who each caller is."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import msgspec
import structlog
from aiohttp import web

from navarch.api.gateway import (
    CLUSTER_PROXY,
    GROUP,
    MEMBER_PROXY,
    PREFIX,
    SEARCH_PROXY,
    SERVICE_SHARING,
    VERSION,
    VIEW_PROXY,
)
from navarch.api.webhooks.calls import INTERPRETER_PROXY
from navarch.errors import NavarchError
from navarch.hub.gateway.apiservice import ApiService, withdraw
from navarch.hub.gateway.callers import Caller, FrontProxy
from navarch.hub.gateway.certificate import load_serving, store_serving
from navarch.kube import ApiError, Client, Informer
from navarch.kube.forward import failure
from navarch.kube.resources import CONFIG_MAPS
from navarch.kube.runtime.address import BACKLOG, Address, advertised, listen
from navarch.kube.runtime.retry import ErrorLog

Handler: TypeAlias = Callable[[web.Request, Caller], Awaitable[web.StreamResponse]]

_TRUST = "kube-system", "extension-apiserver-authentication"
_RETRY_SECONDS = 1.0
_LIMITS: dict[str, Any] = {"max_line_size": 2**16, "max_field_size": 2**16, "max_headers": 2048}
_OFF = "agents, the proxy and search are off"

# Subresources only: the garbage collector would watch a resource, and kubectl take it for Cluster.
_SERVED = {
    "clusters/checkup": ("ClusterCheckup", ["get"]),
    "clusters/link": ("ClusterLink", ["get"]),
    CLUSTER_PROXY: ("ClusterProxy", ["create", "delete", "get", "patch", "update"]),
    INTERPRETER_PROXY: ("InterpreterProxy", ["create"]),
    MEMBER_PROXY: ("MemberProxy", ["create", "delete", "get", "patch", "update"]),
    SEARCH_PROXY: ("SearchProxy", ["get"]),
    SERVICE_SHARING: ("ServiceSharing", ["get"]),
    VIEW_PROXY: ("ViewProxy", ["get"]),
}
_NAMESPACED = INTERPRETER_PROXY, MEMBER_PROXY, SERVICE_SHARING, VIEW_PROXY
_DISCOVERY = {
    "apiVersion": "v1",
    "kind": "APIResourceList",
    "groupVersion": f"{GROUP}/{VERSION}",
    "resources": [
        {"name": name, "singularName": "", "namespaced": name in _NAMESPACED, "kind": kind, "verbs": verbs}
        for name, (kind, verbs) in _SERVED.items()
    ],
}
log = structlog.get_logger()


class Gateway:
    """Serves requests that come through the aggregation layer, and passes them to a handler."""

    def __init__(self, client: Client, address: Address, advertise: Address | None, handler: Handler) -> None:
        self._client, self._address, self._advertise, self._handler = client, address, advertise, handler

    async def run(self) -> None:
        """Serves, and restarts when the front proxy changes, so that no connection outlives its CA."""
        changed = asyncio.Event()
        trust = Informer(
            self._client,
            CONFIG_MAPS,
            lambda found: {k: v for k, v in found.get("data", {}).items() if k.startswith("requestheader-")},
            lambda _, old, new: changed.set() if old != new else None,
            namespace=_TRUST[0],
            fields=f"metadata.name={_TRUST[1]}",
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(trust.run())
            await trust.synced.wait()
            while True:
                changed.clear()
                serving = tasks.create_task(self._keep_serving(trust.get(_TRUST, {})))
                await changed.wait()
                serving.cancel()
                await asyncio.wait([serving])

    async def _keep_serving(self, trust: dict[str, str]) -> None:
        """Retries after an error, since delivery to Push members can go on without a gateway."""
        errors = ErrorLog(_OFF)
        while True:
            try:
                if front_proxy := FrontProxy.of(trust):
                    await self._serve(front_proxy)
                log.warning(f"{_OFF}: the API server has no --requestheader-client-ca-file")
                await withdraw(self._client)
                return
            except (NavarchError, ssl.SSLError, msgspec.DecodeError) as error:
                errors.warn(error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _serve(self, front_proxy: FrontProxy) -> None:
        serving, version = await load_serving(self._client)
        with listen(self._address, serving.port) as listener:
            bound = Address(self._address.host, listener.getsockname()[1])
            if bound.port != serving.port:
                await store_serving(self._client, replace(serving, port=bound.port), version)
            application = web.Application()
            application.router.add_route("*", "/{path:(?s:.*)}", partial(self._answer, front_proxy))
            runner = web.AppRunner(
                application, access_log=None, auto_decompress=False, shutdown_timeout=0.1, **_LIMITS
            )
            await runner.setup()
            try:
                tls = serving.tls(front_proxy.ca)
                await web.SockSite(runner, listener.dup(), ssl_context=tls, backlog=BACKLOG).start()
                address = advertised(bound, self._advertise)
                registration = ApiService(self._client, address, serving.certificate)
                await registration.install()
                log.info("the gateway is listening", host=bound.host, port=bound.port)
                await registration.keep_available()
            finally:
                await runner.cleanup()

    async def _answer(self, front_proxy: FrontProxy, request: web.Request) -> web.StreamResponse:
        if (caller := front_proxy.caller(request)) is None:
            return failure(401, "the gateway answers only through the hub's API server")
        if request.path.rstrip("/") == PREFIX:
            return web.json_response(_DISCOVERY)
        if not request.path.startswith(PREFIX):
            return failure(404, "the gateway serves no such path")
        try:
            return await self._handler(request, caller)
        except NavarchError as error:
            return failure(error.code if isinstance(error, ApiError) else 503, str(error))
