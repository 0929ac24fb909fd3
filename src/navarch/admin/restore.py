"""Restore mode: a record on the hub that keeps its leader from deciding anything or writing to a member."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Self

from navarch.api import marks
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, ConflictError, Informer, KubeError
from navarch.kube.errors import is_forbidden
from navarch.kube.resources import CONFIG_MAPS
from navarch.kube.runtime.retry import retry_on_conflict
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import Obj, managed_fields
from navarch.objects.pointers import dig

_RECORD = marks.SYSTEM_NAMESPACE, "navarch-restore"
_FORMAT = "1"
_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_.:]{0,62}")
_MAX_NAMES = 100


class Phase(StrEnum):
    """How far a restore has come."""

    REQUESTED = "Requested"
    """The leader may not have seen the record yet."""
    HOLDING = "Holding"
    RELEASED = "Released"


@dataclass(frozen=True, kw_only=True)
class Restore:
    """The contents of the restore record."""

    phase: Phase = Phase.RELEASED
    names: tuple[str, ...] = ()
    """Every restore so far, the latest last. A flag that is left in place names one of them."""
    since: str = ""
    cause: str = ""
    """Why the hub began the restore by itself, for people."""
    phase_at: float = 0
    """When the phase was written, in Unix time by the API server's clock."""
    version: str = ""
    """The record's resourceVersion. Empty if there is no record."""

    @classmethod
    def of(cls, record: Obj | None) -> Self:
        """Parses the record. One that cannot be understood holds."""
        if record is None:
            return cls()
        data = record.get("data") or {}
        is_known = data.get("format") == _FORMAT and data.get("phase") in tuple(Phase)
        return cls(
            phase=Phase(data["phase"]) if is_known else Phase.HOLDING,
            names=tuple(data.get("names", "").split()),
            since=data.get("since", ""),
            cause=data.get("cause", ""),
            phase_at=_phase_written_at(record),
            version=record["metadata"]["resourceVersion"],
        )

    @property
    def holds(self) -> bool:
        return self.phase is not Phase.RELEASED

    @property
    def name(self) -> str:
        return self.names[-1] if self.names else ""

    @property
    def notice(self) -> str:
        """A sentence on the hold, for people. Empty unless it holds."""
        if not self.holds:
            return ""
        cause = f", because {self.cause}" if self.cause else ""
        return f"restore {self.name} has held every write to members since {self.since}{cause}"

    def accepts(self, written_at: float) -> bool:
        """Whether a person has released a restore since a member was written to at this time."""
        return not self.holds and written_at < self.phase_at  # Both may be whole seconds.


def _phase_written_at(record: Obj) -> float:
    """The API server's time of the write. `since` is by the user's clock, which may be far off."""
    for entry in managed_fields(record):
        if dig(entry, "fieldsV1", "f:data", "f:phase") is not None and "time" in entry:
            return datetime.fromisoformat(entry["time"]).timestamp()
    return 0


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise NavarchError(
            f"{name[:80]!r} cannot name a restore; use up to 63 letters, digits and -_.: such as today's date"
        )


async def read_restore(hub: Client) -> Restore:
    return Restore.of(await hub.get(CONFIG_MAPS, _RECORD[1], _RECORD[0]))


async def begin_restore(hub: Client, name: str, cause: str = "") -> Restore:
    """Begins a restore, unless its name was used before. Returns the record as it is afterwards."""
    check_name(name)

    async def attempt() -> Restore:
        if name in (found := await read_restore(hub)).names:
            return found
        names, now = (*found.names, name)[-_MAX_NAMES:], format_time(utc_now())
        return await _store(hub, replace(found, phase=Phase.REQUESTED, names=names, since=now, cause=cause))

    return await retry_on_conflict(attempt)


async def release_restore(hub: Client, seen: Restore) -> None:
    """Releases the restore that was `seen`, and refuses if another has begun since."""
    while (found := await read_restore(hub)).holds:
        if found.names != seen.names:
            raise NavarchError(f"restore {found.name} has begun meanwhile; look at its plan first")
        with suppress(ConflictError):
            await _store(hub, replace(found, phase=Phase.RELEASED, since=format_time(utc_now())))


async def _store(hub: Client, restore: Restore) -> Restore:
    metadata = {"namespace": _RECORD[0], "name": _RECORD[1], "labels": {marks.SYSTEM: "true"}}
    if restore.version:
        metadata["resourceVersion"] = restore.version
    data = {"phase": restore.phase, "names": " ".join(restore.names), "since": restore.since}
    cause = {"cause": restore.cause} if restore.cause else {}
    record = CONFIG_MAPS.manifest(metadata, data={"format": _FORMAT, **data, **cause})
    return Restore.of(await (hub.replace if restore.version else hub.create)(CONFIG_MAPS, record))


class RestoreWatch:
    """Watches the restore record for the hub, and begins or confirms a hold."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._changed, self._settled = asyncio.Event(), asyncio.Event()
        self._beginning = False
        self._records = Informer(
            client, CONFIG_MAPS, Restore.of, self._note_change, namespace=_RECORD[0], name=_RECORD[1]
        )

    @property
    def current(self) -> Restore:
        return self._records.get(_RECORD, Restore())

    @property
    def holds(self) -> bool:
        return self.current.holds

    async def run(self) -> None:
        await self._records.run()

    async def synced(self) -> None:
        await self._records.synced.wait()

    async def changed(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    async def released(self) -> None:
        """Wait until no restore holds, or is being begun."""
        while self.holds or self._beginning:
            self._settled.clear()
            await self._settled.wait()

    async def begin(self, name: str, cause: str, written_at: float) -> bool:
        """Hold because of a write to a member, unless a person has accepted it. True if it holds."""
        self._beginning = True  # It stays so if this fails, until a later try gets through.
        found = await read_restore(self._client)
        if not (found.holds or found.accepts(written_at)):
            found = await begin_restore(self._client, name, cause)
        if found.version != self.current.version:
            await self._records.catch_up()
        if found.holds and not self.holds and (await read_restore(self._client)).holds:
            raise KubeError("the watch has yet to show the restore")
        self._beginning = False
        self._settled.set()
        return found.holds

    def _note_change(self, *_: object) -> None:
        self._changed.set()
        self._settled.set()

    async def confirm(self) -> None:
        """Tell whoever asked for the hold that the leader keeps it."""
        if self.current.phase is Phase.REQUESTED:
            await _store(self._client, replace(self.current, phase=Phase.HOLDING))


async def restore_notice(client: Client) -> str:
    try:
        return (await read_restore(client)).notice
    except ApiError as error:
        if not is_forbidden(error):
            raise
        return ""
