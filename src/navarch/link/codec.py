"""Encodes frames: one byte of version, then a list of messages in MessagePack, deflated.

Each frame is compressed by itself, so an idle link holds no compressor.
"""

import zlib
from collections.abc import Sequence

import msgspec

from navarch.errors import NavarchError
from navarch.link.messages import Message

VERSION = 1
FRAME_LIMIT = 8 * 2**20
"""Before and after inflation. An API server takes requests of up to 3 MiB."""
MESSAGE_LIMIT = FRAME_LIMIT - 2**20
"""Leaves room for the rest of a batch."""
_LEVEL = 3


class LinkError(NavarchError):
    """The link has ended, for the reason in the message."""


class UnsendableError(NavarchError):
    """One message cannot be encoded. The link goes on."""


def _no_extensions(code: int, _: memoryview) -> None:
    raise msgspec.DecodeError(f"MessagePack extension {code} is not used")


_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(list[Message], ext_hook=_no_extensions)


def encode(message: Message) -> bytes:
    try:
        encoded = _encoder.encode(message)
    except (OverflowError, RecursionError):
        raise UnsendableError("it has a number or a nesting that the link cannot carry") from None
    if len(encoded) > MESSAGE_LIMIT:
        raise UnsendableError(f"it is larger than the {MESSAGE_LIMIT // 2**20} MiB that the link carries")
    return encoded


def frame(encoded: Sequence[bytes]) -> bytes:
    return _pack(encoded) if encoded else _HEARTBEAT


def _pack(encoded: Sequence[bytes]) -> bytes:
    return bytes([VERSION]) + zlib.compress(_encoder.encode(list(map(msgspec.Raw, encoded))), _LEVEL)


_HEARTBEAT = _pack(())


def decode(data: bytes) -> list[Message]:
    if data == _HEARTBEAT:
        return []
    if not data:
        raise LinkError("a frame is empty")
    if data[0] != VERSION:
        raise LinkError(f"the other end speaks link version {data[0]}, and this one version {VERSION}")
    inflater = zlib.decompressobj()
    try:
        packed = inflater.decompress(memoryview(data)[1:], FRAME_LIMIT + 1)
        if max(len(data), len(packed)) > FRAME_LIMIT:
            raise LinkError(f"a frame is larger than {FRAME_LIMIT // 2**20} MiB")
        if not inflater.eof or inflater.unused_data:
            raise LinkError("a frame is cut short, or runs on")
        return _decoder.decode(packed)
    except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
        # The library's message could quote a value.
        raise LinkError(f"a frame cannot be read ({type(error).__name__})") from None
