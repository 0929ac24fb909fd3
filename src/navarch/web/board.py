"""All that the page shows, and for each open page, what it has yet to be told."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import msgspec

from navarch.objects.identity import Key
from navarch.views.clusters import Card
from navarch.views.findings import MatrixRow

Table: TypeAlias = Literal["cards", "rows"]

_GATHER_SECONDS = 0.25
_HEARTBEAT_SECONDS = 5.0


class HubSource(msgspec.Struct, frozen=True, kw_only=True):
    """Where the board's contents come from, and how far to trust them."""

    server: str
    namespace: str = ""
    loading: bool = True
    lost: str = ""
    """Why the board is not being kept current."""
    refusals: tuple[str, ...] = ()
    """What the user may not see."""


@dataclass(eq=False)
class _Reader:
    unsent: dict[Table, set[str]]
    wanted: asyncio.Event = field(default_factory=asyncio.Event)


class Board:
    def __init__(self, source: HubSource) -> None:
        self.source = source
        self._tables: dict[Table, dict[str, Card | MatrixRow]] = {"cards": {}, "rows": {}}
        self._numbers: dict[str, int] = {}
        self._readers: set[_Reader] = set()

    def number(self, cluster: str) -> int:
        """Rows name a cluster by number, since there may be a million cells. A number is never reused."""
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
        for reader in self._readers:
            reader.unsent[table].add(name)
            reader.wanted.set()

    def describe(self, source: HubSource) -> None:
        if source != self.source:
            self.source = source
            for reader in self._readers:
                reader.wanted.set()

    async def follow(self) -> AsyncGenerator[bytes]:
        """Lines of JSON: everything, and then what changed, with null for what is gone.

        Changes are kept as names, so a slow reader skips states and builds up no backlog.
        """
        reader = _Reader({table: set(entries) for table, entries in self._tables.items()})
        self._readers.add(reader)
        numbered = 0
        try:
            while True:
                names = list(self._numbers)[numbered:]
                numbered += len(names)
                yield (
                    msgspec.json.encode({"source": self.source, "names": names, **self._take(reader)}) + b"\n"
                )
                await asyncio.sleep(_GATHER_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(reader.wanted.wait(), _HEARTBEAT_SECONDS)
        finally:
            self._readers.remove(reader)

    def _take(self, reader: _Reader) -> dict[str, dict[str, Card | MatrixRow | None]]:
        unsent, reader.unsent = reader.unsent, {table: set() for table in self._tables}
        reader.wanted.clear()
        return {table: {name: self._tables[table].get(name) for name in unsent[table]} for table in unsent}
