"""Makes an API server into a hub."""

import asyncio
import itertools
import re
import secrets

import structlog

from navarch.admin.discovery import resource_of
from navarch.admin.restore import begin_restore, check_name
from navarch.api import marks, served
from navarch.api.installation import HUB_RECORD, hub_manifests
from navarch.api.services.definitions import mcs_crd
from navarch.api.services.exports import MCS_CRDS, PREINSTALLED
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, Resource, UnreachableError, discover
from navarch.kube.resources import CONFIG_MAPS, CRDS, NAMESPACES, NODES
from navarch.kube.runtime.retry import ErrorLog
from navarch.link.identity import AGENTS, LINK_RULE
from navarch.objects.clock import utc_now
from navarch.objects.digests import digest
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig

_HUB_ID = re.compile(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?")
_REMINDER_THRESHOLD = 100
_RETRY_SECONDS = 0.5
# After Kubernetes' own `exempt` and `probes`, and leaving room for an administrator's.
_PRECEDENCE = 50
_SELF_REVIEWS = Resource(
    "authentication.k8s.io", "v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False
)
_FLOW_SCHEMAS = Resource("flowcontrol.apiserver.k8s.io", "v1", "FlowSchema", "flowschemas", namespaced=False)
log = structlog.get_logger()


async def bootstrap(
    client: Client, *, hub_id: str | None, allow_nodes: bool, restore: str | None = None
) -> str:
    """Installs all that a hub needs, and returns its id. Waits for as long as the API server is away."""
    if hub_id is not None and not _HUB_ID.fullmatch(hub_id):
        raise NavarchError("--hub-id must be at most 40 lower-case letters, digits and inner dashes")
    if restore is not None:
        check_name(restore)
    errors = ErrorLog("waiting for the API server")
    while True:
        try:
            return await _prepare(client, hub_id, allow_nodes, restore)
        except (UnreachableError, ApiError) as error:
            if isinstance(error, ApiError) and error.code < 500 and error.code not in (409, 429):
                raise
            errors.warn(str(error)[:200])
            await asyncio.sleep(_RETRY_SECONDS)


async def stored_hub_id(client: Client) -> str | None:
    data = dig(await client.get(CONFIG_MAPS, HUB_RECORD, marks.SYSTEM_NAMESPACE), "data") or {}
    if data.get("format", marks.FORMAT_VERSION) != marks.FORMAT_VERSION:
        raise NavarchError(f"this hub's data has format {data['format']}, which needs a newer Navarch")
    return data.get("id") or None


async def _prepare(client: Client, wanted_id: str | None, allow_nodes: bool, restore: str | None) -> str:
    await client.read("/readyz")
    if not allow_nodes and (await client.call("GET", NODES.path(), query={"limit": "1"})).get("items"):
        raise NavarchError(
            f"{client.server} has Nodes, so it would run the templates itself. "
            "A hub needs an API server of its own; pass --allow-nodes if this is meant."
        )
    stored_id = await stored_hub_id(client)
    review = await client.create(_SELF_REVIEWS, _SELF_REVIEWS.manifest({}))
    catalog = await discover(client)
    reserved = (marks.SYSTEM_NAMESPACE, marks.CLUSTER_NAMESPACE)
    namespaces = [NAMESPACES.manifest({"name": name}) for name in reserved]
    user = review["status"]["userInfo"]["username"]
    for manifest in (*namespaces, *hub_manifests(user), *_flow_schemas(user)):
        if (resource := catalog.find(manifest["apiVersion"], manifest["kind"])) is None:
            raise NavarchError(
                f"the API server does not serve {manifest['kind']}; a hub needs Kubernetes 1.30 or later"
            )
        await install(client, resource, manifest)
    await _install_mcs_crds(client)
    await _until_served(client)
    if restore and not (await begin_restore(client, restore)).holds:
        log.warning("this restore has been released, so --restore holds nothing", restore=restore)
    hub_id = wanted_id or stored_id or secrets.token_hex(5)
    if hub_id != stored_id:
        await _store_id(client, hub_id, stored_id)
    return hub_id


async def install(client: Client, resource: Resource, manifest: Obj) -> None:
    """Applies a manifest only if it is new or has changed, so that a restart is quiet."""
    metadata = manifest["metadata"]
    present = await client.get(resource, metadata["name"], metadata.get("namespace", ""))
    if present is None or annotations_of(present).get(marks.DIGEST) != digest(manifest):
        await client.apply(resource, marked(manifest))


def marked(manifest: Obj) -> Obj:
    metadata = manifest["metadata"]
    labels = metadata.get("labels", {}) | {marks.SYSTEM: "true"}
    annotations = metadata.get("annotations", {}) | {marks.DIGEST: digest(manifest)}
    return manifest | {"metadata": metadata | {"labels": labels, "annotations": annotations}}


async def _install_mcs_crds(client: Client) -> None:
    """One that is there stays as it is, since it may be a user's own, and of another version."""
    for kind, name in MCS_CRDS.items():
        if await client.get(CRDS, name) is None:
            await client.create(CRDS, mcs_crd(kind, {PREINSTALLED: "true"}))


async def _until_served(client: Client) -> None:
    for attempt in itertools.count(1):
        catalog = await discover(client)
        if not (missing := [kind for kind in served.SERVED if not catalog.find(kind.api_version, kind.kind)]):
            return
        if attempt % _REMINDER_THRESHOLD == 0:
            log.warning("waiting for CRDs to be established", crds=[kind.crd_name for kind in missing])
            # An API server that was stopped halfway can overlook a CRD until it changes.
            reminder = {"metadata": {"annotations": {marks.REMINDED: utc_now().isoformat()}}}
            for kind in missing:
                await client.patch(CRDS, kind.crd_name, "", reminder)
        await asyncio.sleep(0.1)


async def _store_id(client: Client, hub_id: str, stored_id: str | None) -> None:
    if stored_id and await client.list(resource_of(served.CLUSTER), metadata_only=True):
        raise NavarchError(
            f"this hub's id is {stored_id}, and its members' copies carry that id. "
            f"Unjoin them before changing it to {hub_id}."
        )
    metadata = {"name": HUB_RECORD, "namespace": marks.SYSTEM_NAMESPACE}
    identity = CONFIG_MAPS.manifest(metadata, data={"id": hub_id, "format": marks.FORMAT_VERSION})
    # Of two new hub processes, one creates the id, and the other gets a conflict and reads it.
    await (client.apply if stored_id else client.create)(CONFIG_MAPS, identity)


def _flow_schemas(hub_user: str) -> list[Obj]:
    """FlowSchemas that take the hub and its agents' links out of the API server's queues.

    Both would share the 49 seats of `global-default` with every person. A link is no long-running request to
    the API server, so it keeps its seat, and a fleet that reconnects would hold up the hub's lease.
    """
    resources = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True}
    everything = {
        "subjects": [{"kind": "User", "user": {"name": hub_user}}],
        "resourceRules": [resources | {"namespaces": ["*"]}],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
    }
    links = {
        "subjects": [{"kind": "Group", "group": {"name": AGENTS}}],
        "resourceRules": [LINK_RULE | {"clusterScope": True}],
    }
    exempt = {"priorityLevelConfiguration": {"name": "exempt"}, "matchingPrecedence": _PRECEDENCE}
    rules = {"navarch-hub": everything, "navarch-links": links}
    return [_FLOW_SCHEMAS.manifest({"name": name}, spec=exempt | {"rules": [rules[name]]}) for name in rules]
