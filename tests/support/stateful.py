"""Manifests of workloads that have data, or that use other objects."""

from tests.support.manifests import deployment, pod_template, resource

_REQUEST = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def volume_claim(namespace, name="data", **spec):
    return resource("v1", "PersistentVolumeClaim", name, namespace, spec=_REQUEST | spec)


def database(namespace, name="db", claim="data", **spec):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    return deployment(namespace, name, template=pod_template(name, volumes=volumes), **spec)


def stateful_set(namespace, name="store", *, replicas=1, storage_class=None, **retention_policy):
    claim = _REQUEST | ({"storageClassName": storage_class} if storage_class else {})
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        "persistentVolumeClaimRetentionPolicy": retention_policy,
    }
    return resource("apps/v1", "StatefulSet", name, namespace, spec=spec)


def mounting(app, config_map, image="shop:1", **spec):
    """A pod template."""
    return pod_template(app, image, volumes=[{"name": "config", "configMap": {"name": config_map}}], **spec)


def network_policy(namespace, name="fence"):
    return resource("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec={"podSelector": {}})
