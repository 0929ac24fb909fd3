"""A pod calls Services through its node's kube-proxy and CoreDNS, and other clusters' pods answer.

The tests run in order. The workload starts in one cluster, which then loses power.
"""

from ipaddress import ip_address, ip_network

import pytest

from tests.node.images import STAND_INS
from tests.node.network import CALLER, FIRST, POD_RANGES, SECOND
from tests.node.rig import becomes
from tests.support.cluster_sets import cluster_set, reason, service_export
from tests.support.manifests import (
    POLICY_API,
    deployment,
    namespace_named,
    pod,
    propagation_policy,
    resource,
    service,
)

SHOP, BUSYBOX, OUTAGE = "shop", STAND_INS["pause"], "example.com/outage"
NAMES = {
    "MultiClusterService": "web.shop.svc.cluster.local",
    "ServiceExport": "exported.shop.svc.clusterset.local",
}
CALLS = 8


def web_server():
    """It answers with its pod's address."""
    template = deployment(SHOP, "web", image=BUSYBOX)
    spec = template["spec"]["template"]["spec"]
    script = "echo $ADDRESS > /www/index.html; exec /busybox httpd -f -p 8080 -h /www"
    spec["volumes"] = [{"name": "page", "emptyDir": {}}]
    spec["containers"][0] |= {
        "command": ["/busybox", "sh", "-c", script],
        "env": [{"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "volumeMounts": [{"name": "page", "mountPath": "/www"}],
    }
    return template


def front(name):
    return service(
        SHOP, name, selector={"app": "web"}, ports=[{"name": "http", "port": 80, "targetPort": 8080}]
    )


@pytest.fixture(scope="module")
def client(network):
    """A pod in the calling cluster, which never runs the web server."""
    hub, caller = network.fleet.hub, network.clusters[CALLER].server
    hub.create(namespace_named(SHOP), shared := cluster_set())
    becomes(lambda: reason(hub, shared, "Ready"), "Sharing")

    not_ready = {"conditionType": "Ready", "operator": "NotIn", "statusValues": ["True"]}
    taints = {"addOnConditions": [not_ready], "taints": [{"key": OUTAGE, "effect": "NoExecute"}]}
    placement = {
        "clusterAffinities": [{"affinityName": name, "clusterNames": [name]} for name in (FIRST, SECOND)],
        "clusterTolerations": [{"key": OUTAGE, "operator": "Exists", "tolerationSeconds": 5}],
    }
    exported = front("exported"), service_export(SHOP, "exported")
    across = {
        "types": ["CrossCluster"],
        "providerClusters": [{"name": FIRST}, {"name": SECOND}],
        "consumerClusters": [{"name": CALLER}],
    }
    hub.create(
        resource(POLICY_API, "ClusterTaintPolicy", "outage", spec=taints),
        web_server(),
        *exported,
        propagation_policy(web_server(), *exported, placement=placement),
        front("web"),
        resource("networking.karmada.io/v1alpha1", "MultiClusterService", "web", SHOP, spec=across),
    )
    becomes(lambda: bool(caller.get(resource("v1", "ServiceAccount", "default", SHOP))), True)
    caller.create(client := pod(SHOP, "client", image=BUSYBOX))
    becomes(lambda: caller.get(client)["status"]["phase"], "Running")
    return caller


def answering_clusters(client, name):
    """Where each of some calls in a row is answered. They end at the first that is not."""
    call = f"/busybox timeout 15 /busybox wget -q -O - http://{name}./ || break"
    script = f"for _ in $(/busybox seq {CALLS}); do {call}; done"
    result = client.kubectl("exec", "-n", SHOP, "client", "--", "/busybox", "sh", "-c", script)
    print(f"{name}: {' '.join((result.stdout + result.stderr).split())}")
    addresses = [ip_address(line) for line in result.stdout.split()]
    return [cluster for at in addresses for cluster, pods in POD_RANGES.items() if at in ip_network(pods)]


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_a_pod_of_another_cluster_answers(client, name):
    becomes(lambda: answering_clusters(client, name), [FIRST] * CALLS)


@pytest.fixture(scope="module")
def failed_over(network, client):
    network.clusters[FIRST].fail()
    becomes(lambda: network.clusters[SECOND].server.get(web_server())["status"]["readyReplicas"], 1)


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
@pytest.mark.usefixtures("failed_over")
def test_after_a_failover_a_pod_of_the_third_cluster_answers(client, name):
    becomes(lambda: answering_clusters(client, name), [SECOND] * CALLS)
