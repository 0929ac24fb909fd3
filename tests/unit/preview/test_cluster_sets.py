"""What a plan says of a change to a ClusterSet."""

import pytest

from tests.support.cluster_sets import cluster_set
from tests.support.planning import clusters, plan_offline

FLEET, BOTH = clusters("east", "west"), cluster_set("east", "west", name="all")
CHANGES = {
    "a new set": ([], [BOTH], {}, ["east, west would join it"]),
    "no change": ([BOTH], [BOTH], {}, []),
    "a smaller set": ([BOTH], [cluster_set("east", name="all")], {}, ["west would leave it"]),
    "a deleted set": ([BOTH], [BOTH], {"delete": True}, ["east, west would leave it"]),
    "a second set": ([BOTH], [cluster_set("east", name="more")], {}, ["the ClusterSet all has east"]),
    "a misspelt name": (
        [BOTH],
        [cluster_set("east", "west", "wesst", name="all")],
        {},
        ["did you mean west?"],
    ),
}


@pytest.mark.parametrize(("base", "objects", "options", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_plan_names_the_clusters_that_join_and_leave(base, objects, options, expected):
    warnings = plan_offline(*objects, base=[*FLEET, *base], **options).warnings
    assert len(warnings) == len(expected), warnings
    assert all(said in warning for said, warning in zip(expected, warnings, strict=True)), warnings
