"""Opens connections to one server: directly, through an HTTP or SOCKS proxy, or through a tunnel."""

import os
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.client_reqrep import ConnectionKey
from aiohttp.connector import Connection as PooledConnection
from yarl import URL

from navarch.kube.config.connection import Connection
from navarch.kube.config.proxies import SOCKS, proxy_for

_IDLE_TIMEOUT_SECONDS = 60.0
_LARGE_BYTES, _LARGE_IDLE_TIMEOUT_SECONDS = 128 * 2**10, 5.0
_KEEPALIVE_SECONDS = 15
_SOCKS_PORT = 1080
# macOS has its own name for the first.
_KEEPALIVE_TIMERS = [
    getattr(socket, name)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL")
    if hasattr(socket, name)
]


class Route:
    """The way to a connection's server, in the terms that aiohttp takes."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._tls = None if connection.dial else connection.tls()
        self._proxy = None if connection.dial else proxy_for(connection.server, connection.proxy, os.environ)

    def __str__(self) -> str:
        server = self._connection.server
        return f"{server} through the proxy {self._proxy.origin()}" if self._proxy else server

    def new_connector(self) -> aiohttp.BaseConnector:
        if dial := self._connection.dial:
            return _TunnelConnector(dial)
        return _NetworkConnector(self._proxy if self._proxy and self._proxy.scheme in SOCKS else None)

    def options(self, target: str) -> dict[str, Any]:
        """The arguments of a request for `target`, a quoted path and query."""
        connection = self._connection
        if connection.dial:
            return {"url": URL(f"http://tunnel{target}", encoded=True)}
        options = {
            "url": URL(connection.server + target, encoded=True),
            "ssl": self._tls,
            "server_hostname": connection.server_name or None,
        }
        if self._proxy and self._proxy.scheme not in SOCKS:
            return options | {"proxy": self._proxy, "proxy_headers": connection.proxy_headers or None}
        return options

    async def peer_certificate(self) -> bytes | None:
        """The server's certificate as DER, from a bare handshake."""
        async with self.new_connector() as connector:
            request = aiohttp.ClientRequest("GET", loop=connector._loop, **self.options("/"))
            opened = await connector.connect(request, [], aiohttp.ClientTimeout())
            tls = opened.transport and opened.transport.get_extra_info("ssl_object")
            certificate: bytes | None = tls.getpeercert(binary_form=True) if tls else None
            opened.close()
        return certificate


class _NetworkConnector(aiohttp.TCPConnector):
    """A pool that closes a connection soon after its last large message.

    TLS buffers keep the size of the largest, and heartbeats take turns on all connections, so none expires.
    """

    def __init__(self, socks: URL | None) -> None:
        super().__init__(limit=0, keepalive_timeout=_IDLE_TIMEOUT_SECONDS)
        self._socks = socks
        self._large_at = WeakKeyDictionary[ResponseHandler, float]()

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **options: Any) -> PooledConnection:
        opened = await super().connect(req, *args, **options)
        if opened.protocol and req.body and (req.body.size or 0) > _LARGE_BYTES:
            self._large_at[opened.protocol] = time.monotonic()
        return opened

    def _release(self, key: ConnectionKey, protocol: ResponseHandler, *, should_close: bool = False) -> None:
        if getattr(protocol._payload, "total_bytes", 0) > _LARGE_BYTES:  # A WebSocket counts none.
            self._large_at[protocol] = time.monotonic()
        super()._release(key, protocol, should_close=should_close)
        if protocol in self._large_at:
            self._close_when_due(protocol)

    def _close_when_due(self, protocol: ResponseHandler) -> None:
        if protocol in self._acquired or not protocol.is_connected():
            return
        if (left := self._large_at[protocol] + _LARGE_IDLE_TIMEOUT_SECONDS - time.monotonic()) > 0:
            self._loop.call_later(left, self._close_when_due, protocol)
        else:
            protocol.close()

    async def _create_connection(
        self,
        req: aiohttp.ClientRequest,
        traces: list[Any],
        timeout: aiohttp.ClientTimeout,  # noqa: ASYNC109
    ) -> ResponseHandler:
        if self._socks:
            tls = self._get_ssl_context(req)
            _, protocol = await self._wrap_existing_connection(
                self._factory,
                sock=await _dial_socks(self._socks, req.url),
                ssl=tls,
                server_hostname=(req.server_hostname or req.host).rstrip(".") if tls else None,
                req=req,
                timeout=timeout,
            )
        else:
            protocol = await super()._create_connection(req, traces, timeout)
        # When the server hangs up, uvloop drops what it has yet to decrypt for a reader that has paused.
        # With this limit it leaves the socket alone, and so sees no hang-up, until all that is passed on.
        if set_limits := getattr(protocol.transport, "set_read_buffer_limits", None):
            set_limits(high=1, low=0)
        if protocol.transport and (sock := protocol.transport.get_extra_info("socket")):
            _keep_alive(sock)
        return protocol


def _keep_alive(sock: socket.socket) -> None:
    """Turns TCP keep-alives on, so that a NAT or a packet-level balancer does not forget a quiet stream."""
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for timer in _KEEPALIVE_TIMERS:
            sock.setsockopt(socket.IPPROTO_TCP, timer, _KEEPALIVE_SECONDS)


async def _dial_socks(proxy: URL, server: URL) -> socket.socket:
    """Connects through a SOCKS5 proxy. As in Go, the proxy resolves the server's name."""
    from python_socks import ProxyError, ProxyType  # Imported late, since few connections need it.
    from python_socks.async_.asyncio import Proxy

    host, port = proxy.raw_host or "", proxy.explicit_port or _SOCKS_PORT
    dialler = Proxy(ProxyType.SOCKS5, host, port, proxy.user, proxy.password, rdns=True)
    try:
        return await dialler.connect(server.raw_host or "", server.port or 0)
    except ProxyError as error:
        raise aiohttp.ClientConnectionError(f"the SOCKS handshake failed: {error}") from None


class _TunnelConnector(aiohttp.BaseConnector):
    def __init__(self, dial: Callable[[], Awaitable[socket.socket]]) -> None:
        super().__init__(limit=0, keepalive_timeout=_IDLE_TIMEOUT_SECONDS)
        self._dial = dial

    async def _create_connection(self, *_: object, **__: object) -> ResponseHandler:
        return (await self._loop.create_connection(self._factory, sock=await self._dial()))[1]
