"""The metrics APIs and the pod addresses of the local fleet's members."""

from ipaddress import ip_address, ip_network

import pytest

from navarch.sandbox.metrics.registration import CUSTOM_API, EXTERNAL_API
from navarch.sandbox.metrics.series import CUSTOM_METRICS, EXTERNAL_METRICS
from navarch.sandbox.metrics.usage import CPU, MEMORY
from tests.support.manifests import (
    annotated,
    labelled,
    namespace_named,
    pod,
    resource,
)
from tests.support.server import Refused
from tests.support.waits import becomes, eventually


def test_kubectl_top_shows_a_pods_annotations_and_says_why_another_has_no_sample(members, namespace):
    member, busy = members[0], annotated(pod(namespace, "busy"), {CPU: "250m", MEMORY: "200Mi"})
    member.create(
        labelled(busy, {"app": "busy"}), pod(namespace), annotated(pod(namespace, "odd"), {CPU: "lots"})
    )

    def top(*words):
        return member.kubectl("top", *words, "--no-headers", "-n", namespace)

    becomes(lambda: top("pods", "-l", "app in (busy)").stdout.split(), ["busy", "250m", "200Mi"])
    eventually(lambda: f"{CPU}, 'lots' is not a quantity" in top("pod", "odd").stderr)
    assert int(top("node", "simulated").stdout.split()[1].removesuffix("m")) >= 250


def test_custom_and_external_metrics_come_from_annotations(members, namespace):
    member = members[1]
    metrics = {
        CUSTOM_METRICS: "services/shop/hits=30 load=0.5",
        EXTERNAL_METRICS: "jobs{queue=a}=40 jobs{queue=b}=9k",
    }
    member.patch(namespace_named(namespace), {"metadata": {"annotations": metrics}})
    busy = annotated(pod(namespace, "busy"), {CUSTOM_METRICS: "calls{verb=GET}=2 calls{verb=PUT}=1"})
    member.create(busy, pod(namespace))

    def values(api, path, **query):
        try:
            items = member.request("GET", f"/apis/{api}/namespaces/{namespace}/{path}", **query)["items"]
        except Refused as refusal:
            return refusal.status
        return [(item.get("describedObject", {}).get("kind"), item["value"]) for item in items]

    becomes(lambda: values(CUSTOM_API, "pods/*/calls"), [("Pod", "3")])
    becomes(lambda: values(EXTERNAL_API, "jobs"), [(None, "40"), (None, "9k")])
    assert values(CUSTOM_API, "pods/busy/calls", metricLabelSelector="verb=PUT") == [("Pod", "1")]
    assert values(CUSTOM_API, "services/shop/hits") == [("Service", "30")]
    assert values(CUSTOM_API, "metrics/load") == [("Namespace", "500m")]
    assert values(CUSTOM_API, "services/shop/misses") == 404
    assert values(EXTERNAL_API, "jobs", labelSelector="queue=a") == [(None, "40")]
    assert values(EXTERNAL_API, "jobs", labelSelector="(") == 400
    becomes(lambda: member.kubectl("api-resources").stderr, "")


@pytest.mark.parametrize("number", [1, 3])
def test_pods_have_addresses_in_their_nodes_own_range(members, namespace, number):
    member = members[number - 1]
    assert member.wait_for(resource("v1", "Node", "simulated"))["spec"]["podCIDRs"] == [f"10.{number}.0.0/16"]
    member.create(pod(namespace))
    address = eventually(lambda: member.get(pod(namespace))["status"].get("podIP"))
    assert ip_address(address) in ip_network(f"10.{number}.0.0/16")
