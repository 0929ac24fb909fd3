import pytest

from navarch.api.kinds.selectors import ClusterAffinity
from navarch.api.model import load
from navarch.planner.scheduling.affinity import matches, objections
from tests.support.placing import cluster

EDGE = cluster("edge", labels={"tier": "gold"}, region="eu", zones=["eu-1", "eu-2"])


def field(key, operator, *values):
    return {"fieldSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}}


CASES = {
    "an empty affinity matches": ({}, []),
    "exclude beats clusterNames": ({"clusterNames": ["edge"], "exclude": ["edge"]}, ["exclude"]),
    "a label matches": ({"labelSelector": {"matchLabels": {"tier": "gold"}}}, []),
    "a label differs": ({"labelSelector": {"matchLabels": {"tier": "tin"}}}, ["it has tier=gold"]),
    "a label is missing": (
        {"labelSelector": {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}},
        ["no label gpu"],
    ),
    "In takes any zone": (field("zone", "In", "eu-2"), []),
    "NotIn takes no zone": (field("zone", "NotIn", "eu-2"), ["it is eu-1, eu-2"]),
    "an unset field fails In": (field("provider", "In", ""), ["not set"]),
    "an unset field passes NotIn": (field("provider", "NotIn", "acme"), []),
    "all reasons are given": (
        {"clusterNames": ["x"]} | field("region", "In", "us"),
        ["clusterNames", "region"],
    ),
}


@pytest.mark.parametrize(("written", "expected"), CASES.values(), ids=CASES)
def test_objections(written, expected):
    affinity = load(ClusterAffinity, written)
    for words, reason in zip(expected, objections(affinity, EDGE), strict=True):
        assert words in reason
    assert matches(affinity, EDGE) == (not expected)
