"""Waits until all of a client's informers have caught up with the server.

Each kind has a watch of its own, and a watch that lags does not say so. Between them, the caches can show
a state that never was.
"""

import asyncio
import contextlib
from typing import Any

from navarch.kube.client import Client
from navarch.kube.errors import KubeError
from navarch.kube.runtime.informer import Informer, informers_of

_RETRY_SECONDS = 0.2
_FAILING_CACHE_TIMEOUT_SECONDS = 5.0


async def catch_up(client: Client) -> None:
    """Returns when the client's caches have all that the server had at the call.

    A kind that a ready server will not list is left behind, so that it holds up no other.
    """
    behind, is_ready = informers_of(client), False
    while behind:
        done = await asyncio.gather(*(_attempt(cache, is_ready=is_ready) for cache in behind))
        if behind := [cache for cache, is_done in zip(behind, done, strict=True) if not is_done]:
            await asyncio.sleep(_RETRY_SECONDS)
            is_ready = await _is_ready(client)


async def _attempt(cache: Informer[Any], *, is_ready: bool) -> bool:
    is_failing = cache.is_refused or not cache.synced.is_set()
    if is_failing and not is_ready:
        return False
    try:
        async with asyncio.timeout(_FAILING_CACHE_TIMEOUT_SECONDS if is_failing else None):
            return await cache.catch_up() or (is_failing and cache.is_refused)
    except TimeoutError:
        return True


async def _is_ready(client: Client) -> bool:
    with contextlib.suppress(KubeError):
        return bool(await client.read("/readyz"))
    return False
