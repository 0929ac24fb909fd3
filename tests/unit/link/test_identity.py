import pytest

from navarch.kube.errors import ApiError, UnreachableError
from navarch.link.identity import is_unregistered, unregistered

RELEASED = "this certificate is not registered for the cluster edge"
ERRORS = {
    "this hub's refusal": (unregistered("edge"), True),
    "a released hub's": (ApiError(403, {"message": RELEASED}), True),
    "the API server's own 403": (ApiError(403, {"message": "clusters/link is forbidden"}), False),
    "the same text with another code": (ApiError(503, {"message": RELEASED}), False),
    "no answer": (UnreachableError(RELEASED), False),
}


@pytest.mark.parametrize(("error", "expected"), ERRORS.values(), ids=ERRORS)
def test_only_the_hubs_refusal_means_unjoined(error, expected):
    assert is_unregistered(error) is expected
