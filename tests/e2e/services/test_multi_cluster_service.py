"""MultiClusterService on the shared fleet, whose member3 has an agent."""

import json

import pytest

from navarch.api import marks
from navarch.api.gateway import sharing_path
from tests.support.manifests import binding_of, condition_of, deployment, pod, propagation_policy, service
from tests.support.server import Refused
from tests.support.shared_services import (
    endpoint_slice,
    multi_cluster_service,
    ready_addresses,
    relayed,
    relayed_slices,
)
from tests.support.waits import becomes, eventually

PORTS = [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]
REFUSED = {
    "LoadBalancer is not supported": {"types": ["LoadBalancer"]},
    "spec.types": {"types": []},
    "range is not supported": {"range": {"clusterNames": ["a"]}},
    "serviceProvisionClusters is not supported": {"serviceProvisionClusters": ["a"]},
    "serviceConsumptionClusters is not supported": {"serviceConsumptionClusters": ["a"]},
    "two ports have the same name": {"ports": [{"name": "a", "port": 1}, {"name": "a", "port": 2}]},
    r"spec.ports\[0\].port": {"ports": [{"port": 65536}]},
    r"spec.providerClusters\[0\].name": {"providers": ["Not_A_Name"]},
    "metadata.name must be that of a Service": {"name": "1.shop"},
}


def conditions(hub, shared):
    stored = hub.get(shared)
    return [condition_of(stored, type_)["status"] for type_ in ("ServiceApplied", "EndpointSliceDispatched")]


def pod_addresses(member, namespace, count):
    becomes(lambda: len({found["status"]["podIP"] for found in member.list(pod(namespace))}), count)
    return {found["status"]["podIP"] for found in member.list(pod(namespace))}


def events_since(member, like, version):
    """The kind's changes, each with its version. The fleet has one etcd, so those of all members compare."""
    query = f"watch=true&resourceVersion={version}&timeoutSeconds=1"
    lines = member.kubectl("get", "--raw", f"{member.collection_path(like)}?{query}").stdout.splitlines()
    return [(int(event["object"]["metadata"]["resourceVersion"]), event) for event in map(json.loads, lines)]


def test_what_is_not_acted_on_is_refused_by_name(hub):
    for words, fields in REFUSED.items():
        with pytest.raises(Refused, match=words):
            hub.create(multi_cluster_service("default", **fields), dryRun="All")
    hub.create(multi_cluster_service("default", range={}, ports=[{"port": 1}, {"port": 2}]), dryRun="All")


def test_a_consumer_has_its_providers_endpoints_for_as_long_as_they_are_shared(
    fleet, hub, members, namespace
):
    consumer, bystander, provider = members
    shop, front = deployment(namespace, replicas=2), service(namespace, ports=PORTS)
    shared = multi_cluster_service(namespace, providers=["member3"], consumers=["member1"], ports=PORTS[:1])
    squatter = consumer.create(endpoint_slice(namespace, "192.0.2.1", service="other", name="member3-shop-1"))
    hub.create(shared, shop, propagation_policy(shop, clusters=["member3"]), front)
    addresses = pod_addresses(provider, namespace, 2)
    becomes(lambda: relayed(consumer, namespace), addresses)
    becomes(lambda: conditions(hub, shared), ["True", "True"])
    [sent] = relayed_slices(consumer, namespace)
    assert [port["name"] for port in sent["ports"]] == ["http"]
    assert all(found.keys() == {"addresses", "conditions"} for found in sent["endpoints"])
    assert bystander.get(front) is None

    stored, sent = hub.get(shared), endpoint_slice(namespace, name=sent["metadata"]["name"])
    for damage in ({"endpoints": []}, {"metadata": {"labels": None}}, {"metadata": {"annotations": None}}):
        consumer.patch(sent, damage)
        becomes(lambda: relayed(consumer, namespace), addresses)
    provider.create(endpoint_slice(namespace, "192.0.2.2", ports=["http"]))
    becomes(lambda: relayed(consumer, namespace), {*addresses, "192.0.2.2"})
    assert consumer.get(endpoint_slice(namespace, name="member3-shop-1")) == squatter
    assert len(relayed_slices(consumer, namespace)) == 2

    shown = fleet.navarch("explain", "service/shop", "-n", namespace).stdout
    assert "member3   3 of 3 endpoints ready" in shown
    assert "member1   3 ready endpoints" in shown
    assert hub.get(shared) == stored

    hub.delete(shared)
    becomes(lambda: relayed_slices(consumer, namespace), [])
    eventually(lambda: "held" in condition_of(hub.get(binding_of(front)), "Dispatching")["message"])
    assert provider.get(front)


def test_conditions_and_screens_say_what_is_missing(fleet, hub, members, namespace):
    shared = multi_cluster_service(
        namespace, providers=["member2", "nowhere"], consumers=["member3"], ports=[{"port": 443}]
    )

    def message(type_):
        return condition_of(hub.get(shared), type_)["message"]

    hub.create(shared)
    becomes(lambda: message("ServiceApplied"), f"the hub has no Service {namespace}/shop")
    [blocked] = hub.request("GET", sharing_path(namespace))["items"]
    assert blocked["warnings"] == [message("EndpointSliceDispatched")]
    members[1].create(service(namespace))
    hub.create(service(namespace))
    eventually(lambda: "member2: conflict: the cluster has its own Service" in message("ServiceApplied"))
    eventually(lambda: "member2: the Service there is not the hub's" in message("EndpointSliceDispatched"))
    hub.patch(service(namespace), {"metadata": {"annotations": {marks.CONFLICT_RESOLUTION: "overwrite"}}})
    becomes(lambda: message("ServiceApplied"), "nowhere: the fleet has no such cluster")
    becomes(
        lambda: message("EndpointSliceDispatched"),
        "provider nowhere: the fleet has no such cluster; spec.ports[0]: the Service has no port 443",
    )
    [row] = json.loads(fleet.navarch("status", "-n", namespace, "-o", "json").stdout)["services"]
    assert row["problems"][0].startswith("no endpoints on member3: member2: no pod backs the Service")


def test_a_move_shifts_the_endpoints_before_the_old_pods_go(hub, members, namespace):
    consumer, old, new = members
    shop, shared = deployment(namespace, replicas=2), multi_cluster_service(namespace)
    policy = propagation_policy(shop, service(namespace), clusters=["member2"])
    hub.create(shop, service(namespace), policy, shared)
    before = pod_addresses(old, namespace, 2)
    becomes(lambda: relayed(consumer, namespace), before)
    becomes(lambda: relayed(new, namespace), before)
    held = {found["metadata"]["name"]: found for found in relayed_slices(consumer, namespace)}
    start = hub.patch(policy, {"spec": {"placement": {"clusterAffinity": {"clusterNames": ["member3"]}}}})
    old.wait_gone(shop)
    after, version = pod_addresses(new, namespace, 2), start["metadata"]["resourceVersion"]

    deletions = events_since(old, pod(namespace), version)
    first_deletion = min(at for at, event in deletions if "deletionTimestamp" in event["object"]["metadata"])
    for at, event in events_since(consumer, endpoint_slice(namespace), version):
        if at < first_deletion:
            held[event["object"]["metadata"]["name"]] = {} if event["type"] == "DELETED" else event["object"]
            assert ready_addresses(held.values())
    assert after >= ready_addresses(held.values())
    assert old.get(service(namespace))
    becomes(lambda: relayed(old, namespace), after)
    becomes(lambda: relayed_slices(new, namespace), [])
