"""Tells which objects hold data: claims, volumes, and the objects that own claims."""

from navarch.interpreters.references import collect
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import VOLUME, VOLUME_CLAIM, Key, Obj, clone
from navarch.objects.pointers import dig, put

RETENTION_POLICY = ("spec", "persistentVolumeClaimRetentionPolicy")
_CLAIM_NAMES = "volumes.*.persistentVolumeClaim.claimName"
_BOUND_PHASES = ("Bound", "Lost", "Released", "Failed")
_UNBOUND_PHASES = ("Pending", "Available")


def is_storage(key: Key) -> bool:
    return key.group_kind in (VOLUME_CLAIM, VOLUME)


def is_stateful_set(key: Key) -> bool:
    """Whether it is a StatefulSet. OpenKruise's has the same fields, and makes its claims the same way."""
    return key.kind == "StatefulSet" and key.group in ("apps", "apps.kruise.io")


def may_own_claims(key: Key) -> bool:
    """Whether deleting the object may delete claims: it is a StatefulSet or a custom resource."""
    return is_stateful_set(key) or bool(key.namespace and not is_built_in(key.group))


def is_bound(status: Obj | None) -> bool:
    """Whether the status of a claim or volume shows that it is or was bound."""
    return dig(status, "phase") in _BOUND_PHASES


def is_unbound(status: Obj | None) -> bool:
    """Whether the status shows that it is not bound. A script may reflect a status that shows neither."""
    return dig(status, "phase") in _UNBOUND_PHASES


def claim_templates(stateful_set: Obj) -> list[str]:
    return collect(stateful_set, "spec.volumeClaimTemplates.*.metadata.name")


def deletes_claims(stateful_set: Obj, when: str) -> bool:
    """Whether its retention policy says Delete for `whenDeleted` or `whenScaled`."""
    return bool(claim_templates(stateful_set)) and dig(stateful_set, *RETENTION_POLICY, when) == "Delete"


def mounted_claims(workload: Obj) -> list[str]:
    """The names of the claims that the pods of a Pod, a CronJob or a kind with a pod template mount."""
    pods = ("spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec")
    names = {name for pod in pods for name in collect(workload, f"{pod}.{_CLAIM_NAMES}")}
    return sorted(names - set(claim_templates(workload)))


def keeping_scaled_claims(key: Key, manifest: Obj) -> Obj:
    """Set whenScaled to Retain on a StatefulSet's share, which also shrinks when replicas only move."""
    if is_stateful_set(key) and deletes_claims(manifest, "whenScaled"):
        put(manifest := clone(manifest), (*RETENTION_POLICY, "whenScaled"), "Retain")
    return manifest
