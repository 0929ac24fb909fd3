"""The compressed tables of a RoomSummary. Amounts are in thousandths, and nodes are in order of name.

They stay compressed in the hub's caches, and only a decision that goes by room opens them.
"""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from navarch.api.capacity.summary import RoomSummary
from navarch.errors import NavarchError

MAX_PACKED_BYTES = 32 * 2**10
"""The limit of each table."""
MAX_INFLATED_BYTES = 2 * 2**20
MAX_NODES, MAX_POOLS, MAX_RESOURCES = 10_000, 256, 64
MAX_AMOUNT = 2**63 - 1

NODE_NAME = ".metadata.name"
"""The key under which a node's name is kept among its labels. No label can have it."""
OTHERS = "*"
"""Stands for every label key or namespace that a table does not name."""

_Amount: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
Amounts: TypeAlias = tuple[tuple[str, _Amount], ...]
"""Amounts by resource, in order of name. Unlike a mapping, it can be part of a cache's key."""

T = TypeVar("T")
_encoder = msgspec.json.Encoder(order="deterministic")


class _Part(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    pass


class NodeTaint(_Part, frozen=True):
    """A NoSchedule or NoExecute taint of a node."""

    key: str
    effect: str
    value: str = ""


class NodeToleration(_Part, frozen=True):
    """A pod's toleration."""

    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class NodePool(_Part, frozen=True):
    """The labels and taints that some nodes have in common."""

    labels: dict[str, str] = {}
    taints: tuple[NodeTaint, ...] = ()


class LabelTable(_Part, frozen=True):
    """What decides which nodes a pod may run on."""

    pools: Annotated[tuple[NodePool, ...], Meta(max_length=MAX_POOLS)] = ()
    pool_of: tuple[Annotated[int, Meta(ge=0, lt=MAX_POOLS)], ...] = ()
    """Each node's pool."""
    own: dict[str, tuple[str | bool | None, ...]] = {}
    """Each node's value of the labels that pools do not share. True stands for its name."""
    omitted: tuple[str, ...] = ()
    """The label keys that are left out."""


class AmountColumn(_Part, frozen=True):
    """Each node's amount of one resource, in multiples of a unit."""

    unit: _Amount
    values: tuple[_Amount, ...]


class AmountTable(_Part, frozen=True):
    """What each node has. A resource that is missing is zero on all."""

    allocatable: Annotated[dict[str, AmountColumn], Meta(max_length=MAX_RESOURCES)] = {}
    free: Annotated[dict[str, AmountColumn], Meta(max_length=MAX_RESOURCES)] = {}


class QuotaScope(_Part, frozen=True):
    """One requirement of a ResourceQuota's scopes or scopeSelector."""

    scope_name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class MemberQuota(_Part, frozen=True):
    """What a ResourceQuota allows of `pods`, `count/pods`, `requests.*` and `limits.*`."""

    name: str
    hard: dict[str, _Amount]
    used: dict[str, _Amount] = {}
    scopes: tuple[QuotaScope, ...] = ()


class ContainerRange(_Part, frozen=True):
    """What a namespace's LimitRanges say of each container."""

    default_request: Amounts = ()
    default: Amounts = ()
    min: Amounts = ()
    max: Amounts = ()


class NamespaceLimits(_Part, frozen=True):
    """What a member's API server holds the pods of one namespace to."""

    quotas: tuple[MemberQuota, ...] = ()
    containers: ContainerRange | None = None


class PodRuntime(_Part, frozen=True):
    """What a RuntimeClass adds to its pods."""

    overhead: Amounts = ()
    node_selector: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[NodeToleration, ...] = ()


class AdmissionTable(_Part, frozen=True):
    """What a member's API server does to a pod before the scheduler sees it."""

    namespaces: dict[str, NamespaceLimits] = {}
    runtime_classes: dict[str, PodRuntime] = {}
    default_priority_class: str = ""
    merged: tuple[int, ...] = ()
    """The `short_hash` of each namespace that the entry OTHERS stands for. Empty if they are too many."""

    def limits_of(self, namespace: str) -> NamespaceLimits | None:
        if namespace in self.namespaces or (self.merged and short_hash(namespace) not in self.merged):
            return self.namespaces.get(namespace)
        return self.namespaces.get(OTHERS)


def short_hash(namespace: str) -> int:
    return zlib.crc32(namespace.encode()) % 2**20


def pack(table: LabelTable | AmountTable | AdmissionTable) -> bytes | None:
    """The table in its stored form, or None if that is over the limit."""
    text = _encoder.encode(table)
    if len(text) > MAX_INFLATED_BYTES:
        return None
    packed = b"" if text == b"{}" else zlib.compress(text)
    return packed if len(packed) <= MAX_PACKED_BYTES else None


def unpack(packed: bytes, table: type[T]) -> T:
    """Raises NavarchError for anything but a table of this type and within the limit."""
    try:
        text = zlib.decompressobj().decompress(packed, MAX_INFLATED_BYTES) if packed else b"{}"
        return msgspec.json.decode(text, type=table)
    except (zlib.error, msgspec.DecodeError, ValueError, RecursionError):
        raise NavarchError("its summary of nodes cannot be read") from None


def for_namespaces(summary: RoomSummary, namespaces: Iterable[str]) -> RoomSummary:
    """The summary without the quotas and LimitRanges of any other namespace."""
    with suppress(NavarchError):
        table = unpack(summary.admission, AdmissionTable)
        kept = {name: found for name in namespaces if (found := table.limits_of(name))}
        return replace(summary, admission=pack(replace(table, namespaces=kept, merged=())) or b"")
    return replace(summary, admission=b"")
