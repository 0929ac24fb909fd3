"""Which changes the deletion brake holds."""

import pytest

from navarch.api import marks
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import config_map, deployment, propagation_policy
from tests.support.model_hub import ModelHub
from tests.support.placing import taint

PROD = {"env": "prod"}
SHOP = deployment("team")


def apps(count, make=deployment):
    return [make("team", f"app-{n}") for n in range(count)]


def on_prod(templates, **options):
    policy = propagation_policy(
        *templates, placement={"clusterAffinity": {"labelSelector": {"matchLabels": PROD}}}
    )
    return ModelHub(**options).join("a", labels=PROD).join("b", labels=PROD).apply(*templates, policy)


CHANGES = {
    "ten workloads lose a cluster": (apps(10), lambda hub: hub.join("a"), 10),
    "nine do": (apps(9), lambda hub: hub.join("a"), 0),
    "ten objects that run nothing do": (apps(10, config_map), lambda hub: hub.join("a"), 0),
    "what goes with the workloads is held too": (
        [*apps(10), config_map("team")],
        lambda hub: hub.join("a"),
        11,
    ),
    "a taint evicts ten": (apps(10), lambda hub: hub.join("a", labels=PROD, taints=[taint()]), 10),
    "a drain is meant to": (
        apps(10),
        lambda hub: hub.join("a", labels=PROD, taints=[taint(key=marks.DRAINING)]),
        0,
    ),
    "so is a purge": (
        apps(10),
        lambda hub: hub.join("a", deleting=True, annotations={marks.PURGE: "true"}),
        0,
    ),
    "ten templates are deleted": (apps(10), lambda hub: hub.delete(*apps(10)), 0),
}


@pytest.mark.parametrize(("templates", "change", "held"), CHANGES.values(), ids=CHANGES)
def test_a_change_that_empties_a_small_cluster(templates, change, held):
    hub = change(on_prod(templates)).restart()
    assert (len(hub.held()), len(hub.removals("a"))) == (held, 0 if held else len(templates))


def test_workloads_that_go_somewhere_new_are_not_held():
    templates = apps(10)
    hub = ModelHub(*templates, propagation_policy(*templates, name="own", clusters="a"))
    assert len(hub.apply(propagation_policy(*templates, name="own", clusters="b")).removals("a")) == 10


def test_a_hold_ends_when_the_label_reaches_another_cluster_and_the_move_is_still_graceful():
    hub = on_prod(apps(10)).join("a")
    hub.broken.add(("c", "app-0"))
    assert hub.join("c", labels=PROD).held() == set()
    assert sorted(hub.removals("a")) == [f"app-{n}" for n in range(1, 10)]


def test_a_brake_that_is_off_holds_nothing():
    assert len(on_prod(apps(10), limit=0).join("a").removals("a")) == 10


DIALECTS = pytest.mark.parametrize(
    "policy",
    [
        lambda *clusters: binding_policy(SHOP, *clusters, name="own"),
        lambda *clusters: subscription(SHOP, weights=dict.fromkeys(clusters, 1), name="own"),
    ],
    ids=["KubeStellar", "Clusternet"],
)


@DIALECTS
def test_a_typo_that_matches_no_cluster_is_held(policy):
    hub = ModelHub(SHOP, policy("a", "b")).apply(policy("typo"))
    assert hub.held() == {("a", "shop"), ("b", "shop")}
    assert hub.order(SHOP, marks.BRAKE, b="remove").holders(SHOP) == "a"
    assert (hub.apply(policy("a")).held(), hub.removals("a")) == (set(), [])


@DIALECTS
def test_a_typo_during_a_move_is_held(policy):
    hub = ModelHub(SHOP, policy("a"))
    hub.broken.add(("b", "shop"))
    assert ("a", "shop") in hub.apply(policy("b")).apply(policy("typo")).held()


@DIALECTS
def test_deleting_a_policy_is_no_typo(policy):
    assert ModelHub(SHOP, policy("a")).delete(policy("a")).holders(SHOP) == ""
