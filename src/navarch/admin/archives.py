"""Where the hub keeps the archives of HelmCharts, by digest.

They are ControllerRevisions in Navarch's own namespace. That kind is immutable, and unlike ConfigMaps and
Secrets it is hardly ever a template, so no cache of the hub's holds the archives in memory.
"""

import asyncio
import base64
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from navarch.api import marks
from navarch.api.helm import archive_digest
from navarch.errors import NavarchError
from navarch.kube import Client, Resource
from navarch.objects.identity import Obj, annotations_of, labels_of
from navarch.objects.pointers import dig

ARCHIVE = "navarch.io/helm-archive"
"""Label on what Navarch stores. On a part of a HelmChart's archive, the start of the archive's digest."""
ARCHIVE_PARTS = Resource("apps", "v1", "ControllerRevision", "controllerrevisions")
_PARTS = "navarch.io/helm-archive-parts"
"""Annotation on what Navarch stores. On a part of a HelmChart's archive, how many parts there are."""
_PART_SIZE = 768 * 1024
_ID_LENGTH = 40
_SHARED_SECONDS = 1.0


class MissingArchiveError(NavarchError):
    """The hub has no whole archive of a digest."""


class StoredArchive(NamedTuple):
    """The metadata of those parts of an archive that exist."""

    parts: list[Obj]

    @property
    def is_whole(self) -> bool:
        return _count(self.parts[0]) == len(self.parts)


class Archives:
    """Reads and writes archives. It keeps one in memory only for a moment, so any number may exist."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._reads: dict[str, asyncio.Task[bytes]] = {}

    async def get(self, digest: str) -> bytes:
        """This is an `ArchiveSource`. The members of one rollout ask together, and share one read."""
        if digest not in self._reads:
            self._reads[digest] = asyncio.create_task(self._read(digest))
            self._reads[digest].add_done_callback(partial(self._forget_read, digest))
        return await asyncio.shield(self._reads[digest])

    def _forget_read(self, digest: str, read: asyncio.Task[bytes]) -> None:
        if read.cancelled() or read.exception():
            del self._reads[digest]
        else:
            read.get_loop().call_later(_SHARED_SECONDS, self._reads.pop, digest)

    async def _read(self, digest: str) -> bytes:
        archive, index, count = b"", 0, 1
        while index < count:
            part = await self._client.get(ARCHIVE_PARTS, _part_name(digest, index), marks.SYSTEM_NAMESPACE)
            if part is None:
                break
            archive += base64.b64decode(dig(part, "data", "part") or "")
            index, count = index + 1, _count(part)
        if archive_digest(archive) != digest:
            raise MissingArchiveError(f"the hub no longer has the chart's archive {digest}")
        return archive

    async def put(self, archive: bytes) -> None:
        for part in archive_parts(archive):
            await self._client.apply(ARCHIVE_PARTS, part)

    async def stored(self) -> dict[str, StoredArchive]:
        """By `archive_id`. No content is read."""
        found: dict[str, StoredArchive] = {}
        namespace = marks.SYSTEM_NAMESPACE
        for part in await self._client.list(ARCHIVE_PARTS, namespace, labels=ARCHIVE, metadata_only=True):
            found.setdefault(labels_of(part)[ARCHIVE], StoredArchive([])).parts.append(part)
        return found

    async def delete(self, archive: StoredArchive) -> None:
        for part in archive.parts:
            name, uid = part["metadata"]["name"], part["metadata"]["uid"]
            await self._client.delete(ARCHIVE_PARTS, name, marks.SYSTEM_NAMESPACE, uid=uid)


def archive_id(digest: str) -> str:
    """As much of a digest as fits in a label."""
    return digest.removeprefix("sha256:")[:_ID_LENGTH]


def archive_parts(archive: bytes) -> Iterator[Obj]:
    digest, starts = archive_digest(archive), range(0, len(archive), _PART_SIZE)
    for index, start in enumerate(starts):
        metadata = {
            "name": _part_name(digest, index),
            "namespace": marks.SYSTEM_NAMESPACE,
            "labels": {ARCHIVE: archive_id(digest)},
            "annotations": {_PARTS: str(len(starts))},
        }
        data = {"part": base64.b64encode(archive[start : start + _PART_SIZE]).decode()}
        yield ARCHIVE_PARTS.manifest(metadata, data=data, revision=1)


def _count(part: Obj) -> int:
    count = annotations_of(part).get(_PARTS, "")
    return int(count) if count.isdecimal() else 0


def _part_name(digest: str, index: int) -> str:
    return f"helm-archive-{archive_id(digest)}-{index}"
