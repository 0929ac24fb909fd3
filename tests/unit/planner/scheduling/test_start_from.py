import pytest

from navarch.api.kinds.placement import Placement
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.objects.identity import GroupKind
from navarch.planner.placement.policy import starting_from
from navarch.planner.scheduling import Demand, schedule
from tests.support.placing import (
    AGGREGATED,
    DYNAMIC,
    NOW,
    ONE_CPU,
    fleet,
    on,
    shares_of,
    spread,
    terms,
    weighted,
)

CANDIDATES = fleet(a=100, b=50, c=10)

CASES = {
    "dynamic shares stay": (DYNAMIC, "b=1,c=5", {"b": 1, "c": 5}),
    "aggregated shares stay": (AGGREGATED, "b=3, c=3", {"b": 3, "c": 3}),
    "a spread stays where it is": (spread(cluster=(1, 1)), "c", {"c": 6}),
    "the later group stays": (terms(first="a", second="bc"), "b,c", {"b": 6, "c": 6}),
    "the group with most of the copies wins": (terms(first="a", second="bc"), "a,b,c", {"b": 6, "c": 6}),
    "a cluster that is not selected is left out": (on("a", "b") | AGGREGATED, "b=6,c=6", {"b": 6}),
    "unknown clusters say nothing": (AGGREGATED, "gone=6", {"a": 6}),
    "too many replicas are scaled down": (DYNAMIC, "b=6,c=6", {"b": 3, "c": 3}),
    "too few are topped up": (AGGREGATED, "c=2", {"c": 6}),
    "static shares stay": (weighted(a=1, b=1, c=1), "a=1,b=2,c=3", {"a": 1, "b": 2, "c": 3}),
}


def demand(placement):
    return Demand(
        seed="",
        group_kind=GroupKind("apps", "Deployment"),
        versions=("v1",),
        placement=load(Placement, placement),
        replicas=6,
        needs=ONE_CPU,
        now=NOW,
    )


@pytest.mark.parametrize(("placement", "start", "expected"), CASES.values(), ids=CASES)
def test_a_first_schedule(placement, start, expected):
    assert (
        shares_of(schedule(starting_from(start, demand(placement), CANDIDATES), CANDIDATES, {})) == expected
    )


@pytest.mark.parametrize("text", ["a=", "a=-1", "a=1,", "A", "a=1 b=2", "a=\u0661", "a=" + "9" * 10, "a=1.5"])
def test_a_malformed_annotation_is_named(text):
    with pytest.raises(NavarchError, match=r"navarch\.io/start-from"):
        starting_from(text, demand(DYNAMIC), CANDIDATES)
