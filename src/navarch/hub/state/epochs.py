"""Issues the hub's epochs, and enters restore mode when the hub turns out to have gone back in time."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime

from navarch.admin.restore import RestoreWatch
from navarch.api import marks
from navarch.api.epochs import Epoch, EpochQuery, EpochReply, History, NewerCopy
from navarch.api.kinds.envelopes import envelope_named_by
from navarch.dialects.late_marks import generation_once_marked
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.templates import Templates
from navarch.hub.state.member_epochs import MemberEpochs
from navarch.kube import Client, ConflictError, Informer, KubeError, NotFoundError
from navarch.kube.resources import LEASES
from navarch.kube.runtime.retry import ErrorLog
from navarch.member.epochs.record import LeaseRecord
from navarch.objects.clock import format_time
from navarch.objects.digests import digest
from navarch.objects.identity import Key, Obj
from navarch.objects.pointers import dig

_MEMBERS_TIMEOUT_SECONDS = 5.0
_PAUSE_PER_CHANGE, _MAX_PAUSE_SECONDS = 0.005, 0.3
_RETRY_SECONDS = 0.5
_WHY = "the hub's store was restored from a backup, or another hub has its id"


class Epochs:
    """Answers members' queries for one term. Nothing is written until a copy is about to change."""

    def __init__(
        self,
        client: Client,
        restore: RestoreWatch,
        templates: Templates,
        bindings: Bindings,
        members: MemberEpochs,
    ) -> None:
        self._client, self._restore, self._members = client, restore, members
        self._templates, self._bindings = templates, bindings
        self._record = LeaseRecord(client, marks.SYSTEM_NAMESPACE, "navarch-epochs", History)
        self._term = secrets.token_hex(5)
        self._lease: Obj | None = None
        self._history = History()
        self._changes = self._covered = 0
        self._next_at = 0.0
        self._lock = asyncio.Lock()
        self._loaded, self._edited, self._all_heard = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._heard: set[str] = set()
        self._awaited: set[str] = set()

    async def run(self) -> None:
        watch = Informer(
            self._client,
            LEASES,
            self._record.value_of,
            lambda _, __, new: None if new == self._history else self._edited.set(),
            namespace=self._record.namespace,
            fields=f"metadata.name={self._record.name}",
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.run())
            await _retrying(self._members.load)
            await _retrying(self._reload)
            self._loaded.set()
            tasks.create_task(self._members.run())
            while await self._edited.wait():
                self._edited.clear()
                async with self._lock:
                    if (next(iter(watch.values()), None) or History()) != self._history:
                        await _retrying(self._reload)

    def note_change(self) -> None:
        """Notes that an intent has changed, so that the latest epoch no longer covers them all."""
        self._changes += 1

    def note_heard(self, cluster: str) -> None:
        """Notes that the cluster has shown its epoch, or cannot."""
        self._heard.add(cluster)
        self._awaited.discard(cluster)
        if not self._awaited:
            self._all_heard.set()

    async def wait_for_members(self, clusters: Iterable[str]) -> None:
        """Waits briefly for these clusters' epochs. A later one is still checked before it is changed."""
        self._awaited = set(clusters) - self._heard
        if self._awaited and not self._restore.holds:
            self._all_heard.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_MEMBERS_TIMEOUT_SECONDS):
                    await self._all_heard.wait()

    async def accept(self, cluster: str, recorded: Epoch | None) -> None:
        """Returns once the hub is known to be no older than the member's record, or else is released."""
        await self._loaded.wait()
        await self._restore.released()
        if recorded and not self._history.includes(recorded):
            await self._check_epoch(cluster, recorded)

    async def answer(self, cluster: str, query: EpochQuery) -> EpochReply:
        """Returns once the cluster's copies may change, which in restore mode is after the release."""
        await self.accept(cluster, query.recorded)
        for copy in query.newer:
            await self._check_copy(cluster, copy)
        self.note_heard(cluster)
        epoch = await self.current() if query.advance else None
        unwanted = [key for key in query.missing if await self._is_deleted(cluster, key)]
        await self._restore.released()
        self._members.note(cluster, query.recorded, epoch)
        return EpochReply(epoch=epoch, unwanted=tuple(unwanted))

    async def current(self) -> Epoch | None:
        """An epoch that was stored after every change so far. Storing it proves the store unrestored."""
        changes = self._changes
        await self._loaded.wait()
        if self._covered < changes:
            async with self._lock:
                if self._covered < changes:
                    await asyncio.sleep(max(0, self._next_at - time.monotonic()))
                    changes = self._changes
                    await _retrying(self._advance)
                    # A lone change never waits, and a flood shares a few epochs.
                    pause = min((changes - self._covered) * _PAUSE_PER_CHANGE, _MAX_PAUSE_SECONDS)
                    self._covered, self._next_at = changes, time.monotonic() + pause
        await self._restore.released()
        return self._history.latest

    async def _advance(self) -> None:
        while True:
            history = self._history.advanced(self._term, round(time.time(), 3))
            try:
                self._lease, self._history = await self._record.write(history, self._lease), history
            except (ConflictError, NotFoundError):
                await self._reload()
                await self._restore.released()
            else:
                return

    async def _reload(self) -> None:
        lease, last = await self._record.read(), self._history.latest
        history = self._record.value_of(lease) or History()
        if last and not history.includes(last):
            cause = f"the hub's store has lost changes up to {_when(last)}: it was restored from a backup"
            await self._hold(last, last.issued_at, cause)
            self._term = secrets.token_hex(5)
        self._lease, self._history = lease, history

    async def _check_epoch(self, cluster: str, epoch: Epoch) -> None:
        if self._restore.current.accepts(epoch.issued_at):
            return
        async with self._lock:
            await _retrying(self._reload)  # The last leader's final write may have landed late.
            if not self._history.includes(epoch):
                cause = f"{cluster} has changes from {_when(epoch)} that the hub does not know: {_WHY}"
                await _retrying(lambda: self._hold(epoch, epoch.issued_at, cause))
        await self._restore.released()

    async def _check_copy(self, cluster: str, copy: NewerCopy) -> None:
        if not self._bindings.sends(copy.key, cluster) or self._restore.current.accepts(copy.written_at):
            return
        metadata = await self._template_metadata(copy.key)
        generation = metadata.get("generation", 0)
        reached = generation_once_marked(copy.key, {"metadata": metadata}) if copy.is_claimed else generation
        if metadata.get("uid") == copy.template_uid and reached < copy.generation:
            cause = (
                f"{cluster} has generation {copy.generation} of {copy.key}, "
                f"and the hub only {generation}: {_WHY}"
            )
            async with self._lock:
                await _retrying(lambda: self._hold(copy, copy.written_at, cause))
            await self._restore.released()

    async def _hold(self, evidence: Epoch | NewerCopy, dated: float, cause: str) -> None:
        """Enters restore mode. The restore is named after its evidence, and a name holds only once."""
        if await self._restore.begin(f"auto-{digest(repr(evidence), 8)}", cause, dated):
            self._all_heard.set()

    async def _is_deleted(self, cluster: str, key: Key) -> bool:
        """Whether the template is gone, or else every workload that brought it to the cluster is."""
        binding = self._bindings.of(key)
        if binding is None or not self._bindings.sends(key, cluster):
            return True
        spec = binding.spec
        if not await self._exists(key, spec.resource.uid):
            return True
        if not spec.required_by or spec.placement or spec.claims:
            return False
        for dependent in spec.required_by:
            parent = self._bindings.store.get((dependent.namespace, dependent.name))
            if parent and await self._exists(parent.spec.resource.key, parent.spec.resource.uid):
                return False
        return True

    async def _exists(self, key: Key, uid: str) -> bool:
        metadata = await self._template_metadata(key)
        return metadata.get("uid") == uid and "deletionTimestamp" not in metadata

    async def _template_metadata(self, key: Key) -> Obj:
        """Reads it from the API server, since a cache can lag. Empty if there is no such template."""
        if (binding := self._bindings.of(key)) and (envelope := envelope_named_by(binding.metadata)):
            template = await self._templates.envelopes.read(envelope)
            return template["metadata"] if template and Key.of(template) == key else {}
        if (resource := self._templates.served.preferred(key.group_kind)) is None:
            return {}
        return dig(await self._client.get(resource, key.name, key.namespace), "metadata") or {}


async def _retrying(call: Callable[[], Awaitable[None]]) -> None:
    """Retries until the hub's API server answers. If it stays away, the term ends."""
    errors = ErrorLog("cannot keep the hub's epochs")
    while True:
        try:
            return await call()
        except KubeError as error:
            errors.warn(error)
            await asyncio.sleep(_RETRY_SECONDS)


def _when(epoch: Epoch) -> str:
    try:
        return format_time(datetime.fromtimestamp(epoch.issued_at, UTC))
    except (ValueError, OverflowError, OSError):
        return "an unknown time"
