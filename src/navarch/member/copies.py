"""The writes that bring one copy in line with its intent.

Every write carries the version that was read, so none can land on an object that was not looked at.
"""

import time
from dataclasses import dataclass, field
from http import HTTPStatus

import msgspec

from navarch.api import marks
from navarch.api.delivery import CONFLICT, OTHER_HUB, DriftMode, Intent
from navarch.errors import NavarchError, PendingError
from navarch.interpreters.interpreter import Interpreter, run_interpreter
from navarch.interpreters.volumes import may_own_claims
from navarch.kube import ApiError, Client, ConflictError, Resource
from navarch.member import contents, ownership
from navarch.member.claims import OwnedClaims
from navarch.member.drift import Addition, Drift, find_drift
from navarch.member.failures import ConflictingObjectError, ForeignOwnerError
from navarch.member.fields.contests import Contests
from navarch.member.fields.refusals import Refusal
from navarch.member.fields.rewrites import Rewrites, dropped_fields, without_newer_defaults
from navarch.member.karmada_takeover import KarmadaAccess, is_karmadas
from navarch.objects.identity import NAMESPACE, Obj, annotations_of, clone, labels_of
from navarch.objects.pointers import dig, drop, put

# No object has this version, and the server ignores it on creation. So an apply that carries it can
# only create: one write, and no gap between looking and writing.
_CREATE_ONLY = "1"
DROPPED_RECHECK_SECONDS = 300.0
"""How often a dry run asks whether a member has begun to store a field that it dropped."""
# An API server gives no reason for these, only a message.
_APPLY_REFUSALS = ("duplicate entries for key", "too large", "larger than max")
_UNKNOWN_FIELD = "field not declared in schema"


@dataclass
class CopyMemory:
    """What the syncer has learned of one copy. Losing it costs a dry run."""

    uid: str = ""
    rewrites: Rewrites | None = None
    contests: Contests | None = None
    manifest: bytes = b""
    """What the copy was last made from."""


@dataclass(kw_only=True)
class Copy:
    """Creates, updates, adopts, releases and deletes one object on a member."""

    client: Client
    hub_id: str
    resource: Resource
    interpreter: Interpreter
    intent: Intent
    memory: CopyMemory
    drift: Drift = field(default_factory=Drift)
    """What `update` left as it was."""
    dropped: tuple[str, ...] = ()
    """The fields that `update` found the member not to store."""
    _as_sent: Obj | None = None
    """The answer to the last apply, if the member stored just what the manifest says."""

    async def fetch(self) -> Obj | None:
        return await self.client.get(self.resource, self.intent.key.name, self.intent.key.namespace)

    def is_ours(self, live: Obj) -> bool:
        owner = ownership.owner_of(live)
        return owner == self.hub_id or (owner is None and live["metadata"]["uid"] == self.memory.uid)

    async def create(self) -> Obj | None:
        """Creates the copy. Returns None if an object of that name exists."""
        try:
            return await self._apply(msgspec.json.decode(self.intent.manifest), None)
        except ConflictError:
            return None
        except ApiError as error:
            # A manifest can be invalid merely as an update of what is there.
            if _is_invalid(error) and await self.fetch():
                return None
            raise

    async def may_adopt(self, live: Obj, karmada: KarmadaAccess) -> bool:
        """Whether to adopt the object. Raises for a conflict, except on a Namespace, which is shared."""
        try:
            if owner := ownership.owner_of(live):
                raise ForeignOwnerError(OTHER_HUB + owner)
            if is_karmadas(live):
                await karmada.check_revoked()
            elif not (
                self.intent.handling.adopt
                or ownership.was_unjoined(live, self.hub_id)
                or ownership.was_generated(live, self.hub_id)
            ):
                raise ConflictingObjectError(
                    f"{CONFLICT}the member already has an object of this name that Navarch does not manage; "
                    "set conflictResolution: Overwrite to adopt it"
                )
        except ConflictingObjectError:
            if self.intent.key.group_kind == NAMESPACE:
                return False
            raise
        return True

    async def adopt(self, live: Obj) -> Obj:
        return await self._patch(self._adoption(live))

    def _adoption(self, live: Obj) -> Obj:
        take = ownership.reclamation if ownership.was_unjoined(live, self.hub_id) else ownership.adoption
        return take(live, self.hub_id)

    async def dry_run(self, live: Obj) -> Obj:
        """What `update` would make of the object, once it is adopted if need be. Only dry runs are sent."""
        manifest: Obj = msgspec.json.decode(self.intent.manifest)
        handling = self.intent.handling
        is_kept = handling.drift is not DriftMode.REPAIR or not self._compare(manifest, live).changed
        if handling.create_only or (is_kept and not self._is_edited(live)):
            return live
        manifest = await run_interpreter(self.interpreter, lambda: self._retain(manifest, live))
        if self.is_ours(live):
            return await self._try_write(manifest, live)
        # An apply cannot be tried on top of an adoption that was itself only tried. This comes to the same,
        # except that it also drops what the member added to a copy of Karmada's.
        fields = self._adoption(live)["metadata"]["managedFields"]
        adopted = live | {"metadata": live["metadata"] | {"managedFields": fields}}
        whole = ownership.replacement(manifest, adopted, self.client.manager)
        return await self.client.replace(self.resource, whole, dry_run=True)

    async def update(self, live: Obj) -> Obj:
        """Apply a hub edit, or deal with drift. Writes nothing if there is neither."""
        if live is self._as_sent:
            return live
        manifest: Obj = msgspec.json.decode(self.intent.manifest)
        mode, edited = self.intent.handling.drift, self._is_edited(live)
        if is_karmadas(live):
            if not edited:
                raise NavarchError(
                    "Karmada has written to the copy since it was adopted, so it is not repaired; "
                    f"stop Karmada, then remove the label {marks.HUB} from the copy"
                )
            live = await self.adopt(live)
        if self.intent.handling.create_only:
            return await self._sync_marks(live, manifest) if edited else live
        if not edited and not self._needs_a_look(self._compare(manifest, live), manifest):
            return live
        manifest = await run_interpreter(self.interpreter, lambda: self._retain(manifest, live))
        drift = self._compare(manifest, live)
        if edited:
            self.memory.contests = None
        elif drift.changed:
            self.dropped = (await self._rewrites(drift, manifest, live)).discount(drift, manifest)
        if edited or (drift.changed and mode is DriftMode.REPAIR and self._begin_repair(drift, manifest)):
            live = await self._take_over(live, self._removed_by_edit(drift, live) if edited else [])
            live = await self._sync_marks(await self._overwrite(manifest, live, drift.added), manifest)
            stored = Drift() if live is self._as_sent else self._compare(manifest, live)
            drift, self.dropped = Drift(added=stored.added), dropped_fields(manifest, stored.changed)
        if mode is not DriftMode.IGNORE:
            self.drift = drift
        return live

    async def release(self, live: Obj, *, owner: Obj | None = None) -> None:
        """Strips the hub's marks. With an `owner`, the member deletes the object when that is deleted."""
        key, client = self.intent.key, self.client
        if self.intent.new_hub_id:
            change = ownership.handover(live, self.intent.new_hub_id)
        else:
            change = ownership.release(live, unjoined_from=self.hub_id if self.intent.unjoining else "")
            if owner:
                others = live["metadata"].get("ownerReferences") or ()
                change["metadata"]["ownerReferences"] = [*(o for o in others if o != owner), owner]
            # A mark that the hub's own field manager wrote would prove that the object is still the hub's.
            client = client.as_manager(ownership.RELEASED_MANAGER)
        await client.patch(self.resource, key.name, key.namespace, change)
        self.memory.uid = ""

    async def delete(self, live: Obj) -> None:
        key, metadata = self.intent.key, live["metadata"]
        await self.client.delete(
            self.resource,
            key.name,
            key.namespace,
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            propagation="Foreground" if self.intent.handling.foreground else "Background",
        )

    async def detach_claims(self, live: Obj) -> None:
        if may_own_claims(self.intent.key):
            await OwnedClaims(self.client, self.intent.key, self.hub_id).detach(self.resource, live)

    def _is_edited(self, live: Obj) -> bool:
        is_labelled = marks.HUB in labels_of(live)
        return annotations_of(live).get(marks.DIGEST) != self.intent.digest or not is_labelled

    def _removed_by_edit(self, drift: Drift, live: Obj) -> list[Addition]:
        """Fields that the hub's edit removes, but that someone had taken over by changing them."""
        if not drift.added or not self.memory.manifest:
            return []
        before = self._compare(msgspec.json.decode(self.memory.manifest), live)
        theirs = {addition.steps for addition in before.added}
        return [addition for addition in drift.added if addition.steps not in theirs]

    async def _sync_marks(self, live: Obj, manifest: Obj) -> Obj:
        """Patches the marks to the manifest's. An apply removes none that was once patched in."""
        change = ownership.mark_update(live, manifest)
        return await self._patch(change) if change else live

    def _compare(self, manifest: Obj, live: Obj) -> Drift:
        member_fields = self.interpreter.member_fields + self.intent.handling.member_fields
        return find_drift(manifest, live, self.client.manager, member_fields)

    def _retain(self, manifest: Obj, live: Obj) -> Obj:
        # The member's value is sent back, not left out: an apply that omits a field it owns removes it.
        sent = clone(manifest["metadata"])
        manifest = ownership.with_identity(self.interpreter.retain(manifest, live), sent)
        for path in self.interpreter.member_fields + self.intent.handling.member_fields:
            if (value := dig(live, *path)) is None:
                drop(manifest, *path)
            else:
                put(manifest, path, value)
        return manifest

    def _needs_a_look(self, drift: Drift, manifest: Obj) -> bool:
        if self.intent.handling.drift is DriftMode.IGNORE:
            return bool(dropped_fields(manifest, drift.changed))
        return bool(drift)

    async def _rewrites(self, drift: Drift, manifest: Obj, live: Obj) -> Rewrites:
        """What an apply would leave different from the manifest. A dry run tells, if no write just has."""
        known = self.memory.rewrites
        if known is None or not known.can_judge(drift, time.monotonic()):
            if (stored := await self._probe(manifest, live)) is None:
                known = Rewrites.inferred(manifest, live, drift, self.client.manager, recheck_time())
            else:
                changed = self._compare(manifest, stored).changed
                known = Rewrites.probed(manifest, stored, changed, drift, recheck_time())
            self.memory.rewrites = known
        return known

    async def _probe(self, manifest: Obj, live: Obj) -> Obj | None:
        """The result of a dry run. None if drift is ignored, or if the member refuses.

        It does when a webhook rewrote an immutable field at creation, and is not called for updates.
        """
        if self.intent.handling.drift is DriftMode.IGNORE:
            return None
        try:
            return await self._write(manifest, live, dry_run=True)
        except ApiError as error:
            if not _is_invalid(error):
                raise
            return None

    def _begin_repair(self, drift: Drift, manifest: Obj) -> bool:
        contests = self.memory.contests = self.memory.contests or Contests()
        return contests.begin_repair(drift, manifest, time.monotonic())

    async def _overwrite(self, manifest: Obj, live: Obj, added: list[Addition]) -> Obj:
        """Applies the manifest. The member's additions stay, unless they displace something of ours."""
        displacing = [addition for addition in added if addition.displaces]
        live = await self._take_over(live, [addition for addition in displacing if addition.item is not None])
        try:
            return await self._apply(manifest, live)
        except ApiError as error:
            if not _is_invalid(error):
                raise
            # A field that displaces ours is the other arm of a one-of.
            if alternatives := [addition for addition in displacing if addition.item is None]:
                return await self._overwrite(manifest, await self._take_over(live, alternatives), [])
            if stored := await self._apply_as_rewritten(manifest, live):
                return stored
            refusal = Refusal(self.client, self.resource, manifest, live, error)
            if blocking := await refusal.blocking_leftovers():
                change = ownership.appropriation(live, self.hub_id, (leftover.steps for leftover in blocking))
                return await self._apply(manifest, await self._patch(change))
            if self.intent.handling.recreate:
                await self._recreate(refusal)
            raise

    async def _apply_as_rewritten(self, manifest: Obj, live: Obj) -> Obj | None:
        """Sends back what a webhook made of an immutable field at creation. None if that does not help."""
        if not (self.memory.rewrites and self.memory.manifest):
            return None
        kept = self.memory.rewrites.kept_in(manifest, msgspec.json.decode(self.memory.manifest), live)
        try:
            return await self._apply(manifest, live, sent=kept) if kept != manifest else None
        except ApiError as error:
            if not _is_invalid(error):
                raise
            return None

    async def _recreate(self, refusal: Refusal) -> None:
        """Deletes the copy and raises, if the refusal is for an immutable field. No other causes that."""
        live = refusal.live
        if not await refusal.is_for_immutability(msgspec.json.decode(self.intent.manifest)):
            return
        if contents.is_container(self.intent.key) and await contents.is_occupied(self.client, live):
            raise NavarchError(f"{refusal.error}; it is not re-created, since that would delete its objects")
        await self.detach_claims(live)
        await self.delete(live)
        raise PendingError("re-creating the copy, since an immutable field changed") from None

    async def _try_write(self, manifest: Obj, live: Obj) -> Obj:
        """A dry run of the apply, or of what follows it if fields that nobody owns are in its way."""
        try:
            return await self._write(manifest, live, dry_run=True)
        except ApiError as error:
            refusal = Refusal(self.client, self.resource, manifest, live, error)
            if _is_invalid(error) and (blocking := await refusal.blocking_leftovers()):
                return await refusal.result_without(blocking)
            raise

    async def _take_over(self, live: Obj, additions: list[Addition]) -> Obj:
        if not additions:
            return live
        subtrees = (addition.steps for addition in additions)
        return await self._patch(ownership.takeover(live, self.hub_id, subtrees))

    async def _patch(self, change: Obj) -> Obj:
        return await self.client.patch(self.resource, self.intent.key.name, self.intent.key.namespace, change)

    async def _apply(self, manifest: Obj, live: Obj | None, *, sent: Obj | None = None) -> Obj:
        stored = await self._write(sent or manifest, live, dry_run=False)
        drift = self._compare(manifest, stored)
        self.memory.rewrites = Rewrites.seen(manifest, drift.changed, recheck_time())
        self._as_sent = None if drift or is_karmadas(stored) else stored
        return stored

    async def _write(self, manifest: Obj, live: Obj | None, dry_run: bool) -> Obj:
        """Applies the manifest, or writes it whole if it is valid and server-side apply refuses it."""
        client = self.client
        if live is None or not ownership.was_replaced(live, client.manager):
            try:
                return await client.apply(self.resource, guarded(manifest, live), dry_run=dry_run)
            except ApiError as error:
                if _UNKNOWN_FIELD in str(error) and (older := without_newer_defaults(manifest)) != manifest:
                    return await self._write(older, live, dry_run)
                if not any(text in str(error) for text in _APPLY_REFUSALS):
                    raise
        if live is None:
            return await client.create(self.resource, manifest)
        before = msgspec.json.decode(self.memory.manifest) if self.memory.manifest else None
        whole = ownership.replacement(manifest, live, client.manager, before)
        return await client.replace(self.resource, whole, dry_run=dry_run)


def guarded(manifest: Obj, live: Obj | None) -> Obj:
    """The manifest for an apply that can only change this version of the object, or only create it."""
    version = live["metadata"]["resourceVersion"] if live else _CREATE_ONLY
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": version}}


def recheck_time() -> float:
    """When what has just been learned of a dropped field expires."""
    return time.monotonic() + DROPPED_RECHECK_SECONDS - 1  # Just before the syncer's timer.


def _is_invalid(error: ApiError) -> bool:
    return error.code == HTTPStatus.UNPROCESSABLE_ENTITY
