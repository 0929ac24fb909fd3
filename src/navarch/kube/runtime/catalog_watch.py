"""A catalog that follows the CRDs of its API server."""

import asyncio
import contextlib
from collections.abc import Callable

import structlog

from navarch.kube.client import Client
from navarch.kube.discovery import Catalog, discover
from navarch.kube.errors import KubeError
from navarch.objects.identity import GroupKind

_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 0.1, 60.0
log = structlog.get_logger()


class CatalogWatch:
    """Keeps a catalog current. Discovery trails a CRD, so after `refresh` it polls at growing intervals."""

    def __init__(self, client: Client, changed: Callable[[], None]) -> None:
        self.catalog = Catalog()
        self._client, self._changed = client, changed
        self._stale = asyncio.Event()

    def refresh(self, *_: object) -> None:
        self._stale.set()

    async def read(self) -> None:
        fresh = await discover(self._client)
        unanswered = {GroupKind.of(api_version, "").group for api_version in fresh.failed}
        kept = {kind: versions for kind, versions in self.catalog.kinds.items() if kind.group in unanswered}
        fresh = Catalog({**kept, **fresh.kinds}, fresh.failed)
        if fresh != self.catalog:
            self.catalog = fresh
            self._changed()

    async def run(self) -> None:
        wait = _MAX_INTERVAL_SECONDS
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), wait)
            if self._stale.is_set():
                await asyncio.sleep(_MIN_INTERVAL_SECONDS)
                self._stale.clear()
                wait = _MIN_INTERVAL_SECONDS
            wait = min(wait * 4, _MAX_INTERVAL_SECONDS)
            try:
                await self.read()
            except KubeError as error:
                log.debug("discovery failed", error=str(error))
