"""Manifests of volumes, claims and the workloads that mount them. A member's own controller binds them."""

from tests.support.manifests import pod_template, resource

_TERMS = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disks"}
_CLAIM = _TERMS | {"resources": {"requests": {"storage": "1Gi"}}}


def volume(name):
    disk = {"capacity": {"storage": "1Gi"}, "csi": {"driver": "disks.example", "volumeHandle": name}}
    return resource("v1", "PersistentVolume", name, spec=_TERMS | disk)


def claim(namespace, name="data"):
    return resource("v1", "PersistentVolumeClaim", name, namespace, spec=dict(_CLAIM))


def mount(claim_name):
    """An entry for a pod's `volumes`."""
    return {"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}


def stateful_set(namespace, name="store", *, replicas=1, image="store:1"):
    """Each pod gets a claim `data-NAME-N`, which Kubernetes deletes together with the StatefulSet."""
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name, image),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": dict(_CLAIM)}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
    }
    return resource("apps/v1", "StatefulSet", name, namespace, spec=spec)
