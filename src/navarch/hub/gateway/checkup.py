"""What only the hub can tell `navarch doctor`: its own credentials, and its rights on each member."""

import asyncio
import os
from base64 import b64decode

import msgspec
from aiohttp import web

from navarch.admin.checkup import HUB_ITSELF, Build, Checkup, HubCheckup
from navarch.api import marks
from navarch.hub.cache.clusters import Clusters
from navarch.hub.gateway.certificate import NAME as GATEWAY_SECRET
from navarch.hub.state.member_clients import MemberClient, MemberClients
from navarch.kube import Client, KubeError, Resource
from navarch.kube.config.expiry import certificate_expiries, connection_expiries
from navarch.kube.errors import RefusalError
from navarch.kube.resources import SECRETS
from navarch.objects.pointers import dig

_TIMEOUT_SECONDS = 4.0
_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False
)
_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete", "bind", "escalate")


class Checkups:
    """Serves the checkup URL."""

    def __init__(self, client: Client, fleet: Clusters, members: MemberClients) -> None:
        self._client, self._fleet, self._members = client, fleet, members

    async def serve(self, cluster: str, agent: Build | None) -> web.Response:
        checking = _check_hub(self._client) if cluster == HUB_ITSELF else self._check_member(cluster, agent)
        return web.Response(body=msgspec.json.encode(await checking), content_type="application/json")

    async def _check_member(self, cluster: str, agent: Build | None) -> Checkup:
        if cluster not in self._fleet.candidates:
            raise RefusalError(404, f"there is no cluster named {cluster}")
        checkup = Checkup(hub=Build.own(), agent=agent, error="the hub has no connection to it")
        if (member := self._members.get(cluster)) is None:
            return checkup
        expiries, checkup = await asyncio.gather(
            connection_expiries(member.client.transport.connection), _with_rights(checkup, member)
        )
        return msgspec.structs.replace(checkup, expiries=expiries)


async def _check_hub(client: Client) -> HubCheckup:
    gateway = await client.get(SECRETS, GATEWAY_SECRET, marks.SYSTEM_NAMESPACE)
    certificates = {
        "client": client.transport.connection.certificate,
        "gateway": b64decode(dig(gateway, "data", "tls.crt") or ""),
    }
    expiries = {
        name: min(found) for name, pem in certificates.items() if (found := certificate_expiries(pem))
    }
    return HubCheckup(expiries=expiries, chart=os.environ.get("NAVARCH_CHART", ""))


async def _with_rights(checkup: Checkup, member: MemberClient) -> Checkup:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            denied = () if await _may(member.client, "*", "*", "*") else await _denied_verbs(member.client)
            can_impersonate = await _can_impersonate(member.impersonator)
    except (KubeError, TimeoutError) as error:
        return msgspec.structs.replace(
            checkup, error=str(error) or f"it gave no answer in {_TIMEOUT_SECONDS:g} s"
        )
    return msgspec.structs.replace(checkup, error="", denied_verbs=denied, can_impersonate=can_impersonate)


async def _denied_verbs(client: Client) -> tuple[str, ...]:
    return tuple([verb for verb in _VERBS if not await _may(client, verb, "*", "*")])


async def _can_impersonate(client: Client | None) -> bool:
    try:
        return client is not None and all(
            [await _may(client, "impersonate", "", r) for r in ("users", "groups")]
        )
    except KubeError:
        return False  # The member has just answered the other account, so it is this one that is refused.


async def _may(client: Client, verb: str, group: str, resource: str) -> bool:
    spec = {"resourceAttributes": {"verb": verb, "group": group, "resource": resource}}
    review = {"apiVersion": _REVIEWS.api_version, "kind": _REVIEWS.kind, "spec": spec}
    return bool((await client.create(_REVIEWS, review))["status"].get("allowed"))
