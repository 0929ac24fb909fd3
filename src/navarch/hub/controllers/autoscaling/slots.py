"""Limits the requests that are open to one API of one member.

Each is a connection, so a prompt API gets few. A slow one needs more, or a pass would end before most
autoscalers had asked it anything.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

USUAL_SLOTS, MAX_SLOTS = 8, 64
_SLOW_SECONDS = 0.2


class RequestSlots:
    """Lets a few requests run at a time. If it `grows`, a slow one stops counting among those few."""

    def __init__(self, *, grows: bool) -> None:
        self._open = asyncio.Semaphore(MAX_SLOTS if grows else USUAL_SLOTS)
        self._recent = asyncio.Semaphore(USUAL_SLOTS)

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        async with self._open:
            await self._recent.acquire()
            with ExitStack() as recent:
                recent.callback(self._recent.release)
                recent.callback(asyncio.get_running_loop().call_later(_SLOW_SECONDS, recent.close).cancel)
                yield
