"""The planner's cost, counted in function calls, which no other load disturbs."""

import cProfile

import pytest

from benchmarks.planner import CASES, decide_and_report, fleet_of
from benchmarks.workloads import workload


def calls_per_cluster(case, clusters):
    situation = case(workload("placed", 0), fleet_of(clusters))
    with cProfile.Profile() as profile:
        decide_and_report(situation)
    return sum(each.callcount for each in profile.getstats()) / clusters


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_cluster_costs_no_more_in_a_large_fleet(case):
    assert calls_per_cluster(case, 440) < 1.05 * calls_per_cluster(case, 110)
