"""Start-up order does not matter: what is away is waited for."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

import structlog

from navarch.kube import ApiError, Client, Connection, KubeError, UnreachableError

T = TypeVar("T")

REFUSALS = (401, 403)
_PAUSE = 1.0
_DOUBT, _DOUBT_IF_READY = 15.0, 1.5
log = structlog.get_logger()


async def retry_until_available(server: Client, call: Callable[[], Awaitable[T]]) -> T:
    """A refusal has to last: a server that is starting knows no token or role, and a ready one no new one."""
    complaint, believe_at = "", math.inf
    while True:
        asked = time.monotonic()
        try:
            return await call()
        except (UnreachableError, ApiError) as error:
            if not isinstance(error, ApiError) or error.code >= 500 or error.code == 429:
                believe_at = math.inf
                if str(error) != complaint:
                    log.warning("waiting for an API server", error=(complaint := str(error))[:200])
            elif error.code in REFUSALS and asked < believe_at:
                doubt = _DOUBT_IF_READY if await _is_ready(server.transport.connection) else _DOUBT
                believe_at = min(believe_at, time.monotonic() + doubt)
            else:
                raise
        await asyncio.sleep(_PAUSE)


async def _is_ready(server: Connection) -> bool:
    """Asked as a stranger, since a wrong token is refused even here."""
    async with Client(replace(server, token="", certificate=b"", key=b"", renew=None)) as stranger:
        try:
            await stranger.read("/readyz", seconds=_DOUBT_IF_READY)
        except KubeError:
            return False
    return True
