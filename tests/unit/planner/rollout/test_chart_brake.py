"""The deletion brake's rulings on a HelmChart's edits and on its deletion, with a limit of 100."""

import pytest

from navarch.api import marks
from navarch.api.conditions import REMOVAL_HELD, find_condition
from navarch.api.delivery import Drop
from navarch.objects.identity import Key
from navarch.planner.status.envelope import ready_condition
from tests.support.dialects import binding_policy
from tests.support.staged_fleet import chart, definition_of, rollout_policy, wave

PAINT = chart(1)


def installed(staged, *others, **drops):
    """Each cluster that is named loses so many objects and workloads in version 2."""
    for name, size in drops.items():
        staged.members[name].drops["2"] = size
    return staged.apply(definition_of("HelmChart"), *others, PAINT, binding_policy(PAINT, *"abc"))


def everywhere(objects, workloads=0):
    return dict.fromkeys("abc", (objects, workloads))


EDITS = {
    "one that drops nothing": ({}, "222"),
    "99 objects in all": (everywhere(33), "222"),
    "102": (everywhere(34), "111"),
    "nine workloads on each cluster": (everywhere(9, 9), "222"),
    "ten": (everywhere(10, 10), "111"),
    "101 on one cluster": ({"b": (101, 0)}, "212"),
}


@pytest.mark.parametrize(("drops", "versions"), EDITS.values(), ids=EDITS)
def test_an_edit(staged, drops, versions):
    binding = installed(staged, **drops).apply(chart(2)).wait(120).restart().binding(PAINT)
    held = [name for name, version in zip("abc", versions, strict=True) if version == "1"]
    assert (staged.versions(PAINT), [drop.name for drop in binding.spec.drops]) == (versions, held)
    assert bool(find_condition(binding.status.conditions, REMOVAL_HELD)) == bool(held)
    ready = ready_condition(staged.hub.state.expected_states[Key.of(PAINT)], binding.status)
    assert ready.reason == ("RemovalHeld" if held else "Available")


def test_the_first_answer_stands_for_the_clusters_that_have_yet_to_give_one(staged):
    installed(staged, **everywhere(34)).silent = {"b", "c"}
    assert staged.apply(chart(2)).versions(PAINT) == "111"


def test_two_edits_within_a_minute_count_together(staged):
    for member in installed(staged, **everywhere(20)).members.values():
        member.drops["3"] = 20, 0
    assert staged.apply(chart(2)).apply(chart(3)).versions(PAINT) == "222"


def test_a_person_releases_one_cluster_and_a_correction_the_rest(staged):
    installed(staged, **everywhere(50)).apply(chart(2))
    assert staged.annotate_binding(PAINT, marks.BRAKE, {"b": "remove"}).versions(PAINT) == "121"
    assert (staged.apply(chart(3)).versions(PAINT), staged.binding(PAINT).spec.drops) == ("333", ())


def test_an_order_to_keep_reaches_the_member(staged):
    installed(staged, **everywhere(50)).apply(chart(2)).silent = {"a"}
    staged.annotate_binding(PAINT, marks.BRAKE, {"a": "keep"})
    intent = staged.hub.state.dispatch.intents(Key.of(PAINT))["a"]
    assert intent.may_drop == Drop(digest=intent.digest, objects=50, keep=True)


def test_only_the_wave_that_is_reached_counts_and_a_hold_does_not_halt_it(staged):
    policy = rollout_policy(None, PAINT, waves=[wave("a"), wave("b", "c", requireApproval=True)])
    assert installed(staged, policy, **everywhere(60)).apply(chart(2)).versions(PAINT) == "211"
    assert staged.approve(PAINT, policy).wait(700).versions(PAINT) == "211"
    assert staged.phase(PAINT) == "Progressing"


@pytest.mark.parametrize(("objects", "versions"), [(33, "---"), (34, "111")])
def test_a_deletion_counts_all_that_the_releases_contain(staged, objects, versions):
    staged.statuses["paint"] = {"objects": objects}
    assert installed(staged).delete(PAINT).wait(60).restart().versions(PAINT) == versions
    staged.writes()
    assert staged.apply(PAINT).wait(60).versions(PAINT) == "111"
    assert "paint=-" not in staged.writes(*"abc")
