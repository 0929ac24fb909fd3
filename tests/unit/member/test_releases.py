import pytest

from navarch.api import marks
from navarch.member import ownership
from navarch.objects.patches import apply_merge_patch


def entry(manager, operation, fields):
    return {"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields}


COPY = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {
        "uid": "1",
        "resourceVersion": "7",
        "labels": {marks.HUB: "blue"},
        "annotations": {marks.DIGEST: "abc", marks.ADOPTED: "true"},
        "managedFields": [
            entry("navarch:blue", "Apply", {"f:data": {"f:ours": {}}}),
            entry("navarch:blue", "Update", {"f:metadata": {"f:annotations": {}}}),
            entry("kubectl", "Update", {"f:data": {"f:theirs": {}}}),
        ],
    },
}
UNJOINED = apply_merge_patch(COPY, ownership.release(COPY, unjoined_from="blue"))


def changed(**metadata):
    return apply_merge_patch(UNJOINED, {"metadata": metadata})


CASES = {
    "released by an unjoin": (UNJOINED, "blue", True),
    "another hub's released copy": (UNJOINED, "green", False),
    "released for another reason": (apply_merge_patch(COPY, ownership.release(COPY)), "blue", False),
    "an object that only inherited the annotation": (changed(uid="2"), "blue", False),
    "adopted by another hub since": (changed(labels={marks.HUB: "green"}), "blue", False),
    "adopted and released by another hub since": (
        changed(**ownership.release(UNJOINED)["metadata"]),
        "blue",
        False,
    ),
}


@pytest.mark.parametrize(("obj", "hub_id", "expected"), CASES.values(), ids=CASES)
def test_which_objects_a_hub_takes_back(obj, hub_id, expected):
    assert ownership.was_unjoined(obj, hub_id) == expected


def test_a_copy_that_is_taken_back_has_the_hubs_fields_and_no_others_and_is_still_adopted():
    metadata = apply_merge_patch(UNJOINED, ownership.reclamation(UNJOINED, "blue"))["metadata"]
    assert (metadata["labels"], metadata["annotations"]) == ({marks.HUB: "blue"}, {marks.ADOPTED: "true"})
    assert {
        e["manager"]: e["fieldsV1"].get("f:data") for e in metadata["managedFields"] if e["fieldsV1"]
    } == {
        "navarch:blue": {"f:ours": {}},
        "kubectl": {"f:theirs": {}},
    }
