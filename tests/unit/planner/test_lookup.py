"""When a re-created template gets the old binding, and in which versions a template is sent."""

import pytest

from navarch.planner.lookup import may_take_over, preferred_versions
from tests.support.decisions import binding_for, reference
from tests.support.manifests import config_map, deployment
from tests.support.placing import NOW, at

SETTINGS = config_map("team")
PINNING = binding_for(
    deployment("team"), "a", dependencies=[reference(SETTINGS) | {"clusters": ["a"], "pinned": True}]
)


def deleted(clusters="", *leaving, age=0):
    return binding_for(SETTINGS, clusters, {"deletionTimestamp": at(-age)}, leaving=leaving)


TAKEOVERS = {
    "an orphaned binding is free": (binding_for(SETTINGS, "a"), [], True),
    "the deletion is not recorded yet": (deleted("a"), [], False),
    "a workload pins the old copy": (deleted("a"), [PINNING], True),
    "a ready cluster is removing it": (deleted("", {"name": "a"}), [], False),
    "that takes too long": (deleted("", {"name": "a"}, age=11), [], True),
    "only an unready cluster is left": (deleted("", {"name": "down"}), [], True),
    "the brake holds the removal": (deleted("", {"name": "a", "brake": "Held"}), [], True),
    "the old binding is about to go": (deleted(age=11), [], False),
}


@pytest.mark.parametrize(("binding", "dependents", "expected"), TAKEOVERS.values(), ids=TAKEOVERS)
def test_taking_over_a_binding(binding, dependents, expected):
    assert may_take_over(binding, dependents, lambda cluster: cluster != "down", NOW) is expected


VERSIONS = {
    "the cached version is first": ([], ["v2", "v3", "v1"]),
    "one that a policy names comes before it": (["x.io/v1"], ["v1", "v2", "v3"]),
    "several keep their order": (["x.io/v3", "x.io/v1", "x.io/v3"], ["v3", "v1", "v2"]),
    "one that is not served is ignored": (["x.io/v9"], ["v2", "v3", "v1"]),
}


@pytest.mark.parametrize(("named", "expected"), VERSIONS.values(), ids=VERSIONS)
def test_the_order_of_versions(named, expected):
    assert preferred_versions({"apiVersion": "x.io/v2"}, ["v3", "v2", "v1"], named) == expected
