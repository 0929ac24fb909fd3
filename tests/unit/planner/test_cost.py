"""The planner's cost, counted in lines run, which no other load disturbs."""

import sys

import pytest

from benchmarks.planner import CASES, decide_and_report, fleet_of
from benchmarks.workloads import workload


def lines_per_cluster(case, clusters):
    inputs, lines, before = case(workload("placed", 0), fleet_of(clusters)), 0, sys.gettrace()

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    sys.settrace(count)
    try:
        decide_and_report(inputs)
    finally:
        sys.settrace(before)
    return lines / clusters


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_cluster_costs_no_more_in_a_large_fleet(case):
    assert lines_per_cluster(case, 240) < 1.05 * lines_per_cluster(case, 110)
