"""Manifests of shared Services, and what a member makes of them."""

from tests.support.manifests import resource

SERVICE_NAME = "kubernetes.io/service-name"


def multi_cluster_service(namespace, name="shop", *, providers=(), consumers=(), **spec):
    spec = {
        "types": ["CrossCluster"],
        "providerClusters": [{"name": cluster} for cluster in providers],
        "consumerClusters": [{"name": cluster} for cluster in consumers],
        **spec,
    }
    return resource("networking.karmada.io/v1alpha1", "MultiClusterService", name, namespace, spec=spec)


def endpoint(address, *, ready=True, **fields):
    return {"addresses": [address], "conditions": {"ready": ready}, **fields}


def endpoint_slice(namespace, *endpoints, service="shop", name=None, ports=("",), family="IPv4"):
    """An endpoint may be just its address."""
    return resource(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        name or f"{service}-1",
        namespace,
        labels={SERVICE_NAME: service},
        addressType=family,
        ports=[{"name": port, "port": 8080 + at} for at, port in enumerate(ports)],
        endpoints=[endpoint(given) if isinstance(given, str) else given for given in endpoints],
    )


def relayed_slices(member, namespace, service="shop"):
    return member.list(
        endpoint_slice(namespace), labelSelector=f"{SERVICE_NAME}={service},navarch.io/relayed-by"
    )


def ready_addresses(slices):
    endpoints = (found for listed in slices for found in listed.get("endpoints") or ())
    return {found["addresses"][0] for found in endpoints if found["conditions"].get("ready", True)}


def relayed(member, namespace, service="shop"):
    """The ready addresses that the hub has written on the member."""
    return ready_addresses(relayed_slices(member, namespace, service))
