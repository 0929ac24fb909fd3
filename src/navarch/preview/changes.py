"""The difference that a proposal makes to each member. Pure."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from navarch.api.delivery import Action, Intent
from navarch.interpreters.volumes import claim_templates, is_storage
from navarch.member.contents import is_container
from navarch.objects.identity import SECRET, Key, Obj
from navarch.objects.pointers import Path
from navarch.planner.model.results import Role
from navarch.planner.status.copy_state import copy_state
from navarch.preview.diffs import diff, substance
from navarch.preview.empty_volumes import empty_volumes
from navarch.simulator.outcomes import Outcome, PredictedCopy

Verb = Literal["create", "update", "delete", "retain"]

_UNKNOWN = "the copy was held, so the hub does not know just what it has now"
_NEVER_UPDATED = "the copy was create-only, so what it has now is unknown, and will be overwritten"
CONTAINER_NOTE = "only if Navarch made it there, and nothing foreign is inside"
_RELEASED = "the copy stays, and is no longer managed"
_CANCELLED = "the removal that the brake holds is cancelled"
_CALLED_OFF = "the copy that was waiting to leave stays"
_RETURNS = "the retained copy returns to service"
_KEEPS_CLAIMS = "its claims are retained"


class Replicas(Struct, frozen=True):
    before: int | None
    after: int | None


class Change(Struct, frozen=True, kw_only=True, rename="camel"):
    cluster: str
    action: Verb
    api_version: str
    kind: str
    namespace: str
    name: str
    replicas: Replicas | None = None
    waits: str = ""
    """Why it does not happen at once, or if it is held, why not at all."""
    note: str = ""
    diff: str = ""

    @property
    def title(self) -> str:
        return str(Key("", self.kind, self.namespace, self.name))


class Remark(NamedTuple):
    message: str
    key: Key
    cluster: str = ""


class _Pair(NamedTuple):
    """One copy, without the proposal and with it."""

    cluster: str
    old: PredictedCopy | None
    new: PredictedCopy
    member_fields: tuple[Path, ...]
    empty_volume: str

    def change(self, verb: Verb, intent: Intent, *, note: str = "", diff: str = "") -> Change:
        before = self.old.replicas if self.old and verb != "create" else None
        after = self.new.replicas if verb != "delete" else None
        if verb == "update" and self.new.autoscaled:
            before = after = None
        return Change(
            cluster=self.cluster,
            action=verb,
            api_version=intent.api_version or self.new.intent.api_version,
            kind=intent.key.kind,
            namespace=intent.key.namespace,
            name=intent.key.name,
            replicas=Replicas(before, after) if before != after else None,
            note="; ".join(filter(None, (note, self.empty_volume))),
            diff=diff,
        )


class Comparison:
    def __init__(self, before: Mapping[Key, Outcome], after: Mapping[Key, Outcome]) -> None:
        self.changes: list[Change] = []
        self.held: list[Change] = []
        self.retained: list[Change] = []
        self.remarks: list[Remark] = []
        self._diffs: dict[tuple[bytes, bytes, tuple[Path, ...]], str] = {}
        for key, new in after.items():
            old = before.get(key, Outcome())
            if new.scheduled and new.scheduled.status != "True" and new.scheduled != old.scheduled:
                self.remarks.append(Remark(f"cannot be scheduled: {new.scheduled.message}", key))
            is_affected = _intents(old) != _intents(new)
            empty = empty_volumes(key, before, after)
            self.remarks += [Remark(note, key, cluster) for cluster, note in empty.items()]
            for cluster, fate in new.fates.items():
                known = old.fates[cluster].notes if cluster in old.fates and not is_affected else ()
                self.remarks += [Remark(note, key, cluster) for note in fate.notes if note not in known]
                pair = _Pair(cluster, old.fates.get(cluster), fate, new.member_fields, empty.get(cluster, ""))
                self._compare(pair)
            self._diffs.clear()

    def _compare(self, pair: _Pair) -> None:
        old, new = pair.old, pair.new
        key, had = new.intent.key, _copy_of(old)
        if new.intent.action is Action.RELEASE and (old is None or old.intent.action is not Action.RELEASE):
            self.remarks.append(Remark(_RELEASED, key, pair.cluster))
        if old and old.autoscaled and not new.autoscaled and new.intent.action is Action.APPLY:
            message = f"no autoscaler scales it there any more, so the hub's count of {new.replicas} applies"
            self.remarks.append(Remark(message, key, pair.cluster))
        if old and _waits_to_leave(old) and new.intent.action is Action.APPLY:
            self.remarks.append(Remark(_CANCELLED if old.is_braked else _CALLED_OFF, key, pair.cluster))
            return
        if new.retention and not (old and old.retention):
            self.retained.append(pair.change("retain", new.intent, note=new.retention))
        if old and old.retention and new.intent.action is Action.APPLY and is_storage(key):
            self.remarks.append(Remark(_RETURNS, key, pair.cluster))
        withheld = self._newly_withheld(pair)
        coming, waits = (withheld, new.held) if withheld and new.gated else (new.intent, new.waits)
        if change := self._change(pair, had, coming):
            conflict = new.delivery.conflict
            (self.held if conflict else self.changes).append(replace(change, waits=conflict or waits))
        if not new.held or new.gated:
            return
        if old and old.withheld and not old.gated:
            had = old.withheld
        if withheld and (change := self._change(pair, had, withheld)):
            self.held.append(replace(change, waits=new.held))
        elif old is None or old.held != new.held:
            self.remarks.append(Remark(f"the copy is held: {new.held}", key, pair.cluster))

    def _newly_withheld(self, pair: _Pair) -> Intent | None:
        """What was being withheld already is no effect of the proposal."""
        before, now = pair.old.withheld if pair.old else None, pair.new.withheld
        if before is None or now is None or before.action is not now.action:
            return now
        return (
            now if self._diff(before.manifest, now, pair.member_fields + now.handling.member_fields) else None
        )

    def _change(self, pair: _Pair, had: Intent | None, intent: Intent) -> Change | None:
        old, new = pair.old, pair.new
        if old is None or had is None:
            is_made = intent.action is Action.APPLY and intent.handling.create
            return pair.change("create", intent, diff=self._diff(b"", intent, ())) if is_made else None
        if intent.action is Action.REMOVE and not old.delivery.conflict and not _was_refused(old):
            return pair.change("delete", intent, note=_removal_note(had, intent))
        if intent.action is not Action.APPLY or (intent.handling.create_only and not _was_refused(old)):
            return None
        fields = pair.member_fields + intent.handling.member_fields
        if not had.manifest:
            if old.delivery.recorded and old.delivery.recorded.digest == intent.digest:
                return None
            known = self._diff(old.withheld.manifest, intent, fields) if old.withheld else ""
            return pair.change("update", intent, note=_UNKNOWN, diff=known)
        text = self._diff(had.manifest, intent, fields)
        if old.delivery.conflict and not new.delivery.conflict:
            return pair.change("update", intent, note="the member's own object is adopted", diff=text)
        if had.handling.create_only and not _was_refused(old):
            return pair.change("update", intent, note=_NEVER_UPDATED, diff=text)
        if text and _was_refused(old) and not old.delivery.conflict:
            return pair.change("create", intent, note="the member refused its last form", diff=text)
        return pair.change("update", intent, diff=text) if text else None

    def _diff(self, old: bytes, intent: Intent, member_fields: Iterable[Path]) -> str:
        """Clusters that get the same copy share the work."""
        if old == intent.manifest:
            return ""
        if (alike := (old, intent.manifest, tuple(member_fields))) not in self._diffs:
            before = _plain(old, member_fields) if old else None
            after = _plain(intent.manifest, member_fields)
            same = before is not None and _canonical(before) == _canonical(after)
            self._diffs[alike] = "" if same else diff(before, after)
        return self._diffs[alike]


def _intents(outcome: Outcome) -> dict[str, Intent]:
    return {cluster: fate.intent for cluster, fate in outcome.fates.items()}


def _removal_note(had: Intent, removal: Intent) -> str:
    if is_container(removal.key):
        return CONTAINER_NOTE
    has_claims = bool(had.manifest and claim_templates(msgspec.json.decode(had.manifest)))
    return _KEEPS_CLAIMS if removal.handling.keep_data and has_claims else ""


def _plain(manifest: bytes, member_fields: Iterable[Path]) -> Obj:
    return substance(msgspec.json.decode(manifest), member_fields)


def _canonical(manifest: Obj) -> bytes:
    return msgspec.json.encode(manifest, order="sorted")


def _copy_of(fate: PredictedCopy | None) -> Intent | None:
    """What the member has in the end. It has no manifest if it is held, and the hub cannot tell."""
    if fate is None or fate.intent.action in (Action.REMOVE, Action.RELEASE):
        return None
    if fate.intent.action is Action.APPLY or _waits_to_leave(fate):
        return fate.intent
    delivery, said = fate.delivery, fate.delivery.recorded
    if delivery.applied or not delivery.was_there:
        return delivery.applied
    return fate.withheld if fate.withheld and not fate.gated and said and said.applied else fate.intent


def _waits_to_leave(fate: PredictedCopy) -> bool:
    return fate.held != "" and fate.role is Role.LEAVING


def _was_refused(fate: PredictedCopy) -> bool:
    """Whether the member is known to have failed to create the copy."""
    said = fate.delivery.recorded
    if (
        said is None
        or said.stale
        or fate.held
        or fate.delivery.was_there
        or fate.intent.key.group_kind == SECRET
    ):
        return False
    return copy_state(said).is_error
