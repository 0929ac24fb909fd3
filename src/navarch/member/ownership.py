"""Whose an object is, and the merge patches that change that. Pure."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from navarch.api import marks
from navarch.member.karmada_takeover import is_karmadas, karmadas_managers
from navarch.objects.identity import Obj, annotations_of, clone, labels_of
from navarch.objects.pointers import dig, drop

_MANAGER_PREFIX = "navarch:"
RELEASED_MANAGER = "navarch-released"


def manager_name(hub_id: str) -> str:
    return _MANAGER_PREFIX + hub_id


def owner_of(obj: Obj) -> str | None:
    """A hub's id. If the label was stripped, the hub's field manager still proves whose the object is."""
    if labelled := labels_of(obj).get(marks.HUB):
        return labelled
    managers = (entry.get("manager", "") for entry in obj["metadata"].get("managedFields") or ())
    return next((m.removeprefix(_MANAGER_PREFIX) for m in managers if m.startswith(_MANAGER_PREFIX)), None)


def is_copy(obj: Obj) -> bool:
    """Of an object with a hub's label. Controllers pass labels on, as from a Service to its Endpoints."""
    metadata = obj["metadata"]
    if any(
        each.get("manager", "").startswith(_MANAGER_PREFIX) for each in metadata.get("managedFields") or ()
    ):
        return True
    return marks.TEMPLATE_UID in annotations_of(obj) and not metadata.get("ownerReferences")


def adoption(obj: Obj, hub_id: str) -> Obj:
    """Own the whole body, so that the next apply removes whatever the manifest does not have."""
    body = [(f"f:{name}",) for name in obj if name not in ("apiVersion", "kind", "metadata", "status")]
    if is_karmadas(obj):  # Just what Karmada wrote, so that what the member added stays.
        patch = takeover(obj, hub_id, [*body, *_listed_by_karmada(obj)], only=karmadas_managers(obj))
    else:
        patch = takeover(obj, hub_id, body)
    works = dict.fromkeys(sorted(marks.KARMADA_ONLY))
    patch["metadata"]["labels"] = works | {marks.HUB: hub_id}
    patch["metadata"]["annotations"] = works | {marks.ADOPTED: "true", marks.LAST_APPLIED: None}
    return patch


def _listed_by_karmada(obj: Obj) -> Iterator[tuple[str, ...]]:
    for part, listing in (("labels", marks.MANAGED_LABELS), ("annotations", marks.MANAGED_ANNOTATIONS)):
        for key in filter(None, annotations_of(obj).get(listing, "").split(",")):
            yield "f:metadata", f"f:{part}", f"f:{key}"


def takeover(
    obj: Obj, hub_id: str, subtrees: Iterable[tuple[str, ...]], *, only: Collection[str] = ()
) -> Obj:
    """Move parts of other managers' fields to ours. A forced apply takes only the fields that it sends."""
    manager = manager_name(hub_id)
    entries: list[Obj] = [clone(entry) for entry in obj["metadata"].get("managedFields") or ()]
    ours = next((e for e in entries if (e.get("manager"), e["operation"]) == (manager, "Apply")), None)
    if ours is None:
        ours = {"manager": manager, "operation": "Apply", "apiVersion": obj["apiVersion"]}
        entries.append(ours := ours | {"fieldsType": "FieldsV1", "fieldsV1": {}})
    others = [each for each in entries if each is not ours and (not only or each.get("manager") in only)]
    for steps in subtrees:
        for entry in others:
            owned = dig(entry, "fieldsV1", *steps)
            if owned is not None and entry.get("subresource") != "status":
                for step in reversed(steps):
                    owned = {step: owned}
                _merge(ours["fieldsV1"], owned)
                drop(entry, "fieldsV1", *steps)
    return _guarded(obj, managedFields=entries)


def release(obj: Obj, *, unjoined_from: str = "") -> Obj:
    """Strip the hub's marks. Its fields pass to an ordinary manager, so their values stay.

    A copy whose cluster is `unjoined_from` a hub keeps what that hub needs to take it back.
    """
    entries: list[Obj] = []
    released: dict[str, Obj] = {}  # The server keeps one entry for each manager and version.
    for entry in obj["metadata"].get("managedFields") or ():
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


def reclamation(obj: Obj, hub_id: str) -> Obj:
    """Undo a release. Fields that others have set since stay theirs."""
    entries = obj["metadata"].get("managedFields") or ()
    released = (entry.get("fieldsV1", {}) for entry in entries if entry.get("manager") == RELEASED_MANAGER)
    subtrees = sorted({(step,) for fields in released for step in fields})
    patch = takeover(obj, hub_id, subtrees, only=[RELEASED_MANAGER])
    patch["metadata"] |= {"labels": {marks.HUB: hub_id}, "annotations": {marks.RELEASED_BY: None}}
    return patch


def _release_mark(obj: Obj, hub_id: str) -> str:
    """It has the UID because controllers pass annotations on, as from a Deployment to its ReplicaSets."""
    return f"{hub_id}/{obj['metadata'].get('uid')}"


def bequest(obj: Obj, heir: str) -> Obj:
    """One write makes the copy another hub's, fields and all. With no digest, that hub applies its own."""
    entries = [
        entry | {"manager": manager_name(heir)}
        if entry.get("manager", "").startswith(_MANAGER_PREFIX)
        else entry
        for entry in obj["metadata"].get("managedFields") or ()
    ]
    return _guarded(obj, labels={marks.HUB: heir}, annotations={marks.DIGEST: None}, managedFields=entries)


def remarking(obj: Obj, manifest: Obj) -> Obj | None:
    """Give the copy the manifest's marks and no others, unless it has them."""
    changes = {}
    for field, read in (("labels", labels_of), ("annotations", annotations_of)):
        have, want = read(obj), read(manifest)
        differing = (key for key in have.keys() | want.keys() if have.get(key) != want.get(key))
        if change := {key: want.get(key) for key in differing if marks.is_mark(key) and key != marks.ADOPTED}:
            changes[field] = change
    return _guarded(obj, **changes) if changes else None


def with_identity(retained: Obj, sent: Obj) -> Obj:
    """A script may take anything from the live object, but not its marks or the server's own metadata."""
    metadata: Obj = {name: sent[name] for name in ("name", "namespace") if name in sent}
    for name, read in (("labels", labels_of), ("annotations", annotations_of)):
        metadata[name] = {key: value for key, value in read(retained).items() if not marks.is_mark(key)}
        metadata[name] |= {key: value for key, value in sent.get(name, {}).items() if marks.is_mark(key)}
    metadata |= {name: value for name, value in sent.items() if name not in metadata}
    return {name: value for name, value in retained.items() if name != "status"} | {"metadata": metadata}


def replacement(manifest: Obj, obj: Obj, manager: str) -> Obj:
    """The manifest as a whole new body for the object, with the metadata that others have put on it."""
    entries = [each for each in obj["metadata"].get("managedFields") or () if each.get("manager") == manager]
    metadata = dict(obj["metadata"])
    for name, read in (("labels", labels_of), ("annotations", annotations_of)):
        ours = {key for each in entries for key in dig(each, "fieldsV1", "f:metadata", f"f:{name}") or ()}
        kept = {
            key: value for key, value in read(obj).items() if f"f:{key}" not in ours or key == marks.ADOPTED
        }
        metadata[name] = kept | read(manifest)
    return manifest | {"metadata": metadata}


def was_replaced(obj: Obj, manager: str) -> bool:
    """Whether the hub wrote the body whole. An apply would then remove nothing."""
    entries = obj["metadata"].get("managedFields") or ()
    updates = (each for each in entries if (each.get("manager"), each["operation"]) == (manager, "Update"))
    return not entries or any(each.get("fieldsV1", {}).keys() - {"f:metadata"} for each in updates)


def _guarded(obj: Obj, **metadata: Any) -> Obj:
    return {"metadata": {"resourceVersion": obj["metadata"]["resourceVersion"], **metadata}}


def _merge(into: Obj, fields: Obj) -> None:
    for step, below in fields.items():
        _merge(into.setdefault(step, {}), below)
