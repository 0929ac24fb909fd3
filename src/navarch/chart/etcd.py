"""The two etcd calls that a snapshot needs, through the JSON gateway on etcd's client port."""

from collections.abc import AsyncGenerator
from typing import Any, TypeVar

import msgspec

from navarch.errors import NavarchError
from navarch.kube import Client

T = TypeVar("T")

_HEADERS = {"Content-Type": "application/json"}
_READ_TIMEOUT_SECONDS, _SNAPSHOT_TIMEOUT_SECONDS = 10.0, 900.0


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
