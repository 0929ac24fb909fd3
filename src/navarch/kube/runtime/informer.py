"""A cache of one kind, kept current by list and watch."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, Generic, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import structlog

from navarch.kube.client import Client
from navarch.kube.errors import ApiError, KubeError, UnreachableError, is_forbidden
from navarch.kube.resources import Resource
from navarch.kube.runtime.cursor import WatchCursor, version_order
from navarch.kube.runtime.retry import Backoff, ForbiddenStreak, is_server_ready
from navarch.objects.identity import Obj

T = TypeVar("T")
Name: TypeAlias = tuple[str, str]
"""A namespace and a name."""
Entries: TypeAlias = dict[Name, tuple[int, T]]
"""What is kept of each object, after its version."""

_USUAL_LAG_SECONDS = 1.0
_SILENCE_TIMEOUT_SECONDS = 90.0
"""A server sends a bookmark every minute. A connection that has died silently sends nothing."""
_running: "WeakKeyDictionary[Client, dict[int, Informer[Any]]]" = WeakKeyDictionary()
_RETRY_SECONDS, _MAX_BATCH_SECONDS = 0.2, 0.01
_FAILING_CACHE_TIMEOUT_SECONDS = 5.0
log = structlog.get_logger()


class Informer(Mapping[Name, T], Generic[T]):
    """Holds `keep(obj)` for each object, and calls `changed(name, old, new)` as they come, change and go.

    Until `synced` is set, an object that is missing here is unknown, not absent.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        keep: Callable[[Obj], T],
        changed: Callable[[Name, T | None, T | None], None] = lambda *_: None,
        *,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        name: str = "",
    ) -> None:
        """With a `name`, it watches that one object, and `fields` is not used."""
        fields = f"metadata.name={name}" if name else fields
        self.resource = resource
        self.synced = asyncio.Event()
        self.error = ""
        """Why the cache is not being kept current, if it is not."""
        self.is_refused = self.is_forbidden = False
        """Whether the error is the server's own answer, and whether that is about rights."""
        self._client, self._keep, self._changed = client, keep, changed
        self._scope: Obj = {"namespace": namespace, "labels": labels, "fields": fields}
        self._entries: Entries[T] = {}
        self._cursor = WatchCursor(client, resource, namespace)
        self._absorbed: set[Name] = set()
        self._forbidden = ForbiddenStreak()
        self._tried = asyncio.Event()
        self._attempt: asyncio.Task[None] | None = None

    def __getitem__(self, name: Name) -> T:
        return self._entries[name][1]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def lacks_rights(self) -> bool:
        """Whether the watch is forbidden, and has been for longer than a server takes to load its roles."""
        return bool(self.error) and self.is_forbidden and self._forbidden.has_lasted

    async def current(self) -> None:
        """Wait for the first list. Raises while the cache is not being kept current."""
        await self._tried.wait()
        if self.error:
            raise KubeError(f"cannot watch {self.resource.plural}: {self.error}")

    def absorb(self, obj: Obj) -> None:
        """Take in the server's answer to our own request, so that the next decision sees it.

        `changed` is called neither now nor when the watch delivers this version.
        """
        name, order = name_of(obj), version_order(obj["metadata"]["resourceVersion"])
        if order > version_order(self._version) and not self._has_seen(name, order):
            self._entries[name] = order, self._keep(obj)
            if not self._version:
                self._absorbed.add(name)

    async def run(self) -> None:
        _running.setdefault(self._client, {})[id(self)] = self
        try:
            while True:
                self._attempt = asyncio.create_task(self._list_and_watch())
                await asyncio.wait([self._attempt])
        finally:
            del _running[self._client][id(self)]
            if self._attempt:
                self._attempt.cancel()
            self._attempt, self.error = None, "the watch has ended"
            self._tried.set()

    async def catch_up(self) -> bool:
        """Get all that the server has at this call. False if that failed, and is worth another try."""
        await self._tried.wait()
        with contextlib.suppress(KubeError):
            if self._version and not self._cursor.is_broken and await self._is_keeping_up():
                return True
        self.relist()
        await self._tried.wait()
        return not (self._attempt and self.error)

    def relist(self) -> None:
        """Starts over with a new list, which `current` waits for."""
        if self._attempt:
            self._attempt.cancel()
            self._cursor.reset()
            self._tried.clear()

    @property
    def _version(self) -> str:
        return self._cursor.version

    async def _is_keeping_up(self) -> bool:
        """Whether the watch reaches the versions in a metadata list, which is cheaper than a reload."""
        listed: dict[Name, int] = {}
        async for page in self._pages(metadata_only=True):
            taken_at = version_order(page["metadata"]["resourceVersion"])
            listed |= {
                name_of(obj): version_order(obj["metadata"]["resourceVersion"]) for obj in page["items"]
            }
        newest, deadline = max(listed.values(), default=1), time.monotonic() + _USUAL_LAG_SECONDS
        gone = self._entries.keys() - listed.keys()
        while taken_at and time.monotonic() < deadline:
            gone = {name for name in gone if name in self._entries and self._entries[name][0] <= taken_at}
            if not gone and version_order(self._version) >= newest:
                return True
            await asyncio.sleep(_USUAL_LAG_SECONDS / 50)
        return False

    async def _list_and_watch(self) -> None:
        backoff = Backoff(shortest=0.1, longest=5.0)
        while True:
            try:
                if await self._cursor.can_resume():
                    self.error, self.is_refused = "", False
                else:
                    await self._list()
                with contextlib.suppress(TimeoutError), self._cursor.watching(backoff):
                    async with asyncio.timeout(_SILENCE_TIMEOUT_SECONDS) as silence:
                        await self._watch(silence)
            except KubeError as error:
                self._record_error(error)
            except Exception as error:  # One kind's odd answer must not end the whole program.
                log.exception("a watch failed", kind=self.resource.kind)
                self._cursor.reset()
                self._record_error(KubeError(type(error).__name__))
            await backoff.sleep()

    def _record_error(self, error: KubeError) -> None:
        if isinstance(error, ApiError) and _is_expired(error):
            log.debug("a watch expired", kind=self.resource.kind)
            return
        if str(error) != self.error:
            log.warning("cannot watch", kind=self.resource.kind, error=str(error))
        self.error, self.is_refused = str(error), not isinstance(error, UnreachableError)
        self.is_forbidden = is_forbidden(error)
        if self.is_forbidden:
            self._forbidden.note()
        self._tried.set()

    def _pages(self, *, metadata_only: bool = False) -> AsyncIterator[Obj]:
        return self._client.pages(self.resource, metadata_only=metadata_only, **self._scope)

    async def _read_all(self) -> tuple[str, Entries[T]]:
        """The version of a new list, and its entries."""
        listed: Entries[T] = {}
        async for page in self._pages():
            version = page["metadata"]["resourceVersion"]
            for obj in page["items"]:
                self._cursor.note_listed(obj)
                if entry := self._unchanged(obj) or self._entry(obj):
                    listed[name_of(obj)] = entry
        return version, listed

    async def _list(self) -> None:
        self._absorbed.clear()
        version, listed = await self._read_all()
        previous = self._entries
        listed |= {
            name: previous[name] for name in self._absorbed if previous[name][0] > version_order(version)
        }
        self._entries, self.error, self.is_refused = listed, "", False
        self._cursor.start(version)
        self.synced.set()
        self._tried.set()
        for name in previous.keys() - listed.keys():
            self._notify(name, previous[name][1], None)
        for name, (order, value) in list(listed.items()):
            if name not in previous:
                self._notify(name, None, value)
            elif not order or order != previous[name][0]:
                self._notify(name, previous[name][1], value)

    async def _watch(self, silence: asyncio.Timeout) -> None:
        spent = 0.0
        async for event, obj in self._client.watch(self.resource, self._version, **self._scope):
            began = time.monotonic()
            silence.reschedule(asyncio.get_running_loop().time() + _SILENCE_TIMEOUT_SECONDS)
            self._cursor.advance(event, obj["metadata"]["resourceVersion"], obj)
            if event != "BOOKMARK":
                self._take(event, obj)
            del obj  # It may be large, and the next event far off.
            # One read can bring hundreds of events, each with listeners. A few are taken without a pause.
            if (spent := spent + time.monotonic() - began) > _MAX_BATCH_SECONDS:
                spent = 0.0
                await asyncio.sleep(0)

    def _take(self, event: str, obj: Obj) -> None:
        name, order = name_of(obj), version_order(self._version)
        old = self.get(name)
        if event == "DELETED":
            if name in self._entries and self._entries[name][0] <= order:
                del self._entries[name]
                self._notify(name, old, None)
        elif not self._has_seen(name, order) and (entry := self._entry(obj)):
            self._entries[name] = entry
            self._notify(name, old, entry[1])

    def _notify(self, name: Name, old: T | None, new: T | None) -> None:
        try:
            self._changed(name, old, new)
        except Exception:
            log.exception("cannot handle a change", kind=self.resource.kind, name="/".join(name))

    def _has_seen(self, name: Name, order: int) -> bool:
        return name in self._entries and 0 < order <= self._entries[name][0]

    def _unchanged(self, obj: Obj) -> tuple[int, T] | None:
        """The cached entry, if it has this version. Listeners are not told, so they must keep sharing it."""
        entry = self._entries.get(name_of(obj))
        return entry if entry and 0 < entry[0] == version_order(obj["metadata"]["resourceVersion"]) else None

    def _entry(self, obj: Obj) -> tuple[int, T] | None:
        """The entry for an object. An unreadable one keeps its last good value, so as not to look deleted."""
        try:
            return version_order(obj["metadata"]["resourceVersion"]), self._keep(obj)
        except Exception:
            log.exception("cannot read an object", kind=self.resource.kind, name="/".join(name_of(obj)))
            return self._entries.get(name_of(obj))


def name_of(obj: Obj) -> Name:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _is_expired(error: ApiError) -> bool:
    return error.code == 410 or any(c.get("reason") == "ResourceVersionTooLarge" for c in error.causes)


def relist(client: Client) -> None:
    """Has all caches on the client's connections start over, after they may have followed another cluster."""
    for reader, caches in _running.items():
        if getattr(reader, "transport", None) is client.transport:  # A client that works in memory has none.
            for cache in caches.values():
                cache.relist()


async def catch_up(client: Client) -> None:
    """Returns when the client's caches have all that the server had at the call.

    Each kind has a watch of its own, and a watch that lags does not say so. Between them, the caches can show
    a state that never was. A kind that a ready server will not list is left behind, so that it holds up
    no other.

    Caches of a copy of the client, as from `for_metadata`, are left out. Each costs a list, and those that
    look through every kind hold nothing that a removal is decided from.
    """
    behind, is_ready = list(_running.get(client, {}).values()), False
    while behind:
        done = await asyncio.gather(*(_attempt(cache, is_ready=is_ready) for cache in behind))
        if behind := [cache for cache, is_done in zip(behind, done, strict=True) if not is_done]:
            await asyncio.sleep(_RETRY_SECONDS)
            is_ready = await is_server_ready(client)


async def _attempt(cache: Informer[Any], *, is_ready: bool) -> bool:
    is_failing = cache.is_refused or not cache.synced.is_set()
    if is_failing and not is_ready:
        return False
    try:
        async with asyncio.timeout(_FAILING_CACHE_TIMEOUT_SECONDS if is_failing else None):
            return await cache.catch_up() or (is_failing and cache.is_refused)
    except TimeoutError:
        return True
