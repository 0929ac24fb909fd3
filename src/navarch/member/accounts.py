"""A hub's service accounts on a member. They are named by the hub's id, so hubs can share a member."""

import asyncio
import base64
from typing import NamedTuple

from navarch.errors import NavarchError
from navarch.kube import Client, Resource
from navarch.kube.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, SECRETS, SERVICE_ACCOUNTS
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, pick

_NAMESPACE = "kube-system"
_TOKEN_TIMEOUT_SECONDS = 30
_EVERYTHING: list[Obj] = [
    {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
    {"nonResourceURLs": ["*"], "verbs": ["get"]},
]
_IMPERSONATION: list[Obj] = [
    {"apiGroups": [""], "resources": ["users", "groups", "serviceaccounts"], "verbs": ["impersonate"]}
]


class Tokens(NamedTuple):
    """The tokens of the syncer's account and of the proxy's."""

    worker: str
    impersonator: str


def account_names(hub_id: str) -> tuple[str, str]:
    return f"navarch-{hub_id}", f"navarch-{hub_id}-impersonator"


async def create_accounts(member: Client, hub_id: str) -> Tokens:
    root = await _create_roles(member, hub_id)
    return Tokens(*await asyncio.gather(*(_create_account(member, n, root) for n in account_names(hub_id))))


async def keep_agent_accounts(member: Client, hub_id: str, *, worker: bool, impersonator: bool) -> Tokens:
    """Creates the wanted accounts and deletes the others, whose tokens are empty. Quiet at rest."""
    holder = f"{hub_id}.agent"  # No hub's id has a dot, so these are never the accounts that `join` made.
    tokens = []
    for name, wanted in zip(account_names(holder), (worker, impersonator), strict=True):
        token = await _token(member, name)
        if wanted and not token:
            token = await _create_account(member, name, await _create_roles(member, holder))
        elif token and not wanted:
            for resource in (CLUSTER_ROLE_BINDINGS, SERVICE_ACCOUNTS, SECRETS):
                await member.delete(resource, name, _NAMESPACE)
        tokens.append(token if wanted else "")
    if not any(tokens) and await member.get(CLUSTER_ROLES, account_names(holder)[0]):
        await remove_accounts(member, holder)
    return Tokens(*tokens)


async def remove_accounts(member: Client, hub_id: str) -> None:
    await member.delete(CLUSTER_ROLES, account_names(hub_id)[0])


async def _create_roles(member: Client, hub_id: str) -> Obj:
    """Creates both roles. The first owns everything, so that an account can remove itself in one call."""
    worker, impersonator = account_names(hub_id)
    root = await member.apply(CLUSTER_ROLES, _manifest(CLUSTER_ROLES, worker, None, rules=_EVERYTHING))
    await member.apply(CLUSTER_ROLES, _manifest(CLUSTER_ROLES, impersonator, root, rules=_IMPERSONATION))
    return root


async def _token(member: Client, name: str) -> str:
    return base64.b64decode(dig(await member.get(SECRETS, name, _NAMESPACE), "data", "token") or "").decode()


async def _create_account(member: Client, name: str, root: Obj) -> str:
    role = {"apiGroup": CLUSTER_ROLES.group, "kind": CLUSTER_ROLES.kind, "name": name}
    account = {"kind": SERVICE_ACCOUNTS.kind, "namespace": _NAMESPACE, "name": name}
    binding = _manifest(CLUSTER_ROLE_BINDINGS, name, root, roleRef=role, subjects=[account])
    secret = _manifest(SECRETS, name, root, type="kubernetes.io/service-account-token")
    secret["metadata"]["annotations"] = {"kubernetes.io/service-account.name": name}
    await member.apply(SERVICE_ACCOUNTS, _manifest(SERVICE_ACCOUNTS, name, root))
    await member.apply(CLUSTER_ROLE_BINDINGS, binding)
    await member.apply(SECRETS, secret)
    for _ in range(_TOKEN_TIMEOUT_SECONDS * 10):
        if token := await _token(member, name):
            return token
        await asyncio.sleep(0.1)
    raise NavarchError(
        f"the member issued no token for {_NAMESPACE}/{name} in {_TOKEN_TIMEOUT_SECONDS} s; "
        "is its token controller up?"
    )


def _manifest(resource: Resource, name: str, root: Obj | None, **body: object) -> Obj:
    metadata: Obj = {"name": name} | ({"namespace": _NAMESPACE} if resource.namespaced else {})
    if root:
        metadata["ownerReferences"] = [CLUSTER_ROLES.type_meta | pick(root["metadata"], "name", "uid")]
    return resource.manifest(metadata, **body)
