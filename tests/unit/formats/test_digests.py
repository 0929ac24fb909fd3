"""Pins digests at their released values. A new digest would rewrite or resend every copy in a fleet."""

import pytest

from navarch.api.delivery import KARMADAS, OTHER_HUB, Action, Handling, Intent, Report
from navarch.api.kinds.clusternet import Globalization, Localization
from navarch.api.model import load
from navarch.dialects.clusternet import patches_of
from navarch.link.codec import decode
from navarch.link.identity import UNREGISTERED
from navarch.link.messages import Forget, InterpreterConfig, fingerprint
from navarch.objects.identity import Key
from navarch.planner.placement.binding_metadata import binding_name
from navarch.planner.status.copy_state import PENDING
from tests.support.dialects import OneTemplateHub, binding_policy, globalization, override, subscription
from tests.support.manifests import deployment, propagation_policy

SHOP = deployment("team", replicas=6)
KEY = Key.of(SHOP)
PATCH = globalization(SHOP, override({"spec": {"paused": True}}), name="pause")
COPIES = {
    "Karmada": ([propagation_policy(SHOP, name="p", weights={"a": 1, "b": 2})], "93f7b443d8656ba0a71f"),
    "KubeStellar": ([binding_policy(SHOP, "a", name="p", createOnly=True)], "88257259d45826b83602"),
    "Clusternet": ([subscription(SHOP, weights={"a": 1}, name="p"), PATCH], "1c0a7ec3ac88d5ca0bc5"),
}
FORGET_FRAME = "01785e9b3869995b7e517a6ac99425890505c5ab5c520b72f22b7353f34a9694a426e62e29cec82f0000371d1091"
FINGERPRINTS = {
    "an intent": (
        Intent(key=KEY, action=Action.APPLY, manifest=b"{}", handling=Handling(adopt=True)),
        "bed2078bd3601ed1",
    ),
    "a report": (
        Report(key=KEY, action=Action.HOLD, digest="d", health="Healthy", status={"a": 1}),
        "3a6f1de20f97638b",
    ),
    "an interpreter's config": (InterpreterConfig(KEY.group_kind, b"{}"), "2968b2216345dbf5"),
}


@pytest.mark.parametrize(("policies", "expected"), COPIES.values(), ids=COPIES)
def test_a_copy_has_its_released_digest(policies, expected):
    assert OneTemplateHub(SHOP).settle(*policies).decision.intents["a"].digest == expected


@pytest.mark.parametrize(("value", "expected"), FINGERPRINTS.values(), ids=FINGERPRINTS)
def test_a_link_fingerprint_has_its_released_value(value, expected):
    assert fingerprint(value).hex() == expected


def test_a_released_frame_is_read():
    assert decode(bytes.fromhex(FORGET_FRAME)) == [Forget(KEY)]


def test_a_long_binding_name_has_its_released_suffix():
    assert binding_name(KEY._replace(name="n" * 253))[-12:] == "n-ebb96c9c49"


def test_a_binding_names_a_patch_by_its_kind_and_released_edition():
    local = PATCH | {"kind": "Localization", "metadata": {"name": "pause", "namespace": "team"}}
    patches = patches_of([load(Globalization, PATCH)], [(load(Localization, local), "a")])
    assert [(patch.source, patch.edition) for patch in patches] == [
        ("Globalization/pause", "96e91884d6899379bba3"),
        ("Localization/team/pause", "c6fcec06a660f9a03202"),
    ]


def test_texts_that_are_stored_or_cross_the_link_stay():
    assert OTHER_HUB == "conflict: the object on the member belongs to hub "
    assert KARMADAS == "conflict: the object is Karmada's"
    assert UNREGISTERED == "this certificate is not registered for the cluster"
    assert PENDING == "the copy is on its way"
