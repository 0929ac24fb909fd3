"""Start-up order does not matter: what is away is waited for."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from navarch.kube import ApiError, UnreachableError

T = TypeVar("T")

_PAUSE = 1.0
log = structlog.get_logger()


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    complaint = ""
    while True:
        try:
            return await call()
        except (UnreachableError, ApiError) as error:
            if isinstance(error, ApiError) and error.code < 500 and error.code != 429:
                raise
            if str(error) != complaint:
                log.warning("waiting for an API server", error=(complaint := str(error))[:200])
        await asyncio.sleep(_PAUSE)
