"""Saves the agent's intents in Secrets, for when it restarts while its hub is away.

An entry stays in one shard, and a shard changes with one write, so no crash leaves half of a change.
A shard that is too large for a Secret has its tail in others, named by content and written first.
"""

import asyncio
import contextlib
import hashlib
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import msgspec
import structlog

from navarch.agent.secrets import SecretStore
from navarch.api.delivery import Intent, Report
from navarch.errors import NavarchError
from navarch.kube import KubeError
from navarch.link.messages import InterpreterConfig
from navarch.objects.identity import Key

Entry: TypeAlias = Intent | InterpreterConfig

SHARD_BYTES = 2 * 2**20
"""Before compression."""
_SECRET_BYTES = 900 * 2**10
_HEAD, _TAIL = "state-", "tail-"
_QUIET_SECONDS_PER_CHANGE, _MAX_QUIET_SECONDS, _MAX_DELAY_SECONDS = 0.05, 1.5, 10.0
_MAX_BURST, _SAVE_INTERVAL_SECONDS = 6, 2.0
_DEBOUNCE_THRESHOLD, _MIN_DELAY_SECONDS = 10, 0.03
_CHECK_INTERVAL_SECONDS = 5.0
log = structlog.get_logger()


class _Stored(msgspec.Struct):
    """The stored form of one shard."""

    intents: list[Intent]
    configs: list[InterpreterConfig] = msgspec.field(name="lessons")
    finished: list[Report] = msgspec.field(default=[], name="endings")


@dataclass
class _Shard:
    entries: dict[Key, Entry] = field(default_factory=dict)
    finished: dict[Key, Report] = field(default_factory=dict)
    size: int = 0
    stored: frozenset[Key] = frozenset()
    """The keys that its Secret has, or may have."""
    tails: set[str] = field(default_factory=set)


class Checkpoint(Mapping[Key, Entry]):
    """The last known intents and interpreter configs. Changes are saved in the background."""

    def __init__(self, secret_store: SecretStore, permit: asyncio.Event) -> None:
        self.saved: Callable[[], None] = lambda: None
        self._secrets, self._permit = secret_store, permit
        self._shards: dict[int, _Shard] = {}
        self._shard_of: dict[Key, int] = {}
        """Includes a dropped key until the drop is saved."""
        self._dirty: set[int] = set()
        self._changed = asyncio.Event()
        self._changes = 0
        self._save_requested = asyncio.Event()
        self._saving = asyncio.Lock()

    def __getitem__(self, key: Key) -> Entry:
        return self._shards[self._shard_of[key]].entries[key]

    def __iter__(self) -> Iterator[Key]:
        return (key for shard in self._shards.values() for key in shard.entries)

    def __len__(self) -> int:
        return sum(len(shard.entries) for shard in self._shards.values())

    def is_stored(self, key: Key) -> bool:
        """Whether a restart now could find the key."""
        return key in self._shard_of and key in self._shards[self._shard_of[key]].stored

    def put(self, entry: Entry) -> None:
        if self.get(entry.key) != entry:
            number = self._shard_of[entry.key] if entry.key in self._shard_of else self._shard_with_room()
            self._place(number, entry)
            self._mark_dirty(number)

    def finished_report(self, key: Key) -> Report | None:
        if not isinstance(intent := self.get(key), Intent):
            return None
        report = self._shards[self._shard_of[key]].finished.get(key)
        return report if report and intent.digest in ("", report.digest) else None

    def record_report(self, report: Report) -> None:
        """Keeps a copy's report if it says finished, and otherwise drops the one that was kept."""
        if (key := report.key) not in self:
            return
        finished = self._shards[self._shard_of[key]].finished
        if finished.pop(key, None) != (report if report.finished else None):
            self._mark_dirty(self._shard_of[key])
        if report.finished:
            finished[key] = report

    def save_soon(self) -> None:
        """Asks for a save without the usual delay, whatever it costs in writes."""
        self._save_requested.set()

    def drop(self, key: Key) -> None:
        if key in self:
            shard = self._shards[self._shard_of[key]]
            shard.size -= _size(shard.entries.pop(key))
            shard.finished.pop(key, None)
            self._mark_dirty(self._shard_of[key])
            if key not in shard.stored:
                del self._shard_of[key]

    async def clear(self) -> None:
        for key in list(self):
            self.drop(key)
        await self.save()

    async def load(self) -> None:
        secrets = await self._secrets.read_all()
        for name in secrets:
            if name.startswith(_HEAD) and (number := name.removeprefix(_HEAD)).isdecimal():
                self._restore(int(number), name, secrets)
        in_use = {name for shard in self._shards.values() for name in shard.tails}
        for name in secrets.keys() - in_use:
            if name.startswith(_TAIL):
                await self._secrets.delete(name)

    async def run(self, busy: Callable[[], bool]) -> None:
        await asyncio.gather(self._save_changes(busy), self._save_on_request(), self._replace_lost())

    async def _save_changes(self, busy: Callable[[], bool]) -> None:
        """Saves a few changes at once, and a burst in a few writes when it has passed."""
        allowed_at = 0.0
        while await self._changed.wait():
            await asyncio.sleep(max(_MIN_DELAY_SECONDS, allowed_at - time.monotonic()))
            if self._changes <= _DEBOUNCE_THRESHOLD or await self._wait_for_quiet(busy):
                self._changes = 0
                self._changed.clear()
            earliest = time.monotonic() - (_MAX_BURST - 1) * _SAVE_INTERVAL_SECONDS
            allowed_at = max(allowed_at, earliest) + _SAVE_INTERVAL_SECONDS
            await self._try_to_save()

    async def _wait_for_quiet(self, busy: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _MAX_DELAY_SECONDS
        while self._changed.is_set() or busy():
            if time.monotonic() > deadline:
                self._changed.set()
                return False
            self._changed.clear()
            await asyncio.sleep(min(self._changes * _QUIET_SECONDS_PER_CHANGE, _MAX_QUIET_SECONDS))
        return True

    async def _save_on_request(self) -> None:
        while await self._save_requested.wait():
            self._save_requested.clear()
            await self._try_to_save()

    async def _replace_lost(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
            with contextlib.suppress(KubeError):
                present = await self._secrets.names()
                for number, shard in self._shards.items():
                    is_settled = shard.stored and number not in self._dirty and not self._saving.locked()
                    if is_settled and not present >= {f"{_HEAD}{number}", *shard.tails}:
                        self._mark_dirty(number)

    async def _try_to_save(self) -> None:
        try:
            await self.save()
        except NavarchError as error:
            log.warning("cannot save the last known state", error=str(error))

    async def save(self) -> None:
        async with self._saving:
            for number in sorted(self._dirty):
                await self._permit.wait()
                self._dirty.discard(number)
                try:
                    await self._write(number, self._shards[number])
                except BaseException:
                    self._mark_dirty(number)
                    raise
                self.saved()

    async def _write(self, number: int, shard: _Shard) -> None:
        entries, tails = dict(shard.entries), {}
        shard.stored |= frozenset(entries)
        if entries:
            packed = await asyncio.to_thread(_pack, list(entries.values()), list(shard.finished.values()))
            head, *rest = (packed[at : at + _SECRET_BYTES] for at in range(0, len(packed), _SECRET_BYTES))
            tails = {f"{_TAIL}{number}-{hashlib.sha256(part).hexdigest()[:16]}": part for part in rest}
            shard.tails.update(tails)
            for name, part in tails.items():
                await self._secrets.write(name, {"data": part})
            await self._secrets.write(f"{_HEAD}{number}", {"data": head, "tails": " ".join(tails).encode()})
        else:
            await self._secrets.delete(f"{_HEAD}{number}")
        for key in shard.stored - entries.keys() - shard.entries.keys():
            del self._shard_of[key]
        shard.stored = frozenset(entries)
        for name in shard.tails - tails.keys():
            await self._secrets.delete(name)
            shard.tails.discard(name)

    def _restore(self, number: int, name: str, secrets: Mapping[str, Mapping[str, bytes]]) -> None:
        shard = self._shards[number] = _Shard()
        head = secrets[name]
        try:
            tails = head.get("tails", b"").decode().split()
            packed = b"".join([head["data"], *(secrets[tail]["data"] for tail in tails)])
            stored = msgspec.msgpack.decode(zlib.decompress(packed), type=_Stored)
        except (KeyError, ValueError, zlib.error):
            # Its objects are unknown until the hub names them again, and so are left alone.
            log.warning("cannot read part of the last known state", secret=self._secrets.locate(name))
            self._mark_dirty(number)
            return
        entries: list[Entry] = [*stored.intents, *stored.configs]
        for entry in entries:
            self._place(number, entry)
        shard.finished = {report.key: report for report in stored.finished}
        shard.stored, shard.tails = frozenset(shard.entries), set(tails)

    def _shard_with_room(self) -> int:
        roomy = (number for number, shard in self._shards.items() if shard.size < SHARD_BYTES)
        number = next(roomy, max(self._shards, default=-1) + 1)
        self._shards.setdefault(number, _Shard())
        return number

    def _place(self, number: int, entry: Entry) -> None:
        shard, before = self._shards[number], self.get(entry.key)
        shard.size += _size(entry) - (_size(before) if before else 0)
        shard.entries[entry.key], self._shard_of[entry.key] = entry, number

    def _mark_dirty(self, number: int) -> None:
        self._dirty.add(number)
        self._changes += 1
        self._changed.set()


def _size(entry: Entry) -> int:
    return len(entry.manifest if isinstance(entry, Intent) else entry.definition) + 200


def _pack(entries: list[Entry], finished: list[Report]) -> bytes:
    intents = [entry for entry in entries if isinstance(entry, Intent)]
    configs = [entry for entry in entries if isinstance(entry, InterpreterConfig)]
    return zlib.compress(msgspec.msgpack.encode(_Stored(intents, configs, finished)), 1)
