"""Reads what a pod needs: resources, nodes and other objects."""

from collections.abc import Callable, Collection
from typing import Any

from navarch.api.kinds.bindings import Dependency, ReplicaRequirements
from navarch.interpreters.references import Reference, collect, find_dependencies
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, pick
from navarch.objects.quantities import add_resources, highest, parse_resources, write_amounts

_CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
_DRIVERS_WITH_SECRETS = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
_POD_AFFINITY_TERMS = tuple(
    f"affinity.{rule}.{terms}"
    for rule in ("podAffinity", "podAntiAffinity")
    for terms in (
        "requiredDuringSchedulingIgnoredDuringExecution.*",
        "preferredDuringSchedulingIgnoredDuringExecution.*.podAffinityTerm",
    )
)

VOLUME_REFERENCES = (
    Reference("ConfigMap", "volumes.*.configMap.name"),
    Reference("ConfigMap", "volumes.*.projected.sources.*.configMap.name"),
    Reference("Secret", "volumes.*.secret.secretName"),
    Reference("Secret", "volumes.*.projected.sources.*.secret.name"),
    Reference("Secret", "volumes.*.azureFile.secretName"),
    Reference("Secret", "volumes.*.csi.nodePublishSecretRef.name"),
    *(Reference("Secret", f"volumes.*.{driver}.secretRef.name") for driver in _DRIVERS_WITH_SECRETS),
    Reference("PersistentVolumeClaim", "volumes.*.persistentVolumeClaim.claimName"),
)
CONTAINER_REFERENCES = (
    Reference("ConfigMap", "env.*.valueFrom.configMapKeyRef.name"),
    Reference("ConfigMap", "envFrom.*.configMapRef.name"),
    Reference("Secret", "env.*.valueFrom.secretKeyRef.name"),
    Reference("Secret", "envFrom.*.secretRef.name"),
)
_POD_REFERENCES = (
    *VOLUME_REFERENCES,
    *(found.under(f"{containers}.*") for containers in _CONTAINER_LISTS for found in CONTAINER_REFERENCES),
    Reference("Secret", "imagePullSecrets.*.name"),
    Reference("ServiceAccount", "serviceAccountName"),
    Reference("ResourceClaim", "resourceClaims.*.resourceClaimName", "resource.k8s.io/v1"),
    Reference("ResourceClaimTemplate", "resourceClaims.*.resourceClaimTemplateName", "resource.k8s.io/v1"),
)


def pod_requests(pod_spec: Obj) -> dict[str, int]:
    """What the scheduler reserves for a pod, in thousandths. A limit stands in for a missing request."""
    peak = _peak(pod_spec, container_requests)
    # A pod's own request replaces that of its containers. Its limit counts only where they ask for nothing.
    whole = container_limits(pod_spec) | peak | _amounts(pod_spec, "resources", "requests")
    total = add_resources((whole, _amounts(pod_spec, "overhead")))
    return {name: amount for name, amount in total.items() if amount > 0}


def pod_limits(pod_spec: Obj) -> dict[str, int]:
    """The most that a pod may use, in thousandths, as far as it has limits."""
    return _peak(pod_spec, container_limits) | container_limits(pod_spec)


def _peak(pod_spec: Obj, amounts: Callable[[Any], dict[str, int]]) -> dict[str, int]:
    """The highest sum over the containers that run at one time."""
    sidecars: dict[str, int] = {}
    peaks = []
    for container in collect(pod_spec, "initContainers.*"):
        with_sidecars = add_resources((sidecars, amounts(container)))
        peaks.append(with_sidecars)
        if dig(container, "restartPolicy") == "Always":
            sidecars = with_sidecars
    running = add_resources((sidecars, *map(amounts, collect(pod_spec, "containers.*"))))
    return highest((running, *peaks))


def pod_requirements(pod_spec: Obj) -> ReplicaRequirements:
    """A pod's requests and node constraints, and what a member's admission would act on."""
    affinity = dig(pod_spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    constraints = {"hardNodeAffinity": affinity} | pick(pod_spec, "nodeSelector", "tolerations")
    claim = {name: value for name, value in constraints.items() if value}
    return ReplicaRequirements(
        resource_request=write_amounts(pod_requests(pod_spec)),
        node_claim=claim or None,
        priority_class_name=str(pod_spec.get("priorityClassName") or ""),
        pod_spec=_for_admission(pod_spec),
    )


def _for_admission(pod_spec: Obj) -> Obj:
    lists = {
        name: [
            _present(container, "resources", "restartPolicy") for container in collect(pod_spec, f"{name}.*")
        ]
        for name in ("initContainers", "containers")
    }
    rest = _present(pod_spec, "resources", "overhead", "runtimeClassName", "activeDeadlineSeconds")
    terms = (term for path in _POD_AFFINITY_TERMS for term in collect(pod_spec, path))
    if "affinity" in pod_spec and any(
        dig(t, "namespaces") or dig(t, "namespaceSelector") is not None for t in terms
    ):
        rest["crossNamespacePodAffinity"] = True
    return {name: containers for name, containers in lists.items() if containers} | rest


def _present(holder: Any, *fields: str) -> Obj:
    return {field: value for field in fields if (value := dig(holder, field))}


def pod_dependencies(pod_spec: Obj, namespace: str, own_claims: Collection[str] = ()) -> list[Dependency]:
    """The objects that a pod uses, except `own_claims`, which the workload's controller makes itself."""
    return [
        found
        for found in find_dependencies(pod_spec, _POD_REFERENCES, namespace)
        if found.kind != "PersistentVolumeClaim" or found.name not in own_claims
    ]


def container_requests(container: Any) -> dict[str, int]:
    return container_limits(container) | _amounts(container, "resources", "requests")


def container_limits(holder: Any) -> dict[str, int]:
    return _amounts(holder, "resources", "limits")


def _amounts(holder: Any, *path: str) -> dict[str, int]:
    quantities = dig(holder, *path)
    if not isinstance(quantities, dict):
        return {}
    return parse_resources({name: str(value) for name, value in quantities.items() if value is not None})
