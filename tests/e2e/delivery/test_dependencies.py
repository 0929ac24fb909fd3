"""What a workload uses goes wherever it goes: before it, and away after it."""

from tests.support.copies import holders, move, uid, wait_applied, wait_for_condition
from tests.support.manifests import (
    binding_of,
    config_map,
    deployment,
    override_policy,
    propagation_policy,
    resource,
    secret,
)
from tests.support.waits import becomes, stays

VOLUME = "/spec/template/spec/volumes/0/configMap/name"


def using(namespace, config, name="shop", **pod_spec):
    shop = deployment(namespace, name)
    shop["spec"]["template"]["spec"] |= {
        "volumes": [{"name": "v", "configMap": {"name": config}}],
        **pod_spec,
    }
    return shop


def test_dependencies_are_created_before_the_workload_and_removed_after_it(hub, members, namespace):
    needs = config_map(namespace), secret(namespace), resource("v1", "ServiceAccount", "robot", namespace)
    shop = using(namespace, "config", serviceAccountName="robot", imagePullSecrets=[{"name": "credentials"}])
    shop["spec"]["replicas"] = 0
    hub.create(shop, *needs, propagation_policy(shop, clusters=["member3"], propagateDeps=True))
    members[2].wait_for(shop)
    assert all(members[2].get(each) for each in needs)
    members[2].patch(shop, {"metadata": {"finalizers": ["example.com/slow"]}})
    hub.delete(shop)
    becomes(lambda: "deletionTimestamp" in members[2].get(shop)["metadata"], True)
    stays(lambda: all(members[2].get(each) for each in needs), True, seconds=0.7)
    members[2].patch(shop, {"metadata": {"finalizers": None}})
    becomes(lambda: [members[2].get(each) for each in needs], [None] * 3)


def test_each_cluster_gets_what_its_own_copy_uses(hub, members, namespace):
    usual, special, shop = config_map(namespace), config_map(namespace, "special"), using(namespace, "config")
    switch = {"path": VOLUME, "operator": "replace", "value": "special"}
    hub.create(override_policy(shop, clusters=["member2"], plaintext=[switch]))
    hub.create(shop, propagation_policy(shop, propagateDeps=True))
    wait_applied(hub, shop)
    hub.create(usual, special)
    becomes(
        lambda: [holders(members, each) for each in (usual, special)], [["member1", "member3"], ["member2"]]
    )
    hub.patch(special, {"data": {"greeting": "edited"}})
    becomes(lambda: members[1].get(special)["data"], {"greeting": "edited"})


def test_a_workload_that_fits_nowhere_still_takes_edits_and_new_dependencies(hub, members, namespace):
    old, new, shop = config_map(namespace, "old"), config_map(namespace, "new"), using(namespace, "old")
    policy = propagation_policy(shop, clusters=["member1"], propagateDeps=True)
    hub.create(old, new, shop, policy)
    first = uid(members[0], shop)
    move(hub, policy, "nowhere")
    wait_for_condition(hub, shop, "Scheduled", "False", "NoClusterFit")
    hub.patch(shop, [{"op": "replace", "path": VOLUME, "value": "new"}])
    becomes(lambda: [holders(members, each) for each in (old, new)], [[], ["member1"]])
    assert uid(members[0], shop) == first


def test_a_dependency_goes_to_the_union_of_its_users_and_its_own_policy(hub, members, namespace):
    config, shop = config_map(namespace), using(namespace, "config")
    hub.create(config, shop, propagation_policy(config, clusters=["member3"]))
    policy = hub.create(propagation_policy(shop, clusters=["member1"], propagateDeps=True))
    becomes(lambda: holders(members, config), ["member1", "member3"])
    assert hub.get(binding_of(config))["spec"]["requiredBy"][0]["name"] == "shop-deployment"
    hub.delete(policy)
    wait_for_condition(hub, shop, "Dispatching", "False", "NoPolicy")
    stays(lambda: holders(members, config), ["member1", "member3"], seconds=0.5)
    hub.delete(shop)
    becomes(lambda: holders(members, config), ["member3"])


def test_a_preserved_workload_keeps_its_dependencies(hub, members, namespace):
    config, shop = config_map(namespace), using(namespace, "config")
    policy = propagation_policy(
        shop, clusters=["member1"], propagateDeps=True, preserveResourcesOnDeletion=True
    )
    hub.create(config, shop, policy)
    wait_applied(hub, shop, config)
    hub.request("DELETE", hub.path(shop), propagationPolicy="Foreground")
    becomes(lambda: members[0].get(config)["metadata"].get("labels"), None)
    assert holders(members, shop) == holders(members, config) == ["member1"]
