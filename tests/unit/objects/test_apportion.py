from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navarch.objects.apportion import apportion, apportion_above, ties_descend

WEIGHTS = st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 12), min_size=1)
CASES = {
    "a tie goes to whoever has fewer": (2, {"a": 3, "b": 1}, [1, 1]),
    "seven by 2:1:1": (7, {"a": 2, "b": 1, "c": 1}, [3, 2, 2]),
    "a full tie goes by name": (3, {"a": 1, "b": 1}, [2, 1]),
    "no weight, no share": (5, {"a": 0, "b": 1}, [0, 5]),
    "all zero counts as equal": (4, {"a": 0, "b": 0}, [2, 2]),
    "nobody to give to": (4, {}, []),
    "a huge total takes no longer": (3 * 10**18 + 1, {"a": 2, "b": 1}, [2 * 10**18 + 1, 10**18]),
}


@pytest.mark.parametrize(("total", "weights", "expected"), CASES.values(), ids=CASES)
def test_apportion(total, weights, expected):
    assert list(apportion(total, weights).values()) == expected


def one_at_a_time(extra, weights, start, descending):
    shares = {name: start.get(name, 0) for name in sorted(weights, reverse=descending)}
    for _ in range(extra):
        shares[max(shares, key=lambda n: (Fraction(weights[n], 2 * shares[n] + 1), -shares[n]))] += 1
    return shares


@given(st.integers(0, 60), WEIGHTS, st.booleans())
def test_it_agrees_with_handing_out_one_at_a_time(total, weights, descending):
    assert apportion(total, weights, descending=descending) == one_at_a_time(total, weights, {}, descending)


@given(st.integers(0, 40), WEIGHTS, WEIGHTS, st.booleans())
def test_it_carries_on_from_floors(extra, weights, start, descending):
    floors = {name: start.get(name, 0) for name in weights}
    shares = apportion_above(sum(floors.values()) + extra, weights, floors, descending=descending)
    assert shares == one_at_a_time(extra, weights, floors, descending)


@given(st.uuids().map(str))
def test_ties_follow_the_fnv_hash_of_the_uid(uid):
    digest = 0x811C9DC5
    for byte in uid.encode():
        digest = (digest ^ byte) * 0x01000193 % 2**32
    assert ties_descend(uid) == (digest % 2 == 1)
