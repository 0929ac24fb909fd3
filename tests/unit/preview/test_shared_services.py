"""What a plan says of a MultiClusterService."""

import pytest

from tests.support.manifests import deployment, namespace_named, propagation_policy, service
from tests.support.planning import clusters, plan_offline
from tests.support.shared_services import multi_cluster_service

SHOP = deployment("team")


def placed(cluster):
    return propagation_policy(SHOP, name="shop", clusters=[cluster])


def shared(name="shop", providers=("east",), **spec):
    return multi_cluster_service("team", name, providers=providers, consumers=["north"], **spec)


BASE = [*clusters("east", "north", "west"), namespace_named("team"), SHOP, service("team"), placed("east")]
WARNINGS = {
    "its pods are placed on west, which providerClusters does not name": placed("west"),
    "no cluster is named wets; did you mean west?": shared(providers=["east", "wets"]),
    "spec.ports[0]: the Service has no port 8080": shared(ports=[{"port": 8080}]),
    "the hub has no Service team/shp": shared("shp"),
}


def test_the_service_goes_to_providers_and_consumers():
    found = plan_offline(shared(), base=BASE)
    assert [(change.cluster, change.kind) for change in found.changes] == [
        ("east", "Service"),
        ("north", "Service"),
    ]
    assert found.warnings == []


@pytest.mark.parametrize(("warning", "change"), WARNINGS.items(), ids=WARNINGS)
def test_it_warns_that(warning, change):
    [found] = plan_offline(change, base=[*BASE, shared()]).warnings
    assert found.startswith("MultiClusterService team/sh")
    assert found.endswith(warning)
