"""The agent's side of the link: dialling, and serving what comes down it."""

import asyncio
import contextlib
import random
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import structlog
from aiohttp import ClientWSTimeout, web

from navarch.agent.enrolment import AgentCredentials
from navarch.agent.intents import IntentManager
from navarch.agent.status import StatusReporter
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client
from navarch.kube.forward import forward
from navarch.kube.runtime.retry import Backoff
from navarch.link import codec, messages
from navarch.link.channel import Channel
from navarch.link.codec import LinkError
from navarch.link.identity import is_unregistered, link_path
from navarch.link.tunnel import Tunnel
from navarch.objects.clock import utc_now

_DIAL_TIMEOUT_SECONDS, _WELCOME_TIMEOUT_SECONDS = 15.0, 3.0
_MAX_REDIAL_SECONDS = 60.0
_CLOSE_QUICKLY = ClientWSTimeout(ws_close=1)
_HEADER_LIMITS: dict[str, Any] = {"max_line_size": 2**16, "max_field_size": 2**16, "max_headers": 2048}
log = structlog.get_logger()


class UnjoinedError(NavarchError):
    """The hub has said that this cluster is no longer its member."""


@dataclass(kw_only=True)
class Uplink:
    """Keeps one link to the hub open while this replica leads, and dispatches its messages."""

    hub: Client
    member: Client
    credentials: AgentCredentials
    hello: messages.Hello
    intent_manager: IntentManager
    status_reporter: StatusReporter
    leading: asyncio.Event
    was_up: bool = False
    _last_cause: str = ""
    _redial_seconds: float = 0

    async def run(self) -> None:
        """Dials again and again. Raises UnjoinedError when the hub says that the cluster has left."""
        backoff = Backoff(shortest=0.2, longest=2.5, reset_after=5.0, jitter=0.75)
        loop = asyncio.get_running_loop()
        async with _relay(self.member) as serve:
            while await self.leading.wait():
                # A hub that is frozen takes long to fail, and repair cannot wait for that.
                offline_timer = loop.call_later(_WELCOME_TIMEOUT_SECONDS, self.intent_manager.go_offline)
                try:
                    await self._dial(serve, offline_timer.cancel)
                except NavarchError as error:
                    if is_unregistered(error):
                        raise UnjoinedError from None
                    self._log_down(error)
                finally:
                    offline_timer.cancel()
                self.status_reporter.disconnect()
                self.intent_manager.go_offline()
                spread = random.uniform(0, self._redial_seconds)
                await asyncio.gather(backoff.sleep(), asyncio.sleep(spread))

    async def _dial(
        self, serve: Callable[[socket.socket], Awaitable[object]], welcomed: Callable[[], None]
    ) -> None:
        path = link_path(self.credentials.cluster.name)
        query = {"version": str(codec.VERSION), "release": version("navarch")}
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(_DIAL_TIMEOUT_SECONDS):
                    opening = self.hub.transport.websocket(
                        path, query=query, max_msg_size=codec.FRAME_LIMIT, timeout=_CLOSE_QUICKLY
                    )
                    channel = Channel(await stack.enter_async_context(opening))
            except TimeoutError:
                await self.hub.transport.drop_dead_connections()
                raise LinkError("the hub did not answer in time") from None
            tunnel = stack.enter_context(contextlib.closing(Tunnel(channel, serve)))
            await channel.carry(self._handle(channel, tunnel, welcomed))

    async def _handle(self, channel: Channel, tunnel: Tunnel, welcomed: Callable[[], None]) -> None:
        channel.send(self.hello)
        welcome = await channel.receive()
        if not isinstance(welcome, messages.Welcome) or welcome.hub_id != self.credentials.hub_id:
            raise LinkError(f"this is not hub {self.credentials.hub_id}, which the cluster joined")
        welcomed()
        self._redial_seconds = min(welcome.redial_seconds, _MAX_REDIAL_SECONDS)
        await self.intent_manager.go_online(channel, welcome.mode, epochs=welcome.epochs)
        self.status_reporter.connect(channel, welcome.known)
        self.was_up, self._last_cause = True, ""
        log.info("the link is up", cluster=self.credentials.cluster.name, mode=welcome.mode)
        async for message in channel:
            if isinstance(message, messages.IntentMessage):
                self.intent_manager.receive(message)
            elif isinstance(message, messages.StreamMessage):
                await tunnel.receive(message)
            else:
                raise LinkError(f"the hub sent {message!r} out of turn")

    def _log_down(self, error: NavarchError) -> None:
        cause = str(error)[:200]
        if self.credentials.validity[1] < utc_now() and isinstance(error, ApiError) and error.code == 401:
            cause = "the certificate has expired; unjoin the cluster with --force, and use a new token"
        if cause != self._last_cause:
            self._last_cause = cause
            log.warning("the link is down", cause=cause)


@contextlib.asynccontextmanager
async def _relay(member: Client) -> AsyncIterator[Callable[[socket.socket], Awaitable[object]]]:
    """Serves HTTP on the tunnel's streams. It leads to the member only, and adds the credentials."""

    async def relay(request: web.Request) -> web.StreamResponse:
        response = await forward(request, member.transport, request.rel_url.raw_path_qs, request.headers)
        if not response.prepared and "Impersonate-User" not in request.headers and request.transport:
            request.transport.abort()  # The member gave no answer, and the hub must not think that it did.
        return response

    app = web.Application()
    app.router.add_route("*", "/{path:(?s:.*)}", relay)
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0.1,
        auto_decompress=False,
        **_HEADER_LIMITS,
    )
    await runner.setup()
    try:
        server = runner.server
        assert server is not None
        yield lambda stream: asyncio.get_running_loop().connect_accepted_socket(server, stream)
    finally:
        await runner.cleanup()
