"""An informer that holds whole objects only where they are wanted, and summaries of the rest."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar

from navarch.hub.cache.summaries.summary import Summary, pack
from navarch.kube import Client, Informer, KubeError, Name, Resource
from navarch.kube.lists import list_in_pieces
from navarch.kube.runtime.cursor import version_order
from navarch.kube.runtime.informer import Entries, name_of
from navarch.kube.runtime.queue import gather_bounded
from navarch.objects.identity import Key, Obj

T = TypeVar("T")

_MAX_CONCURRENT_GETS, _MAX_GETS = 16, 250
_LISTED_PER_GET = 20
"""A GET costs about as much as this many objects in a list."""
_RETRY_SECONDS, _MAX_RETRY_SECONDS = 1.0, 15.0
_SLICE_SECONDS, _SWEEP_SECONDS = 0.01, 60.0


class SummarizingInformer(Informer[Any]):
    """Has every object of a kind: whole if `is_wanted` said so when it came, and otherwise as a `Summary`.

    The watch brings whole objects, so an edit needs no request. A fetch only ever completes the version that
    is cached, which leaves the order of changes to the watch. `changed` is called for that too.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        keep: Callable[[Obj], Obj],
        changed: Callable[[Name, Obj | None, Obj | None], None],
        is_wanted: Callable[[Key, Obj], bool],
    ) -> None:
        super().__init__(client, resource, self._whole_or_packed, changed)
        self.awaited: set[Name] = set()
        """The summaries that someone has asked to have whole."""
        self._keep_whole, self._is_wanted = keep, is_wanted
        self._due: set[Name] = set()
        self._expected: set[Name] = set()
        self._in_flight: set[Name] = set()
        """Those that are being fetched, or wait after a failure."""
        self._asked = asyncio.Event()
        self._failures: dict[Name, str] = {}

    def __getitem__(self, name: Name) -> Any:
        return self._unpacked(name, self._entries[name][1])

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def expect(self, name: Name) -> None:
        """Notes that `fetch_if_wanted` will be called, so that one list can serve many such calls."""
        if self._is_summary(name):
            self._expected.add(name)

    def start_if_wanted(self, name: Name) -> bool:
        """Returns whether the object is a summary that is wanted now, and so is being fetched."""
        self._expected.discard(name)
        if is_missed := self._is_summary(name) and self._needs_whole(name, self[name]):
            self._fetch(name)
        return is_missed

    def fetch_if_wanted(self, name: Name) -> bool:
        """As `start_if_wanted`, but raises KubeError while the last attempt has failed."""
        if (is_missed := self.start_if_wanted(name)) and name in self._failures:
            raise KubeError(f"cannot read the template: {self._failures[name]}")
        return is_missed

    def is_fetching(self, namespace: str = "") -> bool:
        """Whether a fetch in the namespace, or in any, is under way. One that fails holds nothing up."""
        return any(namespace in ("", name[0]) and name not in self._failures for name in self.awaited)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_fetching(tasks))
            tasks.create_task(self._keep_sweeping())
            await super().run()

    def _is_summary(self, name: Name) -> bool:
        return name in self._entries and isinstance(self._entries[name][1], bytes)

    def _needs_whole(self, name: Name, obj: Obj) -> bool:
        """Versions that are no numbers cannot be matched with a later fetch."""
        return (
            name in self.awaited
            or not _order(obj)
            or self._is_wanted(Key(*self.resource.group_kind, *name), obj)
        )

    def _whole_or_packed(self, obj: Obj) -> Obj | bytes:
        return self._keep_whole(obj) if self._needs_whole(name_of(obj), obj) else pack(obj)

    def _unpacked(self, name: Name, kept: Any) -> Any:
        return Summary(kept, partial(self._fetch, name)) if isinstance(kept, bytes) else kept

    def _notify(self, name: Name, old: Any, new: Any) -> None:
        if not isinstance(new, bytes):
            self.awaited.discard(name)
            self._failures.pop(name, None)
        super()._notify(name, self._unpacked(name, old), self._unpacked(name, new))

    async def _pages(self, *, metadata_only: bool = False, namespace: str = "") -> AsyncGenerator[Obj, None]:
        pieces = list_in_pieces(self._client, self.resource, namespace, metadata_only=metadata_only)
        async with aclosing(pieces):
            async for piece in pieces:
                yield piece
                await asyncio.sleep(0)

    async def _read_all(self) -> tuple[str, Entries[Any]]:
        version, listed = await self._read_sparsely() or await super()._read_all()
        for name, (order, kept) in self._entries.items():
            if not isinstance(kept, bytes) and name in listed and 0 < order == listed[name][0]:
                listed[name] = order, kept  # It may have been fetched meanwhile.
        return version, listed

    async def _read_sparsely(self) -> tuple[str, Entries[Any]] | None:
        """Lists the metadata, and gets each object that is wanted. None if there are too many of those."""
        listed: Entries[Any] = {}
        wanted: list[Name] = []
        async with aclosing(self._pages(metadata_only=True)) as pages:
            async for page in pages:
                version = page["metadata"]["resourceVersion"]
                async for obj in _in_slices(page["items"]):
                    self._cursor.note_listed(obj)
                    name, unchanged = name_of(obj), self._unchanged(obj)
                    listed[name] = unchanged or (_order(obj), pack(obj))
                    if not unchanged and self._needs_whole(name, obj):
                        wanted.append(name)
                if len(wanted) > _MAX_GETS:
                    return None
        if _is_list_cheaper(len(wanted), len(listed)):
            return None
        for found in filter(None, await gather_bounded(self._get, wanted, _MAX_CONCURRENT_GETS)):
            if entry := self._entry(found):
                listed[name_of(found)] = entry
        return version, listed

    async def _get(self, name: Name) -> Obj | None:
        return await self._client.get(self.resource, name[1], name[0])

    def _fetch(self, name: Name) -> None:
        if self._is_summary(name):
            self.awaited.add(name)
            self._due.add(name)
            self._asked.set()

    async def _keep_fetching(self, tasks: asyncio.TaskGroup) -> None:
        """Each batch is a task of its own, so that a slow one delays no other."""
        while await self._asked.wait():
            async for name in _in_slices(list(self._expected)):
                if name in self._expected:
                    self.start_if_wanted(name)
            self._asked.clear()
            names, self._due = (self._due & self.awaited) - self._in_flight, self._due & self._in_flight
            if names := set(filter(self._is_summary, names)):
                self._in_flight |= names
                tasks.create_task(self._complete_batch(names))

    async def _complete_batch(self, names: set[Name]) -> None:
        namespaces = {namespace for namespace, _ in names}
        namespace = namespaces.pop() if len(namespaces) == 1 else ""
        if len(names) > _MAX_CONCURRENT_GETS and _is_list_cheaper(len(names), self._count(namespace)):
            await self._complete_by_list(namespace, names)
        else:
            await gather_bounded(self._complete_by_get, names, _MAX_CONCURRENT_GETS)
        failed = names & self._failures.keys()
        self._release(names - failed)
        if failed:
            rounds = 1 + len(failed) // _MAX_CONCURRENT_GETS  # A server that fails gets no more load.
            await asyncio.sleep(min(rounds * _RETRY_SECONDS, _MAX_RETRY_SECONDS))
            self._release(failed)
            self.awaited -= failed
            for name in failed:
                if not self.start_if_wanted(name):
                    self._failures.pop(name, None)

    def _release(self, names: set[Name]) -> None:
        self._in_flight -= names
        self._asked.set()

    def _count(self, namespace: str) -> int:
        return sum(namespace in ("", name[0]) for name in self._entries)

    async def _complete_by_list(self, namespace: str, names: Collection[Name]) -> None:
        try:
            async for page in self._pages(namespace=namespace):
                async for obj in _in_slices(page["items"]):
                    self._complete(obj)
        except Exception as error:
            self._note_failure(names, error)

    async def _complete_by_get(self, name: Name) -> None:
        try:
            if found := await self._get(name):
                self._complete(found)
        except Exception as error:
            self._note_failure([name], error)

    def _complete(self, obj: Obj) -> None:
        """If the object has changed or gone since its summary, the watch is about to say so."""
        name = name_of(obj)
        if name in self.awaited and self._is_summary(name) and self._entries[name][0] == _order(obj):
            order, packed = self._entries[name]
            self._entries[name] = order, self._keep_whole(obj)
            self._notify(name, packed, self._entries[name][1])

    def _note_failure(self, names: Collection[Name], error: Exception) -> None:
        cause = str(error) if isinstance(error, KubeError) else type(error).__name__
        for name in filter(self._is_summary, names):
            if self._failures.get(name) != cause:
                self._failures[name] = cause
                self._notify(name, self._entries[name][1], self._entries[name][1])  # Its reader is to fail.

    async def _keep_sweeping(self) -> None:
        """Lets go of what is no longer wanted. Nothing has changed, so nobody is told."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self.awaited = set(filter(self._is_summary, self.awaited))
            async for name in _in_slices(list(self._entries)):
                order, kept = self._entries.get(name, (0, b""))
                if not isinstance(kept, bytes) and not self._needs_whole(name, kept):
                    self._entries[name] = order, pack(kept)


def _order(obj: Obj) -> int:
    return version_order(obj["metadata"]["resourceVersion"])


def _is_list_cheaper(wanted: int, total: int) -> bool:
    return wanted > min(max(_MAX_CONCURRENT_GETS, total // _LISTED_PER_GET), _MAX_GETS)


async def _in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a pause for other tasks whenever the work on them has taken a while."""
    pause_at = time.monotonic() + _SLICE_SECONDS
    for item in items:
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + _SLICE_SECONDS
        yield item
