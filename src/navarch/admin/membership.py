"""Joins a member in Push mode, and unjoins any member."""

import asyncio
import base64
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from navarch.admin.discovery import list_bindings, resource_of
from navarch.admin.install import stored_hub_id
from navarch.admin.restore import read_restore
from navarch.api import marks, served
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.kube import Client, Connection, NotFoundError
from navarch.kube.resources import SECRETS
from navarch.member.accounts import create_accounts, remove_accounts
from navarch.member.identity import cluster_id
from navarch.objects.identity import Key, Obj

CLUSTERS = resource_of(served.CLUSTER)
_HUB_TIMEOUT_SECONDS = 30.0
_POLL_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class JoinRequest:
    """The name and properties that a joining cluster is to have."""

    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    provider: str = ""
    region: str = ""
    zones: Sequence[str] = ()


async def join(hub: Client, member: Client, request: JoinRequest, *, replacing: bool = False) -> None:
    """Joins a member, or renews its credentials. Every refusal comes before the first write.

    A cluster at the endpoint of a member of its name has replaced that member, as has one `replacing` it.
    """
    hub_id, identity = await _wait_for_hub(hub), await cluster_id(member)
    if identity == await cluster_id(hub):
        raise NavarchError("that kubeconfig leads to the hub itself, which cannot be its own member")
    clusters = [load(Cluster, obj) for obj in await hub.list(CLUSTERS)]
    connection = member.transport.connection
    existing = next((cluster for cluster in clusters if cluster.name == request.name), None)
    if existing and existing.spec.id != identity and _is_replaced(existing, connection, asked=replacing):
        clusters.remove(existing)
        request = _in_place_of(existing, request)
    refuse_clash(request.name, identity, clusters, rejoining=True)
    manifest = cluster_manifest(request, _direct_access(request.name, identity, connection))
    # Creation fails if another join takes the name first; an apply would overwrite that one.
    write = hub.apply if existing else hub.create
    await write(CLUSTERS, manifest, dry_run=True)

    tokens = await create_accounts(member, hub_id)
    cluster = load(Cluster, await write(CLUSTERS, manifest))
    contents = (
        {"token": tokens.worker.encode(), "caBundle": connection.ca},
        {"token": tokens.impersonator.encode()},
    )
    for name, data in zip(secret_names(request.name).values(), contents, strict=True):
        await hub.apply(SECRETS, credentials_secret(cluster, name, data))


def _is_replaced(old: Cluster, connection: Connection, *, asked: bool) -> bool:
    if old.registration or old.metadata.deletion_timestamp:
        return False
    is_same_server = old.spec.api_endpoint.rstrip("/") == connection.server.rstrip("/")
    if is_same_server and old.spec.proxy_url == connection.proxy:
        return True
    if asked and old.ready:
        raise NavarchError(f"{old.name} is Ready, so it cannot be replaced; unjoin it first")
    return asked


def _in_place_of(old: Cluster, request: JoinRequest) -> JoinRequest:
    """Fills in the request from the replaced Cluster, since policies select clusters by these fields."""
    return JoinRequest(
        name=request.name,
        labels=request.labels or old.metadata.labels,
        provider=request.provider or old.spec.provider,
        region=request.region or old.spec.region,
        zones=request.zones or old.spec.zones,
    )


async def unjoin(
    hub: Client,
    name: str,
    *,
    member: Client | None = None,
    purge: bool = False,
    force: bool = False,
    wait: float = 60,
) -> list[Key]:
    """Deletes the Cluster and waits for the hub to finish. Returns the copies that `force` left behind."""
    cluster, hub_id = await get_cluster(hub, name), await stored_hub_id(hub)
    if member and cluster.spec.id not in ("", await cluster_id(member)):
        raise NavarchError(f"--cluster-kubeconfig leads to another cluster than {name}")
    uid, annotations = cluster.metadata.uid, {marks.PURGE: "true" if purge else None}
    await hub.patch(CLUSTERS, name, "", {"metadata": {"annotations": annotations}})
    await hub.delete(CLUSTERS, name, uid=uid)
    left = []
    if not await _wait_until_gone(hub, cluster, wait, give_up_if_down=force):
        specs = (binding.spec for binding in await list_bindings(hub))
        left = [spec.resource.key for spec in specs if name in spec.named_clusters()]
        if not force:
            if (restore := await read_restore(hub)).holds:
                raise NavarchError(f"{name} cannot be unjoined yet: {restore.notice}")
            raise NavarchError(
                f"{name} has not confirmed the removal or release of {len(left)} objects after {wait:g} s. "
                "The hub keeps trying; if the cluster is gone for good, run this again with --force."
            )
        try:
            await hub.patch(CLUSTERS, name, "", {"metadata": {"uid": uid, "finalizers": None}})
        except NotFoundError:
            left = []
    # The garbage collector would be later, and a hub need not run one.
    for secret_name in secret_names(name).values():
        secret = await hub.get(SECRETS, secret_name, marks.CLUSTER_NAMESPACE)
        if secret and is_owned(secret, cluster):
            await hub.delete(SECRETS, secret_name, marks.CLUSTER_NAMESPACE, uid=secret["metadata"]["uid"])
    if member and hub_id:
        await remove_accounts(member, hub_id)
    return sorted(left)


async def get_cluster(hub: Client, name: str) -> Cluster:
    try:
        found = await hub.get(CLUSTERS, name) if name else None
    except NotFoundError:
        raise NavarchError(f"{hub.server} is not a Navarch hub") from None
    if found is None:
        raise NavarchError(f"there is no cluster named {name!r}")
    return load(Cluster, found)


async def _wait_for_hub(hub: Client) -> str:
    deadline = time.monotonic() + _HUB_TIMEOUT_SECONDS
    while not (hub_id := await stored_hub_id(hub)):
        if time.monotonic() > deadline:
            raise NavarchError(f"{hub.server} is not a hub yet; run `navarch hub` on it first")
        await asyncio.sleep(_POLL_SECONDS)
    return hub_id


async def _wait_until_gone(hub: Client, cluster: Cluster, seconds: float, *, give_up_if_down: bool) -> bool:
    deadline, uid = time.monotonic() + seconds, cluster.metadata.uid
    while (found := await hub.get(CLUSTERS, cluster.name)) and found["metadata"]["uid"] == uid:
        if time.monotonic() > deadline or (give_up_if_down and not load(Cluster, found).ready):
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True


def refuse_clash(name: str, identity: str, clusters: Sequence[Cluster], *, rejoining: bool) -> None:
    """Raises if the name or the cluster is taken. With `rejoining`, one without an agent may rejoin."""
    for cluster in clusters:
        if cluster.spec.id == identity and (cluster.name != name or cluster.registration or not rejoining):
            raise NavarchError(f"that cluster has already joined, as {cluster.name}")
        if cluster.name == name and cluster.spec.id != identity:
            can_replace = rejoining and not cluster.registration
            remedy = "pass --replace" if can_replace else f"run `navarch unjoin {name} --force` first"
            advice = "" if cluster.ready else f"; if this one was built in its place, {remedy}"
            raise NavarchError(f"the name {name} is taken by another cluster{advice}")
        if cluster.name == name and cluster.metadata.deletion_timestamp:
            raise NavarchError(f"{name} is still being unjoined")
        # One cluster's name could otherwise claim the Secret of another's impersonator.
        if f"{name}-impersonator" == cluster.name or f"{cluster.name}-impersonator" == name:
            raise NavarchError(f"the Secrets of {name} would have the same name as those of {cluster.name}")


def secret_names(cluster: str) -> dict[str, str]:
    """The names of a cluster's Secrets, by the field of the Cluster that refers to each."""
    return {"secretRef": cluster, "impersonatorSecretRef": f"{cluster}-impersonator"}


def cluster_manifest(request: JoinRequest, access: Obj) -> Obj:
    spec = access | {"provider": request.provider, "region": request.region, "zones": list(request.zones)}
    metadata = {"name": request.name, "labels": dict(request.labels), "finalizers": [marks.FINALIZER]}
    return CLUSTERS.manifest(metadata, spec={key: value for key, value in spec.items() if value})


def _direct_access(name: str, identity: str, connection: Connection) -> Obj:
    secrets = secret_names(name).items()
    return {
        "id": identity,
        "syncMode": "Push",
        "apiEndpoint": connection.server,
        "insecureSkipTLSVerification": connection.insecure,
        "proxyURL": connection.proxy,
        **{field: {"namespace": marks.CLUSTER_NAMESPACE, "name": secret} for field, secret in secrets},
    }


def credentials_secret(cluster: Cluster, name: str, data: Mapping[str, bytes]) -> Obj:
    owner = CLUSTERS.type_meta | {"name": cluster.name, "uid": cluster.metadata.uid}
    metadata = {"namespace": marks.CLUSTER_NAMESPACE, "name": name, "ownerReferences": [owner]}
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items() if value}
    return SECRETS.manifest(metadata, data=encoded)


def is_owned(secret: Obj, cluster: Cluster) -> bool:
    owners = secret["metadata"].get("ownerReferences") or ()
    return any(owner["uid"] == cluster.metadata.uid for owner in owners)
