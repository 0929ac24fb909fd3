"""The lines of a manifest, and the diff between two lists of them."""

import difflib
import random
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from navarch.objects.documents import parse_yaml
from navarch.preview.diffs.unified import unified_diff
from navarch.preview.diffs.yaml_lines import yaml_lines

TEXTS = st.text(st.sampled_from("ab1 \n\t\r:#-'\"|.é😀\x85\x1b"), max_size=8) | st.sampled_from(
    ["yes", "null", "1e3", "0x1f", "2026-01-02", "12:30", "<<", "=", ".inf", "--flag", "---"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_lines_read_back_as_the_same_value(value):
    text = "\n".join(yaml_lines({"value": value})) + "\n"
    assert parse_yaml(text) == yaml.safe_load(text) == {"value": value}


def test_a_text_with_tabs_and_trailing_spaces_keeps_its_lines():
    assert yaml_lines({"conf": "a \n\tb\n"}) == ["conf: |", "  a ", "  \tb"]


def patched(old, diff):
    result, done = [], 0
    for line in diff.splitlines():
        if header := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(header[1]) - (not header[2])
            result, done = result + old[done:start], start
            continue
        if line[0] != "+":
            assert old[done] == line[1:]
            done += 1
        if line[0] != "-":
            result.append(line[1:])
    return result + old[done:]


@pytest.mark.parametrize("variety", [2, 50, 10_000])
@pytest.mark.parametrize("size", [0, 5, 400])
def test_a_diff_turns_one_side_into_the_other(size, variety):
    chance = random.Random(size + variety)
    for _ in range(20):
        old = [str(chance.randrange(variety)) for _ in range(size)]
        new = list(old)
        for _ in range(chance.randrange(8)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randrange(9)] = chance.choices([*old, "new"], k=chance.randrange(9))
        assert patched(old, unified_diff(old, new)) == new


def test_hunks_are_those_of_difflib():
    old = [f"line {number}" for number in range(300)]
    new = ["first", *old[:100], *old[101:200], "changed", *old[201:]]
    assert unified_diff(old, new).splitlines() == list(difflib.unified_diff(old, new, lineterm=""))[2:]


class Counted(str):
    """A line that counts how often it is looked at."""

    looks = 0

    def __hash__(self):
        Counted.looks += 1
        return super().__hash__()


@pytest.mark.parametrize("variety", [150, 10**9], ids=["repeated lines", "distinct lines"])
def test_ten_times_the_lines_cost_ten_times_as_much(variety):
    def cost(size):
        old = [Counted(number % variety) for number in range(size)]
        new = [Counted("edited") if at % 2 else line for at, line in enumerate(old)]
        Counted.looks = 0
        assert unified_diff(old, new).count("\n+") == size // 2
        return Counted.looks

    assert cost(5000) <= 12 * cost(500)
