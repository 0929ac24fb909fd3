"""What a running pod uses or is guarded by goes where the pod goes, and leaves after it."""

import pytest

from navarch.api import marks
from navarch.objects.identity import Key
from navarch.views.drain import drain_progress
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import (
    annotated,
    config_map,
    custom_resource_definition,
    deployment,
    job,
    propagation_policy,
    resource,
    service,
)
from tests.support.model_hub import ModelHub
from tests.support.placing import spread, taint, terms
from tests.support.stateful import mounting, network_policy

SHOP, FENCE = deployment("team", replicas=2), network_policy("team")
RBAC = "rbac.authorization.k8s.io/v1"
DRAINED = [taint("NoSchedule", marks.CORDONED), taint("NoExecute", marks.DRAINING)]
GUARDS = [
    FENCE,
    config_map("team"),
    service("team", "front"),
    resource("v1", "ResourceQuota", "budget", "team"),
    resource(RBAC, "RoleBinding", "readers", "team"),
    resource(RBAC, "ClusterRole", "reader"),
    custom_resource_definition("example.com", "Widget"),
]


def on(clusters, *templates, **spec):
    return propagation_policy(
        *templates, name=f"of-{templates[0]['metadata']['name']}", clusters=clusters, **spec
    )


def stuck_on(hub, cluster):
    hub.broken.add((cluster, "shop"))
    return hub


@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard["kind"])
def test_a_guard_leaves_after_the_workload(guard):
    hub = stuck_on(ModelHub(SHOP, guard, on("a", SHOP), on("a", guard)), "b").apply(
        on("b", SHOP), on("b", guard)
    )
    assert hub.waits(guard) == {"a": "waiting for Deployment team/shop to leave first"}
    assert hub.restart().heal().removals("a") == ["shop", guard["metadata"]["name"]]


DIALECTS = {
    "Karmada": lambda clusters: [on(clusters, SHOP, FENCE)],
    "KubeStellar": lambda clusters: [
        binding_policy(SHOP, *clusters, name="own", resources=["*"], objectNames=["shop", "fence"])
    ],
    "Clusternet": lambda clusters: [
        subscription(SHOP, FENCE, weights=dict.fromkeys(clusters, 1), name="own")
    ],
}


@pytest.mark.parametrize("policies", DIALECTS.values(), ids=DIALECTS)
def test_one_policy_moves_the_workload_first(policies):
    hub = stuck_on(ModelHub(SHOP, FENCE, *policies("a")), "b").apply(*policies("b"))
    assert hub.holders(FENCE) == "ab"
    assert hub.heal().removals("a") == ["shop", "fence"]


@pytest.mark.parametrize("policies", DIALECTS.values(), ids=DIALECTS)
def test_a_drain_moves_workloads_and_leaves_the_rest(policies):
    hub = ModelHub(SHOP, FENCE, *policies("ab")).join("a", taints=DRAINED)
    assert (hub.holders(SHOP), hub.holders(FENCE)) == ("b", "ab")
    assert drain_progress("a", hub.bindings.values()) == ([], [], [])


@pytest.mark.parametrize("policies", DIALECTS.values(), ids=DIALECTS)
def test_a_drain_tells_what_has_nowhere_to_go(policies):
    hub = ModelHub(SHOP, FENCE, *policies("a")).join("a", taints=DRAINED)
    assert [line.partition(":")[0] for line in drain_progress("a", hub.bindings.values()).stuck] == [
        "Deployment team/shop"
    ]
    assert hub.removals("a") == []


def test_a_guard_that_is_moved_on_purpose_goes():
    hub = ModelHub(SHOP, FENCE, on("a", SHOP), on("a", FENCE)).apply(on("b", FENCE))
    assert hub.holders(FENCE) == "b"


def test_a_move_in_another_namespace_holds_no_guard():
    other = network_policy("other")
    hub = stuck_on(ModelHub(SHOP, other, on("a", SHOP), on("a", other)), "b").apply(
        on("b", SHOP), on("b", other)
    )
    assert hub.holders(other) == "b"


STAYING = {
    "it has nowhere to go": on("a", SHOP),
    "it tolerates the taint": propagation_policy(
        SHOP, placement={"clusterTolerations": [{"operator": "Exists"}]}
    ),
    "its dialect knows no taints": binding_policy(SHOP, *"ab"),
}


@pytest.mark.parametrize("policy", STAYING.values(), ids=STAYING)
def test_an_eviction_spares_the_guards_of_a_workload_that_stays(policy):
    hub = ModelHub(SHOP, FENCE, policy, on(None, FENCE)).join("a", taints=[taint()])
    assert hub.removals("a") == []
    assert hub.delete(SHOP).removals("a") == ["shop", "fence"]


def test_a_finished_job_holds_nothing():
    report = job("team")
    hub = ModelHub(report, FENCE, binding_policy(report, "a"), on(None, FENCE))
    hub.statuses["a", "report"] = {"succeeded": 1}
    assert hub.settle().join("a", taints=[taint()]).removals("a") == ["fence"]


def test_an_ingress_controller_leaves_after_the_workloads_that_move_and_stays_with_those_that_cannot():
    ingress = deployment("edge", "ingress")
    moving = propagation_policy(SHOP, name="own", placement=terms(first="a", second="b"))
    hub = stuck_on(ModelHub(SHOP, ingress, moving, on(None, ingress)), "b").join("a", taints=DRAINED)
    assert hub.waits(ingress) == {"a": "waiting for Deployment team/shop to leave first"}
    assert hub.heal().removals("a") == ["shop", "ingress"]
    assert (
        ModelHub(SHOP, ingress, on("a", SHOP), on(None, ingress)).join("a", taints=DRAINED).removals("a")
        == []
    )


@pytest.mark.parametrize("placement", [terms(first="a", second="b"), spread(cluster=(1, 1))])
def test_a_service_is_wherever_a_workload_of_its_policy_runs(placement):
    front = service("team", "front")
    failover = {"application": {"decisionConditions": {"tolerationSeconds": 5}}}
    policy = propagation_policy(SHOP, front, placement=placement, failover=failover, propagateDeps=True)
    hub = ModelHub(SHOP, front, policy)
    first = hub.holders(SHOP)
    assert first in hub.holders(front)
    second = stuck_on(hub, first).settle().holders(SHOP)
    assert second != first
    assert second in hub.holders(front)
    assert len(hub.delete(SHOP).holders(front)) == 1


def test_a_guard_stays_in_service_with_divided_replicas_that_outlast_their_label():
    placement = {
        "clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}},
        "replicaScheduling": {},
    }
    hub = ModelHub().join("a", labels={"env": "prod"}).join("b", labels={"env": "prod"})
    hub.apply(SHOP, FENCE, propagation_policy(SHOP, FENCE, placement=placement)).join("a")
    assert (hub.holders(SHOP), hub.binding(FENCE).spec.wanted_clusters()) == ("ab", {"a", "b"})


OLD, NEW = config_map("team", "settings-1"), config_map("team", "settings-2")
FOLLOWING = pytest.mark.parametrize("follows", [True, False], ids=["propagateDeps", "selected"])


def delivering(clusters, workload, follows):
    return on(clusters, workload, propagateDeps=True) if follows else on(clusters, workload, OLD, NEW)


@FOLLOWING
def test_a_pruned_config_map_stays_for_the_wave_that_waits(follows):
    def release(settings):
        return deployment("team", template=mounting("shop", settings["metadata"]["name"]))

    def waves(**second):
        spec = {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "waves": [{"clusters": {"clusterNames": ["a"]}}, {"clusters": {"clusterNames": ["b"]}, **second}],
        }
        return resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", "team", spec=spec)

    hub = ModelHub(OLD, release(OLD), waves(requireApproval=True), delivering("ab", SHOP, follows))
    assert hub.apply(NEW, release(NEW)).delete(OLD).restart().holders(OLD) == "b"
    assert hub.waits(OLD) == {"b": "waiting until Deployment team/shop no longer uses it there"}
    assert hub.apply(waves()).binding(OLD) is None


@FOLLOWING
def test_a_pruned_config_map_stays_until_its_job_has_finished(follows):
    report = job("team", template=mounting("report", "settings-1"))
    hub = ModelHub(OLD, report, delivering("a", report, follows)).delete(OLD)
    assert hub.holders(OLD) == "a"
    hub.statuses["a", "report"] = {"succeeded": 1}
    assert hub.settle().holders(OLD) == ""


@FOLLOWING
def test_a_pruned_config_map_stays_for_the_runs_of_a_cron_job_that_began_with_it(follows):
    def nightly(settings):
        template = {"spec": {"template": mounting("nightly", settings["metadata"]["name"])}}
        return resource("batch/v1", "CronJob", "nightly", "team", spec={"jobTemplate": template})

    def running(*names):
        hub.statuses["a", "nightly"] = {"active": [{"name": name} for name in names]}
        return hub.settle()

    hub = ModelHub(OLD, nightly(OLD), delivering("a", nightly(OLD), follows))
    assert running("first").apply(NEW, nightly(NEW)).delete(OLD).holders(OLD) == "a"
    assert running("first", "second").holders(OLD) == "a"
    assert running("second").holders(OLD) == ""


def test_deleting_a_config_map_that_the_present_template_mounts_removes_it():
    shop = deployment("team", template=mounting("shop", "settings-1"))
    assert ModelHub(OLD, shop, on("a", shop, propagateDeps=True)).delete(OLD).holders(OLD) == ""


FRONT = service("team", "front")
FOLLOWED = propagation_policy(SHOP, FRONT, name="own", placement=terms(first="a", second="b"))
POLICY_FAULTS = {
    "is deleted": lambda hub: hub.delete(FOLLOWED),
    "waits for an override": lambda hub: hub.apply(
        FOLLOWED | {"spec": FOLLOWED["spec"] | {"dependentOverrides": ["later"]}}
    ),
    "has an invalid annotation": lambda hub: hub.apply(annotated(FOLLOWED, {marks.DRIFT: "typo"})),
}


@pytest.mark.parametrize("fault", POLICY_FAULTS.values(), ids=POLICY_FAULTS)
def test_a_service_stays_with_the_workload_that_it_followed_when_their_policy(fault):
    hub = fault(ModelHub(SHOP, FRONT, FOLLOWED).join("a", taints=DRAINED))
    assert (hub.holders(SHOP), hub.holders(FRONT)) == ("b", "ab")
    assert hub.decisions[Key.of(FRONT)].intents["b"].action == "hold"


def test_a_forced_drain_does_not_wait_for_what_stays_for_a_stranded_workload():
    pinned = deployment("other", "pinned")
    policies = propagation_policy(SHOP, clusters="ab"), propagation_policy(pinned, clusters="a")
    progress = drain_progress(
        "a", ModelHub(SHOP, pinned, *policies).join("a", taints=DRAINED).bindings.values()
    )
    assert (progress.moving, len(progress.stuck), len(progress.staying)) == ([], 1, 1)


WHOLE_NAMESPACE = {
    "Karmada": lambda cluster, *templates: propagation_policy(*templates, name="own", clusters=cluster),
    "KubeStellar": lambda cluster, *_: binding_policy(
        SHOP, cluster, name="own", resources=["*"], objectNames=["*"]
    ),
}


@pytest.mark.parametrize("policy", WHOLE_NAMESPACE.values(), ids=WHOLE_NAMESPACE)
@pytest.mark.parametrize("target", ["a", "b"], ids=["in an update", "in a move"])
def test_a_pruned_config_map_stays_for_the_old_pods_without_propagate_deps(policy, target):
    old, new = config_map("team", "old"), config_map("team", "new")
    before, after = (deployment("team", template=mounting("shop", name)) for name in ("old", "new"))
    hub = ModelHub(old, before, policy("a", before, old, new))
    hub.broken.add((target, "shop"))
    hub.apply(policy(target, before, old, new)).apply(new, after).delete(old)
    assert "a" in hub.holders(old)
    assert hub.heal().holders(old) == ""
