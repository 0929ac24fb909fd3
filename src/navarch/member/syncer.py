"""Carries out intents on one member, watches the copies, and reports."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import Action, Intent, Report, RoleLimit
from navarch.api.helm import HELM_CHART, ArchiveSource
from navarch.errors import NavarchError, PendingError
from navarch.interpreters.registry import Interpreters
from navarch.interpreters.volumes import is_bound, is_storage, may_own_claims
from navarch.kube import Catalog, Client, WorkQueue, discover
from navarch.kube.errors import ConflictError, NotFoundError, UnreachableError
from navarch.kube.runtime.own_writes import OwnWrites
from navarch.kube.runtime.tasks import BackgroundTasks
from navarch.member import contents
from navarch.member.claims import OwnedClaims
from navarch.member.copies import DROPPED_RECHECK_SECONDS, Copy
from navarch.member.epochs.guard import EpochGuard
from navarch.member.failures import ForeignOwnerError, describe, describe_deletion
from navarch.member.karmada_takeover import KarmadaAccess
from navarch.member.recreations import KEEPS_DELETING
from navarch.member.roles import RoleGuard
from navarch.member.status.diagnoser import Diagnoser
from navarch.member.status.observer import Observer
from navarch.member.status.pacing import pace
from navarch.member.status.tracking import Tracked
from navarch.member.watches import CachedCopy, CopyWatches, parse_cached
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj, annotations_of
from navarch.objects.rbac import ROLE, role_of

if TYPE_CHECKING:
    from navarch.member.helm.reconciler import HelmReconciler

_WORKERS_PER_KIND = 16
_UNWATCHED_RECHECK_SECONDS = 15.0
_CONFLICT_RECHECK_SECONDS = 3.0
_ROLE_GRACE_SECONDS = 3.0
_FAILURE_THRESHOLD = 6
_MAX_DRIFTED_FIELDS = 20


class Syncer:
    """Reconciles one member's copies. It never touches an object without an intent, whatever its marks."""

    def __init__(
        self,
        client: Client,
        hub_id: str,
        interpreters: Interpreters,
        report: Callable[[Report], None],
        guard: EpochGuard,
        archives: ArchiveSource,
        permit: asyncio.Event | None = None,
    ) -> None:
        """Each intent gets at least one report. Work waits while there is a `permit` that is not set."""
        self._guard, self._archives, self._permit = guard, archives, permit
        self._releases: HelmReconciler | None = None
        self._in_flight = 0
        self._idle = asyncio.Event()
        self._client, self._hub_id, self._interpreters, self._send = client, hub_id, interpreters, report
        self._entries: dict[Key, Tracked] = {}
        self._catalog = Catalog()
        self._karmada = KarmadaAccess(client)
        self._online = asyncio.Event()
        self._tasks = BackgroundTasks()
        self._queue = WorkQueue[Key](
            "sync", self._sync, workers=_WORKERS_PER_KIND, lane=lambda key: key.group_kind
        )
        self._own_writes = OwnWrites[Key]()
        self._watches = CopyWatches(client, hub_id, self._tasks, self._copy_changed)
        self.diagnoser = Diagnoser(client, self._tasks, self._diagnosis_changed)
        self._observer = Observer(interpreters, self.diagnoser, self._queue.add_after)
        self._roles = RoleGuard(client, hub_id, self._tasks, self._queue)

    @property
    def backlog(self) -> int:
        return len(self._queue) if self._online.is_set() else 0

    def want(self, intent: Intent, *, urgent: bool = False, from_checkpoint: bool = False) -> None:
        """Queues an intent. One from the checkpoint may be out of date, so it undoes no later one."""
        entry = self._entries.setdefault(intent.key, Tracked(intent))
        entry.take(intent, self._guard.ticket, from_checkpoint=from_checkpoint)
        self._queue.add(intent.key, urgent=urgent)

    def forget(self, key: Key) -> None:
        self._entries.pop(key, None)
        self._roles.forget(key)
        self.diagnoser.forget(key)
        if self._releases and key.group_kind == HELM_CHART:
            self._releases.forget(key)

    async def suspend(self, *, stop_helm: bool) -> None:
        """Leaves each object alone until it is wanted again. Returns when only Helm may still write."""
        for entry in self._entries.values():
            entry.suspended, entry.applied_digest = True, ""
        while self._in_flight:
            self._idle.clear()
            await self._idle.wait()
        if stop_helm and self._releases:
            await self._releases.stop_runs()

    def reinterpret(self, group_kind: GroupKind) -> None:
        for key in self._entries:
            if key.group_kind == group_kind:
                self._queue.add(key)

    def resume(self, catalog: Catalog) -> None:
        """Resumes work, now that the member answers and serves these kinds."""
        if self._online.is_set() and catalog is self._catalog:
            return
        self._catalog = self.diagnoser.catalog = catalog
        for group_kind in self._watches.drop_outdated(catalog):
            self.reinterpret(group_kind)
        self._online.set()
        self._queue.retry_failed()

    def pause(self) -> None:
        self._online.clear()

    async def run(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._guard.run())
            self._tasks.create_task(self.diagnoser.run())
            await self._queue.run()

    async def _sync(self, key: Key) -> None:
        await self._online.wait()
        if self._permit:
            await self._permit.wait()
        if (entry := self._entries.get(key)) is None or entry.suspended:
            return
        self._in_flight += 1
        try:
            await self._reconcile(entry)
        finally:
            self._in_flight -= 1
            self._idle.set()

    async def _reconcile(self, entry: Tracked) -> None:
        intent, key = entry.intent, entry.intent.key
        try:
            if key.group_kind == HELM_CHART:
                report = await self._reconcile_release(entry)
            elif intent.action in (Action.REMOVE, Action.RELEASE):
                report = await self._withdraw(entry)
            else:
                report = await self._apply_or_hold(entry)
        except Exception as error:
            entry.failures += 1
            if isinstance(error, ConflictError | UnreachableError) and entry.failures < _FAILURE_THRESHOLD:
                raise  # A few of these say nothing about this object.
            await self._report_failure(entry, intent, error)
            if not isinstance(error, NavarchError):
                raise
            kind = PendingError if isinstance(error, PendingError) else NavarchError
            raise kind(describe(key, error)) from None
        entry.failures = 0
        if report:
            self._report(entry, intent, report)

    async def _reconcile_release(self, entry: Tracked) -> Report | None:
        if self._releases is None:
            from navarch.member.helm.reconciler import HelmReconciler  # Only charts pay for it.

            self._releases = HelmReconciler(
                self._client, self._hub_id, self._interpreters, self.diagnoser,
                self._archives, self._tasks, self._queue.add_after, self._permit,
            )  # fmt: skip
        intent = entry.intent
        allow, check = (
            partial(self._await_guard, entry, intent),
            partial(self._check_still_wanted, entry, intent),
        )
        return await self._releases.reconcile(intent, allow, check, from_checkpoint=entry.from_checkpoint)

    def _diagnosis_changed(self, key: Key) -> None:
        self._queue.add(key)
        if self._releases:
            self._releases.objects.changed(key)

    async def _report_failure(self, entry: Tracked, intent: Intent, error: Exception) -> None:
        key = intent.key
        lacks_namespace = isinstance(error, NotFoundError) and error.details.get("kind") == "namespaces"
        if lacks_namespace and key.namespace:
            # A namespace that the hub did not make is not watched, so this is how its loss shows.
            self._queue.add(Key(*NAMESPACE, "", key.namespace), urgent=True)
        if isinstance(error, ForeignOwnerError):
            self._queue.add_after(key, _CONFLICT_RECHECK_SECONDS)  # No watch shows its release.
        report = replace(
            await self._observer.observe(intent, self._watches.get(key)), lacks_namespace=lacks_namespace
        )
        self._report(entry, intent, replace(report, error=describe(key, error)))

    def _report(self, entry: Tracked, intent: Intent, report: Report) -> None:
        is_current = entry.intent is intent and self._entries.get(intent.key) is entry
        if not is_current or (report == entry.report and entry.answered):
            return
        if entry.report and entry.answered:
            wait, entry.paid_at = pace(entry.report, report, entry.paid_at, time.monotonic())
            if wait:
                self._queue.add_after(intent.key, wait)
                return
        entry.report, entry.answered = report, True
        self._send(report)

    async def _apply_or_hold(self, entry: Tracked) -> Report | None:
        intent, key = entry.intent, entry.intent.key
        copy = self._copy(entry)
        watch = self._watches.watch(copy.resource)
        await watch.current()
        live = parse_cached(watch.get((key.namespace, key.name)))
        if intent.role_limit and (refusal := await self._enforce(intent.role_limit, copy, entry, live)):
            return Report(key=key, action=intent.action, error=refusal) if self._is_overdue(entry) else None
        if live is None and entry.last_copy:
            last = await self._observer.observe(intent, parse_cached(entry.last_copy))
            if last.finished:
                return replace(last, digest=intent.digest or last.digest)
        if live is None and intent.action is Action.HOLD and intent.handling.keep_data:
            found = await copy.fetch()  # The hub forgets data that is reported gone, so a cache will not do.
            live = found if found and copy.is_ours(found) else None
        if intent.action is Action.HOLD or (live is None and not intent.handling.create):
            return await self._observer.observe(intent, live)
        if live is None:
            if wait := entry.recreations.seconds_to_wait(time.monotonic()):
                self._queue.add_after(key, wait)
                return Report(key=key, action=intent.action, error=KEEPS_DELETING)
            live = await self._own_writes.write(key, self._create_or_adopt(copy, entry))
            if not copy.is_ours(live):  # Namespaces are shared: one that exists is all that is wanted.
                self._queue.add_after(key, _UNWATCHED_RECHECK_SECONDS)
                return Report(key=key, action=intent.action, digest=intent.digest, health="Healthy")
        if live["metadata"].get("deletionTimestamp"):
            raise PendingError(describe_deletion(live))
        carried = annotations_of(live).get(marks.DIGEST, intent.digest)
        if entry.from_checkpoint and intent.digest not in (carried, entry.applied_digest):
            return await self._observer.observe(intent, live)
        if annotations_of(live).get(marks.DIGEST) != intent.digest:
            await self._await_guard(entry, intent, live)
        live = await self._own_writes.write(key, copy.update(live))
        entry.applied_digest, entry.last_copy = intent.digest, None
        entry.memory.uid, entry.memory.manifest = live["metadata"]["uid"], intent.manifest
        watch.absorb(live)
        report = replace(
            await self._observer.observe(intent, live),
            drift=copy.drift.fields()[:_MAX_DRIFTED_FIELDS],
            dropped=copy.dropped[:_MAX_DRIFTED_FIELDS],
        )
        if copy.dropped:
            self._queue.add_after(key, DROPPED_RECHECK_SECONDS)
        if wait := entry.recreations.seconds_to_report(time.monotonic()):
            self._queue.add_after(key, wait)
            return replace(report, error=KEEPS_DELETING)
        return report

    async def _enforce(self, limit: RoleLimit, copy: Copy, entry: Tracked, live: Obj | None) -> str:
        """Why a RoleBinding must not be on the member. If its copy is, that is deleted, even under a hold."""
        intent = copy.intent
        found = live or await copy.fetch()
        bound = role_of(found) if found and copy.is_ours(found) else None
        wanted = role_of(msgspec.json.decode(intent.manifest)) if intent.manifest else None
        refusals = await self._roles.refusals(intent.key, limit, bound=bound, wanted=wanted)
        if found and bound in refusals:
            if not entry.from_checkpoint:
                await self._guard.before_withdrawal(entry.ticket)
            self._check_still_wanted(entry, intent)
            await copy.delete(found)
            entry.applied_digest = ""  # To make the copy after this is no repair.
        return next(iter(refusals.values()), "")

    def _is_overdue(self, entry: Tracked) -> bool:
        """Whether to report a refusal. A new RoleBinding often arrives just before its Role."""
        wait = 0 if entry.report else entry.created_at + _ROLE_GRACE_SECONDS - time.monotonic()
        if wait > 0:
            self._queue.add_after(entry.intent.key, wait)
        return wait <= 0

    async def _create_or_adopt(self, copy: Copy, entry: Tracked) -> Obj:
        """Create the copy, or take over what has its name."""
        is_namespace = entry.intent.key.group_kind == NAMESPACE
        expect_existing = is_namespace or (entry.report is not None and bool(entry.report.error))
        live = await copy.fetch() if expect_existing else None
        if live is None:
            await self._await_guard(entry, copy.intent, None)
            if live := await copy.create():
                if entry.applied_digest == copy.intent.digest:
                    entry.recreations = entry.recreations.after_one_at(time.monotonic())
                if is_namespace:
                    self._queue.retry_failed()
                return live
            if (live := await copy.fetch()) is None:
                raise PendingError("an object of this name came and went")
        if live["metadata"].get("deletionTimestamp"):
            raise PendingError(describe_deletion(live))
        if copy.is_ours(live) or not await copy.may_adopt(live, self._karmada):
            return live
        await self._await_guard(entry, copy.intent, live)
        return await copy.adopt(live)

    async def _await_guard(self, entry: Tracked, intent: Intent, live: Obj | None) -> None:
        """Waits until the guard lets the copy change. An intent from the checkpoint only repairs, unasked."""
        again = entry.applied_digest == intent.digest
        if intent.action is not Action.APPLY:
            await self._guard.before_withdrawal(entry.ticket)
        elif entry.from_checkpoint:
            return
        elif live is None:
            await self._guard.before_creation(intent, entry.ticket, again=again)
        else:
            await self._guard.before_edit(intent, entry.ticket, live, again=again)
        self._check_still_wanted(entry, intent)

    def _check_still_wanted(self, entry: Tracked, intent: Intent) -> None:
        is_dropped = self._entries.get(intent.key) is not entry or entry.suspended
        is_forbidden = self._permit and not self._permit.is_set()
        if is_dropped or is_forbidden or entry.intent.action is not intent.action:
            raise ConflictError(409, {"message": "the intent was withdrawn while it waited"})

    async def _withdraw(self, entry: Tracked) -> Report | None:
        """Removes or releases a copy. Only a live read proves it gone, since the cache may lag a creation."""
        intent, key = entry.intent, entry.intent.key
        gone = Report(key=key, action=intent.action)
        if self._catalog.lacks(key.group_kind):
            await self._client.read("/readyz")  # A starting server has yet to list its CRDs.
            if (await discover(self._client)).lacks(key.group_kind):
                return await self._settle_claims(intent, gone)
        copy = self._copy(entry)
        self._watches.watch(copy.resource)
        live = await copy.fetch()
        if live is None:
            return await self._settle_claims(intent, gone)
        if not copy.is_ours(live):
            return gone
        if live["metadata"].get("deletionTimestamp") and intent.action is Action.REMOVE:
            raise PendingError(describe_deletion(live))
        await self._await_guard(entry, intent, live)
        if intent.role_limit and not intent.unjoining and role_of(live).group_kind == ROLE:
            # Left behind without its Role, it would bind the next one of that name.
            if owner := await self._roles.owner_for(live):
                await copy.release(live, owner=owner)
                return gone
        elif intent.action is Action.RELEASE or (contents.is_container(key) and await self._must_stay(live)):
            await copy.release(live)
            return gone
        if intent.handling.keep_data and is_storage(key) and is_bound(live.get("status")):
            return replace(gone, error="it has been bound, so it is kept", bound=True)
        if intent.handling.keep_data:
            await copy.detach_claims(live)
        await copy.delete(live)
        self._queue.add(key)
        return None

    async def _settle_claims(self, intent: Intent, gone: Report) -> Report:
        """The report for a copy that is gone, with the claims that it left if those are kept."""
        claims = OwnedClaims(self._client, intent.key, self._hub_id)
        if intent.handling.delete_claims:
            await claims.delete()
        if not (intent.handling.keep_data and may_own_claims(intent.key)):
            return gone
        self._queue.add_after(gone.key, _UNWATCHED_RECHECK_SECONDS)
        return replace(gone, claims=await claims.bound())

    async def _must_stay(self, container: Obj) -> bool:
        if marks.ADOPTED in annotations_of(container):
            return True
        for key, entry in self._entries.items():
            if contents.encloses(container, key) and not (entry.report and entry.report.departed):
                raise PendingError("waiting for the copies inside it to leave")
        return await contents.is_occupied(self._client, container)

    def _copy(self, entry: Tracked) -> Copy:
        intent, key = entry.intent, entry.intent.key
        resource = self._catalog.find(intent.api_version, key.kind)
        if resource is None and intent.action is not Action.APPLY:
            resource = self._catalog.preferred(key.group_kind)
        if resource is None:
            raise NavarchError(f"the member does not serve {intent.api_version} {key.kind}")
        if resource.namespaced != bool(key.namespace):
            raise NavarchError(f"{key.kind} is namespaced on only one of the hub and the member")
        return Copy(
            client=self._client,
            hub_id=self._hub_id,
            resource=resource,
            interpreter=self._interpreters.get(key.group_kind),
            intent=intent,
            memory=entry.memory,
        )

    def _copy_changed(self, key: Key, old: CachedCopy | None, new: CachedCopy | None) -> None:
        if entry := self._entries.get(key):
            if new is None:
                entry.last_copy = old
            sync = partial(self._queue.add, key, urgent=new is None)
            self._own_writes.notify_unless_own(key, new.version if new else "", sync)
