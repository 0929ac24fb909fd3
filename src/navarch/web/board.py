"""Holds what the dashboard shows, and streams its changes to each open page."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import msgspec

from navarch.objects.identity import Key
from navarch.views.clusters import Card
from navarch.views.findings import MatrixRow
from navarch.views.services import Sharing
from navarch.views.watches import Freshness

Table: TypeAlias = Literal["cards", "rows"]

_BATCH_SECONDS = 0.25
_HEARTBEAT_SECONDS = 5.0


class HubSource(msgspec.Struct, frozen=True, kw_only=True):
    """Where the board's contents come from, and how far to trust them."""

    server: str
    namespace: str = ""
    freshness: Freshness = Freshness()


@dataclass(eq=False)
class _Subscriber:
    unsent: dict[Table, set[str]]
    has_news: asyncio.Event = field(default_factory=asyncio.Event)


class Board:
    """The cards and rows of the dashboard, by name."""

    def __init__(self, source: HubSource) -> None:
        self.source = source
        self._sharing = Sharing()
        self._tables: dict[Table, dict[str, Card | MatrixRow]] = {"cards": {}, "rows": {}}
        self._numbers: dict[str, int] = {}
        self._subscribers: set[_Subscriber] = set()

    def number(self, cluster: str) -> int:
        """The number that stands for a cluster in rows, which may have a million cells. None is reused."""
        return self._numbers.setdefault(cluster, len(self._numbers))

    def key_of(self, name: str) -> Key | None:
        row = self._tables["rows"].get(name)
        return row.key if isinstance(row, MatrixRow) else None

    def put(self, table: Table, name: str, entry: Card | MatrixRow | None) -> None:
        entries = self._tables[table]
        if entries.get(name) == entry:
            return
        if entry is None:
            del entries[name]
        else:
            entries[name] = entry
        for subscriber in self._subscribers:
            subscriber.unsent[table].add(name)
            subscriber.has_news.set()

    def describe(self, source: HubSource) -> None:
        if source != self.source:
            self.source = source
            for subscriber in self._subscribers:
                subscriber.has_news.set()

    def share(self, sharing: Sharing) -> None:
        if sharing != self._sharing:
            self._sharing = sharing
            for subscriber in self._subscribers:
                subscriber.has_news.set()

    async def follow(self) -> AsyncGenerator[bytes]:
        """Yields lines of JSON: everything, and then what changed, with null for what is gone.

        Changes are kept as names, so a slow page skips states and builds up no backlog.
        """
        subscriber = _Subscriber({table: set(entries) for table, entries in self._tables.items()})
        self._subscribers.add(subscriber)
        numbered, shared = 0, Sharing()
        try:
            while True:
                names = list(self._numbers)[numbered:]
                numbered += len(names)
                update = {"source": self.source, "names": names, **self._take(subscriber)}
                if shared != self._sharing:
                    shared = update["sharing"] = self._sharing
                yield msgspec.json.encode(update) + b"\n"
                await asyncio.sleep(_BATCH_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        await subscriber.has_news.wait()
        finally:
            self._subscribers.remove(subscriber)

    def _take(self, subscriber: _Subscriber) -> dict[str, dict[str, Card | MatrixRow | None]]:
        unsent, subscriber.unsent = subscriber.unsent, {table: set() for table in self._tables}
        subscriber.has_news.clear()
        return {table: {name: self._tables[table].get(name) for name in unsent[table]} for table in unsent}
