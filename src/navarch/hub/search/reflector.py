"""Keeps one member's part of a watch cache current."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import structlog

from navarch.errors import NavarchError
from navarch.hub.search.watch_cache import FullError, Place, WatchCache, place_of
from navarch.kube import ApiError, Client, NotFoundError, Resource, discover
from navarch.kube.discovery import discover_if_ready
from navarch.kube.runtime.retry import Backoff
from navarch.kube.tables import TableReader
from navarch.objects.identity import GroupKind

LOADING = "it is still being read"
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS, _FULL_RETRY_SECONDS = 0.1, 5.0, 60.0
log = structlog.get_logger()


class MemberKind(NamedTuple):
    """A kind in one version, as a registry names it."""

    api_version: str
    kind: str

    def __str__(self) -> str:
        return f"{self.api_version} {self.kind}"


class Reflector:
    """Reads one namespace, or all. What it has read stays cached while the member is away."""

    def __init__(
        self,
        watch_cache: WatchCache,
        kind: MemberKind,
        cluster: str,
        namespace: str,
        changed: Callable[[], None],
        check: Callable[[Resource], None],
    ) -> None:
        """`check` raises if the member's resource is not the one that the cache holds."""
        self.namespace, self._check = namespace, check
        self.resource: Resource | None = None
        self.problem = LOADING
        """Why its objects may be missing or out of date, if they may."""
        self.tried = asyncio.Event()
        self._watch_cache, self._kind, self._cluster, self._changed = watch_cache, kind, cluster, changed

    async def run(self, member: Client) -> None:
        backoff = Backoff(_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS)
        while True:
            try:
                await self._follow(member)
            except FullError as error:
                self._report(str(error))
                await asyncio.sleep(_FULL_RETRY_SECONDS)
            except NavarchError as error:
                if not (isinstance(error, ApiError) and error.code == 410):
                    self._report(str(error))
            except Exception:  # Whatever one member answers, it cannot bring the hub down.
                log.exception("cannot cache a kind", cluster=self._cluster, kind=str(self._kind))
                self._report("its answer could not be read; see the hub's log")
            await backoff.sleep()

    async def _follow(self, member: Client) -> None:
        catalog, group_kind = await discover(member), GroupKind.of(*self._kind)
        if catalog.lacks(group_kind):
            catalog = await discover_if_ready(member)
        self.resource = None
        if catalog.lacks(group_kind):
            self._keep_only(set())
            self._report("")
            return
        if (resource := catalog.find(*self._kind)) is None or "watch" not in resource.verbs:
            raise NavarchError(f"it does not serve a watch of {self._kind}")
        self._check(resource)
        self.resource = resource
        self._changed()
        reader = TableReader(member, resource, self.namespace)
        version = await self._list(reader)
        self._report("")
        with suppress(NotFoundError):  # Its definition was deleted, as discovery will confirm.
            while True:
                version = await self._watch(reader, version)
                await asyncio.sleep(_MIN_RETRY_SECONDS)

    async def _list(self, reader: TableReader) -> str:
        listed: set[Place] = set()
        async for page in reader.pages({}):
            version = page.version
            for row in page.rows:
                self._watch_cache.put(self._cluster, row)
                listed.add(place_of(self._cluster, row))
        self._watch_cache.columns = max(self._watch_cache.columns, reader.columns, key=len)
        self._keep_only(listed)
        return version

    async def _watch(self, reader: TableReader, version: str) -> str:
        async for event, page in reader.events(version):
            version = page.version
            for row in page.rows:
                if event == "DELETED":
                    self._watch_cache.remove(place_of(self._cluster, row))
                else:
                    self._watch_cache.put(self._cluster, row)
        return version

    def _keep_only(self, places: set[Place]) -> None:
        for place in self._watch_cache.entries.keys() - places:
            if place.cluster == self._cluster and within(place, self.namespace):
                self._watch_cache.remove(place)

    def _report(self, problem: str) -> None:
        self.tried.set()
        if problem != self.problem:
            self.problem = problem
            self._changed()


def within(place: Place, namespace: str) -> bool:
    return not namespace or place.namespace in ("", namespace)
