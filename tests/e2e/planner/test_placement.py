"""Matching, scheduling and overrides, on a running fleet."""

from tests.support.copies import (
    cluster_patched,
    existing,
    holders,
    image,
    move,
    shares,
    tainted,
    wait_applied,
    wait_for_condition,
)
from tests.support.manifests import (
    binding_of,
    config_map,
    deployment,
    override_policy,
    propagation_policy,
    resource,
    unique,
)
from tests.support.waits import becomes, eventually, stays

BY_CAPACITY = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}


def holder(hub, template):
    return hub.get(template)["metadata"]["annotations"]["propagationpolicy.karmada.io/name"]


def needing_cpus(namespace, name, cpus):
    shop = deployment(namespace, name)
    shop["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": str(cpus)}}
    return shop


def test_a_claim_sticks_until_it_is_preempted_or_its_policy_goes(hub, members, namespace):
    template = config_map(namespace)
    hub.create(template, propagation_policy(template, name="first", clusters=["member1"]))
    wait_applied(hub, template)
    better = hub.create(propagation_policy(template, name="better", clusters=["member2"], priority=5))
    stays(lambda: holder(hub, template), "first", seconds=0.5)
    hub.patch(better, {"spec": {"preemption": "Always"}})
    becomes(lambda: holders(members, template), ["member2"])
    assert holder(hub, template) == "better"
    hub.delete(better)
    becomes(lambda: holders(members, template), ["member1"])


def test_a_lazy_policy_acts_on_a_templates_next_edit(hub, members, namespace):
    old, new = config_map(namespace, "old"), config_map(namespace, "new")
    policy = propagation_policy(old, new, clusters=["member1"], activationPreference="Lazy")
    hub.create(old, policy, new)
    members[0].wait_for(new)
    becomes(lambda: holder(hub, old), policy["metadata"]["name"])
    assert hub.get(binding_of(old)) is None
    move(hub, policy, "member2")
    hub.patch(old, {"data": {"greeting": "edited"}})
    becomes(lambda: holders(members, old), ["member2"])
    assert holders(members, new) == ["member1"]
    hub.patch(new, {"data": {"greeting": "edited"}})
    becomes(lambda: holders(members, new), ["member2"])


def test_nothing_is_sent_before_the_dependent_overrides_exist(hub, members, namespace):
    shop = deployment(namespace, replicas=0)
    hub.create(shop, propagation_policy(shop, clusters=["member1"], dependentOverrides=["mirror"]))
    wait_for_condition(hub, shop, "Scheduled", "False", "mirror")
    assert holders(members, shop) == []
    mirror = {"component": "Registry", "operator": "replace", "value": "mirror.example"}
    hub.create(override_policy(shop, name="mirror", imageOverrider=[mirror]))
    assert members[0].wait_for(shop)["metadata"]["generation"] <= 2
    assert image(members[0], shop) == "mirror.example/shop:1"


def test_a_failing_override_holds_only_its_own_cluster(hub, members, namespace):
    template = config_map(namespace)
    hub.create(template, propagation_policy(template))
    wait_applied(hub, template)
    wrong = {"path": "/data/absent/deeper", "operator": "replace", "value": "x"}
    override = hub.create(override_policy(template, clusters=["member2"], plaintext=[wrong]))
    wait_for_condition(hub, template, "FullyApplied", "False", "/data/absent/deeper")
    hub.patch(template, {"data": {"greeting": "new"}})
    becomes(lambda: [member.get(template)["data"]["greeting"] for member in members], ["new", "hello", "new"])
    hub.delete(override)
    becomes(lambda: members[1].get(template)["data"]["greeting"], "new")


def test_a_template_is_placed_as_soon_as_a_cluster_fits(hub, members, namespace):
    template, label = config_map(namespace), unique("tier")
    affinity = {"clusterAffinity": {"labelSelector": {"matchLabels": {label: "gold"}}}}
    hub.create(template, propagation_policy(template, placement=affinity))
    wait_for_condition(hub, template, "Scheduled", "False", "NoClusterFit")
    labels = [{"metadata": {"labels": {label: value}}} for value in ("gold", None)]
    with cluster_patched(hub, "member2", *labels):
        becomes(lambda: holders(members, template), ["member2"])
    wait_for_condition(hub, template, "Scheduled", "False", "NoClusterFit")
    assert holders(members, template) == ["member2"]


def test_a_burst_does_not_overcommit_and_the_last_waits_for_room(hub, members, namespace):
    giants = [needing_cpus(namespace, f"giant-{number}", 40) for number in range(4)]
    hub.create(*giants, propagation_policy(*giants, placement=BY_CAPACITY))
    becomes(lambda: [len(member.list(giants[0])) for member in members], [1, 1, 1])
    (waiting,) = (each for each in giants if not holders(members, each))
    wait_for_condition(hub, waiting, "Scheduled", "False", "Unschedulable")
    hub.delete(next(each for each in giants if members[1].get(each)))
    becomes(lambda: shares(members, waiting), {"member2": 1})
    hub.delete(*giants)
    becomes(lambda: [member.list(giants[0]) for member in members], [[], [], []])


def test_a_rebalancer_fails_back_to_the_first_affinity(hub, members, namespace):
    shop = deployment(namespace)
    terms = [{"affinityName": name, "clusterNames": [name]} for name in ("member1", "member2")]
    with tainted(hub, "member1", "NoSchedule"):
        hub.create(shop, propagation_policy(shop, placement={"clusterAffinities": terms}))
        becomes(lambda: holders(members, shop), ["member2"])
    stays(lambda: holders(members, shop), ["member2"], seconds=0.5)
    workloads = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": name}
        for name in ("shop", "unknown")
    ]
    rebalancer = resource(
        "apps.karmada.io/v1alpha1", "WorkloadRebalancer", namespace, spec={"workloads": workloads}
    )
    with existing(hub, rebalancer):
        becomes(lambda: holders(members, shop), ["member1"])
        results = eventually(lambda: hub.get(rebalancer)["status"]["observedWorkloads"])
        assert [each["result"] for each in results] == ["Successful", "Failed"]
        hub.patch(rebalancer, {"spec": {"ttlSecondsAfterFinished": 0}})
        hub.wait_gone(rebalancer)
