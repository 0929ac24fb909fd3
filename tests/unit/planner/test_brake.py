"""Which changes the deletion brake holds."""

import pytest

from navarch.api import marks
from navarch.planner.removal.orders import KEEP_WHEN_UNUSED
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import config_map, deployment, propagation_policy
from tests.support.model_hub import ModelHub
from tests.support.placing import taint
from tests.support.stateful import mounting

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


CORDONED = [taint("NoSchedule", marks.CORDONED)]
SELECTING = {
    "KubeStellar": lambda name: binding_policy(SHOP, name, name="own"),
    "Clusternet": lambda name: subscription(SHOP, weights={name: 1}, name="own"),
}


@pytest.mark.parametrize("policy", SELECTING.values(), ids=SELECTING)
@pytest.mark.parametrize("target", ["typo", "b"])
def test_a_drain_does_not_excuse_a_policy_that_matches_no_cluster(policy, target):
    hub = ModelHub(SHOP, policy("a")).join("b", taints=CORDONED)
    hub.join("a", taints=[*CORDONED, taint("NoExecute", marks.DRAINING)]).apply(policy(target))
    assert (hub.holders(SHOP), hub.held()) == ("a", {("a", "shop")})


def test_a_dependency_that_is_kept_is_released_when_its_last_user_has_left():
    settings = config_map("team", "settings")
    users = [deployment("team", f"app-{n}", template=mounting(f"app-{n}", "settings")) for n in range(10)]
    placement = {"clusterAffinity": {"labelSelector": {"matchLabels": PROD}}}
    hub = ModelHub().join("a", labels=PROD).join("b", labels=PROD)
    hub.apply(settings, *users, propagation_policy(*users, propagateDeps=True, placement=placement)).join("a")
    hub.order(settings, marks.BRAKE, a=KEEP_WHEN_UNUSED).restart()
    for user in users:
        hub.order(user, marks.BRAKE, a="keep")
    assert (hub.removals("a"), hub.log[-1]) == ([], ("release", "a", "settings"))
    assert marks.BRAKE not in hub.binding(settings).metadata.annotations
