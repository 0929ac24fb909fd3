"""Compresses the state of all a binding's copies, for when they are too many to list.

The ledger lets a restarted hub write nothing, and never run a finished Job again.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingStatus
from navarch.api.kinds.copies import CopyStatus, Ledger
from navarch.objects.pointers import pick

_VERSION = 1
_MAX_PACKED_BYTES, _MAX_INFLATED_BYTES = 36 * 2**10, 8 * 2**20
_MAX_MESSAGES, _RARE_MESSAGE = 4, "its message is one of too many to store"
_encoder = msgspec.json.Encoder(order="deterministic")
_decoder = msgspec.json.Decoder(tuple[CopyStatus, ...])


def copies_of(status: BindingStatus) -> Mapping[str, CopyStatus]:
    """Every copy's status by cluster, from the list or the ledger. An unreadable ledger is ignored."""
    listed = {item.cluster_name: item for item in status.aggregated_status}
    if status.summary is None or status.summary.ledger.version != _VERSION:
        return listed
    ledger = status.summary.ledger
    copies = _read(ledger.copies)
    return copies | listed if ledger.omits or not copies else copies


def with_unhealthy_since(
    copies: Mapping[str, CopyStatus], unhealthy_again: Mapping[str, datetime]
) -> Mapping[str, CopyStatus]:
    """The stored copies, with `unhealthy_since` moved up to when each last became unhealthy again."""
    restarted = {
        name: replace(copy, unhealthy_since=moment)
        for name, moment in unhealthy_again.items()
        if (copy := copies.get(name)) and copy.unhealthy_since and copy.unhealthy_since < moment
    }
    return {**copies, **restarted} if restarted else copies


def ledger_of(items: Sequence[CopyStatus]) -> Ledger:
    omits: tuple[str, ...] = ()
    for name, reduce in _REDUCTIONS.items():
        text = _encoder.encode(items)
        if len(text) <= _MAX_INFLATED_BYTES and len(packed := zlib.compress(text)) <= _MAX_PACKED_BYTES:
            return Ledger(version=_VERSION, omits=omits, copies=packed)
        omits, items = (*omits, name), reduce(items)
    return Ledger(version=_VERSION, omits=omits, copies=zlib.compress(_encoder.encode(items)))


@lru_cache(maxsize=8)
def _read(packed: bytes) -> dict[str, CopyStatus]:
    try:
        items = _decoder.decode(zlib.decompressobj().decompress(packed, _MAX_INFLATED_BYTES))
    except (zlib.error, msgspec.DecodeError):
        return {}
    copies, shared = {}, None
    for item in items:  # Most say the same, and each object that stays lengthens the collector's pauses.
        shared = shared if item.status == shared else item.status
        copies[item.cluster_name] = replace(item, status=shared)
    return copies


def _without_statuses(items: Sequence[CopyStatus]) -> list[CopyStatus]:
    """Drop the statuses, but for the generations, which say whether an unreachable cluster had caught up."""
    return [
        replace(item, status=item.status and pick(item.status, "generation", "observedGeneration"))
        for item in items
    ]


def _without_details(items: Sequence[CopyStatus]) -> list[CopyStatus]:
    counts = Counter(item.applied_message for item in items)
    kept = {"", _RARE_MESSAGE, *(message for message, _ in counts.most_common(_MAX_MESSAGES))}
    said = Counter(cause.message for item in items for cause in item.causes)
    told = {message for message, _ in said.most_common(_MAX_MESSAGES)}
    return [
        replace(
            item,
            applied_message=item.applied_message if item.applied_message in kept else _RARE_MESSAGE,
            drift=item.drift and ("…",),
            dropped=item.dropped and ("…",),
            causes=tuple(
                cause if cause.message in told else replace(cause, message="") for cause in item.causes
            ),
        )
        for item in items
    ]


_REDUCTIONS: Mapping[str, Callable[[Sequence[CopyStatus]], list[CopyStatus]]] = {
    "status": _without_statuses,
    "details": _without_details,
    "digest": lambda items: [replace(item, digest="") for item in items],
}
"""What is dropped from a ledger that is too large, in this order. Members report all of it again."""
