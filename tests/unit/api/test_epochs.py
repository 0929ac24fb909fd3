import pytest
from hypothesis import given
from hypothesis import strategies as st

from navarch.api.epochs import Epoch, History


def history(terms, start=None, at=0):
    """One epoch for each letter, which is its term. Returns the history, and every epoch."""
    result, issued = start or History(), []
    for second, term in enumerate(terms, at + 1):
        result = result.advanced(term, second)
        issued.append(result.latest)
    return result, issued


CASES = {
    "a member with no record": (None, True),
    "the latest epoch": (Epoch("b", 3, 3), True),
    "a member that lags by a term": (Epoch("a", 1, 1), True),
    "a later epoch of the latest term": (Epoch("b", 4, 4), False),
    "a later epoch of an earlier term, whose number the hub has used again": (Epoch("a", 3, 3), False),
    "a term that the hub never had, however low its number": (Epoch("c", 1, 1), False),
}


@pytest.mark.parametrize(("epoch", "expected"), CASES.values(), ids=CASES)
def test_which_epochs_are_the_hubs_own(epoch, expected):
    assert history("aab")[0].includes(epoch) == expected


def test_the_history_is_bounded_and_a_member_that_was_away_throughout_is_not_newer():
    result, issued = history(map(str, range(500)))
    assert len(result.terms) == 64
    assert all(map(result.includes, issued))


@given(st.text("ab").map(sorted), st.text("bc", min_size=1).map(sorted), st.text("xy").map(sorted))
def test_a_restored_hub_never_catches_up_with_what_it_lost(kept, lost, later):
    snapshot, before = history(kept)
    _, forgotten = history(lost, snapshot, len(kept))
    restored, after = history(later, snapshot, len(kept) + len(lost))
    assert all(map(restored.includes, before + after))
    assert not any(map(restored.includes, forgotten))
