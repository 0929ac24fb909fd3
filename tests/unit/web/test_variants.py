"""Which clusters the panel says differ, and from what."""

import pytest

from navarch.interpreters.masking import Mask
from navarch.preview.render import Copies
from navarch.views.copies import Cell, CellState
from navarch.web.variants import variants_of
from tests.support.manifests import annotated, config_map, resource

PLAIN = config_map("shop")
CHANGED = config_map("shop", data={"greeting": "hi"})
EMPTIED = {name: value for name, value in PLAIN.items() if name != "data"}
MARKED = annotated(PLAIN, {"navarch.io/digest": "1"})
BEHIND = Cell(CellState.HELD, behind=True)


def variants(manifests, *, template=PLAIN, held="", **cells):
    copies = Copies(
        manifests=manifests,
        template=template,
        mask=Mask([template, *manifests.values()]),
        held=dict.fromkeys(held, "a hold"),
        clusters=[],
        warnings=[],
    )
    return variants_of(copies, dict.fromkeys(manifests, Cell(CellState.HEALTHY)) | cells)


CASES = {
    "marks are no difference": ({"a": PLAIN, "b": MARKED}, {}, [("base", "ab")]),
    "the overridden one of two": ({"a": CHANGED, "b": PLAIN}, {}, [("base", "b"), ("differs", "a")]),
    "the overridden ones, though they are more": (
        {"a": CHANGED, "b": CHANGED, "c": PLAIN},
        {},
        [("base", "c"), ("differs", "ab")],
    ),
    "an override that removes": ({"a": EMPTIED, "b": PLAIN}, {}, [("base", "b"), ("differs", "a")]),
    "suspended, and behind": (
        {"a": PLAIN, "b": PLAIN},
        {"held": "b", "b": BEHIND},
        [("base", "a"), ("differs", "b")],
    ),
    "suspended, and still alike": ({"a": PLAIN, "b": PLAIN}, {"held": "b"}, [("base", "ab")]),
    "the policy is gone": ({}, {"held": "abc", **dict.fromkeys("abc", BEHIND)}, [("held", "abc")]),
    "refused": (
        {"a": PLAIN, "b": PLAIN},
        {"a": Cell(CellState.FAILED, behind=True)},
        [("base", "b"), ("differs", "a")],
    ),
    "drifted": (
        {"a": PLAIN, "b": PLAIN},
        {"a": Cell(CellState.HEALTHY, drift=("/data",))},
        [("base", "b"), ("differs", "a")],
    ),
}


@pytest.mark.parametrize(("manifests", "rest", "expected"), CASES.values(), ids=CASES)
def test_which_clusters_differ(manifests, rest, expected):
    assert [(found.role, "".join(found.clusters)) for found in variants(manifests, **rest)] == expected


def test_a_difference_reads_from_the_template_to_the_override():
    _, other = variants({"a": CHANGED, "b": PLAIN})
    assert [line for line in other.lines if line[0] in "+-"] == ["-  greeting: hello", "+  greeting: hi"]


def test_a_value_that_only_other_copies_hold_is_masked_where_it_is_quoted():
    def keys(password, note):
        return annotated(resource("v1", "Secret", "keys", stringData={"password": password}), {"note": note})

    copies = {"a": keys("first", "is tiny"), "b": keys("second", "still tiny"), "c": keys("tiny", "mine")}
    found = variants(copies, template=copies["a"])
    assert len(found) == 3
    assert not [value for value in ("first", "second", "tiny") if value in str(found)]


def test_a_huge_copy_is_cut_short_and_says_so():
    data = {"long": "x" * 2000} | {f"key{number}": "x" for number in range(1100)}
    (base,) = variants({"a": config_map("shop", data=data)})
    assert len(base.lines) == 1001
    assert max(map(len, base.lines)) == 1001
    assert "more lines" in base.lines[-1]
