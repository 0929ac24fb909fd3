"""Make before break: moves, drains and releases take nothing away from a running pod."""

import json

from tests.support.copies import holders, move, shares, uid, wait_applied, wait_for_condition
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import (
    binding_of,
    cluster,
    config_map,
    deployment,
    override_policy,
    placement,
    pod,
    propagation_policy,
    resource,
    secret,
    service,
)
from tests.support.stateful import mounting, network_policy
from tests.support.waits import becomes, eventually

UNPULLABLE = [{"component": "Repository", "operator": "replace", "value": "unpullable"}]


def waits(hub, template):
    copies = hub.get(binding_of(template))["status"]["aggregatedStatus"]
    return {copy["clusterName"]: copy["waitingFor"] for copy in copies if "waitingFor" in copy}


def test_a_move_waits_for_its_replacement_and_its_guard_for_its_pods(fleet, hub, members, namespace):
    shop, fence = deployment(namespace), network_policy(namespace)
    shop["spec"]["template"]["metadata"]["annotations"] = {"simulated.navarch.io/stop-seconds": "4"}
    policies = [propagation_policy(each, clusters=["member3"]) for each in (fence, shop)]
    hub.create(override_policy(shop, clusters=["member2"], imageOverrider=UNPULLABLE), shop, fence, *policies)
    becomes(lambda: hub.get(shop)["status"]["readyReplicas"], 1)
    for policy in policies:
        move(hub, policy, "member2")
    becomes(lambda: waits(hub, fence), {"member3": f"waiting for Deployment {namespace}/shop to leave first"})
    wait_for_condition(hub, shop, "Moving", "True", "member3: waiting until it is healthy on member2")
    with fleet.without("hub"):
        listed = json.loads(fleet.navarch("moves", "-n", namespace, "-o", "json").stdout)["moves"]
    assert {each["name"]: each["waitingFor"] for each in listed}[
        "shop"
    ] == "waiting until it is healthy on member2"
    assert (
        "waiting until it is healthy on member2"
        in fleet.navarch("explain", "deploy/shop", "-n", namespace).stdout
    )
    assert holders(members, shop) == holders(members, fence) == ["member2", "member3"]

    assert fleet.navarch("moves", "finish", "deploy/shop", "-n", namespace).returncode == 0
    members[2].wait_gone(fence)
    assert members[2].list(pod(namespace)) == []


def test_a_share_shrinks_only_when_the_one_that_grows_is_healthy(hub, members, namespace):
    shop = deployment(namespace, replicas=4)
    broken, policy = (
        override_policy(shop, clusters=["member3"], imageOverrider=UNPULLABLE),
        propagation_policy(shop, weights={"member1": 1}),
    )
    hub.create(broken, shop, policy)
    becomes(lambda: hub.get(shop)["status"]["readyReplicas"], 4)
    hub.patch(policy, {"spec": {"placement": placement(weights={"member1": 1, "member3": 3})}})
    becomes(lambda: waits(hub, shop), {"member1": "waiting until it is healthy on member3"})
    becomes(lambda: shares(members, shop), {"member1": 4, "member3": 3})
    hub.delete(broken)
    becomes(lambda: shares(members, shop), {"member1": 1, "member3": 3})


def test_a_drain_moves_every_dialects_workloads_and_rebalance_brings_them_back(
    fleet, hub, members, namespace
):
    divided, synced, fed, pinned = (
        deployment(namespace, name, replicas=2) for name in ("a", "b", "c", "pinned")
    )
    front, both = service(namespace), {"member1": 1, "member2": 1}
    kubestellar = binding_policy(synced, *both)
    hub.create(
        divided, synced, fed, pinned, front, kubestellar, propagation_policy(divided, front, weights=both)
    )
    hub.create(subscription(fed, weights=both, schedulingStrategy="Dividing"))
    hub.create(propagation_policy(pinned, clusters=["member2"]))
    try:
        wait_applied(hub, divided, synced, fed, pinned, front)
        refused = fleet.navarch("drain", "member2")
        assert (refused.returncode, hub.get(cluster("member2"))["spec"].get("taints")) == (1, None)
        assert f"Deployment {namespace}/pinned" in refused.stdout.partition("Nowhere to go")[2]

        forced = fleet.navarch("drain", "member2", "--force", "--timeout", 60)
        assert forced.returncode == 0, forced.stdout + forced.stderr
        assert f"DELETE Deployment {namespace}/a" in " ".join(forced.stdout.split())
        assert [shares(members, each) for each in (divided, synced, fed)] == [{"member1": 2}] * 3
        assert (holders(members, pinned), "member2" in holders(members, front)) == (["member2"], True)
        taints = hub.get(cluster("member2"))["spec"]["taints"]
        karmadas = {"key": "cluster.karmada.io/unschedulable", "effect": "NoSchedule"}
        hub.patch(cluster("member2"), {"spec": {"taints": [*taints, karmadas]}})
    finally:
        assert "navarch rebalance" in fleet.navarch("uncordon", "member2").stdout
        hub.delete(kubestellar)
    assert hub.get(cluster("member2"))["spec"].get("taints") is None
    assert fleet.navarch("rebalance", "deploy/a", "-n", namespace).returncode == 0
    becomes(lambda: [shares(members, each) for each in (divided, fed)], [both, both])


def test_a_rollback_brings_back_what_a_release_pruned(fleet, hub, members, namespace):
    def release(number):
        template = mounting("shop", f"settings-{number}", imagePullSecrets=[{"name": f"login-{number}"}])
        data = {"release": str(number)}
        return (
            config_map(namespace, f"settings-{number}", data),
            secret(namespace, f"login-{number}", data),
            deployment(namespace, template=template),
        )

    def rollout(verb):
        return fleet.navarch("rollout", verb, "deploy/shop", "-n", namespace).returncode == 0

    (*old, shop), (*new, next_shop) = release(1), release(2)
    waves = [{"clusters": {"clusterNames": ["member1"]}}, {"requireApproval": True}]
    spec = {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "waves": waves}
    staged = resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", namespace, spec=spec)
    # The Secret is selected by a policy, and does not follow the workload.
    policy = propagation_policy(shop, *old, *new, clusters=["member1", "member3"])
    hub.create(staged, *old, shop, policy)
    wait_for_condition(hub, shop, "RolledOut", "True")
    wait_applied(hub, shop, *old)
    kept = uid(members[2], old[0])

    with fleet.without("hub"):
        hub.create(*new)
        hub.patch(shop, {"spec": next_shop["spec"]})
        hub.delete(*old)
    becomes(lambda: [holders(members, each) for each in old], [["member3"]] * 2)
    assert uid(members[2], old[0]) == kept
    eventually(lambda: rollout("approve"))
    becomes(lambda: [hub.get(binding_of(each)) for each in old], [None, None])

    wait_for_condition(hub, shop, "RolledOut", "True")
    assert rollout("undo")
    becomes(lambda: [holders(members, each) for each in old], [["member1", "member3"]] * 2)
    assert members[0].get(old[0])["data"] == {"release": "1"}
    hub.delete(shop)
    becomes(lambda: [holders(members, each) for each in old], [[], []])
    saved = "navarch.io/revision=saved"
    becomes(
        lambda: [
            each
            for like in old
            for each in hub.list(like | {"metadata": {"namespace": "navarch-system"}}, labelSelector=saved)
        ],
        [],
    )
