"""Real schedulers and quotas block replicas, which then move. A failover carries state to the next copy."""

from tests.support.copies import holders, shares, wait_for_condition
from tests.support.manifests import (
    binding_of,
    deployment,
    override_policy,
    pod,
    propagation_policy,
    resource,
)
from tests.support.placing import DYNAMIC, on, terms
from tests.support.stateful import stateful_set
from tests.support.waits import becomes, eventually


def spaced(workload, cluster):
    """An override under which only one pod runs on the cluster, which room does not show."""
    selector = {"matchLabels": {"app": workload["metadata"]["name"]}}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    fields = {"affinity": apart, "nodeSelector": {"kubernetes.io/hostname": "simulated"}}
    changes = [{"operator": "add", "path": f"/spec/template/spec/{k}", "value": v} for k, v in fields.items()]
    return override_policy(workload, clusters=[cluster], plaintext=changes)


def starting_from(workload, start):
    return workload | {"metadata": workload["metadata"] | {"annotations": {"navarch.io/start-from": start}}}


def reasons(hub, namespace):
    events = hub.list(resource("v1", "Event", "", namespace))
    return {(it["involvedObject"]["name"], it["reason"]) for it in events}


def test_blocked_replicas_move_and_do_not_come_back(fleet, hub, members, namespace):
    store = stateful_set(namespace, replicas=4)
    del store["spec"]["volumeClaimTemplates"]
    shop, store = (
        starting_from(it, "member2=1,member3=3") for it in (deployment(namespace, replicas=4), store)
    )
    capped = starting_from(deployment(namespace, "capped", replicas=4), "member1=3,member2=1")
    quota = resource("v1", "ResourceQuota", "few", namespace, spec={"hard": {"count/pods": "1"}})
    members[0].create(quota)
    eventually(lambda: members[0].get(quota)["status"]["used"], "the quota to be counted")
    hub.create(spaced(shop, "member3"), spaced(store, "member3"), shop, store, capped)
    hub.create(propagation_policy(shop, store, placement=on("member2", "member3") | DYNAMIC))
    hub.create(propagation_policy(capped, placement=on("member1", "member2") | DYNAMIC))
    first = members[2].wait_for(pod(namespace, "store-0"))["metadata"]["uid"]

    becomes(lambda: shares(members, capped), {"member1": 1, "member2": 3})
    for workload in (shop, store):
        becomes(lambda workload=workload: shares(members, workload), {"member2": 3, "member3": 1})
    becomes(lambda: [hub.get(it)["status"]["readyReplicas"] for it in (shop, store, capped)], [4, 4, 4])
    assert members[2].get(pod(namespace, "store-0"))["metadata"]["uid"] == first
    told = {(name, "DescheduleBindingSucceed") for name in ("shop", "shop-deployment")}
    eventually(lambda: told <= reasons(hub, namespace), "the events")

    hub.patch(shop, {"spec": {"replicas": 8}})
    becomes(lambda: shares(members, shop), {"member2": 7, "member3": 1})
    assert "descheduled from it" in fleet.navarch("explain", "deploy/shop", "-n", namespace).stdout


def test_a_failover_carries_what_it_finds_and_reports_the_rest(hub, members, namespace):
    shop = deployment(namespace, replicas=2)
    rules = [
        {"aliasLabelName": "had", "jsonPath": "{.replicas}"},
        {"aliasLabelName": "lost", "jsonPath": "{.x}"},
    ]
    failover = {"decisionConditions": {"tolerationSeconds": 5}, "statePreservation": {"rules": rules}}
    unpullable = [{"component": "Repository", "operator": "replace", "value": "unpullable"}]
    placement = terms(first=["member3"], second=["member1"])
    hub.create(override_policy(shop, clusters=["member3"], imageOverrider=unpullable), shop)
    hub.create(
        propagation_policy(shop, placement=placement, propagateDeps=True, failover={"application": failover})
    )
    becomes(lambda: holders(members, shop), ["member1"])
    wait_for_condition(hub, shop, "StatePreserved", "False", "lost (nothing is at .x)")
    assert "gracefulEvictionTasks" not in hub.get(binding_of(shop))["spec"]
    assert members[0].get(shop)["metadata"]["labels"]["had"] == "2"
