"""The address on loopback by which one Helm process reaches its member.

Helm thus holds no credential, takes the syncer's own route, and can write nothing once its parent has
ended or lost its lease.
"""

import asyncio
import base64
import contextlib
import hmac
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import msgspec
from aiohttp import web

from navarch.errors import NavarchError
from navarch.interpreters.chart_secrets import shifted
from navarch.kube import ApiError, Client, UnreachableError
from navarch.kube.forward import failure, forward
from navarch.kube.transport import WriteFence, write_fence
from navarch.member.helm.history import STORAGE_PREFIX
from navarch.objects.identity import Obj

_MAX_BODY_BYTES = 8 * 2**20
_SECRETS = re.compile(rf"/api/v1(/namespaces/[^/]+)?/secrets(/(?!{re.escape(STORAGE_PREFIX)})[^/]+)?")


@dataclass(kw_only=True)
class HelmProxy(ABC):
    """Serves one run of Helm."""

    client: Client
    prefix: str = ""
    """What comes before each path, if the member is reached through the hub's proxy."""
    permit: asyncio.Event | None = None
    """Requests wait while it is not set."""
    changes_secrets: bool = False
    """`lookup` finds other data in Secrets, which shows what a template makes of theirs."""
    looked_up: set[str] = field(default_factory=set, repr=False)
    """The data of the Secrets that Helm has looked up."""
    was_unanswered: bool = False
    """Some request did not reach the member."""
    _secret: str = field(default_factory=secrets.token_hex, repr=False)

    @contextlib.asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Yields the URL. It has a secret path, since client-go sends no token without TLS."""
        fence = write_fence.get()
        app = web.Application(client_max_size=_MAX_BODY_BYTES)

        async def handle(request: web.Request) -> web.StreamResponse:
            return await self._handle(request, fence)

        app.router.add_route("*", "/{path:.*}", handle)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1, auto_decompress=False
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/{self._secret}"
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request, fence: WriteFence | None) -> web.StreamResponse:
        secret, _, rest = request.rel_url.raw_path_qs[1:].partition("/")
        if not hmac.compare_digest(secret.encode(), self._secret.encode()):
            return failure(401, "Unauthorized")
        write_fence.set(fence)
        if self.permit:
            await self.permit.wait()
        try:
            answer = await self._intercept(request, f"/{rest.partition('?')[0]}")
        except ApiError as error:
            return failure(error.code, str(error))
        except NavarchError as error:
            self.was_unanswered |= isinstance(error, UnreachableError)
            return failure(500, str(error))
        if answer is not None:
            return web.Response(body=msgspec.json.encode(answer), content_type="application/json")
        response = await forward(request, self.client.transport, f"{self.prefix}/{rest}", request.headers)
        self.was_unanswered |= isinstance(response, web.Response)  # A member's own answer is streamed.
        return response

    @abstractmethod
    async def _intercept(self, request: web.Request, path: str) -> Obj | None:
        """The answer to a request that is not to be passed on."""

    async def _look_up(self, request: web.Request, path: str) -> Obj | None:
        """Answers a read of Secrets, unless it is of Helm's own, which it selects by label."""
        if not _SECRETS.fullmatch(path) or request.query.keys() & {"labelSelector", "watch"}:
            return None
        answer = await self.client.call("GET", path, query=request.query)
        for secret in answer.get("items", [answer]) or ():
            data = secret.get("data") or {}
            for key, encoded in data.items():
                self.looked_up.add(text := base64.b64decode(encoded).decode("latin-1"))
                if self.changes_secrets:
                    data[key] = base64.b64encode(shifted(text).encode("latin-1")).decode()
        return answer


def kubeconfig_for(url: str) -> bytes:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "member", "cluster": {"server": url}}],
        "contexts": [{"name": "member", "context": {"cluster": "member"}}],
        "current-context": "member",
    }
    return msgspec.json.encode(config)
