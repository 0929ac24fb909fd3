"""The last line of `navarch drain`."""

import pytest

from navarch.cli.clusters.maintenance import describe_drained
from navarch.views.drain import DrainProgress

ENDINGS = {
    "all have moved": ([], [], ""),
    "one is stuck": (["a"], [], ", except for 1 workload with nowhere to go"),
    "others stay for them": (
        ["a", "b"],
        ["c", "d"],
        ", except for 2 workloads with nowhere to go, and 2 more listed above",
    ),
}


@pytest.mark.parametrize(("stuck", "staying", "ending"), ENDINGS.values(), ids=ENDINGS)
def test_it_counts_all_that_stay(stuck, staying, ending):
    assert describe_drained("east", DrainProgress([], stuck, staying)) == f"cluster east drained{ending}"
