"""Tells which hub owns an object, and builds the merge patches that change that. Pure."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from navarch.api import marks
from navarch.api.services.exports import GENERATED_BY
from navarch.member.karmada_takeover import is_karmadas, karmadas_managers
from navarch.objects.identity import Obj, annotations_of, clone, labels_of, managed_fields
from navarch.objects.pointers import dig, drop

_MANAGER_PREFIX = "navarch:"
RELEASED_MANAGER = "navarch-released"
_MAPS = {"labels": labels_of, "annotations": annotations_of}


def manager_name(hub_id: str) -> str:
    return _MANAGER_PREFIX + hub_id


def owner_of(obj: Obj) -> str | None:
    """The id of the owning hub. If the label was stripped, the hub's field manager still proves it."""
    if labelled := labels_of(obj).get(marks.HUB):
        return labelled
    managers = (entry["manager"] for entry in managed_fields(obj) if _is_hub_manager(entry))
    return next((manager.removeprefix(_MANAGER_PREFIX) for manager in managers), None)


def is_copy(obj: Obj) -> bool:
    """Whether a labelled object is a copy. Controllers pass labels on, as from a Service to its Endpoints."""
    if any(map(_is_hub_manager, managed_fields(obj))):
        return True
    return marks.TEMPLATE_UID in annotations_of(obj) and not obj["metadata"].get("ownerReferences")


def adoption(obj: Obj, hub_id: str) -> Obj:
    """The patch that owns the whole body, so that the next apply removes what the manifest lacks."""
    body = [(f"f:{name}",) for name in obj if name not in ("apiVersion", "kind", "metadata", "status")]
    if is_karmadas(obj):  # Just what Karmada wrote, so that what the member added stays.
        patch = takeover(obj, hub_id, [*body, *_listed_by_karmada(obj)], only=karmadas_managers(obj))
    else:
        patch = takeover(obj, hub_id, body)
    works = dict.fromkeys(sorted(marks.KARMADA_ONLY))
    patch["metadata"]["labels"] = works | {marks.HUB: hub_id, GENERATED_BY: None}
    patch["metadata"]["annotations"] = works | {marks.ADOPTED: "true", marks.LAST_APPLIED: None}
    return patch


def _listed_by_karmada(obj: Obj) -> Iterator[tuple[str, ...]]:
    for part, listing in (("labels", marks.MANAGED_LABELS), ("annotations", marks.MANAGED_ANNOTATIONS)):
        for key in filter(None, annotations_of(obj).get(listing, "").split(",")):
            yield "f:metadata", f"f:{part}", f"f:{key}"


def takeover(
    obj: Obj, hub_id: str, subtrees: Iterable[tuple[str, ...]], *, only: Collection[str] = ()
) -> Obj:
    """The patch that moves other managers' fields to ours. A forced apply takes only those that it sends."""
    entries, ours = _with_our_entry(obj, hub_id)
    others = [entry for entry in entries if entry is not ours and (not only or entry.get("manager") in only)]
    for steps in subtrees:
        for entry in others:
            owned = dig(entry, "fieldsV1", *steps)
            if owned is not None and entry.get("subresource") != "status":
                _merge(ours["fieldsV1"], _nested(steps, owned))
                drop(entry, "fieldsV1", *steps)
    return _guarded(obj, managedFields=entries)


def appropriation(obj: Obj, hub_id: str, fields: Iterable[tuple[str, ...]]) -> Obj:
    """The patch that owns fields that no manager does, so that the next apply removes them."""
    entries, ours = _with_our_entry(obj, hub_id)
    for steps in fields:
        _merge(ours["fieldsV1"], _nested(steps, {}))
    return _guarded(obj, managedFields=entries)


def _with_our_entry(obj: Obj, hub_id: str) -> tuple[list[Obj], Obj]:
    """A copy of the managedFields, and the hub's entry in it, which is added if need be."""
    manager = manager_name(hub_id)
    entries: list[Obj] = [clone(entry) for entry in managed_fields(obj)]
    ours = next((entry for entry in entries if _is_from(entry, manager, "Apply")), None)
    if ours is None:
        ours = {"manager": manager, "operation": "Apply", "apiVersion": obj["apiVersion"]}
        entries.append(ours := ours | {"fieldsType": "FieldsV1", "fieldsV1": {}})
    return entries, ours


def _nested(steps: tuple[str, ...], fields: Obj) -> Obj:
    for step in reversed(steps):
        fields = {step: fields}
    return fields


def release(obj: Obj, *, unjoined_from: str = "") -> Obj:
    """The patch that strips the hub's marks. Its fields pass to an ordinary manager, so their values stay.

    A copy whose cluster is `unjoined_from` a hub keeps what that hub needs to take it back.
    """
    entries: list[Obj] = []
    released: dict[str, Obj] = {}  # The server keeps one entry for each manager and version.
    for entry in managed_fields(obj):
        if not entry.get("manager", "").startswith((_MANAGER_PREFIX, RELEASED_MANAGER)):
            entries.append(entry)
        elif (version := entry.get("apiVersion", "")) in released:
            _merge(released[version].setdefault("fieldsV1", {}), entry.get("fieldsV1", {}))
        else:
            released[version] = clone(entry) | {"manager": RELEASED_MANAGER, "operation": "Update"}
    annotations: Obj = dict.fromkeys(filter(marks.is_mark, annotations_of(obj)))
    if unjoined_from:
        annotations.pop(marks.ADOPTED, None)
        annotations[marks.RELEASED_BY] = _release_mark(obj, unjoined_from)
    return _guarded(
        obj,
        labels=dict.fromkeys(filter(marks.is_mark, labels_of(obj))),
        annotations=annotations,
        managedFields=[*entries, *released.values()],
    )


def was_unjoined(obj: Obj, hub_id: str) -> bool:
    """Whether this hub released the object when its cluster left, and nobody has taken it since."""
    is_marked = annotations_of(obj).get(marks.RELEASED_BY) == _release_mark(obj, hub_id)
    return is_marked and owner_of(obj) is None and not is_karmadas(obj)


def was_generated(obj: Obj, hub_id: str) -> bool:
    """Whether this hub made the object for a ClusterSet. A template of its name takes it over."""
    return labels_of(obj).get(GENERATED_BY) == hub_id


def reclamation(obj: Obj, hub_id: str) -> Obj:
    """The patch that undoes a release. Fields that others have set since stay theirs."""
    entries = managed_fields(obj)
    released = (entry.get("fieldsV1", {}) for entry in entries if entry.get("manager") == RELEASED_MANAGER)
    subtrees = sorted({(step,) for fields in released for step in fields})
    patch = takeover(obj, hub_id, subtrees, only=[RELEASED_MANAGER])
    patch["metadata"] |= {"labels": {marks.HUB: hub_id}, "annotations": {marks.RELEASED_BY: None}}
    return patch


def _release_mark(obj: Obj, hub_id: str) -> str:
    """The hub's id and the UID. Controllers pass annotations on, as from a Deployment to its ReplicaSets."""
    return f"{hub_id}/{obj['metadata'].get('uid')}"


def handover(obj: Obj, hub_id: str) -> Obj:
    """The patch that gives a copy and its fields to another hub. With no digest, that hub applies its own."""
    renamed = {"manager": manager_name(hub_id)}
    entries = [entry | renamed if _is_hub_manager(entry) else entry for entry in managed_fields(obj)]
    return _guarded(obj, labels={marks.HUB: hub_id}, annotations={marks.DIGEST: None}, managedFields=entries)


def mark_update(obj: Obj, manifest: Obj) -> Obj | None:
    """The patch that gives the copy the manifest's marks and no others. None if it has them."""
    changes = {}
    for field, read in _MAPS.items():
        have, want = read(obj), read(manifest)
        differing = (key for key in have.keys() | want.keys() if have.get(key) != want.get(key))
        if change := {key: want.get(key) for key in differing if marks.is_mark(key) and key != marks.ADOPTED}:
            changes[field] = change
    return _guarded(obj, **changes) if changes else None


def with_identity(retained: Obj, sent: Obj) -> Obj:
    """Restores the sent marks and metadata to a script's result, which may have taken the live object's."""
    metadata: Obj = {name: sent[name] for name in ("name", "namespace") if name in sent}
    for name, read in _MAPS.items():
        metadata[name] = {key: value for key, value in read(retained).items() if not marks.is_mark(key)}
        metadata[name] |= {key: value for key, value in sent.get(name, {}).items() if marks.is_mark(key)}
    metadata |= {name: value for name, value in sent.items() if name not in metadata}
    return {name: value for name, value in retained.items() if name != "status"} | {"metadata": metadata}


def replacement(manifest: Obj, obj: Obj, manager: str, before: Obj | None = None) -> Obj:
    """The manifest as a whole new body for the object, with the metadata that others have put on it.

    An old API server keeps no managedFields for an object with repeated list keys. The manifest from `before`
    then tells which metadata is the hub's.
    """
    entries = [entry for entry in managed_fields(obj) if entry.get("manager") == manager]
    metadata = dict(obj["metadata"])
    for name, read in _MAPS.items():
        ours = {key for entry in entries for key in dig(entry, "fieldsV1", "f:metadata", f"f:{name}") or ()}
        if before and not entries:
            ours = {f"f:{key}" for key in read(before)}
        kept = {
            key: value for key, value in read(obj).items() if f"f:{key}" not in ours or key == marks.ADOPTED
        }
        metadata[name] = kept | read(manifest)
    return manifest | {"metadata": metadata}


def was_replaced(obj: Obj, manager: str) -> bool:
    """Whether the hub wrote the body whole. An apply would then remove nothing."""
    entries = managed_fields(obj)
    updates = (entry for entry in entries if _is_from(entry, manager, "Update"))
    return not entries or any(entry.get("fieldsV1", {}).keys() - {"f:metadata"} for entry in updates)


def _is_hub_manager(entry: Obj) -> bool:
    return bool(entry.get("manager", "").startswith(_MANAGER_PREFIX))


def _is_from(entry: Obj, manager: str, operation: str) -> bool:
    return (entry.get("manager"), entry["operation"]) == (manager, operation)


def _guarded(obj: Obj, **metadata: Any) -> Obj:
    return {"metadata": {"resourceVersion": obj["metadata"]["resourceVersion"], **metadata}}


def _merge(into: Obj, fields: Obj) -> None:
    for step, below in fields.items():
        _merge(into.setdefault(step, {}), below)
