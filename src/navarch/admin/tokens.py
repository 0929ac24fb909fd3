"""Bootstrap tokens, which are good for asking to join and for nothing else."""

import secrets
import string
from datetime import datetime

from navarch.admin.install import marked, stored_hub_id
from navarch.errors import NavarchError
from navarch.kube import Client, Resource
from navarch.kube.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CONFIG_MAPS, ROLE_BINDINGS, SECRETS
from navarch.link.identity import AGENTS, CA_NAME, CA_NAMESPACE, CSRS, LINK_RULE, ca_hash, only_certificates
from navarch.objects.clock import format_time
from navarch.objects.identity import Obj

APPLICANTS = "system:bootstrappers:navarch"
AUTO_APPROVED = f"{APPLICANTS}:auto-approve"
_TOKEN_TYPE = "bootstrap.kubernetes.io/token"
_RBAC = CLUSTER_ROLES.group
_ROLES = Resource(_RBAC, "v1", "Role", "roles")


async def create_token(hub: Client, ca: bytes, expires: datetime, *, auto_approve: bool) -> str:
    """Creates a token, and publishes the CA, which an agent fetches before it sends the token."""
    if not await stored_hub_id(hub):
        raise NavarchError(f"{hub.server} is not a hub; run `navarch hub` on it first")
    published = {ca_hash(ca): only_certificates(ca).decode()}
    present = ((await hub.get(CONFIG_MAPS, CA_NAME, CA_NAMESPACE)) or {}).get("data") or {}
    if not published.items() <= present.items():
        await hub.apply(CONFIG_MAPS, marked(_manifest(CONFIG_MAPS, CA_NAME, data=present | published)))
    public, secret = _random(6), _random(16)
    metadata = {"name": f"bootstrap-token-{public}", "namespace": "kube-system"}
    fields = {
        "description": "Lets a Navarch agent ask to join.",
        "token-id": public,
        "token-secret": secret,
        "expiration": format_time(expires),
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": f"{APPLICANTS},{AUTO_APPROVED}" if auto_approve else APPLICANTS,
    }
    await hub.create(SECRETS, SECRETS.manifest(metadata, type=_TOKEN_TYPE, stringData=fields))
    return f"{public}.{secret}"


def rights() -> list[tuple[Resource, Obj]]:
    """The RBAC objects for anonymous users, token holders and agents. None of them may list."""
    ask = {"apiGroups": [CSRS.group], "resources": [CSRS.plural], "verbs": ["create", "get"]}
    read_ca = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [CA_NAME], "verbs": ["get"]}
    grants = (
        (_ROLES, ROLE_BINDINGS, "navarch:ca-reader", "system:unauthenticated", [read_ca]),
        (CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS, "navarch:applicant", APPLICANTS, [ask]),
        (CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS, "navarch:agent", AGENTS, [ask, LINK_RULE]),
    )
    manifests = []
    for role, binding, name, group, rules in grants:
        subjects = [{"apiGroup": _RBAC, "kind": "Group", "name": group}]
        reference = {"apiGroup": _RBAC, "kind": role.kind, "name": name}
        manifests.append((role, _manifest(role, name, rules=rules)))
        manifests.append((binding, _manifest(binding, name, subjects=subjects, roleRef=reference)))
    return manifests


def _manifest(resource: Resource, name: str, **body: object) -> Obj:
    metadata = {"name": name} | ({"namespace": CA_NAMESPACE} if resource.namespaced else {})
    return resource.manifest(metadata, **body)


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))
