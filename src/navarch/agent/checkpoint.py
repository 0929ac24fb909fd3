"""The last that the agent heard from its hub, kept in Secrets for when it restarts without one.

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
_QUIET_PER_CHANGE, _LONGEST_QUIET, _LONGEST_DELAY = 0.05, 1.5, 10.0
_BURST, _SAVE_EVERY = 6, 2.0
_FEW, _GATHER = 10, 0.03
_CHECK_EVERY = 5.0
log = structlog.get_logger()


class _Stored(msgspec.Struct):
    intents: list[Intent]
    lessons: list[InterpreterConfig]
    endings: list[Report] = []


@dataclass
class _Shard:
    entries: dict[Key, Entry] = field(default_factory=dict)
    endings: dict[Key, Report] = field(default_factory=dict)
    size: int = 0
    stored: frozenset[Key] = frozenset()
    """The keys that its Secret has, or may have."""
    tails: set[str] = field(default_factory=set)


class Checkpoint(Mapping[Key, Entry]):
    def __init__(self, secret_store: SecretStore, permit: asyncio.Event) -> None:
        self.saved: Callable[[], None] = lambda: None
        self._secrets, self._permit = secret_store, permit
        self._shards: dict[int, _Shard] = {}
        self._homes: dict[Key, int] = {}
        """Includes a dropped key until the drop is saved."""
        self._dirty: set[int] = set()
        self._changed = asyncio.Event()
        self._changes = 0
        self._hurried = asyncio.Event()
        self._saving = asyncio.Lock()

    def __getitem__(self, key: Key) -> Entry:
        return self._shards[self._homes[key]].entries[key]

    def __iter__(self) -> Iterator[Key]:
        return (key for shard in self._shards.values() for key in shard.entries)

    def __len__(self) -> int:
        return sum(len(shard.entries) for shard in self._shards.values())

    def would_recall(self, key: Key) -> bool:
        """Whether a restart now could find the key."""
        return key in self._homes and key in self._shards[self._homes[key]].stored

    def put(self, entry: Entry) -> None:
        if self.get(entry.key) != entry:
            number = self._homes[entry.key] if entry.key in self._homes else self._roomy_shard()
            self._place(number, entry)
            self._touch(number)

    def ending(self, key: Key) -> Report | None:
        """The report that the work of this intent has finished."""
        if not isinstance(intent := self.get(key), Intent):
            return None
        ending = self._shards[self._homes[key]].endings.get(key)
        return ending if ending and intent.digest in ("", ending.digest) else None

    def note(self, report: Report) -> None:
        """Of a copy's reports, only one that says finished is kept."""
        if (key := report.key) not in self:
            return
        endings, ending = self._shards[self._homes[key]].endings, report if report.finished else None
        if endings.pop(key, None) != ending:
            self._touch(self._homes[key])
        if ending:
            endings[key] = ending

    def hurry(self) -> None:
        """Save now, whatever it costs in writes."""
        self._hurried.set()

    def drop(self, key: Key) -> None:
        if key in self:
            shard = self._shards[self._homes[key]]
            shard.size -= _size(shard.entries.pop(key))
            shard.endings.pop(key, None)
            self._touch(self._homes[key])
            if key not in shard.stored:
                del self._homes[key]

    async def clear(self) -> None:
        for key in list(self):
            self.drop(key)
        await self.save()

    async def load(self) -> None:
        secrets = await self._secrets.read_all()
        for name, head in secrets.items():
            if name.startswith(_HEAD) and (number := name.removeprefix(_HEAD)).isdecimal():
                self._restore(int(number), head, secrets)
        in_use = {name for shard in self._shards.values() for name in shard.tails}
        for name in secrets.keys() - in_use:
            if name.startswith(_TAIL):
                await self._secrets.delete(name)

    async def run(self, busy: Callable[[], bool]) -> None:
        await asyncio.gather(self._save_changes(busy), self._save_when_hurried(), self._replace_lost())

    async def _save_changes(self, busy: Callable[[], bool]) -> None:
        """A few at once, and a flood of them in a few writes, once it has passed."""
        allowed_at = 0.0
        while await self._changed.wait():
            await asyncio.sleep(max(_GATHER, allowed_at - time.monotonic()))
            if self._changes <= _FEW or await self._flood_passes(busy):
                self._changes = 0
                self._changed.clear()
            allowed_at = max(allowed_at, time.monotonic() - (_BURST - 1) * _SAVE_EVERY) + _SAVE_EVERY
            await self._try_to_save()

    async def _flood_passes(self, busy: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _LONGEST_DELAY
        while self._changed.is_set() or busy():
            if time.monotonic() > deadline:
                self._changed.set()
                return False
            self._changed.clear()
            await asyncio.sleep(min(self._changes * _QUIET_PER_CHANGE, _LONGEST_QUIET))
        return True

    async def _save_when_hurried(self) -> None:
        while await self._hurried.wait():
            self._hurried.clear()
            await self._try_to_save()

    async def _replace_lost(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            with contextlib.suppress(KubeError):
                present = await self._secrets.names()
                for number, shard in self._shards.items():
                    is_settled = shard.stored and number not in self._dirty and not self._saving.locked()
                    if is_settled and not present >= {f"{_HEAD}{number}", *shard.tails}:
                        self._touch(number)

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
                    self._touch(number)
                    raise
                self.saved()

    async def _write(self, number: int, shard: _Shard) -> None:
        entries, tails = dict(shard.entries), {}
        shard.stored |= frozenset(entries)
        if entries:
            packed = await asyncio.to_thread(_pack, list(entries.values()), list(shard.endings.values()))
            head, *rest = (packed[at : at + _SECRET_BYTES] for at in range(0, len(packed), _SECRET_BYTES))
            tails = {f"{_TAIL}{number}-{hashlib.sha256(part).hexdigest()[:16]}": part for part in rest}
            shard.tails.update(tails)
            for name, part in tails.items():
                await self._secrets.write(name, {"data": part})
            await self._secrets.write(f"{_HEAD}{number}", {"data": head, "tails": " ".join(tails).encode()})
        else:
            await self._secrets.delete(f"{_HEAD}{number}")
        for key in shard.stored - entries.keys() - shard.entries.keys():
            del self._homes[key]
        shard.stored = frozenset(entries)
        for name in shard.tails - tails.keys():
            await self._secrets.delete(name)
            shard.tails.discard(name)

    def _restore(
        self, number: int, head: Mapping[str, bytes], secrets: Mapping[str, Mapping[str, bytes]]
    ) -> None:
        shard = self._shards[number] = _Shard()
        try:
            tails = head.get("tails", b"").decode().split()
            packed = b"".join([head["data"], *(secrets[name]["data"] for name in tails)])
            stored = msgspec.msgpack.decode(zlib.decompress(packed), type=_Stored)
        except (KeyError, ValueError, zlib.error):
            # Its objects are unknown until the hub names them again, and so are left alone.
            log.warning(
                "cannot read part of the last known state", secret=self._secrets.locate(f"{_HEAD}{number}")
            )
            self._touch(number)
            return
        entries: list[Entry] = [*stored.intents, *stored.lessons]
        for entry in entries:
            self._place(number, entry)
        shard.endings = {each.key: each for each in stored.endings}
        shard.stored, shard.tails = frozenset(shard.entries), set(tails)

    def _roomy_shard(self) -> int:
        roomy = (number for number, shard in self._shards.items() if shard.size < SHARD_BYTES)
        number = next(roomy, max(self._shards, default=-1) + 1)
        self._shards.setdefault(number, _Shard())
        return number

    def _place(self, number: int, entry: Entry) -> None:
        shard, before = self._shards[number], self.get(entry.key)
        shard.size += _size(entry) - (_size(before) if before else 0)
        shard.entries[entry.key], self._homes[entry.key] = entry, number

    def _touch(self, number: int) -> None:
        self._dirty.add(number)
        self._changes += 1
        self._changed.set()


def _size(entry: Entry) -> int:
    return len(entry.manifest if isinstance(entry, Intent) else entry.definition) + 200


def _pack(entries: list[Entry], endings: list[Report]) -> bytes:
    intents = [each for each in entries if isinstance(each, Intent)]
    lessons = [each for each in entries if isinstance(each, InterpreterConfig)]
    return zlib.compress(msgspec.msgpack.encode(_Stored(intents, lessons, endings)), 1)
