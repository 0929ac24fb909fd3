import pytest

from navarch.objects.identity import clone
from navarch.objects.patches import apply_merge_patch, merge_patch

CASES = {
    "a value is replaced": ({"a": 1, "b": 2}, {"a": 3}, {"a": 3, "b": 2}),
    "null removes a key": ({"a": {"b": 1, "c": 2}}, {"a": {"b": None}}, {"a": {"c": 2}}),
    "a list is replaced whole": ({"a": [1, 2]}, {"a": [{"b": None}]}, {"a": [{"b": None}]}),
    "a map replaces a scalar, without its nulls": ({"a": 1}, {"a": {"b": 1, "c": None}}, {"a": {"b": 1}}),
}


@pytest.mark.parametrize(("target", "patch", "expected"), CASES.values(), ids=CASES)
def test_merge_patches(target, patch, expected):
    before = clone(target)
    assert apply_merge_patch(target, patch) == expected
    assert target == before
    assert apply_merge_patch(target, merge_patch(target, expected)) == expected
