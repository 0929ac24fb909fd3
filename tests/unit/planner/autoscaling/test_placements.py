"""An autoscaler and the planner in one loop, under a load that is spread over whichever pods there are."""

from dataclasses import replace

import pytest

from navarch.api import marks
from navarch.api.kinds.tenancy import FederatedResourceQuota
from navarch.api.model import load
from navarch.objects.identity import Key
from navarch.planner.autoscaling.copies import quota_ceiling, target_copies
from navarch.planner.autoscaling.decision import without_copies
from navarch.planner.model.quotas import QuotaState
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import labelled, override_policy, propagation_policy, resource
from tests.support.model_hub import ModelHub
from tests.support.placing import taint
from tests.support.scaling import cluster, decided, reasons, silent
from tests.support.tenancy import quota, sized

SHOP = sized("team", replicas=2)
KEY = Key.of(SHOP)


def placing(**options):
    return propagation_policy(SHOP, name="main", **options)


def pinning(*clusters):
    change = {"path": "/spec/replicas", "operator": "replace", "value": 5}
    return override_policy(SHOP, name="pin", clusters=clusters, plaintext=[change])


def copies_on(hub):
    decision = hub.decisions[KEY]
    targets, field = decision.expected.targets, ("spec", "replicas")
    return target_copies(hub.binding(SHOP).spec, targets, decision.intents, {}, field)


def autoscale(hub, pods_needed):
    """Runs five passes, and returns the template's replicas and the last decision."""
    for _ in range(5):
        template, copies, running = hub.objects[KEY], copies_on(hub), hub.replicas(SHOP)
        use = 50 * pods_needed // sum(running[copy.cluster] for copy in copies.scaled)
        loads = [replace(cluster(it.cluster, *[use] * running[it.cluster]), copy=it) for it in copies.scaled]
        quotas = [load(FederatedResourceQuota, it) for key, it in hub.objects.items() if "Quota" in key.kind]
        scheduled = hub.scheduled(SHOP)
        decision = decided(
            template["spec"]["replicas"],
            *loads,
            copies=copies,
            ceiling=quota_ceiling(QuotaState(quotas=quotas, used={}), hub.binding(SHOP).spec, copies),
            unscheduled=scheduled if scheduled.status == "False" else None,
        )
        hub.apply(template | {"spec": template["spec"] | {"replicas": decision.desired}})
    return decision.desired, decision


EVEN = {"a": 1, "b": 1}
DIVIDING = {"schedulingStrategy": "Dividing", "dividingScheduling": {"type": "Static"}}
PLACEMENTS = {
    "Divided": ([placing(weights=EVEN)], 12, {"a": 6, "b": 6}),
    "Duplicated": ([placing(clusters="abc")], 4, {"a": 4, "b": 4, "c": 4}),
    "a BindingPolicy": ([binding_policy(SHOP, "a", "b", name="all")], 6, {"a": 6, "b": 6}),
    "a dividing Subscription": (
        [subscription(SHOP, weights=EVEN, name="all", **DIVIDING)],
        12,
        {"a": 6, "b": 6},
    ),
    "two policies": (
        [placing(weights=EVEN), binding_policy(SHOP, "c", name="all")],
        6,
        {"a": 3, "b": 3, "c": 6},
    ),
    "an override pins one copy": ([placing(clusters="abc"), pinning("c")], 6, {"a": 6, "b": 6, "c": 5}),
}


@pytest.mark.parametrize(("policies", "replicas", "shares"), PLACEMENTS.values(), ids=PLACEMENTS)
def test_a_load_for_twelve_pods_gets_twelve(policies, replicas, shares):
    hub = ModelHub(SHOP, *policies)
    assert (autoscale(hub, 12)[0], hub.replicas(SHOP)) == (replicas, shares)


QUOTAS = {
    "Divided": (placing(weights=EVEN), 7),
    "Duplicated": (placing(clusters="ab"), 3),
    "a BindingPolicy": (binding_policy(SHOP, "a", "b", name="all"), 3),
}


@pytest.mark.parametrize("start", [2, 50], ids=["from below", "from a count that was refused"])
@pytest.mark.parametrize(("policy", "replicas"), QUOTAS.values(), ids=QUOTAS)
def test_it_takes_what_a_quota_has_room_for(policy, replicas, start):
    hub = ModelHub(quota("team", {"cpu": "7"}), SHOP, policy).apply(sized("team", replicas=start))
    count, decision = autoscale(hub, 40)
    assert (count, hub.scheduled(SHOP).status) == (replicas, "True")
    assert reasons(decision)["ScalingLimited"] == "QuotaExceeded"


def test_a_lowered_quota_removes_no_pod():
    hub = ModelHub(SHOP, placing(clusters="ab")).apply(quota("team", {"cpu": "1"}))
    assert autoscale(hub, 40)[0] == 2


@pytest.mark.parametrize(("start", "pods_needed", "replicas"), [(2, 12, 6), (10, 8, 4)])
def test_suspended_copies_cause_no_runaway(start, pods_needed, replicas):
    hub = ModelHub(sized("team", replicas=start), placing(clusters="ab"))
    hub.apply(placing(clusters="ab", suspension={"dispatching": True}))
    assert (autoscale(hub, pods_needed)[0], hub.replicas(SHOP)) == (replicas, {"a": start, "b": start})


def test_a_scale_waits_for_no_wave_and_starts_no_revision():
    waves = [{"clusters": {"clusterNames": [name]}, "requireApproval": name == "b"} for name in "ab"]
    spec = {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "waves": waves}
    staging = resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", "team", spec=spec)
    hub = ModelHub(SHOP, placing(clusters="ab"), staging).apply(sized("team", replicas=2, image="shop:2"))
    before = hub.binding(SHOP).spec.rollout
    autoscale(hub, 12)
    assert (hub.replicas(SHOP), hub.binding(SHOP).spec.rollout) == ({"a": 6, "b": 6}, before)
    assert hub.copies["b", KEY]["spec"]["template"]["spec"]["containers"][0]["image"] == "shop:1"


def test_a_copy_that_waits_for_its_replacement_is_read_and_gets_no_replicas():
    hub = ModelHub(SHOP, placing(clusters="a"))
    hub.broken = {("b", "shop")}
    hub.apply(placing(clusters="b"))
    assert [copy[:3] for copy in copies_on(hub).scaled] == [("a", 0, True), ("b", 1, True)]
    assert [copy.cluster for copy in copies_on(hub.heal()).scaled] == ["b"]


@pytest.mark.parametrize(
    "policy", [placing(weights=EVEN), placing(clusters="ab")], ids=["Divided", "Duplicated"]
)
def test_a_dead_cluster_holds_the_count_only_until_it_has_failed_over(policy):
    hub = ModelHub(sized("team", replicas=8), policy)

    def idle_without_a():
        copies = copies_on(hub)
        loads = [
            replace(silent("a") if it.cluster == "a" else cluster(it.cluster, *[0] * 8), copy=it)
            for it in copies.scaled
        ]
        decision = decided(8, *loads, copies=copies)
        return decision.desired, reasons(decision)["MetricsComplete"]

    hub.stuck, hub.broken = {"a"}, {("b", "shop")}
    assert idle_without_a() == (8, "ClustersNotAnswering")
    hub.join("a", conditions=[{"type": "Ready", "status": "False"}], taints=[taint()])
    assert [target.name for target in hub.binding(SHOP).spec.clusters] == ["b"]
    assert idle_without_a() == (8, "ClustersNotAnswering")
    hub.heal()
    assert "a" in hub.binding(SHOP).spec.named_clusters()
    assert idle_without_a() == (1, "AllClustersAnswered")


FIXED = {
    "an override": ([SHOP, pinning("a")], "a: an override sets its replicas"),
    "the member": (
        [labelled(SHOP, {marks.RETAIN_REPLICAS: "true"})],
        "a: its replicas are left to the member",
    ),
}


@pytest.mark.parametrize(("objects", "words"), FIXED.values(), ids=FIXED)
def test_it_does_not_scale_what_no_copy_follows(objects, words):
    decision = without_copies(copies_on(ModelHub(*objects, placing(clusters="a"))), 2)
    assert (decision.desired, reasons(decision)["ScalingActive"]) == (2, "ReplicasOwnedByMembers")
    assert words in decision.conditions[-1].message
