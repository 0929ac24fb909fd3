"""An undo removes an addition that the hub made, even if that cluster reports only afterwards."""

import pytest

from navarch.objects.identity import Key
from tests.support.manifests import deployment, propagation_policy
from tests.support.staged_fleet import rollout_policy, wave

GATED = wave("a"), wave("b", "c", requireApproval=True)


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("left", ["---", "1--"], ids=["made", "adopted"])
def test_under_overwrite_an_undo_waits_to_hear_who_made_the_copy(staged, together, left):
    cart = deployment("team", "cart")
    placing = propagation_policy(cart, conflictResolution="Overwrite")
    if together:
        policy, shop = rollout_policy("team", waves=GATED, together=True), deployment("team")
        staged.apply(policy, shop, propagation_policy(shop))
    else:  # Only a template that returns is an addition.
        staged.apply(policy := rollout_policy("team", cart, waves=GATED), cart, placing).delete(cart).wait(60)
    staged.members["a"].adopted.update([Key.of(cart)] if left == "1--" else ())
    assert staged.apply(cart, placing).versions(cart) == "1--"
    staged.silent.add("a")
    staged.restart().order(policy if together else cart, policy, undo=True).wait(60)
    staged.silent.clear()
    staged.members["a"]._sync(staged.hub.state.dispatch, Key.of(cart))
    assert staged.wait(0).versions(cart) == left
