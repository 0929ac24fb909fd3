from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from navarch.api.kinds.placement import Placement
from navarch.api.model import load
from navarch.planner.scheduling.spread import groups_of
from tests.support.placing import (
    AGGREGATED,
    DYNAMIC,
    EQUAL,
    ONE_CPU,
    cluster,
    fleet,
    place,
    shares_of,
    spread,
    weighted,
)

NAMES = st.sampled_from("abcdef")
GROUPS = st.sampled_from("xyz")
SITES = st.fixed_dictionaries(
    {
        "room": st.integers(0, 30),
        "region": GROUPS,
        "provider": GROUPS,
        "zones": st.lists(GROUPS, min_size=1, max_size=2),
        "labels": st.fixed_dictionaries({"rack": GROUPS}),
    }
)
FLEETS = st.dictionaries(NAMES, SITES, min_size=2).map(
    lambda sites: fleet(*(cluster(name, **site) for name, site in sites.items()))
)
BOUNDS = st.sampled_from([(1, 1), (1, 2), (1, None), (2, 2), (2, 3), (2, None), (3, 3), (3, 4)])
SUBJECTS = st.sampled_from(["cluster", "region", "zone", "provider", "rack"])
SPREADS = st.dictionaries(SUBJECTS, BOUNDS, max_size=3).map(lambda bounds: spread(**bounds))
STATIC = st.just(EQUAL) | st.dictionaries(NAMES, st.integers(1, 5)).map(lambda weights: weighted(**weights))
SPLITS = STATIC | st.sampled_from([DYNAMIC, AGGREGATED])
COUNTS = st.integers(0, 40)
CURRENT = st.dictionaries(NAMES, st.integers(1, 9), max_size=3)
SEEDS = st.sampled_from("ab")


def within(placement, candidates, names):
    constraints = load(Placement, placement).spread_constraints
    regions = max((found.min_groups for found in constraints if found.spread_by_field == "region"), default=0)
    for constraint in constraints:
        used = len({group for name in names for group in groups_of(constraint, candidates[name].cluster)})
        most = max(constraint.max_groups or used, regions if constraint.spread_by_field == "cluster" else 0)
        if not constraint.min_groups <= used <= most:
            return False
    return True


@given(FLEETS, SPLITS, SPREADS, COUNTS, CURRENT, st.booleans())
def test_shares_sum_to_the_total(candidates, split, bounds, total, current, fresh):
    result = place(candidates, split | bounds, total, current, placement_changed=True, fresh=fresh)
    if result.succeeded:
        assert result.clusters
        assert sum(shares_of(result).values()) == total
    else:
        assert shares_of(result).keys() <= current.keys()
    assert all(result.verdicts.values())


@given(FLEETS, st.sampled_from([DYNAMIC, AGGREGATED]), SPREADS, COUNTS, CURRENT)
def test_no_cluster_is_given_more_than_it_has_room_for(candidates, split, bounds, total, current):
    for name, share in shares_of(place(candidates, split | bounds, total, current, failed=True)).items():
        assert share <= current.get(name, 0) + candidates[name].room(ONE_CPU)


@given(FLEETS, FLEETS, SPLITS, COUNTS, COUNTS, SEEDS)
def test_scaling_up_shrinks_no_cluster_whatever_has_joined(before, joined, split, total, extra, seed):
    first = shares_of(place(before, split, total, seed=seed))
    second = shares_of(place(joined | before, split, total + extra, first, seed=seed))
    assert all(second.get(name, 0) >= share for name, share in first.items())


@given(FLEETS, STATIC, SPREADS, COUNTS, COUNTS)
def test_scaling_up_under_spread_shrinks_no_cluster(candidates, split, bounds, total, extra):
    first = shares_of(place(candidates, split | bounds, total))
    second = shares_of(place(candidates, split | bounds, total + extra, first))
    assert all(second.get(name, 0) >= share for name, share in first.items())


@given(FLEETS, SPLITS, COUNTS, COUNTS, SEEDS)
def test_scaling_down_grows_no_cluster(candidates, split, total, extra, seed):
    first = shares_of(place(candidates, split, total + extra, seed=seed))
    second = shares_of(place(candidates, split, total, first, seed=seed))
    assert not first or all(share <= first.get(name, 0) for name, share in second.items())


@given(FLEETS, SPLITS | st.just({}), SPREADS, COUNTS | st.none(), CURRENT, st.booleans())
def test_order_is_irrelevant_and_a_result_is_stable(candidates, split, bounds, total, current, changed):
    placement = split | bounds
    result = place(candidates, placement, total, current, placement_changed=changed)
    assert (
        place(dict(reversed(candidates.items())), placement, total, current, placement_changed=changed)
        == result
    )
    again = place(candidates, placement, total, shares_of(result), failed=not result.succeeded)
    assert (again.clusters, again.reason, again.message) == (result.clusters, result.reason, result.message)


@given(FLEETS, FLEETS, SPREADS)
def test_a_new_cluster_displaces_no_copy(before, joined, bounds):
    first = shares_of(place(before, bounds, 1))
    assert first.keys() <= shares_of(place(joined | before, bounds, 1, first)).keys()


@given(FLEETS, SPREADS, CURRENT)
def test_a_valid_spread_is_found_whenever_there_is_one(candidates, bounds, current):
    choices = (names for size in range(1, 7) for names in combinations(candidates, size))
    result = place(candidates, bounds, 1, current)
    assert result.succeeded == any(within(bounds, candidates, names) for names in choices)
    assert not result.succeeded or within(bounds, candidates, shares_of(result))
