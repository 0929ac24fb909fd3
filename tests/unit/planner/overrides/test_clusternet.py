"""Globalizations and Localizations."""

import pytest

from navarch.api.kinds.clusternet import Globalization, Localization
from navarch.api.model import dump, load
from navarch.dialects.clusternet import patches_of
from navarch.errors import NavarchError
from navarch.planner.overrides.clusternet import apply_patches
from tests.support.dialects import OneTemplateHub, binding_policy, globalization, override, subscription
from tests.support.manifests import config_map, deployment, secret

SETTINGS = config_map("team", data={"plain": "hush", "json": '{"a":1}', "yaml": "a: 1\n"})
EVERYWHERE = binding_policy(SETTINGS, "a", name="all", resources=["*"], objectNames=["*"])


def operations(*entries, type_="JSONPatch", **fields):
    return override(list(entries), type_, **fields)


def patched(*overrides):
    patches = patches_of([load(Globalization, globalization(SETTINGS, *overrides, name="g"))], ())
    return apply_patches(SETTINGS, patches).manifest["data"]


ADD = {"op": "add", "path": "/data/new", "value": "x"}
CHANGES = {
    "merge": (override("data: {plain: null, new: x}"), {"plain": None, "new": "x"}),
    "move": (
        operations({"op": "move", "from": "/data/plain", "path": "/data/new"}),
        {"plain": None, "new": "hush"},
    ),
    "a missing path skips the whole override": (operations(ADD, {"op": "remove", "path": "/data/no"}), {}),
    "blank": (override(" \n"), {}),
    "inside JSON": (
        operations(ADD | {"path": "/b"}, type_="FieldJSONPatch", fieldPath="data/json", fieldFormat="JSON"),
        {"json": '{"a":1,"b":"x"}'},
    ),
    "inside YAML": (
        override("a: 2", "FieldMergePatch", fieldPath="/data/yaml", fieldFormat="YAML"),
        {"yaml": "a: 2\n"},
    ),
}


@pytest.mark.parametrize(("one", "change"), CHANGES.values(), ids=CHANGES)
def test_changes(one, change):
    assert patched(one) == {key: value for key, value in (SETTINGS["data"] | change).items() if value}


DOUBLING = [{"op": "copy", "from": "/data", "path": f"/data/{n}"} for n in range(40)]
FAULTS = {
    "a failed test": (
        operations({"op": "test", "path": "/data/plain", "value": "x"}),
        "test of /data/plain failed",
    ),
    "an unknown operation": (operations({"op": "swap", "path": "/data"}), "operation 0 is not valid"),
    "no value": (operations({"op": "add", "path": "/data/x"}), "operation 0 is not valid"),
    "no operation": (operations(7), "operation 0 is not valid"),
    "no list": (override("{}", "JSONPatch"), "must be a list"),
    "a copy bomb": (operations(*DOUBLING), "more than 3 MiB"),
    "a new name": (override("metadata: {name: other}"), "identity"),
    "no object": (override("7"), "identity"),
    "no such field": (
        override("{}", "FieldMergePatch", fieldPath="/data/no", fieldFormat="YAML"),
        "does not exist",
    ),
}


@pytest.mark.parametrize(("one", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_its_override_and_quotes_no_value(one, words):
    with pytest.raises(NavarchError, match=rf"Globalization/g, overrides\[0\]: .*{words}") as caught:
        patched(one)
    assert "hush" not in str(caught.value)


def test_order_is_by_kind_then_priority_then_age():
    def made(model, name, priority, minute):
        manifest = globalization(SETTINGS, name=name, priority=priority)
        manifest["metadata"]["creationTimestamp"] = f"2030-01-01T00:0{minute}:0{9 - minute}Z"
        return load(model, manifest)

    wide = [made(Globalization, *each) for each in (("high", 900, 0), ("new", 500, 2), ("old", 500, 1))]
    patches = patches_of(wide, [(made(Localization, "local", 0, 0), "a")])
    assert [each.source.partition("/")[2] for each in patches] == ["old", "new", "high", "local"]


def test_a_divided_count_beats_a_patch():
    shop = deployment("team", replicas=4)
    policy = subscription(shop, weights={"a": 1}, schedulingStrategy="Dividing")
    assert OneTemplateHub(shop).settle(
        policy, globalization(shop, override("spec: {replicas: 9}"))
    ).replicas == {"a": 4}


def later(template, value, generation=1):
    manifest = globalization(
        template, override({"data": {"plain": value}}), name="g", overridePolicy="ApplyLater"
    )
    manifest["metadata"]["generation"] = generation
    return manifest


def test_apply_later_waits_for_the_next_render_to_come_to_change_and_to_go():
    hub, shown = OneTemplateHub(SETTINGS).settle(EVERYWHERE), "hush"
    for patches, due in (
        ([later(SETTINGS, "one")], "one"),
        ([later(SETTINGS, "two", 2)], "two"),
        ([], "hush"),
    ):
        assert hub.settle(EVERYWHERE, *patches).copies["a"]["data"]["plain"] == shown
        hub.template = hub.template | {"data": SETTINGS["data"] | {"edit": due}}
        assert hub.settle(EVERYWHERE, *patches).copies["a"]["data"]["plain"] == (shown := due)
    assert hub.binding.spec.deferred_patches is None


def test_a_feeds_first_patch_applies_if_an_edit_is_seen_along_with_it():
    policy = subscription(SETTINGS, weights={"a": 1})
    hub = OneTemplateHub(SETTINGS).settle(policy)
    hub.template = hub.template | {"data": {"edit": "made"}}
    assert hub.settle(policy, later(SETTINGS, "one")).copies["a"]["data"] == {"edit": "made", "plain": "one"}


def test_a_secrets_patches_stay_out_of_its_binding():
    hub = OneTemplateHub(credentials := secret("team"))
    for generation, value in enumerate(("b3Blbg==", "c2VzYW1l")):
        assert (
            hub.settle(EVERYWHERE, later(credentials, value, generation)).copies["a"]["data"]["plain"]
            == value
        )
        assert value not in str(dump(hub.binding))


@pytest.mark.parametrize(("mended", "shown"), [([later(SETTINGS, "two", 2)], "two"), ([], "hush")])
def test_correcting_or_deleting_a_broken_apply_later_patch_takes_effect_at_once(mended, shown):
    broken = later(SETTINGS, "one")
    broken["spec"]["overrides"] = [override("{}", "JSONPatch")]
    hub = OneTemplateHub(SETTINGS).settle(EVERYWHERE, broken)
    assert hub.copies == {}
    assert hub.settle(EVERYWHERE, *mended).copies["a"]["data"]["plain"] == shown
