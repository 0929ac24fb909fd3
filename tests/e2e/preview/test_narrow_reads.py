"""`plan` and `explain` answer the same from an excerpt of a namespace as from all of it."""

import pytest

from navarch.objects.identity import Key, clone
from navarch.preview.explain import explain
from navarch.preview.files import Namespaces
from navarch.preview.plan import PlanOptions, make_plan
from tests.support.copies import existing
from tests.support.manifests import (
    annotated,
    autoscaler,
    binding_of,
    config_map,
    deployment,
    labelled,
    override_policy,
    pod_template,
    propagation_policy,
    service,
)
from tests.support.namespaces import new_namespace
from tests.support.narrow_reads import ask_both_ways
from tests.support.planning import actions, subscription
from tests.support.tenancy import quota
from tests.support.waits import becomes

NARROW, WIDE = set(), {"Deployment", "ResourceBinding"}


def planned(client, objects, delete=False):
    return make_plan(client, [clone(obj) for obj in objects], Namespaces(), PlanOptions(delete=delete))


def using_settings(namespace, name, image="shop:1"):
    template = pod_template(name, image)
    template["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    return deployment(namespace, name, template=template)


def for_everything(namespace, cluster="member1"):
    kinds = deployment(namespace), service(namespace), autoscaler(deployment(namespace))
    policy = propagation_policy(*kinds, name="everything", clusters=[cluster], propagateDeps=True)
    for selector in policy["spec"]["resourceSelectors"]:
        del selector["name"]
    policy["spec"]["placement"]["workloadAffinity"] = {"affinity": {"groupByLabelKey": "group"}}
    return policy


@pytest.fixture(scope="module")
def shop(hub, members):
    """The first Deployment by name stands for the plain ones, so the others are left out until missed."""
    with new_namespace(hub, members, "narrow") as name:
        plain = ("a-first", "owner", "database", "scaled", "fed-1", "fed-2", "web", "z-last")
        templates = [
            *(deployment(name, workload) for workload in plain),
            *(using_settings(name, f"reader-{number}") for number in range(3)),
            *(labelled(deployment(name, f"grouped-{number}"), {"group": "one"}) for number in range(2)),
            annotated(deployment(name, "client"), {"navarch.io/depends-on": "Deployment/database"}),
            autoscaler(deployment(name, "scaled")),
            config_map(name, "settings"),
            service(name),
        ]
        feeds = [deployment(name, "fed-1"), deployment(name, "fed-2")]
        hub.create(*templates, for_everything(name), subscription("feeds", feeds, {"member2": 1}))
        owned, uid = deployment(name, "owned"), hub.get(deployment(name, "owner"))["metadata"]["uid"]
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "owner", "uid": uid}
        hub.create(owned | {"metadata": owned["metadata"] | {"ownerReferences": [owner]}})

        def healthy_copies():
            bindings = hub.list(binding_of(owned))
            copies = [copy for binding in bindings for copy in binding["status"]["aggregatedStatus"]]
            return sum(copy.get("applied", False) and copy["health"] == "Healthy" for copy in copies)

        becomes(healthy_copies, len(templates) + 1 + len(feeds))
        yield name


EXPLAINED = {
    "a plain workload": lambda shop: deployment(shop, "web"),
    "one that an autoscaler scales": lambda shop: deployment(shop, "scaled"),
    "one with a prerequisite": lambda shop: deployment(shop, "client"),
    "a dependency of several": lambda shop: config_map(shop, "settings"),
    "a Service beside the workloads": service,
}


@pytest.mark.parametrize("template", EXPLAINED.values(), ids=EXPLAINED)
def test_an_explanation_needs_no_whole_list(hub, shop, template):
    found, listed = ask_both_ways(hub.kubeconfig, explain, Key.of(template(shop)))
    assert (found.summary, listed) == ("placed on 1 of 3 clusters", NARROW)


def test_selectors_for_other_objects_cost_an_explanation_no_whole_list(hub, shop):
    others = [deployment(shop, f"elsewhere-{number}") for number in range(150)]
    with existing(hub, propagation_policy(*others, name="others", clusters=["member2"])):
        _, listed = ask_both_ways(hub.kubeconfig, explain, Key.of(deployment(shop, "web")))
    assert listed == NARROW


def tiered(shop):
    return override_policy(
        deployment(shop, "web"), labelsOverrider=[{"operator": "add", "value": {"a": "b"}}]
    )


APPLIED = {
    "an edit": (lambda shop: deployment(shop, "web", image="shop:2"), {"web"}, NARROW),
    "a new workload": (lambda shop: deployment(shop, "new"), {"new"}, NARROW),
    "a user of a shared dependency": (
        lambda shop: using_settings(shop, "reader-2", "shop:2"),
        {"reader-2"},
        NARROW,
    ),
    "replicas that are left to an autoscaler": (
        lambda shop: deployment(shop, "scaled", replicas=5, image="shop:2"),
        {"scaled"},
        NARROW,
    ),
    "a workload that joins a group": (
        lambda shop: labelled(deployment(shop, "new"), {"group": "one"}),
        {"new"},
        NARROW,
    ),
    "an override for one workload": (tiered, {"web"}, NARROW),
    "a workload that starts a group": (
        lambda shop: labelled(deployment(shop, "new"), {"group": "two"}),
        {"new"},
        WIDE,
    ),
    "a quota": (lambda shop: quota(shop, {"cpu": "100"}), set(), WIDE),
}


@pytest.mark.parametrize(("change", "changed", "read"), APPLIED.values(), ids=APPLIED)
def test_a_plan_lists_everything_only_if_it_goes_through_everything(hub, shop, change, changed, read):
    found, listed = ask_both_ways(hub.kubeconfig, planned, [change(shop)])
    assert ({change.name for change in found.changes}, listed) == (changed, read)


def test_a_policy_for_every_workload_moves_those_that_were_left_out(hub, shop):
    found, listed = ask_both_ways(hub.kubeconfig, planned, [for_everything(shop, "member3")])
    assert {("member3", "create", "web"), ("member3", "create", "z-last")} <= actions(found.changes)
    assert listed == WIDE


DELETED = {
    "a plain workload": ("web", {"web"}),
    "an owner takes along what it owns": ("owner", {"owner", "owned"}),
    "a feed of a Subscription": ("fed-1", {"fed-1"}),
}


@pytest.mark.parametrize(("name", "deleted"), DELETED.values(), ids=DELETED)
def test_a_deletion_needs_no_whole_list(hub, shop, name, deleted):
    found, listed = ask_both_ways(hub.kubeconfig, planned, [deployment(shop, name)], True)
    assert ({change.name for change in found.changes}, listed) == (deleted, NARROW)


def test_a_deleted_prerequisite_waits_for_its_dependent(hub, shop):
    found, _ = ask_both_ways(hub.kubeconfig, planned, [deployment(shop, "database")], True)
    [deletion] = found.changes
    assert f"waiting for Deployment {shop}/client" in deletion.waits, found
