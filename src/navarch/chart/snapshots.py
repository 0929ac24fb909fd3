"""Saves a snapshot of etcd in a folder, verifies it, and then prunes older ones.

It calls etcd through the JSON gateway on its client port.
"""

import asyncio
import functools
import hashlib
import os
import re
import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import structlog
from filelock import AsyncFileLock

from navarch.errors import NavarchError
from navarch.kube import Client, Connection, KubeError
from navarch.objects.clock import utc_now

_NAME = re.compile(r"hub-\d{8}T\d{6}Z-r(?P<revision>\d+)\.db")
_PARTIAL, _LOCK = ".partial", ".lock"
_CHECKSUM_BYTES, _BLOCK_BYTES = 32, 2**20
_RETRY_PAUSE_SECONDS = 2.0
_open_private = functools.partial(os.open, mode=0o600)
T = TypeVar("T")

_HEADERS = {"Content-Type": "application/json"}
_READ_TIMEOUT_SECONDS, _SNAPSHOT_TIMEOUT_SECONDS = 10.0, 900.0
log = structlog.get_logger()


def snapshot_name(taken: datetime, revision: int) -> str:
    return f"hub-{taken:%Y%m%dT%H%M%SZ}-r{revision}.db"


def prunable(names: Iterable[str], latest: str, keep: int) -> list[str]:
    """The snapshots to delete: all but `latest`, the newest others up to `keep`, and the highest revision.

    After etcd has lost its data, the highest revision is the last snapshot of the real hub, which
    snapshots of an empty one must not displace. Files with other names are not ours.
    """
    revisions = {name: int(found["revision"]) for name in names if (found := _NAME.fullmatch(name))}
    newest_first = sorted(revisions, key=lambda name: (name == latest, name), reverse=True)
    highest = max(newest_first, key=revisions.__getitem__, default=None)
    return [name for name in newest_first[keep:] if name != highest]


def verify(path: Path) -> None:
    """Check the SHA-256 that etcd appends to a snapshot, as `etcdutl snapshot restore` will."""
    checksum, remaining = hashlib.sha256(), path.stat().st_size - _CHECKSUM_BYTES
    with path.open("rb") as file:
        while remaining > 0 and (block := file.read(min(remaining, _BLOCK_BYTES))):
            checksum.update(block)
            remaining -= len(block)
        if file.tell() == 0 or file.read() != checksum.digest():
            raise SnapshotError("the snapshot does not match its checksum")


async def take_snapshot(members: Sequence[Connection], folder: Path, keep: int, wait_seconds: float) -> None:
    """Save a snapshot from the first member that gives one. On any failure, older snapshots all stay."""
    partial = folder / _PARTIAL
    try:
        # A job that was started by hand can overlap with a scheduled one.
        async with AsyncFileLock(folder / _LOCK):
            try:
                revision = await _download_from_any(members, partial, wait_seconds)
                saved = _publish(partial, snapshot_name(utc_now(), revision))
            finally:
                partial.unlink(missing_ok=True)
            log.info("saved a snapshot", file=saved.name, bytes=saved.stat().st_size)
            _prune(saved, keep)
    except OSError as error:
        raise NavarchError(f"cannot keep a snapshot in {folder}: {error.strerror or error}") from None


async def _download_from_any(members: Sequence[Connection], path: Path, wait_seconds: float) -> int:
    """Download a snapshot from the first member that gives one, and return etcd's revision before it."""
    deadline = time.monotonic() + wait_seconds
    while True:
        failures = []
        for member in members:
            try:
                return await _download(member, path)
            except (KubeError, SnapshotError) as error:
                log.warning("a member gave no snapshot", member=member.server, error=str(error))
                failures.append(f"{member.server}: {error}")
        if time.monotonic() >= deadline:
            raise NavarchError(f"no member of etcd gave a snapshot ({'; '.join(failures)})")
        await asyncio.sleep(_RETRY_PAUSE_SECONDS)


async def _download(member: Connection, path: Path) -> int:
    async with Client(member) as client:
        revision = await current_revision(client)
        with open(path, "wb", opener=_open_private) as file:  # noqa: ASYNC230  # Nothing else is running.
            async with aclosing(stream_snapshot(client)) as blocks:
                async for block in blocks:
                    file.write(block)
            file.flush()
            os.fsync(file.fileno())
    verify(path)
    return revision


def _publish(partial: Path, name: str) -> Path:
    """Give the file its name durably, so that a crash cannot keep the deletions and lose this."""
    saved = partial.replace(partial.with_name(name))
    folder = os.open(saved.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return saved


def _prune(latest: Path, keep: int) -> None:
    for name in prunable([path.name for path in latest.parent.iterdir()], latest.name, keep):
        latest.with_name(name).unlink()
        log.info("pruned a snapshot", file=name)


class SnapshotError(NavarchError):
    """A member answered, but not with a whole snapshot."""


class _Header(msgspec.Struct):
    revision: int


class _Range(msgspec.Struct):
    header: _Header


class _Chunk(msgspec.Struct):
    blob: bytes = b""


class _Message(msgspec.Struct):
    result: _Chunk | None = None
    error: Any = None


async def current_revision(member: Client) -> int:
    """Read the revision linearizably. A member that is cut off would give an old snapshot, and fails this."""
    body = msgspec.json.encode({"key": b"health", "count_only": True})
    async with member.transport.open(
        "POST", "/v3/kv/range", headers=_HEADERS, body=body, seconds=_READ_TIMEOUT_SECONDS
    ) as response:
        answer = await response.read()
    return _decode(answer, _Range).header.revision


async def stream_snapshot(member: Client) -> AsyncGenerator[bytes]:
    """Stream the member's database, followed by its SHA-256."""
    async with member.transport.open(
        "POST", "/v3/maintenance/snapshot", headers=_HEADERS, body=b"{}", seconds=_SNAPSHOT_TIMEOUT_SECONDS
    ) as response:
        pending = b""
        async for data in response.content.iter_any():
            *lines, pending = (pending + data).split(b"\n")
            for line in filter(None, lines):
                yield _blob(line)
        if pending:
            yield _blob(pending)


def _blob(line: bytes) -> bytes:
    if (message := _decode(line, _Message)).result is None:
        raise SnapshotError(f"the snapshot broke off: {message.error}")
    return message.result.blob


def _decode(answer: bytes, model: type[T]) -> T:
    try:
        return msgspec.json.decode(answer, type=model, strict=False)  # 64-bit numbers arrive as strings.
    except msgspec.DecodeError as error:
        raise SnapshotError(f"its answer is not etcd's: {error}") from None
