"""Records the hub's epoch on a member, and lets a copy change only once the hub has accepted that record."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

import msgspec

from navarch.api import marks
from navarch.api.delivery import Intent
from navarch.api.epochs import Epoch, EpochQuery, EpochReply, NewerCopy
from navarch.errors import NavarchError, PendingError
from navarch.kube import Client, ConflictError, Informer, NotFoundError, UnreachableError
from navarch.kube.resources import LEASES, NAMESPACES
from navarch.kube.runtime.retry import ErrorLog
from navarch.member.epochs.record import LeaseRecord
from navarch.member.identity import check_cluster
from navarch.objects.identity import Key, Obj, annotations_of, labels_of, managed_fields
from navarch.objects.pointers import dig

Ask: TypeAlias = Callable[[EpochQuery], Awaitable[EpochReply]]

_NAMESPACE = marks.SYSTEM_NAMESPACE
_RECORD_LATER_SECONDS = 1.0
_RETRY_SECONDS = 2.0
_MAX_ATTEMPTS = 3
_MAX_DIGITS = 18


def epoch_record(member: Client, hub_id: str) -> LeaseRecord[Epoch]:
    return LeaseRecord(member, _NAMESPACE, f"navarch-{hub_id}-epoch", Epoch)


@dataclass
class _Batch:
    """One query, shared by all the changes that wait for it."""

    advance: bool = False
    newer: list[NewerCopy] = field(default_factory=list)
    missing: list[Key] = field(default_factory=list)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    reply: EpochReply = field(default_factory=EpochReply)
    error: NavarchError | None = None

    def query(self, recorded: Epoch | None) -> EpochQuery:
        newer, missing = tuple(self.newer), tuple(self.missing)
        return EpochQuery(recorded=recorded, advance=self.advance, newer=newer, missing=missing)


class EpochGuard:
    """Makes each change to a copy wait until the hub has accepted the member's epoch.

    An intent takes a `ticket` when it arrives, and is covered by any epoch that was asked for after that.
    """

    def __init__(self, client: Client, hub_id: str, cluster_id: str, ask: Ask | None = None) -> None:
        self.ticket = 1
        self._client, self._cluster_id, self._ask = client, cluster_id, ask
        self._record = epoch_record(client, hub_id)
        name = self._record.name
        self._watch = Informer(
            client, LEASES, self._record.value_of, lambda *_: self._due.set(), namespace=_NAMESPACE, name=name
        )
        self._lease: Obj | None = None
        self._epoch: Epoch | None = None
        self._accepted = False
        self._covered = 0
        self._next = _Batch()
        self._due = asyncio.Event()
        self._later: asyncio.TimerHandle | None = None
        self._unrecorded = False

    def connect(self, ask: Ask | None) -> None:
        """Sets how to ask the hub. With None it is away, and no change is let through."""
        self._ask, self._accepted = ask, False
        self._due.set()

    async def before_creation(self, intent: Intent, ticket: int, *, again: bool) -> None:
        """Waits to create a copy. One made `again` is a repair: it waits only if its template may be gone."""
        if again and intent.handling.preserved:
            self._next.missing.append(intent.key)
            if intent.key in (await self._query(ticket)).unwanted:
                raise PendingError("its template has been deleted")
        elif not (self._is_current and (again or ticket <= self._covered)):
            await self._query(ticket)

    async def before_edit(self, intent: Intent, ticket: int, live: Obj, *, again: bool) -> None:
        """Waits to edit a copy. An edit made `again` undoes someone else's, perhaps a hub's with this id."""
        step = _generations_ahead(intent, live)
        if step < 0 and (newer := _as_newer(intent.key, live, self._client.manager)):
            self._next.newer.append(newer)
            await self._query(ticket)
        elif again or not self._is_current or (ticket > self._covered and step <= 0):
            await self._query(ticket)
        elif ticket > self._covered and self._later is None:
            # The copy's generation shows that it is newer, so its epoch need not delay it.
            self._later = asyncio.get_running_loop().call_later(_RECORD_LATER_SECONDS, self._record_now)

    async def before_withdrawal(self, ticket: int) -> None:
        if ticket > self._covered or not self._is_current:
            await self._query(ticket)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.run())
            self._due.set()
            errors, error = ErrorLog("cannot keep the member's epoch"), None
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS if error and self._ask else None):
                        await self._due.wait()
                error = await self._run_batch()
                if error and not isinstance(error, UnreachableError):
                    errors.warn(error)
                else:
                    errors.clear()

    @property
    def _is_current(self) -> bool:
        """Whether the member is known to have the record that the hub accepted."""
        watched = self._watch.get((_NAMESPACE, self._record.name))
        return self._accepted and not self._watch.error and watched == self._epoch

    def _record_now(self) -> None:
        self._later, self._unrecorded = None, True
        self._due.set()

    async def _query(self, ticket: int) -> EpochReply:
        batch = self._next
        batch.advance |= ticket > self._covered
        self._due.set()
        await batch.done.wait()
        if batch.error:
            kind = UnreachableError if isinstance(batch.error, UnreachableError) else NavarchError
            raise kind(f"cannot record the hub's epoch on the member: {batch.error}")
        return batch.reply

    async def _run_batch(self) -> NavarchError | None:
        self._due.clear()
        batch, self._next = self._next, _Batch()
        ticket, self.ticket = self.ticket, self.ticket + 1
        batch.advance, self._unrecorded = batch.advance or self._unrecorded, False
        try:
            await self._query_hub(batch)
        except NavarchError as error:
            batch.error, self._accepted = error, False
            self._unrecorded |= batch.advance
        else:
            self._covered = ticket if batch.advance else self._covered
        batch.done.set()
        return batch.error

    async def _query_hub(self, batch: _Batch) -> None:
        """Asks the hub, and always reads or writes the record, since a watch can lag another hub's write."""
        for _ in range(_MAX_ATTEMPTS):
            if (ask := self._ask) is None:
                raise UnreachableError("the hub is away")
            is_fresh = not (self._is_current and batch.advance and self._lease)
            if is_fresh:
                await self._read()
            if self._accepted and not (batch.advance or batch.newer or batch.missing):
                return
            batch.reply = await ask(batch.query(self._epoch))
            self._accepted = ask is self._ask
            if (epoch := batch.reply.epoch) and epoch != self._epoch:
                await self._write(epoch)
            elif not is_fresh:
                await self._read()
            if self._accepted:
                return
        raise NavarchError(f"something else keeps changing the Lease {_NAMESPACE}/{self._record.name}")

    async def _read(self) -> None:
        if (lease := await self._record.read()) is None:
            await check_cluster(self._client, self._cluster_id)
        epoch = self._record.value_of(lease)
        self._lease, self._epoch, self._accepted = lease, epoch, self._accepted and epoch == self._epoch

    async def _write(self, epoch: Epoch) -> None:
        try:
            self._lease, self._epoch = await self._record.write(epoch, self._lease), epoch
        except ConflictError:
            self._accepted = False
        except NotFoundError:
            self._accepted = False
            # A member whose Cluster was not made by `join` or an agent lacks the namespace.
            if self._lease is None:
                with contextlib.suppress(ConflictError):
                    await self._client.create(NAMESPACES, NAMESPACES.manifest({"name": _NAMESPACE}))
        else:
            self._watch.absorb(self._lease)


class _ManifestMetadata(msgspec.Struct):
    """All that is parsed of a manifest."""

    metadata: Obj


def _generations_ahead(intent: Intent, live: Obj) -> int:
    """How many generations the intent is ahead of the copy. Zero if the two cannot be compared."""
    wanted = {"metadata": msgspec.json.decode(intent.manifest, type=_ManifestMetadata).metadata}
    (uid, after), (live_uid, before) = _source(wanted), _source(live)
    return after - before if uid == live_uid and after and before else 0


def _as_newer(key: Key, live: Obj, manager: str) -> NewerCopy | None:
    """Describes a newer copy, if this field manager wrote its generation. A member's edit is drift."""
    for entry in managed_fields(live):
        owned = dig(entry, "fieldsV1", "f:metadata", "f:annotations") or ()
        if entry.get("manager") == manager and f"f:{marks.TEMPLATE_GENERATION}" in owned and "time" in entry:
            written_at = datetime.fromisoformat(entry["time"]).timestamp()
            return NewerCopy(
                key, *_source(live), written_at, not marks.CLAIM_LABELS.isdisjoint(labels_of(live))
            )
    return None


def _source(obj: Obj) -> tuple[str, int]:
    annotations = annotations_of(obj)
    text = annotations.get(marks.TEMPLATE_GENERATION, "")
    generation = int(text) if text.isdecimal() and len(text) <= _MAX_DIGITS else 0
    return annotations.get(marks.TEMPLATE_UID, ""), generation
