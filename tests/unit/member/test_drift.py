import pytest

from navarch.member.drift import find_drift

MANIFEST = {
    "metadata": {"labels": {"app": "shop"}},
    "spec": {"paused": False, "args": ["a"], "containers": [{"name": "main", "image": "shop:1"}]},
}
MAIN, SIDECAR = {"name": "main", "image": "shop:1"}, {"name": "sidecar"}
OWNS_SIDECAR = {"f:containers": {'k:{"name":"sidecar"}': {".": {}, "f:name": {}}}}

CASES = {
    "no change": ({}, {}, ()),
    "a removed false": ({"paused": None}, {}, ("/spec/paused",)),
    "a default is nobody's addition": ({"containers": [MAIN | {"imagePullPolicy": "Always"}]}, {}, ()),
    "an injected container is nobody's addition": ({"containers": [SIDECAR, MAIN]}, {}, ()),
    "a changed value": ({"containers": [MAIN | {"image": "x"}]}, {}, ("/spec/containers/0/image",)),
    "a removed item": ({"containers": []}, {}, ("/spec/containers/0",)),
    "a grown atomic list": ({"args": ["a", "b"]}, {"f:args": {}}, ("/spec/args",)),
    "an equal value that is co-owned": ({}, {"f:args": {}}, ()),
    "an added field": (
        {"extra": {"a/b": 1}},
        {"f:extra": {".": {}, "f:a/b": {}}},
        ("/spec/extra/a~1b added",),
    ),
    "an added item": ({"containers": [SIDECAR, MAIN]}, OWNS_SIDECAR, ("/spec/containers/0 (sidecar) added",)),
    "an added member of a set": ({"tags": ["x"]}, {"f:tags": {'v:"x"': {}}}, ("/spec/tags/0 added",)),
    "a field that members own": ({"nodeName": "n"}, {"f:nodeName": {}}, ()),
    "a pod's annotation": (
        {"template": {"metadata": {"annotations": {"restartedAt": "now"}}}},
        {"f:template": {"f:metadata": {"f:annotations": {".": {}, "f:restartedAt": {}}}}},
        (),
    ),
}


def copy_with(spec, owned):
    fields = [{"manager": "someone", "fieldsV1": {"f:spec": owned}}] if owned else []
    metadata = MANIFEST["metadata"] | {"managedFields": fields}
    return {"metadata": metadata, "spec": MANIFEST["spec"] | spec}


@pytest.mark.parametrize(("spec", "owned", "expected"), CASES.values(), ids=CASES)
def test_drift(spec, owned, expected):
    assert find_drift(MANIFEST, copy_with(spec, owned), "hub", [("spec", "nodeName")]).fields() == expected


@pytest.mark.parametrize(("containers", "displaces"), [([SIDECAR], True), ([MAIN, SIDECAR], False)])
def test_an_addition_displaces_only_if_something_of_ours_is_missing(containers, displaces):
    (addition,) = find_drift(MANIFEST, copy_with({"containers": containers}, OWNS_SIDECAR), "hub").added
    assert addition.displaces is displaces


def test_a_change_of_order_is_drift():
    manifest, copy = ({"metadata": {}, "init": order} for order in ([MAIN, SIDECAR], [SIDECAR, MAIN]))
    assert find_drift(manifest, copy, "hub").fields() == ("/init",)
