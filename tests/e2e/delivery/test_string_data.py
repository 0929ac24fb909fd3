"""A key that an override adds by `stringData` leaves with the override."""

import pytest

from tests.support.copies import wait_applied
from tests.support.manifests import override_policy, propagation_policy, secret
from tests.support.waits import becomes


@pytest.mark.parametrize("made_before", [False, True], ids=["a new copy", "a copy that was sent stringData"])
def test_the_key_leaves_with_its_override(hub, members, namespace, made_before):
    login, member = secret(namespace, data={"user": "shop"}), members[0]
    spare = {"spare": "not-a-real-one"}
    extra = override_policy(login, plaintext=[{"path": "/stringData", "operator": "add", "value": spare}])
    hub.create(login, propagation_policy(login, clusters=[member.name]))
    wait_applied(hub, login)
    if made_before:  # Such a copy has the key, and no manager owns it.
        member.apply(secret(namespace, data=spare), manager="earlier")
    digest = member.get(login)["metadata"]["annotations"]["navarch.io/digest"]
    hub.create(extra)
    becomes(lambda: member.get(login)["metadata"]["annotations"]["navarch.io/digest"] != digest, True)
    assert sorted(member.get(login)["data"]) == ["spare", "user"]
    hub.delete(extra)
    becomes(lambda: sorted(member.get(login)["data"]), ["user"])
