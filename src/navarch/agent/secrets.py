"""The agent's Secrets in its own cluster."""

import base64
from collections.abc import Mapping

from navarch.api import marks
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.kube.resources import NAMESPACES, SECRETS
from navarch.member.identity import check_cluster
from navarch.objects.identity import Obj, annotations_of

_OWNER = "navarch.io/agent"
"""Label on other objects of a member. Marks the Secrets of one agent."""
_FORMAT = "1"


class SecretStore:
    """Stores named values. It checks the cluster before each write, as its endpoint may lead to another."""

    def __init__(self, member: Client, cluster_id: str, namespace: str, prefix: str) -> None:
        self.member, self._cluster_id, self._namespace, self._prefix = member, cluster_id, namespace, prefix

    def locate(self, name: str) -> str:
        return f"{self._namespace}/{self._prefix}-{name}"

    async def prepare(self) -> None:
        if not await self.member.get(NAMESPACES, self._namespace):
            await check_cluster(self.member, self._cluster_id)
            await self.member.apply(NAMESPACES, NAMESPACES.manifest({"name": self._namespace}))

    async def read(self, name: str) -> dict[str, bytes]:
        secret = await self.member.get(SECRETS, f"{self._prefix}-{name}", self._namespace)
        return _contents(secret) if secret else {}

    async def read_all(self) -> dict[str, dict[str, bytes]]:
        return {name: _contents(secret) for name, secret in (await self._list(metadata_only=False)).items()}

    async def names(self) -> set[str]:
        return set(await self._list(metadata_only=True))

    async def write(self, name: str, contents: Mapping[str, bytes]) -> None:
        metadata = {
            "name": f"{self._prefix}-{name}",
            "namespace": self._namespace,
            "labels": {_OWNER: self._prefix},
            "annotations": {marks.FORMAT: _FORMAT},
        }
        data = {key: base64.b64encode(value).decode() for key, value in contents.items()}
        await check_cluster(self.member, self._cluster_id)
        await self.member.apply(SECRETS, SECRETS.manifest(metadata, data=data))

    async def delete(self, name: str) -> None:
        await check_cluster(self.member, self._cluster_id)
        await self.member.delete(SECRETS, f"{self._prefix}-{name}", self._namespace)

    async def _list(self, *, metadata_only: bool) -> dict[str, Obj]:
        ours = f"{_OWNER}={self._prefix}"
        secrets = await self.member.list(SECRETS, self._namespace, labels=ours, metadata_only=metadata_only)
        return {secret["metadata"]["name"].removeprefix(f"{self._prefix}-"): secret for secret in secrets}


def _contents(secret: Obj) -> dict[str, bytes]:
    if (found := annotations_of(secret).get(marks.FORMAT, _FORMAT)) != _FORMAT:
        name = "{namespace}/{name}".format_map(secret["metadata"])
        raise NavarchError(f"the Secret {name} has format {found}, which needs a newer agent")
    return {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}
