"""No value of any copy of a Secret is shown, wherever it is quoted."""

import base64
import json
from urllib.parse import quote

import msgspec
import pytest

from navarch.interpreters.masking import Mask
from navarch.objects.identity import Key
from navarch.preview.diffs.objects import diff
from tests.support.manifests import (
    annotated,
    config_map,
    labelled,
    override_policy,
    propagation_policy,
    secret,
)
from tests.support.planning import clusters, edits, plan_offline

FLEET = clusters("east", "west")


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def holding(value, note="nothing"):
    return annotated(secret("store", data={"password": value}), {"note": note})


def replacing(value, *on):
    change = {"path": "/data/password", "operator": "replace", "value": encoded(value)}
    return override_policy(holding(""), name="own", clusters=list(on), plaintext=[change])


QUOTES = {
    "plain": ("hunter2!", "it is hunter2!"),
    "in base64": ("hunter2!", encoded("hunter2!")),
    "in base64 with no padding": ("hunter2!", encoded("hunter2!").rstrip("=")),
    "short": ("x7q", "pin=x7q"),
    "short, inside a word": ("x7q", "ax7qb"),
    "short, in base64": ("x7", encoded("x7")),
    "without the newline that echo adds": ("hunter2!\n", "it is hunter2!"),
    "escaped for JSON": ('hun"ter\\2', json.dumps(['hun"ter\\2'])),
    "in a query string": ("pa ss/word1", "db?p=pa+ss%2Fword1"),
    "several lines, indented": ("line-one\nline-two", "p: |\n  line-one\n  line-two\n"),
    "escaped for a URL": ("p@ss/word", f"postgres://app:{quote('p@ss/word', safe='')}@db"),
}


@pytest.mark.parametrize("others", [0, 100], ids=["alone", "among many"])
@pytest.mark.parametrize(("value", "note"), QUOTES.values(), ids=QUOTES)
def test_an_annotation_that_quotes_another_copy_is_hidden(value, note, others):
    theirs = secret("store", data={"password": value} | {f"k{n}": f"other-{n}" for n in range(others)})
    ours = annotated(holding("different", note), {"owner": "payments"})
    shown = Mask([theirs, ours]).manifest(ours)
    assert shown["metadata"]["annotations"] == {"note": "***", "owner": "payments"}
    assert shown["stringData"] == {"password": "***"}


def test_a_label_that_quotes_a_value_is_hidden():
    quoting = labelled(holding("hunter2"), {"hint": "hunter2", "app": "shop"})
    assert Mask([quoting]).manifest(quoting)["metadata"]["labels"] == {"hint": "***", "app": "shop"}


PLANS = {
    "an override replaces it on one cluster": ([], [holding("hunter2", "hunter2"), replacing("x", "west")]),
    "overrides replace it everywhere": ([], [holding("hunter2", "hunter2"), replacing("x", "east", "west")]),
    "only an override has it": ([], [holding("x", "hunter2"), replacing("hunter2", "west")]),
    "it is the old value": ([holding("hunter2")], [holding("rotated", "it was hunter2")]),
    "it is the new value": ([holding("rotated", "next: hunter2")], [holding("hunter2")]),
    "another object quotes it": ([], [holding("hunter2"), config_map("store", data={"a": "app:hunter2@db"})]),
}


@pytest.mark.parametrize(("base", "files"), PLANS.values(), ids=PLANS)
def test_a_plan_shows_no_value(base, files):
    policy = propagation_policy(holding(""), config_map("store"), name="all")
    printed = msgspec.json.encode(plan_offline(*files, base=[*FLEET, policy, *base])).decode()
    assert "password: " in printed
    assert "hunter2" not in printed
    assert encoded("hunter2") not in printed


def test_a_diff_tells_that_a_quoted_value_changed_and_keeps_the_rest():
    words = ("swordfish", "hunter2!")
    old, new = (config_map("store", data={"conf": f"user=app\nkey=unchanging\npass={w}\n"}) for w in words)
    mask = Mask(map(holding, (*words, "unchanging")))
    assert edits(diff(old, new, mask)) == ["-pass=*** (before)", "+pass=*** (after)"]


def test_a_key_is_hidden_line_by_line_in_another_object():
    lines = ["-----BEGIN PRIVATE KEY-----", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "-----END PRIVATE KEY-----"]
    settings = config_map("store", data={"conf": "key: |\n  " + "\n  ".join(lines)})
    shown = Mask([holding("\n".join(lines))]).manifest(settings)["data"]["conf"]
    assert shown.split("\n  ")[1:] == [lines[0], "***", lines[2]]


def test_a_value_that_is_shown_as_a_name_is_not_given_away_by_hiding_it():
    settings = config_map("store", "postgres", data={"host": "postgres", "port": "5432"})
    assert Mask([holding("postgres"), holding("5432"), settings]).manifest(settings) == settings


@pytest.mark.parametrize(
    ("value", "message", "shown"),
    [
        ("hunter2!", 'denied: "hunter2!" is weak', 'denied: "***" is weak'),
        ("hunter2!", f"bad value {encoded('hunter2!')}", "bad value ***"),
        ("den", "denied: den is weak", "denied: *** is weak"),
    ],
)
def test_a_message_is_masked(value, message, shown):
    assert Mask([holding(value)]).message(message, Key.of(holding(value))) == shown
