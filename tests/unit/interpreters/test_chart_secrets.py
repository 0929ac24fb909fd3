"""What is left of Helm's errors for a release that has values from Secrets."""

import pytest

from navarch.api.helm import HelmReleaseSpec
from navarch.interpreters.chart_secrets import (
    public_words,
    shared_part,
    with_stand_ins,
    without_words,
    words_in,
)
from tests.support.helm_charts import chart_archive

AT = "execution error at (paint/templates/a.yaml:3:4):"
HIDDEN = "Helm's message is hidden, since it depends on values from a Secret"
ERRORS = {
    "one that no secret bears on": (
        f"{AT} size is required",
        f"{AT} size is required",
        f"{AT} size is required",
    ),
    "an encoded value": (f"{AT} aHVudGVyMg== is bad", f"{AT} c3RhbmQ= is bad", f"{AT} *** is bad"),
    "a value of several words": (f"{AT} OPEN SESAME is bad", f"{AT} STANDIN is bad", f"{AT} *** is bad"),
    "one that only the real value causes": (
        f"{AT} HUNTER2 is short",
        "",
        f"it fails at paint/templates/a.yaml:3:4; {HIDDEN}",
    ),
    "stand-ins that fail elsewhere": (
        f"{AT} HUNTER2 is short",
        "execution error at (paint/templates/b.yaml:1:1): it is short",
        f"it fails at paint/templates/a.yaml:3:4; {HIDDEN}",
    ),
    "one with no place": ("at '/pin': 'HUNTER2' does not match", "", HIDDEN),
}


@pytest.mark.parametrize(("error", "with_others", "shown"), ERRORS.values(), ids=ERRORS)
def test_an_error_of_a_template(error, with_others, shown):
    assert shared_part(error, with_others) == shown


@pytest.mark.parametrize(("value", "quoted"), [("P@SS-spec", "P@SS-spec"), ("spec\nKEY", r"spec\nKEY")])
def test_a_members_refusal_quotes_nothing_that_came_of_a_secret(value, quoted):
    hidden = words_in({"spec": {"type": value}}) - words_in({"spec": {"type": "STANDIN"}})
    assert without_words(f'spec.type: Invalid value: "{quoted}"', hidden) == 'spec.type: Invalid value: "***"'


def test_stand_ins_do_not_depend_on_the_secret_values():
    one, other = ({"a": {"b": text, "c": "plain"}, "d": [len(text), True]} for text in ("x", "longer"))
    assert with_stand_ins(one, ["/a/b", "/d"]) == with_stand_ins(other, ["/a/b", "/d"])
    assert with_stand_ins(one, ["/a/b"])["a"]["c"] == "plain"


UNSERVED = 'no matches for kind "Palette" in version "example.com/v1"'
PUBLIC = {
    "the chart's own words": (UNSERVED, UNSERVED),
    "a plain value": ("namespace teal not found", "namespace teal not found"),
    "what comes of a secret": ("at '/pin': 'RED' does not match", "at '/pin': *** does not match"),
    "a secret that the chart has too": ("'red' does not match", "*** does not match"),
    "one that was looked up": ("'brush' does not match", "*** does not match"),
}


@pytest.mark.parametrize(("error", "shown"), PUBLIC.values(), ids=PUBLIC)
def test_an_error_keeps_its_public_words_when_the_stand_ins_fail_the_schema(error, shown):
    spec = HelmReleaseSpec(
        chart="paint",
        version="1.0.0",
        digest="",
        timeout_seconds=60,
        target_namespace="shop",
        values={"colour": "teal", "pin": "red"},
        secret_values=("/pin",),
    )
    public = public_words(chart_archive(group="example.com"), spec, "paint", ["brush"])
    assert shared_part(error, "minLength: got 16, want 32", public) == shown
