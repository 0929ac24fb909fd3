"""Templates that name others in navarch.io/depends-on, on model members."""

from dataclasses import replace

import pytest

from navarch.api import marks
from navarch.api.conditions import find_condition
from navarch.api.delivery import Action, Report
from navarch.objects.identity import Key
from navarch.planner.model.order import DEPENDS_ON, ORDERED, PREREQUISITE_FOR
from navarch.planner.placement.order import allowed_prerequisites, arrival_wait, read_order
from navarch.simulator.apiserver.catalogs import default_catalog
from tests.support.manifests import (
    annotated,
    config_map,
    deployment,
    job,
    propagation_policy,
    resource,
    service,
)
from tests.support.model_hub import ModelHub
from tests.support.planning import binding_policy, subscription

KINDS = default_catalog().kinds


class OrderedHub(ModelHub):
    """Also the planner's `OrderFacts`."""

    def kinds_served(self):
        return KINDS

    def template(self, key):
        return self.objects.get(key)

    def names_beside(self, key):
        return [other.name for other in self.objects if other[:3] == key[:3]]

    def binding(self, template):
        return self.bindings.get(template if isinstance(template, Key) else Key.of(template))

    def dependents(self, key):
        return [found for found in self.bindings.values() if key in allowed_prerequisites(found.spec)]

    def intents(self, key):
        return self.decisions[key].intents

    def reports(self, key):
        return self._reports.get(key, {})

    def _inputs(self, key):
        return replace(super()._inputs(key), order=read_order(key, self.template(key), self))

    def fault(self, template):
        found = find_condition(self.binding(template).status.conditions, ORDERED)
        return found and (found.reason, found.message)

    def steps(self, verb, cluster):
        return [name for done, where, name in self.log if (done, where) == (verb, cluster)]


def after(template, names):
    return annotated(template, {DEPENDS_ON: names})


# They are decided in the order of their kinds and names, which is the reverse of the declared one.
DATABASE = deployment("store", "z-database")
API = after(deployment("store", "m-api"), "deploy/z-database")
FRONT = after(service("store", "a-front"), "Deployment/m-api")
ALL, NAMES = (DATABASE, API, FRONT), ["z-database", "m-api", "a-front"]


def placing(*clusters, templates=ALL, **spec):
    return propagation_policy(*templates, name="main", clusters=clusters, **spec)


DIALECTS = {
    "Karmada": placing("a"),
    "KubeStellar": binding_policy("main", "store", "a"),
    "Clusternet": subscription("main", ALL, {"a": 1}),
}


@pytest.mark.parametrize("policy", DIALECTS.values(), ids=DIALECTS)
def test_a_template_arrives_once_its_prerequisite_is_healthy(policy):
    hub = OrderedHub()
    hub.broken = {("a", "z-database")}
    assert hub.apply(*ALL, policy).restart().steps("create", "a") == ["z-database"]
    [copy] = hub.binding(API).status.aggregated_status
    assert copy.applied_message == "waiting for Deployment store/z-database to be healthy first"
    assert hub.fault(API) is None
    assert hub.heal().steps("create", "a") == NAMES


def test_each_cluster_waits_for_itself_also_one_that_joins_later():
    hub = OrderedHub(*ALL, placing())
    hub.broken = {("d", "m-api")}
    assert hub.join("d").holders(FRONT) == "abc"
    assert hub.heal().steps("create", "d") == NAMES


def test_a_prerequisite_that_fails_later_removes_nothing_and_stops_no_edit():
    hub = OrderedHub(*ALL, placing("a"))
    hub.broken = {("a", "z-database")}
    hub.restart().apply(API | {"spec": API["spec"] | {"replicas": 5}})
    assert (hub.replicas(API), hub.holders(FRONT)) == ({"a": 5}, "a")


def test_a_job_has_to_complete_and_may_then_be_deleted():
    migration, shop = job("store", "migrate"), after(deployment("store"), "job/migrate")
    hub = OrderedHub(migration, shop, placing("a", templates=[migration, shop]))
    assert hub.holders(shop) == ""
    hub.statuses["a", "migrate"] = {"succeeded": 1}
    assert hub.settle().holders(shop) == "a"
    assert (hub.delete(migration).holders(migration), hub.holders(shop)) == ("", "a")


WAYS_OUT = {
    "purged": lambda hub: hub.join("a", deleting=True, annotations={marks.PURGE: "true"}),
    "deleted": lambda hub: hub.delete(*ALL),
    "moved": lambda hub: hub.apply(placing("b")),
    "evicted": lambda hub: hub.apply(placing("a", "b")).join(
        "a", taints=[{"key": "x", "effect": "NoExecute"}]
    ),
}


@pytest.mark.parametrize("leave", WAYS_OUT.values(), ids=WAYS_OUT)
def test_they_leave_in_the_reverse_order(leave):
    assert leave(OrderedHub(*ALL, placing("a"))).removals("a") == NAMES[::-1]


def test_a_service_that_depends_on_its_workload_stays_until_that_is_replaced():
    hub = OrderedHub(*ALL, placing("a"))
    hub.broken = {("b", "m-api")}
    assert hub.apply(placing("b")).removals("a") == []
    assert hub.heal().removals("a") == NAMES[::-1]


def test_two_chains_under_one_policy_do_not_wait_for_each_other():
    pairs = [(deployment("store", name), after(service("store", name), f"deploy/{name}")) for name in "xy"]
    templates = [template for pair in pairs for template in pair]
    hub = OrderedHub(*templates, placing("a", templates=templates)).apply(placing("b", templates=templates))
    assert {hub.holders(template) for template in templates} == {"b"}


def test_a_deleted_prerequisite_stays_for_as_long_as_its_dependent():
    hub = OrderedHub(*ALL, placing("a")).delete(DATABASE).restart()
    assert hub.waits(DATABASE) == {
        "a": "waiting for Deployment store/m-api, which depends on it, to leave first"
    }
    assert hub.apply(deployment("store", "m-api")).holders(DATABASE) == ""


def test_a_dependent_that_never_arrived_holds_nothing():
    hub = OrderedHub()
    hub.broken = {("a", "z-database")}
    assert hub.apply(*ALL, placing("a")).delete(DATABASE).holders(DATABASE) == ""


FAULTS = {
    "a misspelt name": (
        "deploy/z-databse",
        "PrerequisiteMissing",
        "Deployment store/z-databse, which is not on the hub; did you mean z-database?",
    ),
    "a misspelt kind": ("Deploymnt/z-database", "InvalidAnnotation", "did you mean Deployment?"),
    "no kind": ("z-database", "InvalidAnnotation", "is not of the form KIND/NAME"),
    "a namespace too many": ("clusterrole/store/x", "InvalidAnnotation", "write clusterrole/x"),
    "no template kind": ("lease/x", "InvalidAnnotation", "never propagated"),
    "too many": (" ".join(f"cm/c{n}" for n in range(65)), "InvalidAnnotation", "more than 64"),
    "one that is not placed": ("cm/config", "PrerequisiteNotPlaced", "which is placed on no cluster"),
    "itself": ("deploy/m-api", "Cycle", "Deployment store/m-api -> Deployment store/m-api"),
    "a cycle": (
        "deployments.apps/z-database, svc/a-front",
        "Cycle",
        "Deployment store/m-api -> Service store/a-front -> Deployment store/m-api",
    ),
}


@pytest.mark.parametrize(("names", "reason", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_reported_and_stops_only_what_has_not_arrived(names, reason, words):
    faulty = after(API, names)
    fresh = OrderedHub(DATABASE, faulty, FRONT, config_map("store"), placing("a"))
    running = OrderedHub(*ALL, config_map("store"), placing("a")).apply(faulty)
    assert (fresh.holders(API), running.holders(API)) == ("", "a")
    for hub in (fresh, running):
        assert hub.fault(API)[0] == reason
        assert words in hub.fault(API)[1]
    assert running.delete(*ALL).copies == {}


def test_a_prerequisite_on_other_clusters_is_named_with_them():
    elsewhere = propagation_policy(DATABASE, name="data", clusters=["b"])
    hub = OrderedHub(DATABASE, API, elsewhere, placing("a", "b", templates=[API]))
    assert hub.holders(API) == "b"
    assert hub.fault(API)[1] == "a: it depends on Deployment store/z-database, which is placed only on b"


OPERATOR = deployment("platform", "operator")
PLATFORM = propagation_policy(OPERATOR, name="platform", clusters=["a"])
TENANT = after(deployment("store"), "deploy/platform/operator")


def test_a_tenant_neither_learns_of_nor_pins_another_namespace():
    hub = OrderedHub(OPERATOR, PLATFORM, deployment("store"), placing("a", templates=[TENANT])).apply(TENANT)
    existing = hub.fault(TENANT)
    assert PREREQUISITE_FOR in existing[1]
    assert hub.delete(OPERATOR).holders(OPERATOR) == ""
    assert hub.apply(deployment("platform", "operators")).fault(TENANT) == existing


@pytest.mark.parametrize("offer", ["*", "other, store"])
def test_a_template_that_is_offered_to_the_namespace_is_waited_for_and_leaves_last(offer):
    offered = annotated(OPERATOR, {PREREQUISITE_FOR: offer})
    hub = OrderedHub(offered, PLATFORM, TENANT, placing("a", templates=[TENANT]))
    assert (hub.holders(TENANT), hub.delete(OPERATOR).holders(OPERATOR)) == ("a", "a")
    assert hub.delete(TENANT).removals("a") == ["shop", "operator"]


def test_an_invalid_annotation_does_not_outlast_the_offer():
    hub = OrderedHub(annotated(OPERATOR, {PREREQUISITE_FOR: "store"}), PLATFORM, TENANT)
    hub.apply(placing("a", templates=[TENANT])).apply(after(TENANT, "no kind"))
    assert hub.apply(OPERATOR).delete(OPERATOR).holders(OPERATOR) == ""


def test_a_tenant_waits_for_a_grant_and_cannot_put_off_its_revocation():
    grant = resource("rbac.authorization.k8s.io/v1", "RoleBinding", "guest", "store")
    grant["roleRef"] = {"kind": "ClusterRole", "name": "edit"}
    user = after(config_map("store"), "RoleBinding/guest")
    hub = OrderedHub(grant, user, placing("a", templates=[grant, user]))
    assert (hub.steps("create", "a")[-2:], hub.fault(user)) == (["guest", "config"], None)
    assert hub.delete(grant).holders(grant) == ""


def test_a_cluster_scoped_template_may_name_any():
    role = after(
        resource("rbac.authorization.k8s.io/v1", "ClusterRole", "reader"), "deploy/platform/operator"
    )
    assert OrderedHub(OPERATOR, PLATFORM, role, propagation_policy(role, clusters=["a"])).holders(role) == "a"


AFTER_A_REJOIN = {
    "no copy": ({}, True),
    "a copy that has lost its digest": ({"lacks_digest": True}, False),
    "one that an older agent reports": ({"health": "Healthy"}, False),
}


@pytest.mark.parametrize(("seen", "waits"), AFTER_A_REJOIN.values(), ids=AFTER_A_REJOIN)
def test_a_missing_prerequisite_keeps_edits_from_no_cluster_that_has_the_copy(seen, waits):
    reports = {"a": Report(key=Key.of(API), action=Action.HOLD, **seen)}
    inputs = replace(OrderedHub(API, placing("a"))._inputs(Key.of(API)), reports=reports)
    assert bool(arrival_wait(inputs, "a", None)) == waits
