import pytest

from navarch.api.delivery import Action, Report
from navarch.objects.identity import Key
from navarch.planner.model.results import ExpectedState, Target
from navarch.planner.status.singleton import StatusRequest, returned_status
from tests.support.manifests import deployment

TEMPLATE = deployment("team") | {"status": {"observedGeneration": 6}}
EXPECTED = ExpectedState(targets=(Target(cluster="a", digest="new"),))
ONE = StatusRequest(qualified=("a",), single=True, merged=False)
CASES = {
    "the member has observed the latest copy": ("new", 2, 7),
    "the member has yet to observe it": ("new", 1, 6),
    "the member has an older copy": ("old", 2, 6),
}


@pytest.mark.parametrize(("digest", "observed", "expected"), CASES.values(), ids=CASES)
def test_observed_generation_becomes_the_hubs(digest, observed, expected):
    status = {
        "observedGeneration": observed,
        "conditions": [{"type": "Ready", "observedGeneration": observed}],
    }
    report = Report(key=Key.of(TEMPLATE), action=Action.APPLY, digest=digest, status=status, generation=2)
    returned = returned_status(TEMPLATE, ONE, EXPECTED, {"a": report}, 7)
    assert returned["observedGeneration"] == expected
    assert (returned["conditions"][0]["observedGeneration"] == 7) == (expected == 7)


def test_a_cluster_that_has_not_reported_changes_nothing():
    assert returned_status(TEMPLATE, ONE, EXPECTED, {}, 7) is None
