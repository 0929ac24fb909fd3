from itertools import combinations

import pytest

from navarch.errors import NavarchError
from navarch.sandbox.addresses import IPv4Network, PodAddresses, pod_range, service_range
from navarch.sandbox.metrics.series import CUSTOM_METRICS, series_of
from navarch.sandbox.metrics.usage import (
    CPU,
    MEMORY,
    NoSampleError,
    as_quantities,
    container_usage,
    node_usage,
)


def container(name, cpu=None, memory=None, **fields):
    requests = {resource: amount for resource, amount in (("cpu", cpu), ("memory", memory)) if amount}
    return {"name": name, "resources": {"requests": requests}, **fields}


def pod(*containers, annotations=None, status=None, **spec):
    return {
        "metadata": {"name": "web", "annotations": annotations},
        "spec": {"containers": containers or [container("a")], **spec},
        "status": status or {"phase": "Running"},
    }


USAGE = {
    "half the request": (pod(container("a", "100m", "64Mi")), {"a": ("50m", "32Mi")}),
    "of each container": (
        pod(container("a", "1m"), container("b", "3")),
        {"a": ("500u", "0"), "b": ("1500m", "0")},
    ),
    "nothing without one": (pod(), {"a": ("0", "0")}),
    "an annotation for one resource": (
        pod(container("a", "100m", "64Mi"), annotations={MEMORY: "200Mi"}),
        {"a": ("50m", "200Mi")},
    ),
    "shared in proportion to requests": (
        pod(container("a", "100m"), container("b", "300m"), annotations={CPU: "2"}),
        {"a": ("500m", "0"), "b": ("1500m", "0")},
    ),
    "or evenly": (
        pod(container("a"), container("b"), annotations={MEMORY: "2Gi"}),
        {"a": ("0", "1Gi"), "b": ("0", "1Gi")},
    ),
    "zero is a value": (pod(container("a", "1"), annotations={CPU: "0"}), {"a": ("0", "0")}),
    "a sidecar runs, and an init container does not": (
        pod(initContainers=[container("setup", "1"), container("proxy", "2", restartPolicy="Always")]),
        {"proxy": ("1", "0"), "a": ("0", "0")},
    ),
    "the pod's own request": (pod(resources={"requests": {"cpu": "4"}}), {"a": ("2", "0")}),
}


@pytest.mark.parametrize(("given", "expected"), USAGE.values(), ids=USAGE)
def test_usage(given, expected):
    assert {
        name: tuple(as_quantities(used).values()) for name, used in container_usage(given).items()
    } == expected


CRASHING = {"phase": "Running", "containerStatuses": [{"state": {"waiting": {}}}]}
NO_SAMPLE = {
    "it is Pending": pod(status={"phase": "Pending"}),
    "not running": pod(status=CRASHING),
    "'lots' is not a quantity": pod(annotations={CPU: "lots"}),
    "is negative": pod(annotations={MEMORY: "-1"}),
}


@pytest.mark.parametrize(("words", "given"), NO_SAMPLE.items(), ids=NO_SAMPLE)
def test_no_sample(words, given):
    with pytest.raises(NoSampleError, match=words):
        container_usage(given)


def test_a_node_uses_what_its_sampled_pods_do():
    pods = [pod(container("a", "1", "2Mi")), pod(annotations={CPU: "250m"}), *NO_SAMPLE.values()]
    assert as_quantities(node_usage(pods)) == {"cpu": "750m", "memory": "1Mi"}


def test_series():
    annotated = pod(annotations={CUSTOM_METRICS: " a=0.5\nservices/web/hits{verb=GET,code=}=2k"})
    expected = [("a", {}, "500m"), ("services/web/hits", {"verb": "GET", "code": ""}, "2k")]
    assert series_of(annotated, CUSTOM_METRICS) == expected


@pytest.mark.parametrize("text", ["a", "a=", "a=1,b=2", "a{b}=1", "=1"])
def test_a_malformed_series_names_its_annotation(text):
    with pytest.raises(NoSampleError, match=f"{CUSTOM_METRICS} of web"):
        series_of(pod(annotations={CUSTOM_METRICS: text}), CUSTOM_METRICS)


def test_no_two_ranges_of_the_largest_fleet_overlap():
    ranges = [of(number) for of in (pod_range, service_range) for number in range(1, 101)]
    assert not any(one.overlaps(other) for one, other in combinations(ranges, 2))


def test_pods_never_share_an_address_and_a_freed_one_is_used_last():
    addresses = PodAddresses(IPv4Network("10.1.0.0/29"))
    addresses.reserve("from before", "10.1.0.2")
    assert [addresses.assign(uid)[-1] for uid in "aab"] == ["1", "1", "3"]
    addresses.release("a")
    assert [addresses.assign(uid)[-1] for uid in "cdef"] == ["4", "5", "6", "1"]
    with pytest.raises(NavarchError, match="is taken"):
        addresses.assign("g")
