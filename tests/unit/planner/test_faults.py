"""How faults show in status, and that one that lasts needs no further write."""

import pytest
from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingStatus
from navarch.api.kinds.kubestellar import BindingPolicy
from navarch.api.model import load
from navarch.planner.status.binding import with_aggregation_error
from navarch.planner.status.policy import binding_policy_status, with_annotation_error
from tests.support.decisions import binding_for
from tests.support.dialects import binding_policy
from tests.support.manifests import annotated, deployment
from tests.support.placing import at

SHOP = deployment("team")


def failing(status):
    return {found.type: found.reason for found in status.conditions if found.status == "False"}


ERRORS = {"none": ("", {}), "a script's": ("boom", {"StatusAggregated": "AggregationFailed"})}


@pytest.mark.parametrize(("error", "expected"), ERRORS.values(), ids=ERRORS)
def test_an_aggregation_error(error, expected):
    status = with_aggregation_error(binding_for(SHOP), BindingStatus(), error, at(0))
    assert failing(status) == expected
    stored = replace(binding_for(SHOP), status=status)
    assert with_aggregation_error(stored, BindingStatus(), error, at(9)) == status


ANNOTATIONS = {
    "a valid one": ("report", {}),
    "a typo": ("Report", {"Synced": "InvalidAnnotation", "Ready": "InvalidAnnotation"}),
}


@pytest.mark.parametrize(("drift", "expected"), ANNOTATIONS.values(), ids=ANNOTATIONS)
def test_an_annotation_on_a_binding_policy(drift, expected):
    def status_at(policy, now):
        return with_annotation_error(policy, binding_policy_status(policy, [], [], now), now)

    policy = load(BindingPolicy, annotated(binding_policy(SHOP, "a"), {"navarch.io/drift": drift}))
    status = status_at(policy, at(0))
    assert (failing(status), bool(status.errors)) == (expected, bool(expected))
    assert status_at(replace(policy, status=status), at(9)) == status
