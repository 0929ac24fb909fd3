"""A deleted HelmChart leaves its data, since the deletion may be half of a rename."""

import pytest

from navarch.api import marks
from navarch.objects.identity import Key
from tests.support.dialects import binding_policy
from tests.support.manifests import annotated
from tests.support.staged_fleet import chart, definition_of, rollout_policy, wave

PAINT = chart(1)
WAVES = rollout_policy(None, waves=[wave("a"), wave("b", "c")], together=True)


def removals(staged, monkeypatch):
    """Collects whether each removal that a member is sent keeps data."""
    seen = set()
    for member in staged.members.values():
        member.claims[Key.of(PAINT)] = ("data",)

        def want(intent, *, urgent=False, passed=member.want):
            if intent.key == Key.of(PAINT) and intent.action == "remove":
                seen.add(intent.handling.keep_data and not intent.handling.delete_claims)
            passed(intent)

        monkeypatch.setattr(member, "want", want)
    return seen


CASES = {
    "by default": (PAINT, (), "abc", True),
    "in waves": (PAINT, (WAVES,), "abc", True),
    "where it is only retained": (PAINT, (), "a", True),
    "unless it opts out": (annotated(PAINT, {marks.RETAIN_DATA: "false"}), (), "abc", False),
}


@pytest.mark.parametrize(("paint", "others", "clusters", "keeps"), CASES.values(), ids=CASES)
def test_a_deletion_keeps_data_and_ends(staged, monkeypatch, paint, others, clusters, keeps):
    policy = binding_policy(paint, *"abc")
    staged.apply(definition_of("HelmChart"), *others, paint, policy).wait(60)
    assert staged.versions(paint) == "111"
    seen = removals(staged, monkeypatch)
    staged.apply(binding_policy(paint, *clusters) | {"metadata": policy["metadata"]}).wait(60)
    assert len(staged.binding(paint).spec.retained) == 3 - len(clusters)
    staged.delete(paint).wait(60).restart().wait(60)
    assert (seen, staged.versions(paint), staged.binding(paint)) == ({keeps}, "---", None)
