"""Manifests of ClusterSets, exports and imports, and what a member has of them."""

from contextlib import contextmanager

from tests.support.manifests import condition_of, resource, service, unique
from tests.support.waits import becomes

MCS_GROUP = "multicluster.x-k8s.io"
MCS_CRDS = [
    resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{MCS_GROUP}")
    for plural in ("serviceexports", "serviceimports")
]
HTTP = {"name": "http", "protocol": "TCP", "port": 80}


def cluster_set(*clusters, name=None):
    spec = {"clusters": {"clusterNames": list(clusters)} if clusters else {}}
    return resource("navarch.io/v1alpha1", "ClusterSet", name or unique("set"), spec=spec)


def service_export(namespace, name="web", *, version="v1alpha1", **spec):
    return resource(f"{MCS_GROUP}/{version}", "ServiceExport", name, namespace, spec=spec or None)


def service_import(namespace, name="web", *, version="v1alpha1", **spec):
    spec = {"type": "ClusterSetIP", "ports": [HTTP], **spec}
    return resource(f"{MCS_GROUP}/{version}", "ServiceImport", name, namespace, spec=spec)


def backed_service(namespace, address, name="web", ports=(HTTP,), **spec):
    """A Service and a slice with one endpoint, which need no pod and no controller."""
    endpoints = resource(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        f"{name[:50]}-1",
        namespace,
        labels={"kubernetes.io/service-name": name},
        addressType="IPv4",
        ports=list(ports),
        endpoints=[{"addresses": [address], "hostname": "web-0", "conditions": {"ready": True}}],
    )
    return service(namespace, name, selector=None, ports=list(ports), **spec), endpoints


def imported_slices(member, namespace, name="web"):
    like = resource("discovery.k8s.io/v1", "EndpointSlice", "any", namespace)
    return member.list(like, labelSelector=f"multicluster.kubernetes.io/service-name={name}")


def imported_addresses(member, namespace, name="web"):
    """Each imported address, with the cluster that it is from."""
    return {
        address: found["metadata"]["labels"]["multicluster.kubernetes.io/source-cluster"]
        for found in imported_slices(member, namespace, name)
        for endpoint in found["endpoints"] or ()
        for address in endpoint["addresses"]
    }


def reason(server, manifest, type_):
    return condition_of(server.get(manifest), type_)["reason"]


def member_states(hub, shared):
    return {member["name"]: member["state"] for member in hub.get(shared)["status"]["members"]}


@contextmanager
def sharing(hub, *clusters):
    """A ClusterSet that is Ready, and is gone after the block."""
    hub.create(shared := cluster_set(*clusters))
    try:
        becomes(lambda: reason(hub, shared, "Ready"), "Sharing")
        yield shared
    finally:
        hub.delete(shared)
        hub.wait_gone(shared)
