"""Lists and watches of a watch cache, written out at the pace at which the caller reads."""

import asyncio
import contextlib
from bisect import bisect_right
from collections.abc import AsyncIterator
from dataclasses import dataclass

import msgspec
from aiohttp import web

from navarch.hub.search.queries import SearchQuery, continue_token
from navarch.hub.search.views import Objects, with_version
from navarch.hub.search.watch_cache import Entry, ExpiredError, WatchCache, WatchEvent
from navarch.kube.forward import failure, while_connected
from navarch.objects.identity import Obj

_BATCH = 200
_CHUNK_BYTES = 2**16
_MAX_WATCH_SECONDS = 3600
_BOOKMARK_SECONDS = 30.0
_INITIAL_EVENTS_END = {"k8s.io/initial-events-end": "true"}


async def select(entries: list[Entry], query: SearchQuery) -> AsyncIterator[Entry]:
    """The entries that the query selects. It lets the rest of the hub run now and then."""
    start = bisect_right(entries, query.after, key=lambda entry: entry.place) if query.after else 0
    for index in range(start, len(entries)):
        if query.selects(entries[index]):
            yield entries[index]
        if index % _BATCH == 0:
            await asyncio.sleep(0)


def transition(change: WatchEvent, query: SearchQuery) -> tuple[str, Entry] | None:
    """The event that a change is for one watcher. An object that stops matching counts as deleted."""
    old = change.old if change.old and query.selects(change.old) else None
    if change.new and query.selects(change.new):
        return "MODIFIED" if old else "ADDED", change.new
    return ("DELETED", with_version(old, change.version)) if old else None


@dataclass
class ResponseWriter:
    """Streams the answer to one list or watch request."""

    request: web.Request
    response: web.StreamResponse
    watch_cache: WatchCache
    query: SearchQuery
    view: Objects

    async def list(self) -> None:
        query, view = self.query, self.view
        version = query.version if query.exact else self.watch_cache.version
        metadata = {"resourceVersion": str(version)}
        page: list[Entry] = []
        async for entry in select(self.watch_cache.at(version), query):
            if query.limit and len(page) == query.limit:
                metadata["continue"] = continue_token(version, page[-1].place)
                break
            page.append(entry)
        # The items are written into the open end of the envelope.
        pending = bytearray(msgspec.json.encode(view.envelope(metadata) | {view.items: []})[:-2])
        with contextlib.suppress(ConnectionError):
            await self.response.prepare(self.request)
            for index, entry in enumerate(page):
                pending += (b"," if index else b"") + msgspec.json.encode(view.item(entry))
                if len(pending) > _CHUNK_BYTES:
                    await self.response.write(bytes(pending))
                    await asyncio.sleep(0)
                    pending.clear()
            await self.response.write(bytes(pending) + b"]}")

    async def watch(self) -> None:
        seconds = min(self.query.seconds or _MAX_WATCH_SECONDS, _MAX_WATCH_SECONDS)
        await while_connected(self.request, self._events(), asyncio.sleep(seconds))

    async def _events(self) -> None:
        """Sends events. A watcher has a place in the history and no queue, so a slow one only expires."""
        await self.response.prepare(self.request)
        seen = await self._start()
        while True:
            try:
                changes = self.watch_cache.since(seen)[:_BATCH]
            except ExpiredError as error:
                await self._send("ERROR", msgspec.Raw(failure(410, str(error)).text or ""))
                return
            for change in changes:
                seen = change.version
                if event := transition(change, self.query):
                    await self._send(event[0], self.view.single(event[1]))
            if changes:
                await asyncio.sleep(0)
            elif not await self._wait_for_change() and self.query.bookmarks:
                await self._bookmark(seen, {})

    async def _start(self) -> int:
        query, now = self.query, self.watch_cache.version
        if query.initial_events is False or (query.version and not query.initial_events):
            return query.version or now
        async for entry in select(self.watch_cache.at(now), query):
            await self._send("ADDED", self.view.single(entry))
        if query.initial_events:
            await self._bookmark(now, {"annotations": _INITIAL_EVENTS_END})
        return now

    async def _wait_for_change(self) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_BOOKMARK_SECONDS):
                return await self.watch_cache.changed.wait()
        return False

    async def _bookmark(self, version: int, metadata: Obj) -> None:
        await self._send("BOOKMARK", self.view.bookmark(metadata | {"resourceVersion": str(version)}))

    async def _send(self, event: str, content: object) -> None:
        await self.response.write(msgspec.json.encode({"type": event, "object": content}) + b"\n")
