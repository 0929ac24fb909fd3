"""Workloads leave failed clusters and failed copies, and never before they have somewhere to go."""

from tests.support.copies import existing, holders, shares, tainted, uid, wait_applied, wait_for_condition
from tests.support.manifests import (
    POLICY_API,
    binding_of,
    cluster,
    condition_of,
    config_map,
    deployment,
    override_policy,
    propagation_policy,
    resource,
)
from tests.support.waits import becomes, eventually, stays

UNPULLABLE = [{"component": "Repository", "operator": "replace", "value": "unpullable"}]


def in_turn(*clusters, **placement):
    return {
        "clusterAffinities": [{"affinityName": name, "clusterNames": [name]} for name in clusters],
        **placement,
    }


def test_a_lost_member_is_failed_over_and_cleaned_up_when_it_returns(fleet, hub, members, namespace):
    shop, steady = deployment(namespace, replicas=2), deployment(namespace, "steady")
    tolerant = {"clusterTolerations": [{"operator": "Exists"}]}
    hub.create(shop, steady, propagation_policy(shop, placement=in_turn("member1", "member2")))
    hub.create(propagation_policy(steady, placement=tolerant))
    becomes(lambda: [hub.get(each)["status"]["readyReplicas"] for each in (shop, steady)], [2, 3])
    kept = uid(members[0], steady)
    spec = {
        "taints": [{"key": "example.com/lost", "effect": "NoExecute"}],
        "addOnConditions": [{"conditionType": "Ready", "operator": "NotIn", "statusValues": ["True"]}],
        "removeOnConditions": [{"conditionType": "Ready", "operator": "In", "statusValues": ["True"]}],
    }
    with existing(hub, resource(POLICY_API, "ClusterTaintPolicy", namespace, spec=spec)):
        with fleet.without("member1-apiserver"):
            fleet.kill("member1-controller-manager")
            fleet.kill("member1-scheduler")
            becomes(lambda: shares(members[1:], shop), {"member2": 2})
            assert condition_of(hub.get(cluster("member1")), "Ready")["reason"] == "ClusterNotReachable"
            becomes(lambda: hub.get(binding_of(shop))["spec"]["leaving"], [{"name": "member1"}])
            becomes(lambda: hub.get(steady)["status"]["readyReplicas"], 2)
            assert hub.get(steady)["status"]["updatedReplicas"] == 2
            assert hub.get(binding_of(steady))["status"]["aggregatedStatus"][0]["stale"]
        becomes(lambda: holders(members, shop), ["member2"])
        becomes(lambda: hub.get(cluster("member1"))["spec"].get("taints"), None)
    becomes(lambda: hub.get(steady)["status"]["readyReplicas"], 3)
    assert uid(members[0], steady) == kept


def test_an_unhealthy_copy_moves_and_its_dependency_leaves_last(hub, members, namespace):
    config, shop = config_map(namespace), deployment(namespace)
    shop["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "configMap": {"name": "config"}}]
    failover = {"application": {"decisionConditions": {"tolerationSeconds": 5}, "purgeMode": "Never"}}
    policy = propagation_policy(
        shop, placement=in_turn("member1", "member2"), propagateDeps=True, failover=failover
    )
    hub.create(config, override_policy(shop, clusters=["member1"], imageOverrider=UNPULLABLE), shop, policy)
    becomes(lambda: hub.get(shop)["status"]["readyReplicas"], 1)
    assert holders(members, shop) == holders(members, config) == ["member1", "member2"]
    let_go = {"op": "replace", "path": "/spec/gracefulEvictionTasks/0/suppressDeletion", "value": False}
    hub.patch(binding_of(shop), [let_go])
    becomes(lambda: holders(members, config), ["member2"])
    assert holders(members, shop) == ["member2"]


def test_a_direct_purge_removes_the_old_copy_first(hub, members, namespace):
    shop, failover = deployment(namespace), {"cluster": {"purgeMode": "Directly"}}
    hub.create(shop, propagation_policy(shop, placement=in_turn("member1", "member2"), failover=failover))
    members[0].wait_for(shop)
    members[0].patch(shop, {"metadata": {"finalizers": ["example.com/slow"]}})
    with tainted(hub, "member1"):
        wait_for_condition(hub, shop, "Dispatching", "False", "Purging")
        assert holders(members, shop) == ["member1"]
        members[0].patch(shop, {"metadata": {"finalizers": None}})
        becomes(lambda: holders(members, shop), ["member2"])


def test_drain_shows_what_it_waits_for_and_uncordon_undoes_it(fleet, hub, members, namespace):
    shop, late = deployment(namespace), config_map(namespace)
    broken = override_policy(shop, clusters=["member1"], imageOverrider=UNPULLABLE)
    hub.create(broken, shop, propagation_policy(shop, placement=in_turn("member2", "member1")))
    wait_applied(hub, shop)
    try:
        assert fleet.navarch("cordon", "member2").returncode == 0
        hub.create(late, propagation_policy(late))
        wait_applied(hub, late)
        assert (holders(members, late), holders(members, shop)) == (["member1", "member3"], ["member2"])
        stuck = fleet.navarch("drain", "member2", "--force", "--timeout", 2)
        assert stuck.returncode == 1
        assert f"Deployment {namespace}/shop: waiting until it is healthy on member1" in stuck.stdout
        hub.delete(broken)
        becomes(lambda: holders(members, shop), ["member1"])
    finally:
        assert fleet.navarch("uncordon", "member2").returncode == 0
    eventually(lambda: members[1].get(late))
    stays(lambda: holders(members, shop), ["member1"], seconds=0.3)
