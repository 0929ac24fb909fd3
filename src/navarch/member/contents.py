"""What else would go if a Namespace or a CRD were deleted."""

import asyncio
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import structlog

from navarch.api.services.exports import GENERATED_BY
from navarch.api.services.slices import RELAYED_BY
from navarch.errors import NavarchError
from navarch.interpreters.custom.definitions import defined_kind
from navarch.kube import Catalog, Client, Resource, discover
from navarch.objects.identity import CRD, NAMESPACE, GroupKind, Key, Obj, annotations_of, labels_of
from navarch.objects.text import name_some

GENERATED_OBJECTS = "navarch.io/generated-objects"
"""Annotation on a Namespace, or on its copy by an override.

Objects that a member's controllers put in every namespace, which do not keep the copy from being deleted.
Write them as `Kind/name`, separated by commas or white space. `*` and `?` match as in a shell.
"""

_EVENTS = {GroupKind("", "Event"), GroupKind("events.k8s.io", "Event")}
_GENERATED = (
    "ServiceAccount/default",
    "ConfigMap/kube-root-ca.crt",
    "ConfigMap/istio-ca-root-cert",
    "ConfigMap/istio-ca-crl",
)
_OPENSHIFT_CA = "ConfigMap/openshift-service-ca.crt"
_GENERATED_BY_OPENSHIFT = (
    _OPENSHIFT_CA,
    "ServiceAccount/builder",
    "ServiceAccount/deployer",
    "RoleBinding/system:deployers",
    "RoleBinding/system:image-builders",
    "RoleBinding/system:image-pullers",
    # OpenShift Pipelines.
    "ServiceAccount/pipeline",
    "RoleBinding/openshift-pipelines-edit",
    "RoleBinding/pipelines-scc-rolebinding",
    "ConfigMap/config-service-cabundle",
    "ConfigMap/config-trusted-cabundle",
)
"""On another platform, objects of such plain names are somebody's own."""
log = structlog.get_logger()


def is_container(key: Key) -> bool:
    return key.group_kind in (NAMESPACE, CRD)


def encloses(container: Obj, key: Key) -> bool:
    if container["kind"] == NAMESPACE.kind:
        return bool(key.namespace == container["metadata"]["name"])
    return key.group_kind == defined_kind(container)


async def is_occupied(client: Client, container: Obj) -> bool:
    """Whether deleting the Namespace or CRD would delete other objects. Raises if that cannot be known."""
    catalog = await discover(client)
    if container["kind"] == CRD.kind:
        resource = catalog.preferred(defined_kind(container))
        # A CRD that serves no version may still store objects.
        return resource is None or bool(await client.list(resource, metadata_only=True))
    if catalog.failed:
        raise NavarchError(f"cannot see what it holds: {', '.join(sorted(catalog.failed))} does not answer")
    name = container["metadata"]["name"]
    resources = [versions[0] for versions in catalog.kinds.values() if _can_occupy(versions[0])]
    lists = await asyncio.gather(*(client.list(resource, name, metadata_only=True) for resource in resources))
    if occupants := find_occupants(container, [obj for objects in lists for obj in objects], catalog):
        log.info("a namespace is not empty, and stays", namespace=name, holds=name_some(occupants))
    return bool(occupants)


def find_occupants(namespace: Obj, objects: Sequence[Obj], catalog: Catalog) -> list[str]:
    """Those of a namespace's objects that somebody would miss, as `Kind/name`."""
    annotations = annotations_of(namespace)
    generated = [*_GENERATED, *annotations.get(GENERATED_OBJECTS, "").replace(",", " ").split()]
    if "openshift.io/sa.scc.uid-range" in annotations or _OPENSHIFT_CA in map(_name, objects):
        generated += _GENERATED_BY_OPENSHIFT
    return [
        _name(obj)
        for obj in objects
        if not _is_incidental(obj, catalog)
        and not any(fnmatchcase(_name(obj), pattern) for pattern in generated)
    ]


def _name(obj: Obj) -> str:
    return f"{obj['kind']}/{obj['metadata']['name']}"


def _can_occupy(resource: Resource) -> bool:
    return resource.namespaced and {"list", "delete"} <= resource.verbs and resource.group_kind not in _EVENTS


def _is_made_for_account(secret: Obj) -> bool:
    """Kubernetes before 1.24 and OpenShift before 4.16 make these for every account, with no owner."""
    account = annotations_of(secret).get("kubernetes.io/service-account.name")
    # A generated suffix has no vowels, which tells it from the name of a token that a person made.
    name = rf"{re.escape(account or '')}-(dockercfg-\w{{5}}|token-[bcdfghjklmnpqrstvwxz2456789]{{5}})"
    return bool(account and re.fullmatch(name, secret["metadata"]["name"]))


def _is_incidental(obj: Obj, catalog: Catalog) -> bool:
    """Whether the object is there only because another in its namespace is or was, or is a mere mirror."""
    metadata = obj["metadata"]
    if metadata.get("deletionTimestamp") or GENERATED_BY in labels_of(obj):
        return True
    if obj["kind"] == "ClusterServiceVersion" and "olm.copiedFrom" in labels_of(obj):
        return True
    if obj["kind"] == "EndpointSlice" and RELAYED_BY in labels_of(obj):
        return True
    if obj["kind"] == "Secret" and _is_made_for_account(obj):
        return True
    if obj["kind"] == "Endpoints":
        return "endpoints.kubernetes.io/managed-by" in labels_of(obj) or (
            "endpoints.kubernetes.io/last-change-trigger-time" in annotations_of(obj)
        )
    references = metadata.get("ownerReferences") or ()
    owners = [catalog.preferred(GroupKind.of(owner["apiVersion"], owner["kind"])) for owner in references]
    return bool(owners) and all(owner is not None and owner.namespaced for owner in owners)
