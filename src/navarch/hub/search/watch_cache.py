"""One kind's objects from all members, with their recent past.

Versions of different clusters cannot be compared, so the cache gives every change a version of its own.
They start from the clock, so that one from before a restart is always too old.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

import msgspec

from navarch.api.gateway import CACHED_FROM
from navarch.errors import NavarchError
from navarch.kube.tables import PLAIN_COLUMNS, Columns, TableRow
from navarch.objects.identity import annotations_of, labels_of

MEMBER_VERSION = "navarch.io/member-resource-version"
"""Annotation in search results. The object's `resourceVersion` on that cluster."""
HISTORY_CHANGES, HISTORY_BYTES = 10_000, 16 * 2**20
_OVERHEAD = 1024
"""Roughly what Python spends on an entry, beside its JSON."""


class Place(NamedTuple):
    """Where an object is in the fleet."""

    cluster: str
    namespace: str
    name: str


class Entry(NamedTuple):
    """One cached object, with its table cells."""

    place: Place
    json: bytes
    labels: Mapping[str, str]
    columns: Columns
    cells: Sequence[object]
    origin: tuple[str, str]
    """The uid and version on the member."""


class WatchEvent(NamedTuple):
    """One change in the history."""

    version: int
    place: Place
    old: Entry | None
    new: Entry | None


class ExpiredError(NavarchError):
    """A version is no longer in the history."""


class FullError(NavarchError):
    """The memory budget is used up."""


@dataclass
class MemoryBudget:
    """The memory that all watch caches share. Of several members, none may have more than half."""

    limit: int
    members: int = 1
    used: int = 0
    held: Counter[str] = field(default_factory=Counter)

    def take(self, cluster: str, size: int) -> None:
        if size > 0 and self.used + size > self.limit:
            raise FullError(f"the cache is full at {self.limit // 2**20} MiB; see --search-cache-mib")
        if size > 0 and self.members > 1 and self.held[cluster] + size > self.limit / 2:
            raise FullError(
                f"the cache is full for a member at half of {self.limit // 2**20} MiB; see --search-cache-mib"
            )
        self.used += size
        self.held[cluster] += size


class WatchCache:
    """Holds the objects, and enough changes to serve watches and consistent pages."""

    def __init__(self, budget: MemoryBudget) -> None:
        self.entries: dict[Place, Entry] = {}
        self.columns = PLAIN_COLUMNS
        self.version = self._oldest = time.time_ns() // 1000
        self.changed = asyncio.Event()
        """Set and cleared at once, so it wakes only those who are waiting."""
        self._budget = budget
        self._history: deque[WatchEvent] = deque()
        self._history_bytes = 0

    def put(self, cluster: str, row: TableRow) -> None:
        place, metadata = place_of(cluster, row), row.obj["metadata"]
        origin = metadata.get("uid", ""), metadata.get("resourceVersion", "")
        if (old := self.entries.get(place)) and old.origin == origin:
            return
        metadata = {key: value for key, value in metadata.items() if key != "managedFields"} | {
            "resourceVersion": str(self.version + 1),
            "annotations": annotations_of(row.obj) | {CACHED_FROM: cluster, MEMBER_VERSION: origin[1]},
        }
        json = msgspec.json.encode(row.obj | {"metadata": metadata})
        self._record(place, Entry(place, json, labels_of(row.obj), row.columns, row.cells, origin))

    def remove(self, place: Place) -> None:
        if place in self.entries:
            self._record(place, None)

    def close(self) -> None:
        """Gives back the memory, and ends every watch."""
        for place, entry in self.entries.items():
            self._budget.take(place.cluster, -_size(entry))
        self.entries.clear()
        self._history.clear()
        self._oldest = self.version + 1
        self._wake()

    def since(self, version: int) -> list[WatchEvent]:
        if not self._oldest <= version <= self.version:
            raise ExpiredError(f"too old resource version: {version} ({self._oldest})")
        return list(takewhile(lambda change: change.version > version, reversed(self._history)))[::-1]

    def at(self, version: int) -> list[Entry]:
        """Everything as it was then, in order. That makes pages consistent with no state for each reader."""
        past: dict[Place, Entry | None] = dict(self.entries)
        past.update((change.place, change.old) for change in reversed(self.since(version)))
        return [entry for place in sorted(past) if (entry := past[place])]

    def _record(self, place: Place, new: Entry | None) -> None:
        old = self.entries.get(place)
        self._budget.take(place.cluster, _size(new) - _size(old))
        if new:
            self.entries[place] = new
        else:
            del self.entries[place]
        self.version += 1
        self._history.append(WatchEvent(self.version, place, old, new))
        self._history_bytes += _size(old)
        while len(self._history) > HISTORY_CHANGES or self._history_bytes > HISTORY_BYTES:
            forgotten = self._history.popleft()
            self._oldest = forgotten.version
            self._history_bytes -= _size(forgotten.old)
        self._wake()

    def _wake(self) -> None:
        self.changed.set()
        self.changed.clear()


def place_of(cluster: str, row: TableRow) -> Place:
    metadata = row.obj["metadata"]
    return Place(cluster, metadata.get("namespace", ""), metadata["name"])


def _size(entry: Entry | None) -> int:
    return len(entry.json) + _OVERHEAD if entry else 0
