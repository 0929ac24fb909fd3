"""Compares two simulations, and lists the changes that a proposal makes to each member. Pure."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from navarch.api import served
from navarch.api.delivery import Action, Intent
from navarch.api.helm import HELM_CHART
from navarch.interpreters.masking import Mask, holds_secrets
from navarch.interpreters.volumes import claim_templates, is_storage, mounted_claims
from navarch.member.contents import is_container
from navarch.objects.identity import SECRET, VOLUME_CLAIM, Key, Obj
from navarch.objects.pointers import Path, dig
from navarch.objects.text import name_some
from navarch.planner.model.results import Role
from navarch.planner.status.copy_state import copy_state
from navarch.preview.diffs.objects import diff, without_marks
from navarch.simulator.outcomes import Outcome, PredictedCopy

Verb = Literal["create", "update", "delete", "retain"]

_UNKNOWN = "the copy was held, so the hub does not know just what it has now"
_NEVER_UPDATED = "the copy was create-only, so what it has now is unknown, and will be overwritten"
CONTAINER_NOTE = "only if Navarch made it there, and nothing foreign is inside"
ADOPTED = "the member's own object is adopted"
_CANCELLED = "the removal that the brake holds is cancelled"
_STAYS = "the copy that was waiting to leave stays"
_canonical = msgspec.json.Encoder(order="sorted").encode


class Replicas(Struct, frozen=True):
    """A copy's replicas before and after a change."""

    before: int | None
    after: int | None


class Change(Struct, frozen=True, kw_only=True, rename="camel"):
    """What happens to one copy. The fields are the `-o json` output of `navarch plan`."""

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
    restarts: bool = False
    """Whether the update replaces running pods."""
    refused: bool = False
    """Whether the member was asked, and has an object in the way."""
    invalid: bool = False
    """Whether it is a chart that cannot be fetched or rendered, or has an object that the member refuses."""

    @classmethod
    def of(cls, cluster: str, action: Verb, api_version: str, key: Key, **details: Any) -> "Change":
        identity: Obj = {"kind": key.kind, "namespace": key.namespace, "name": key.name}
        return cls(cluster=cluster, action=action, api_version=api_version, **identity, **details)

    @property
    def key(self) -> Key:
        return Key(self.api_version.rpartition("/")[0], self.kind, self.namespace, self.name)

    def masked(self, mask: Mask) -> "Change":
        """The change with its messages masked, since a member's or an override's error may quote a value."""
        return replace(self, waits=mask.message(self.waits, self.key), note=mask.message(self.note, self.key))


class Unscheduled(Struct, frozen=True, kw_only=True):
    """A template that cannot be scheduled, with the reason and message that its binding will have."""

    kind: str
    namespace: str
    name: str
    reason: str
    message: str
    invalid: bool = False
    """Whether it is a chart that cannot be fetched, for which its Subscription waits."""


class Remark(NamedTuple):
    """A warning about a template, or about its copy on one cluster."""

    message: str
    key: Key
    cluster: str = ""

    def masked(self, mask: Mask) -> "Remark":
        return self._replace(message=mask.message(self.message, self.key))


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
        api_version = intent.api_version or self.new.intent.api_version
        replicas = Replicas(before, after) if before != after else None
        note = "; ".join(filter(None, (note, self.empty_volume)))
        return Change.of(self.cluster, verb, api_version, intent.key, replicas=replicas, note=note, diff=diff)


class Comparison:
    """The changes, held changes, retained copies and remarks between two sets of outcomes."""

    def __init__(
        self,
        before: Mapping[Key, Outcome],
        after: Mapping[Key, Outcome],
        *,
        also_masked: Iterable[Obj] = (),
        show_new: bool = True,
    ) -> None:
        """`show_new` gives each new copy a diff, which is all of it."""
        self.mask = mask_for(before, after, also=also_masked)
        self._show_new = show_new
        self.changes: list[Change] = []
        self.held: list[Change] = []
        self.retained: list[Change] = []
        self.unscheduled: list[Unscheduled] = []
        self.remarks: list[Remark] = []
        self.arrivals: dict[tuple[str, Key], Intent] = {}
        """By cluster and template, the intents for places where the hub has no copy yet."""
        self.releases: dict[tuple[str, Key], tuple[bytes, bytes]] = {}
        """By cluster and HelmChart, the manifests that its change is between. A new one has no first."""
        self._diffs: dict[tuple[bytes, bytes, tuple[Path, ...]], str] = {}
        for key, new in after.items():
            old = before.get(key, Outcome())
            if new.scheduled and new.scheduled.status != "True" and new.scheduled != old.scheduled:
                reason, message = new.scheduled.reason, new.scheduled.message
                self.remarks.append(Remark(f"cannot be scheduled: {message}", key))
                invalid = key.group_kind == HELM_CHART and dig(new.template, "status", "phase") == "NotFound"
                identity = {"kind": key.kind, "namespace": key.namespace, "name": key.name}
                self.unscheduled.append(
                    Unscheduled(**identity, reason=reason, message=message, invalid=invalid)
                )
            is_affected = _intents(old) != _intents(new)
            empty = _empty_volumes(key, before, after)
            self.remarks += [Remark(note, key, cluster) for cluster, note in empty.items()]
            for cluster, copy in new.copies.items():
                known = old.copies[cluster].notes if cluster in old.copies and not is_affected else ()
                self.remarks += [Remark(note, key, cluster) for note in copy.notes if note not in known]
                old_copy = old.copies.get(cluster)
                self._compare(_Pair(cluster, old_copy, copy, new.member_fields, empty.get(cluster, "")))
            self._diffs.clear()

    def _compare(self, pair: _Pair) -> None:
        old, new = pair.old, pair.new
        key, had = new.intent.key, final_intent(old)
        if new.intent.action is Action.RELEASE and (old is None or old.intent.action is not Action.RELEASE):
            self.remarks.append(Remark("the copy stays, and is no longer managed", key, pair.cluster))
        if old and old.autoscaled and not new.autoscaled and new.intent.action is Action.APPLY:
            message = f"no autoscaler scales it there any more, so the hub's count of {new.replicas} applies"
            self.remarks.append(Remark(message, key, pair.cluster))
        if old and _waits_to_leave(old) and new.intent.action is Action.APPLY:
            self.remarks.append(Remark(_CANCELLED if old.is_braked else _STAYS, key, pair.cluster))
            return
        if new.retention and not (old and old.retention):
            self.retained.append(pair.change("retain", new.intent, note=new.retention))
        if old and old.retention and new.intent.action is Action.APPLY and is_storage(key):
            self.remarks.append(Remark("the retained copy returns to service", key, pair.cluster))
        withheld = self._newly_withheld(pair)
        coming, waits = (withheld, new.held) if withheld and new.gated else (new.intent, new.waits)
        if change := self._change(pair, had, coming):
            conflict = new.delivery.conflict
            if change.action == "create" or change.note == ADOPTED:
                self.arrivals[pair.cluster, key] = coming
            (self.held if conflict else self.changes).append(replace(change, waits=conflict or waits))
        if not new.held or new.gated:
            return
        if old and old.withheld and not old.gated:
            had = old.withheld
        if withheld and (change := self._change(pair, had, withheld)):
            self.held.append(replace(change, waits=new.held))
        elif old is None or old.held != new.held:
            if key.group_kind == HELM_CHART and new.role is Role.PLACED and not new.withheld:
                # It cannot be fetched or given its values, which a pipeline must not take for no change.
                change = pair.change(
                    "update" if had else "create",
                    Intent(key=key, action=Action.HOLD, api_version=served.HELM_CHART.api_version),
                )
                self.held.append(replace(change, waits=new.held, refused=True, invalid=True))
            else:
                self.remarks.append(Remark(f"the copy is held: {new.held}", key, pair.cluster))

    def _newly_withheld(self, pair: _Pair) -> Intent | None:
        """The intent that is withheld, unless it already was, and so is no effect of the proposal."""
        before, now = pair.old.withheld if pair.old else None, pair.new.withheld
        if before is None or now is None or before.action is not now.action:
            return now
        fields = pair.member_fields + now.handling.member_fields
        return now if self._diff(before.manifest, now, fields) else None

    def _change(self, pair: _Pair, had: Intent | None, intent: Intent) -> Change | None:
        old, new = pair.old, pair.new
        if intent.key.group_kind == HELM_CHART and intent.manifest and (had is None or had.manifest):
            self.releases[pair.cluster, intent.key] = had.manifest if had else b"", intent.manifest
        if old is None or had is None:
            is_made = intent.action is Action.APPLY and intent.handling.create
            is_shown = is_made and (self._show_new or pair.empty_volume)
            whole = self._diff(b"", intent, ()) if is_shown else ""
            return pair.change("create", intent, diff=whole) if is_made else None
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
            return pair.change("update", intent, note=ADOPTED, diff=text)
        if had.handling.create_only and not _was_refused(old):
            return pair.change("update", intent, note=_NEVER_UPDATED, diff=text)
        if text and _was_refused(old) and not old.delivery.conflict:
            return pair.change("create", intent, note="the member refused its last form", diff=text)
        if not text:
            return None
        has_pods = b'"containers"' in had.manifest and pair.new.replicas != 0
        restarts = has_pods and restarts_pods(
            *(without_marks(msgspec.json.decode(it.manifest), fields) for it in (had, intent))
        )
        return replace(pair.change("update", intent, diff=text), restarts=restarts)

    def _diff(self, old: bytes, intent: Intent, member_fields: Iterable[Path]) -> str:
        """The diff from a manifest to an intent's. It is cached, since many clusters get the same copy."""
        if old == intent.manifest:
            return ""
        if (cache_key := (old, intent.manifest, tuple(member_fields))) not in self._diffs:
            before = without_marks(msgspec.json.decode(old), member_fields) if old else None
            after = without_marks(msgspec.json.decode(intent.manifest), member_fields)
            same = before is not None and _canonical(before) == _canonical(after)
            self._diffs[cache_key] = "" if same else diff(before, after, self.mask)
        return self._diffs[cache_key]


def mask_for(*states: Mapping[Key, Outcome], also: Iterable[Obj] = ()) -> Mask:
    """The mask for every Secret among the outcomes, in all its forms."""
    outcomes = [(key, outcome) for state in states for key, outcome in state.items()]
    secrets = (form for key, outcome in outcomes if holds_secrets(key) for form in outcome.manifests())
    return Mask([*secrets, *also], (name for key, outcome in outcomes for name in (*key, *outcome.copies)))


def restarts_pods(old: Obj, new: Obj) -> bool:
    """Whether running pods are replaced or restarted when a workload is changed like this."""
    if new["kind"] == "Pod":
        return bool(dig(old, "spec", "containers") != dig(new, "spec", "containers"))
    template = dig(new, "spec", "template")
    if new["kind"] in ("ReplicaSet", "ReplicationController") or not dig(template, "spec", "containers"):
        return False
    is_manual = dig(new, "spec", "paused") or dig(new, "spec", "updateStrategy", "type") == "OnDelete"
    is_running = dig(old, "spec", "replicas") != 0 and dig(new, "spec", "replicas") != 0
    return is_running and not is_manual and dig(old, "spec", "template") != template


def _intents(outcome: Outcome) -> dict[str, Intent]:
    return {cluster: copy.intent for cluster, copy in outcome.copies.items()}


def _removal_note(had: Intent, removal: Intent) -> str:
    if is_container(removal.key):
        return CONTAINER_NOTE
    if removal.key.group_kind == HELM_CHART and removal.handling.keep_data:
        return "any bound claims stay"
    has_claims = bool(had.manifest and claim_templates(msgspec.json.decode(had.manifest)))
    return "its claims are retained" if removal.handling.keep_data and has_claims else ""


def final_intent(copy: PredictedCopy | None) -> Intent | None:
    """The intent that the member ends up with. A held one has no manifest if the hub cannot tell it."""
    if copy is None or copy.intent.action in (Action.REMOVE, Action.RELEASE):
        return None
    if copy.intent.action is Action.APPLY or _waits_to_leave(copy):
        return copy.intent
    delivery, recorded = copy.delivery, copy.delivery.recorded
    if delivery.applied or not delivery.was_there:
        return delivery.applied
    has_withheld = not copy.gated and recorded and recorded.applied
    return copy.withheld if copy.withheld and has_withheld else copy.intent


def _waits_to_leave(copy: PredictedCopy) -> bool:
    return copy.held != "" and copy.role is Role.LEAVING


def _was_refused(copy: PredictedCopy) -> bool:
    """Whether the member is known to have failed to create the copy."""
    recorded = copy.delivery.recorded
    if recorded is None or recorded.stale or copy.held or copy.delivery.was_there:
        return False
    return copy.intent.key.group_kind != SECRET and copy_state(recorded).is_error


def _empty_volumes(key: Key, before: Mapping[Key, Outcome], after: Mapping[Key, Outcome]) -> dict[str, str]:
    """A note for each cluster that takes over replicas and lacks their data, which does not move."""
    old, new = before.get(key, Outcome()).copies, after[key].copies
    losing = sorted(name for name, copy in new.items() if _size(copy) < _size(old.get(name)))
    notes = {}
    for name, copy in new.items() if losing else ():
        if _size(copy) <= _size(old.get(name)) or not copy.intent.manifest:
            continue
        manifest = msgspec.json.decode(copy.intent.manifest)
        returns = name in old and bool(old[name].retention)
        claims = [] if returns else [f"{template}-{key.name}-*" for template in claim_templates(manifest)]
        for claim in mounted_claims(manifest):
            if _is_new(Key(*VOLUME_CLAIM, key.namespace, claim), name, before, after):
                claims.append(claim)
        if claims:
            volumes = name_some(claims)
            notes[name] = f"it starts on an empty volume ({volumes}); the data stays on {name_some(losing)}"
    return notes


def _size(copy: PredictedCopy | None) -> int:
    """The replicas that the cluster ends up with. A kind without replicas counts as one."""
    if copy is None or copy.role not in (Role.PLACED, None):
        return 0
    if copy.intent.action in (Action.REMOVE, Action.RELEASE):
        return 0
    return 1 if copy.replicas is None else copy.replicas


def _is_new(claim: Key, cluster: str, before: Mapping[Key, Outcome], after: Mapping[Key, Outcome]) -> bool:
    """Whether the hub sends the claim to the cluster, and it has never been bound there."""
    if cluster not in after.get(claim, Outcome()).copies:
        return False
    old = before.get(claim, Outcome()).copies.get(cluster)
    recorded = old.delivery.recorded if old else None
    return old is None or (recorded is not None and recorded.status is not None and not recorded.bound)
