from navarch.member.recreations import Recreations


def fight(seconds):
    """The copy is deleted as soon as it is made. Returns the last state, and when each copy was made."""
    state, now, made = Recreations(), 0.0, []
    while (now := now + state.seconds_to_wait(now)) < seconds:
        state = state.after_one_at(now)
        made.append(now)
    return state, made


def test_a_few_deletions_are_repaired_at_once_and_more_ever_more_slowly():
    assert fight(130)[1] == [0, 0, 0, 0, 0, 1, 3, 7, 15, 31, 61, 91, 121]


def test_a_fight_is_reported_until_a_copy_has_lasted():
    state, made = fight(40)
    assert [state.seconds_to_report(made[-1] + age) for age in (0, 9, 10)] == [10, 1, 0]
    assert Recreations().after_one_at(0).seconds_to_report(0) == 0


def test_a_deletion_long_after_a_fight_is_repaired_at_once_and_begins_a_new_count():
    state, made = fight(40)
    later = made[-1] + 61
    assert state.seconds_to_wait(later) == 0
    assert state.after_one_at(later) == Recreations(1, later)
