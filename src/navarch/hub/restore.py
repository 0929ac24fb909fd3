"""Restore mode: a record on the hub that keeps its leader from deciding anything or writing to a member."""

import asyncio
import re
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from navarch.api import marks
from navarch.errors import NavarchError
from navarch.kube import Client, ConflictError, Informer
from navarch.kube.resources import CONFIG_MAPS
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import Obj

_RECORD = marks.SYSTEM_NAMESPACE, "navarch-restore"
_FORMAT = "1"
_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_.:]{0,62}")
_MOST_REMEMBERED = 100


class Phase(StrEnum):
    REQUESTED = "Requested"
    """A leader may not have heard yet."""
    HOLDING = "Holding"
    RELEASED = "Released"


@dataclass(frozen=True, kw_only=True)
class Restore:
    phase: Phase = Phase.RELEASED
    names: tuple[str, ...] = ()
    """Every restore so far, the latest last. A flag that is left in place names one of them."""
    since: str = ""
    version: str = ""
    """The record's resourceVersion. Empty if there is no record."""

    @classmethod
    def of(cls, record: Obj | None) -> Self:
        """A record that cannot be understood holds."""
        if record is None:
            return cls()
        data = record.get("data") or {}
        is_known = data.get("format") == _FORMAT and data.get("phase") in tuple(Phase)
        return cls(
            phase=Phase(data["phase"]) if is_known else Phase.HOLDING,
            names=tuple(data.get("names", "").split()),
            since=data.get("since", ""),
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
        """For people. Empty unless it holds."""
        if not self.holds:
            return ""
        return f"restore {self.name} has held every write to members since {self.since}"


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise NavarchError(
            f"{name[:80]!r} cannot name a restore; use up to 63 letters, digits and -_.: such as today's date"
        )


async def read_restore(hub: Client) -> Restore:
    return Restore.of(await hub.get(CONFIG_MAPS, _RECORD[1], _RECORD[0]))


async def begin_restore(hub: Client, name: str) -> Restore:
    """A name counts once. Returns the record as it is afterwards."""
    check_name(name)
    while name not in (found := await read_restore(hub)).names:
        names, now = (*found.names, name)[-_MOST_REMEMBERED:], format_time(utc_now())
        try:
            return await _store(hub, replace(found, phase=Phase.REQUESTED, names=names, since=now))
        except ConflictError:
            continue
    return found


async def release_restore(hub: Client, seen: Restore) -> None:
    """Only the restore that was looked at."""
    while (found := await read_restore(hub)).holds:
        if found.names != seen.names:
            raise NavarchError(f"restore {found.name} has begun meanwhile; look at its plan first")
        try:
            await _store(hub, replace(found, phase=Phase.RELEASED, since=format_time(utc_now())))
        except ConflictError:
            continue


async def _store(hub: Client, restore: Restore) -> Restore:
    metadata = {"namespace": _RECORD[0], "name": _RECORD[1], "labels": {marks.SYSTEM: "true"}}
    record = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata | ({"resourceVersion": restore.version} if restore.version else {}),
        "data": {
            "format": _FORMAT,
            "phase": restore.phase,
            "names": " ".join(restore.names),
            "since": restore.since,
        },
    }
    return Restore.of(await (hub.replace if restore.version else hub.create)(CONFIG_MAPS, record))


class RestoreWatch:
    """Follows the record."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._changed = asyncio.Event()
        self._records = Informer(
            client,
            CONFIG_MAPS,
            Restore.of,
            lambda *_: self._changed.set(),
            namespace=_RECORD[0],
            fields=f"metadata.name={_RECORD[1]}",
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

    async def confirm(self) -> None:
        """Tell whoever asked for the hold that the leader keeps it."""
        if self.current.phase is Phase.REQUESTED:
            await _store(self._client, replace(self.current, phase=Phase.HOLDING))
