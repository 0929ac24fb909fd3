"""What `navarch status` and the dashboard show of bindings that the planner itself has written."""

import json

import pytest
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.compaction.masks import masked
from navarch.api.kinds.bindings import Binding, BindingStatus
from navarch.api.model import dump, load
from navarch.views.copies import CellState, cells_of, waiting_copies
from navarch.views.findings import Level, findings_of
from navarch.views.objects import object_row
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import (
    annotated,
    config_map,
    deployment,
    propagation_policy,
    resource,
)
from tests.support.model_hub import ModelHub, member
from tests.support.placing import fleet

SHOP = deployment("team", replicas=6)
EDITED = deployment("team", replicas=6, image="shop:2")
DIVIDED = propagation_policy(SHOP, name="shop", weights={"a": 1, "b": 1})
DUPLICATED = propagation_policy(SHOP, name="shop", clusters="ab")
WAVES = resource(
    "navarch.io/v1alpha1",
    "RolloutPolicy",
    "waves",
    "team",
    spec={
        "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
        "waves": [{"clusters": {"clusterNames": ["a"]}}],
    },
)


def shown_shares(binding):
    """By the dashboard, which must agree with `navarch status`."""
    shares = {cluster: cell.share for cluster, cell in cells_of(binding).items()}
    assert object_row(dump(binding)).clusters == shares
    return shares


def states(hub):
    return {cluster: cell.state for cluster, cell in cells_of(hub.binding(SHOP)).items()}


SHARES = {
    "divided": ([DIVIDED], {"a": 3, "b": 3}),
    "duplicated": ([DUPLICATED], {"a": 6, "b": 6}),
    "a BindingPolicy alone": ([binding_policy(SHOP, "c")], {"c": 6}),
    "a whole copy outweighs a share": ([DIVIDED, binding_policy(SHOP, "a")], {"a": 6, "b": 3}),
    "the larger share counts": (
        [
            DIVIDED,
            subscription(
                SHOP,
                weights={"b": 2, "c": 1},
                schedulingStrategy="Dividing",
                dividingScheduling={"type": "Static"},
            ),
        ],
        {"a": 3, "b": 4, "c": 2},
    ),
}


@pytest.mark.parametrize(("policies", "expected"), SHARES.values(), ids=SHARES)
def test_the_share_that_is_shown_is_what_the_member_runs(policies, expected):
    hub = ModelHub(SHOP, *policies)
    assert shown_shares(hub.binding(SHOP)) == hub.replicas(SHOP) == expected


def test_a_claim_that_is_stored_as_a_mask_still_counts():
    names = [f"m{number:03}" for number in range(110)]
    wide = deployment("team", replicas=220)
    hub = ModelHub()
    hub.candidates = fleet(*map(member, names))
    hub.apply(wide, propagation_policy(SHOP, weights=dict.fromkeys(names, 1)), binding_policy(SHOP, *names))
    stored = masked(hub.binding(SHOP))
    assert stored.spec.claims[0].cluster_mask
    assert shown_shares(stored) == dict.fromkeys(names, 220)


def test_a_kind_without_replicas_has_no_share():
    config = config_map("team")
    assert shown_shares(ModelHub(config, propagation_policy(config, clusters="a")).binding(config)) == {
        "a": None
    }


@pytest.mark.parametrize(("weights", "waiting"), [({"b": 1, "c": 1}, "a"), ({"a": 1, "b": 1, "c": 1}, "ab")])
def test_a_move_is_known_to_wait_before_its_status_is_written(weights, waiting):
    hub = ModelHub(SHOP, DIVIDED)
    hub.broken = {("c", "shop")}
    binding = hub.apply(propagation_policy(SHOP, name="shop", weights=weights)).binding(SHOP)
    assert waiting_copies(binding) == dict.fromkeys(waiting, "waiting until it is healthy on c")
    assert waiting_copies(replace(binding, status=BindingStatus())) == dict.fromkeys(waiting, "waiting")


def stuck_in_first_wave():
    hub = ModelHub(SHOP, DUPLICATED, WAVES)
    hub.broken = {("a", "shop")}
    return hub.apply(EDITED)


def test_a_copy_that_awaits_its_wave_is_pending():
    assert states(stuck_in_first_wave()) == {"a": CellState.UNHEALTHY, "b": CellState.PENDING}


def test_a_copy_that_was_rolled_back_is_held_and_has_not_failed():
    hub = stuck_in_first_wave()
    orders = {"serial": hub.binding(SHOP).spec.rollout.serial, "undo": True}
    hub.apply(annotated(WAVES, {f"{marks.ORDERS}uid-shop": json.dumps(orders)})).heal()
    assert states(hub) == {"a": CellState.HELD, "b": CellState.HELD}
    binding = hub.binding(SHOP)
    assert [finding[1:] for finding in findings_of(binding, cells_of(binding))] == [
        ("Rolled back", "to revision 1: undone on request")
    ]


def test_a_wave_that_is_updating_normally_is_no_problem():
    stored = dump(stuck_in_first_wave().binding(SHOP))
    stored["status"]["aggregatedStatus"][0]["progressing"] = True
    binding = load(Binding, stored)
    assert findings_of(binding, cells_of(binding))[0] == (Level.BUSY, "Rolling out", "wave 1 of 2")
    row = object_row(stored)
    assert (row.problems, row.progress) == ([], ["rolling out, wave 1 of 2", "progressing on a"])


def test_a_copy_behind_a_halted_rollout_with_no_policy_is_held():
    hub = stuck_in_first_wave()
    while hub.binding(SHOP).spec.rollout.phase == "Progressing":
        hub.settle()
    binding = hub.binding(SHOP)
    assert findings_of(binding, cells_of(binding))[0][1:] == (
        "Rollout halted",
        "at wave 1 of 2: a not healthy within 600 s",
    )
    assert states(hub.delete(WAVES).heal()) == {"a": CellState.HEALTHY, "b": CellState.HELD}


def test_a_suspended_copy_is_held_once_it_is_behind():
    suspension = {"dispatchingOnClusters": {"clusterNames": ["b"]}}
    hub = ModelHub(SHOP, DUPLICATED)
    hub.apply(propagation_policy(SHOP, name="shop", clusters="ab", suspension=suspension))
    assert states(hub) == {"a": CellState.HEALTHY, "b": CellState.HEALTHY}
    assert states(hub.apply(EDITED)) == {"a": CellState.HEALTHY, "b": CellState.HELD}


def test_a_copy_is_pending_until_its_member_reports_and_stale_while_that_is_not_ready():
    hub = ModelHub()
    hub.silent = {"b"}
    assert states(hub.apply(SHOP, DUPLICATED))["b"] is CellState.PENDING
    assert states(hub.join("b", conditions=[{"type": "Ready", "status": "False"}]))["b"] is CellState.STALE
    assert states(hub.join("b"))["b"] is CellState.PENDING


def test_a_copy_that_is_handed_over_is_leaving():
    hub = ModelHub(SHOP, DUPLICATED).apply(annotated(SHOP, {marks.HAND_OVER_TO: "next"}))
    assert states(hub) == {"a": CellState.LEAVING, "b": CellState.LEAVING}


def test_a_copy_that_waits_for_its_replacement_is_leaving_and_says_so():
    hub = ModelHub(SHOP, DUPLICATED)
    hub.broken = {("c", "shop")}
    hub.apply(propagation_policy(SHOP, name="shop", clusters="ac"))
    assert states(hub) == {"a": CellState.HEALTHY, "b": CellState.LEAVING, "c": CellState.UNHEALTHY}
    assert cells_of(hub.binding(SHOP))["b"].message == hub.waits(SHOP)["b"]
    assert object_row(dump(hub.binding(SHOP))).clusters == {"a": 6, "c": 6}
