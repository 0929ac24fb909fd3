"""Reads a release's revisions from the Secrets in which Helm stores them, so that no process is needed."""

import asyncio
import base64
import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import msgspec

from navarch.api.helm import RELEASE_NAME, RELEASE_NAMESPACE
from navarch.errors import NavarchError, PendingError
from navarch.interpreters.causes.symptoms import last_change
from navarch.kube import Client
from navarch.kube.resources import SECRETS
from navarch.objects.digests import digest
from navarch.objects.documents import objects_of, parse_documents
from navarch.objects.identity import Key, Obj, annotations_of, labels_of
from navarch.objects.pointers import dig

INPUTS = "navarch.io/helm-inputs"
"""Label on other objects of a member.

On Helm's Secret for a revision: a hash of the chart and values, a dot, and the revision that Navarch made
of them. Helm passes it on to revisions that others make, whose number then differs.
"""
STORAGE_PREFIX = "sh.helm.release.v1."
STORAGE_TYPE = "helm.sh/release.v1"
MANAGED_BY_HELM = "app.kubernetes.io/managed-by", "Helm"
_MAX_RELEASE_BYTES = 64 * 2**20


class Phase(StrEnum):
    """Helm's status of a revision."""

    UNKNOWN = "unknown"
    DEPLOYED = "deployed"
    SUPERSEDED = "superseded"
    FAILED = "failed"
    UNINSTALLED = "uninstalled"
    UNINSTALLING = "uninstalling"
    PENDING_INSTALL = "pending-install"
    PENDING_UPGRADE = "pending-upgrade"
    PENDING_ROLLBACK = "pending-rollback"

    @property
    def is_pending(self) -> bool:
        return self in (Phase.PENDING_INSTALL, Phase.PENDING_UPGRADE, Phase.PENDING_ROLLBACK)


@dataclass(frozen=True)
class StoredRevision:
    """What the metadata of one of Helm's Secrets says."""

    number: int
    phase: Phase
    label: str = ""
    """The value of INPUTS."""
    changed_at: float = 0
    uid: str = ""
    version: str = ""
    """The Secret's resourceVersion."""

    @property
    def inputs(self) -> str:
        """The hash of the chart and values, if Navarch made this revision."""
        inputs, _, number = self.label.partition(".")
        return inputs if number == str(self.number) else ""


@dataclass(frozen=True)
class RevisionContent:
    """What one revision rendered, and from what."""

    chart_version: str
    values: Obj
    objects: list[Obj]
    """Each has a namespace, even if its kind turns out to be cluster-scoped."""
    hooks: list[Obj]
    unfinished_hooks: list[Obj]
    """Those that run, or have failed."""
    awaits_pre_delete: bool
    """It has a pre-delete hook that has not succeeded."""
    checksum: str
    """The hash of its manifest and hooks."""

    def __repr__(self) -> str:
        return f"<{len(self.objects)} objects>"  # They may be Secrets.


@dataclass(frozen=True)
class StoredRelease:
    """One release in Helm's storage on a member."""

    client: Client
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def annotations(self) -> dict[str, str]:
        """What Helm puts on each object of the release."""
        return {RELEASE_NAME: self.name, RELEASE_NAMESPACE: self.namespace}

    def owns(self, live: Obj) -> bool:
        return self.annotations.items() <= annotations_of(live).items()

    def rival(self, live: Obj) -> str:
        """The other release that the object belongs to, if any."""
        found = annotations_of(live)
        is_taken = RELEASE_NAME in found and not self.owns(live)
        return f"{found.get(RELEASE_NAMESPACE, '')}/{found[RELEASE_NAME]}" if is_taken else ""

    async def history(self) -> list[StoredRevision]:
        """The oldest first."""
        labels = f"owner=helm,name={self.name}"
        secrets = await self.client.list(SECRETS, self.namespace, labels=labels, metadata_only=True)
        revisions = (
            _revision(secret) for secret in secrets if labels_of(secret).get("version", "").isdecimal()
        )
        return sorted(revisions, key=lambda revision: revision.number)

    async def content(self, revision: StoredRevision) -> RevisionContent:
        return await self.content_in(await self._secret(revision))

    async def content_in(self, secret: Obj) -> RevisionContent:
        return await asyncio.to_thread(lambda: content_of(self._decode(secret), self.namespace))

    async def deployed(self) -> RevisionContent | None:
        """The content of the revision that is in service, whatever has failed since."""
        found = [revision for revision in await self.history() if revision.phase is Phase.DEPLOYED]
        return await self.content(found[-1]) if found else None

    async def mark_failed(self, revision: StoredRevision) -> None:
        """Ends a pending revision, which would make Helm refuse every upgrade."""
        secret = await self._secret(revision)
        release = self._decode(secret)
        release["info"] |= {"status": Phase.FAILED, "description": "Helm was interrupted"}
        # As small as Helm makes it, since a Secret holds only 1 MiB.
        compressed = await asyncio.to_thread(gzip.compress, msgspec.json.encode(release), 9)
        packed = base64.b64encode(base64.b64encode(compressed)).decode()
        metadata = {"resourceVersion": revision.version, "labels": {"status": Phase.FAILED}}
        change = {"metadata": metadata, "data": {"release": packed}}
        await self.client.patch(SECRETS, self._secret_name(revision), self.namespace, change)

    async def delete(self, revision: StoredRevision) -> None:
        await self.client.delete(SECRETS, self._secret_name(revision), self.namespace, uid=revision.uid)

    def _secret_name(self, revision: StoredRevision) -> str:
        return f"{STORAGE_PREFIX}{self.name}.v{revision.number}"

    async def _secret(self, revision: StoredRevision) -> Obj:
        if secret := await self.client.get(SECRETS, self._secret_name(revision), self.namespace):
            return secret
        raise PendingError(f"waiting for the release {self} to stop changing")

    def _decode(self, secret: Obj) -> Obj:
        try:
            data = base64.b64decode(base64.b64decode(secret["data"]["release"]))
            if data.startswith(b"\x1f\x8b"):
                data = zlib.decompressobj(wbits=31).decompress(data, _MAX_RELEASE_BYTES)
            return msgspec.json.decode(data, type=dict[str, Any])
        except (KeyError, ValueError, zlib.error):
            raise NavarchError(f"Helm's {Key.of(secret)} cannot be read") from None


def objects_in(text: bytes) -> Iterator[Obj]:
    """The named objects in Helm's output. What Helm has accepted is not checked again."""
    for document in parse_documents(text, "the release's manifest"):
        yield from (obj for obj in objects_of(document) if dig(obj, "metadata", "name"))


def with_namespace(obj: Obj, default: str) -> Obj:
    """The object in the release's namespace unless it names one, even if its kind is cluster-scoped."""
    return obj | {"metadata": obj["metadata"] | {"namespace": obj["metadata"].get("namespace") or default}}


def runs_pods(obj: Obj) -> bool:
    paths = ("containers",), ("template", "spec", "containers"), ("jobTemplate",)
    return any(dig(obj, "spec", *path) for path in paths)


def _revision(secret: Obj) -> StoredRevision:
    labels, metadata = labels_of(secret), secret["metadata"]
    return StoredRevision(
        number=int(labels["version"]),
        phase=next((phase for phase in Phase if phase == labels.get("status")), Phase.UNKNOWN),
        label=labels.get(INPUTS, ""),
        changed_at=last_change(secret),
        uid=metadata["uid"],
        version=metadata["resourceVersion"],
    )


def _declared(hook: Obj) -> str:
    """A hook without its last run. Helm may store hooks in any order."""
    return digest({name: value for name, value in hook.items() if name != "last_run" and value}, 64)


def checksum_of(release: Obj) -> str:
    return digest((release.get("manifest") or "", sorted(map(_declared, release.get("hooks") or ()))), 64)


def content_of(release: Obj, namespace: str) -> RevisionContent:
    def read(part: Obj) -> list[Obj]:
        return [with_namespace(obj, namespace) for obj in objects_in((part.get("manifest") or "").encode())]

    hooks = [
        (dig(hook, "last_run", "phase"), obj) for hook in release.get("hooks") or () for obj in read(hook)
    ]
    stored = release.get("hooks") or ()
    pre_delete = (hook for hook in stored if "pre-delete" in (hook.get("events") or ()))
    return RevisionContent(
        awaits_pre_delete=any(dig(hook, "last_run", "phase") != "Succeeded" for hook in pre_delete),
        checksum=checksum_of(release),
        chart_version=dig(release, "chart", "metadata", "version") or "",
        values=release.get("config") or {},
        objects=read(release),
        hooks=[obj for _, obj in hooks],
        unfinished_hooks=[obj for phase, obj in hooks if phase in ("Running", "Failed")],
    )
