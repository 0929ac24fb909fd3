"""Pools of connections to an API server, direct or through a tunnel."""

import socket
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

from navarch.kube.config.connection import Connection

_IDLE_TIMEOUT = 60.0


def connector_for(connection: Connection) -> aiohttp.BaseConnector:
    return _Dialing(connection.dial) if connection.dial else _Direct(limit=0, keepalive_timeout=_IDLE_TIMEOUT)


class _Direct(aiohttp.TCPConnector):
    async def _create_connection(self, *arguments: Any, **options: Any) -> ResponseHandler:
        protocol = await super()._create_connection(*arguments, **options)
        # When the server hangs up, uvloop drops what it has yet to decrypt for a reader that has paused.
        # With this limit it leaves the socket alone, and so sees no hang-up, until all that is passed on.
        if set_limits := getattr(protocol.transport, "set_read_buffer_limits", None):
            set_limits(high=1, low=0)
        return protocol


class _Dialing(aiohttp.BaseConnector):
    def __init__(self, dial: Callable[[], Awaitable[socket.socket]]) -> None:
        super().__init__(limit=0, keepalive_timeout=_IDLE_TIMEOUT)
        self._dial = dial

    async def _create_connection(self, *_: object, **__: object) -> ResponseHandler:
        return (await self._loop.create_connection(self._factory, sock=await self._dial()))[1]
