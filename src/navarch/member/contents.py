"""What else would go if a Namespace or a CRD were deleted."""

import asyncio

from navarch.errors import NavarchError
from navarch.interpreters.custom.definitions import defined_kind
from navarch.kube import Catalog, Client, Resource, discover
from navarch.objects.identity import CRD, NAMESPACE, GroupKind, Key, Obj, annotations_of, labels_of

_EVENTS = {GroupKind("", "Event"), GroupKind("events.k8s.io", "Event")}
_IN_EVERY_NAMESPACE = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}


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
    return any(not _is_incidental(obj, catalog) for objects in lists for obj in objects)


def _can_occupy(resource: Resource) -> bool:
    return resource.namespaced and {"list", "delete"} <= resource.verbs and resource.group_kind not in _EVENTS


def _is_incidental(obj: Obj, catalog: Catalog) -> bool:
    """Whether the object is there only because its namespace, or an owner inside it, is or was."""
    metadata = obj["metadata"]
    if (obj["kind"], metadata["name"]) in _IN_EVERY_NAMESPACE or metadata.get("deletionTimestamp"):
        return True
    if obj["kind"] == "Endpoints":
        return "endpoints.kubernetes.io/managed-by" in labels_of(obj) or (
            "endpoints.kubernetes.io/last-change-trigger-time" in annotations_of(obj)
        )
    references = metadata.get("ownerReferences") or ()
    owners = [catalog.preferred(GroupKind.of(owner["apiVersion"], owner["kind"])) for owner in references]
    return bool(owners) and all(owner is not None and owner.namespaced for owner in owners)
