import pytest

from tests.chaos.model import DUAL, PULL, PUSH, Place
from tests.chaos.services import NAMESPACE, ServiceJudge
from tests.support.manifests import annotated, labelled
from tests.support.shared_services import endpoint_slice

OLD, NEW = "10.1.0.1", "10.2.0.1"


def own(member, *addresses):
    return Place(member, "EndpointSlice", "own"), endpoint_slice(NAMESPACE, *addresses)


def sent(provider, *addresses):
    """On the consumer PULL. With no address, it is deleted."""
    found = labelled(endpoint_slice(NAMESPACE, *addresses), {"navarch.io/relayed-by": "hub"})
    found = annotated(found, {"endpointslice.karmada.io/provision-cluster": provider})
    return Place(PULL, "EndpointSlice", provider), found if addresses else None


CHANGES = {
    "the last endpoints go while they are ready": ([sent(PUSH)], "lost its last endpoints"),
    "they go after their pods": ([own(PUSH), sent(PUSH)], ""),
    "they go after others have come": ([own(DUAL, NEW), sent(DUAL, NEW), sent(PUSH)], ""),
    "they go before those have come": ([own(DUAL, NEW), sent(PUSH)], "lost its last endpoints"),
    "endpoints go round": ([sent(DUAL, OLD)], "not its provider's"),
    "a member is sent its own": ([own(PULL, NEW), sent(PULL, NEW)], "not its provider's"),
}


@pytest.mark.parametrize(("changes", "violation"), CHANGES.values(), ids=CHANGES)
def test_what_the_judge_says_if(changes, violation):
    judge = ServiceJudge()
    found = [text for change in (own(PUSH, OLD), sent(PUSH, OLD), *changes) for text in judge.see(*change)]
    assert [violation in text for text in found] == [True] * bool(violation)
