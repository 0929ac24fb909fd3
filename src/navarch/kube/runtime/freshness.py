"""Makes sure of a client's caches.

Each kind has a watch of its own, and a watch that lags does not say so. Between them, the caches can show
a state that never was.
"""

import asyncio
import contextlib
from typing import Any

from navarch.kube.client import Client
from navarch.kube.errors import KubeError
from navarch.kube.runtime.informer import Informer, informers_of

_PAUSE = 0.2
_PATIENCE_WITH_TROUBLE = 5.0


async def catch_up(client: Client) -> None:
    """Returns when the client's caches have all that the server had at the call.

    A kind that a ready server will not list is left behind, so that it holds up no other.
    """
    behind, is_ready = informers_of(client), False
    while behind:
        done = await asyncio.gather(*(_attempt(each, is_ready=is_ready) for each in behind))
        if behind := [each for each, is_done in zip(behind, done, strict=True) if not is_done]:
            await asyncio.sleep(_PAUSE)
            is_ready = await _is_ready(client)


async def _attempt(cache: Informer[Any], *, is_ready: bool) -> bool:
    is_troubled = cache.is_refused or not cache.synced.is_set()
    if is_troubled and not is_ready:
        return False
    try:
        async with asyncio.timeout(_PATIENCE_WITH_TROUBLE if is_troubled else None):
            return await cache.catch_up() or (is_troubled and cache.is_refused)
    except TimeoutError:
        return True


async def _is_ready(client: Client) -> bool:
    with contextlib.suppress(KubeError):
        return bool(await client.read("/readyz"))
    return False
