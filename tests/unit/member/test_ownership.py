import pytest

from navarch.api import marks
from navarch.member import ownership
from navarch.objects.patches import apply_merge_patch

BLUE = "navarch:blue"
DATA = {"f:data": {"f:a": {}}}


def entry(manager, fields=DATA, operation="Apply", **more):
    return {"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields, **more}


def live(*entries, **metadata):
    metadata = {"name": "c", "uid": "1", "resourceVersion": "7", "managedFields": list(entries), **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1", "b": "2"}}


def fields_by_manager(patch):
    return {entry["manager"]: entry["fieldsV1"] for entry in patch["metadata"]["managedFields"]}


LABEL = {marks.HUB: "blue"}
COPY = live(entry(BLUE), labels=LABEL | {"app": "web"}, annotations={marks.DIGEST: "abc"})

OWNERS = {
    "the label names the hub": (live(labels=LABEL), "blue"),
    "the field manager does once the label is stripped": (live(entry("kubectl"), entry(BLUE)), "blue"),
    "the label comes first": (live(entry("navarch:green"), labels=LABEL), "blue"),
    "a local object has none": (live(entry("kubectl")), None),
    "nor has a released copy": (apply_merge_patch(COPY, ownership.release(COPY)), None),
}


@pytest.mark.parametrize(("obj", "owner"), OWNERS.values(), ids=OWNERS)
def test_owner(obj, owner):
    assert ownership.owner_of(obj) == owner


TEMPLATE = {marks.TEMPLATE_UID: "t"}
COPIES = {
    "a hub wrote it": (COPY, True),
    "its managedFields were lost": (live(labels=LABEL, annotations=TEMPLATE), True),
    "a controller passed on the label": (live(entry("controller"), labels=LABEL), False),
    "and the annotations": (live(labels=LABEL, annotations=TEMPLATE, ownerReferences=[{"uid": "0"}]), False),
}


@pytest.mark.parametrize(("obj", "expected"), COPIES.values(), ids=COPIES)
def test_which_labelled_objects_are_copies(obj, expected):
    assert ownership.is_copy(obj) is expected


PATCHES = {
    "adoption": lambda: ownership.adoption(COPY, "green"),
    "takeover": lambda: ownership.takeover(COPY, "green", [("f:data",)]),
    "release": lambda: ownership.release(COPY),
    "reclamation": lambda: ownership.reclamation(COPY, "blue"),
    "handover": lambda: ownership.handover(COPY, "green"),
    "mark update": lambda: ownership.mark_update(COPY, live()),
}


@pytest.mark.parametrize("build", PATCHES.values(), ids=PATCHES)
def test_a_patch_has_a_precondition_and_changes_only_metadata(build):
    before, patch = repr(COPY), build()
    assert (list(patch), patch["metadata"]["resourceVersion"]) == (["metadata"], "7")
    assert repr(COPY) == before


def test_adoption_takes_the_body_but_neither_metadata_nor_status():
    labels, status = {"f:metadata": {"f:labels": {"f:app": {}}}}, {"f:status": {"f:ready": {}}}
    obj = live(entry("kubectl", DATA | labels), entry("operator", status, subresource="status"))
    patch = ownership.adoption(obj | {"status": {"ready": True}}, "blue")
    assert fields_by_manager(patch) == {"kubectl": labels, "operator": status, BLUE: DATA}
    metadata = apply_merge_patch(obj, patch)["metadata"]
    assert (metadata["labels"], metadata["annotations"]) == (LABEL, {marks.ADOPTED: "true"})


def test_adoption_from_karmada_leaves_what_the_member_added():
    work, added = {"f:metadata": {"f:labels": {f"f:{marks.WORK_ID}": {}}}}, {"f:data": {"f:b": {}}}
    labels = {marks.WORK_ID: "w", marks.MANAGED: "true"}
    obj = live(entry("karmada", DATA | work, "Update"), entry("operator", added), labels=labels)
    patch = ownership.adoption(obj, "blue")
    assert fields_by_manager(patch) == {"karmada": work, "operator": added, BLUE: DATA}
    assert marks.WORK_ID not in apply_merge_patch(obj, patch)["metadata"]["labels"]


def test_a_takeover_moves_only_the_named_fields():
    obj = live(entry(BLUE), entry("kubectl", {"f:data": {"f:b": {}, "f:c": {}}}))
    assert fields_by_manager(ownership.takeover(obj, "blue", [("f:data", "f:b")])) == {
        BLUE: {"f:data": {"f:a": {}, "f:b": {}}},
        "kubectl": {"f:data": {"f:c": {}}},
    }


def test_a_release_strips_the_marks_and_keeps_the_fields_owned():
    released = apply_merge_patch(COPY, ownership.release(COPY))
    assert (released["metadata"]["labels"], released["metadata"]["annotations"]) == ({"app": "web"}, {})
    assert fields_by_manager(released) == {ownership.RELEASED_MANAGER: DATA}


def test_a_handover_gives_the_fields_to_the_other_hub_and_drops_the_digest():
    handed = apply_merge_patch(COPY, ownership.handover(COPY, "green"))
    assert (ownership.owner_of(handed), handed["metadata"]["annotations"]) == ("green", {})
    assert fields_by_manager(handed) == {"navarch:green": DATA}


MARKS = {
    "the same marks need no patch": ({marks.DIGEST: "abc"}, None),
    "other annotations are not compared": ({marks.DIGEST: "abc", "note": "x"}, None),
    "an adoption is remembered": ({marks.DIGEST: "abc", marks.ADOPTED: "true"}, None),
    "a changed mark is set": ({marks.DIGEST: "old"}, {marks.DIGEST: "abc"}),
    "a spare mark is removed": ({marks.DIGEST: "abc"} | TEMPLATE, {marks.TEMPLATE_UID: None}),
}


@pytest.mark.parametrize(("annotations", "expected"), MARKS.values(), ids=MARKS)
def test_mark_updates(annotations, expected):
    patch = ownership.mark_update(live(labels=LABEL, annotations=annotations), COPY)
    assert (patch and patch["metadata"]["annotations"]) == expected


def test_a_script_cannot_change_identity_marks_or_status():
    retained = live(name="other", labels={marks.HUB: "green", "kept": "yes"}) | {"status": {}}
    result = ownership.with_identity(retained, {"name": "c", "labels": LABEL})
    assert result["metadata"] == {"name": "c", "labels": LABEL | {"kept": "yes"}, "annotations": {}}
    assert "status" not in result


def test_a_replacement_drops_our_old_labels_and_keeps_those_of_others():
    ours = entry(BLUE, {"f:metadata": {"f:labels": {"f:old": {}}}})
    obj = live(ours, labels={"old": "1", "theirs": "2"}, finalizers=["keep"])
    metadata = ownership.replacement({"metadata": {"labels": LABEL}}, obj, BLUE)["metadata"]
    assert metadata["labels"] == LABEL | {"theirs": "2"}
    assert (metadata["resourceVersion"], metadata["finalizers"]) == ("7", ["keep"])


REPLACED = {
    "applied": ([entry(BLUE)], False),
    "only its metadata was patched": ([entry(BLUE), entry(BLUE, {"f:metadata": {}}, "Update")], False),
    "another manager updated it": ([entry(BLUE), entry("kubectl", DATA, "Update")], False),
    "written whole": ([entry(BLUE, DATA, "Update")], True),
    "too large to have managedFields": ([], True),
}


@pytest.mark.parametrize(("entries", "expected"), REPLACED.values(), ids=REPLACED)
def test_which_copies_were_written_whole(entries, expected):
    assert ownership.was_replaced(live(*entries), BLUE) is expected
