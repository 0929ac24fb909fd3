from dataclasses import replace

import pytest

from tests.chaos.charts import Chart, ChartJudge
from tests.chaos.model import CLAIM, PULL, PUSH, Place

HERE = Chart((PUSH,))
MOVED, DELETED = replace(HERE, targets=(PULL,)), replace(HERE, exists=False)
BOUND = {"metadata": {}, "status": {"phase": "Bound"}}


def settings(edition):
    return {"metadata": {}, "data": {"colour": str(edition)}}


CHANGES = {
    "an upgrade": ("ConfigMap", settings(1), settings(2), HERE, ""),
    "a way back": ("ConfigMap", settings(2), settings(1), HERE, "went back"),
    "an uninstall": ("ConfigMap", settings(1), None, HERE, "was uninstalled"),
    "one after a move": ("ConfigMap", settings(1), None, MOVED, ""),
    "a claim after a move": (CLAIM, BOUND, None, MOVED, "bound claim was deleted"),
    "a claim after a deletion": (CLAIM, BOUND, None, DELETED, "bound claim was deleted"),
}


@pytest.mark.parametrize(("kind", "old", "new", "chart", "violation"), CHANGES.values(), ids=CHANGES)
def test_what_the_judge_says_of(kind, old, new, chart, violation):
    judge, place = ChartJudge(), Place(PUSH, kind, "paint")
    judge.declare({"paint": HERE})
    judge.see(place, old, is_hub_held=False)
    judge.declare({"paint": chart})
    assert [violation in found for found in judge.see(place, new, is_hub_held=False)] == [True] * bool(
        violation
    )


@pytest.mark.parametrize(("tainted", "violations"), [({PUSH}, 0), ({PULL}, 1)])
def test_only_its_own_members_taint_accounts_for_an_uninstall(tainted, violations):
    judge, place = ChartJudge(), Place(PUSH, "ConfigMap", "paint")
    judge.declare({"paint": HERE})
    judge.see(place, settings(1), is_hub_held=False)
    assert len(judge.see(place, None, is_hub_held=False, tainted=tainted)) == violations
