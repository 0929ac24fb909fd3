"""Packs a member's nodes into the tables of its summary. What does not fit is rounded down or left out."""

import math
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from navarch.api.capacity.summary import Coarsening
from navarch.api.capacity.tables import (
    MAX_AMOUNT,
    MAX_NODES,
    MAX_POOLS,
    MAX_RESOURCES,
    NODE_NAME,
    OTHERS,
    AmountColumn,
    AmountTable,
    LabelTable,
    NodePool,
    NodeTaint,
    pack,
)
from navarch.interpreters.status import holds
from navarch.objects.identity import Obj, labels_of
from navarch.objects.pointers import dig
from navarch.objects.quantities import ONE_POD, Resources, parse_resources
from navarch.planner.scheduling.room.labels import NodeLabels
from navarch.planner.scheduling.room.needs import Pods
from navarch.planner.scheduling.room.nodes import PODS, Nodes

_HOSTNAME = "kubernetes.io/hostname"
_MAX_KEYS, _MAX_OMITTED_KEYS = 256, 64
_STEP_LIMITS = (math.inf, 200, 50, 12)
"""Ever coarser rounding: an amount is at most this many steps."""


class MemberNode(NamedTuple):
    """What is kept of a Node."""

    is_ready: bool
    is_usable: bool
    """Whether it is also schedulable."""
    allocatable: Resources
    labels: Mapping[str, str]
    """With its name."""
    taints: tuple[NodeTaint, ...]

    @classmethod
    def of(cls, node: Obj) -> "MemberNode":
        is_ready = holds(node.get("status") or {}, "Ready")
        labels = {**labels_of(node), NODE_NAME: node["metadata"]["name"]}
        taints = {
            (taint["key"], taint["effect"], taint.get("value", ""))
            for taint in dig(node, "spec", "taints") or ()
            if taint["effect"] != "PreferNoSchedule"
        }
        return cls(
            is_ready=is_ready,
            is_usable=is_ready and not dig(node, "spec", "unschedulable"),
            allocatable=parse_resources(dig(node, "status", "allocatable")),
            labels={sys.intern(key): sys.intern(value) for key, value in labels.items()},
            taints=tuple(NodeTaint(*taint) for taint in sorted(taints)),
        )

    @property
    def name(self) -> str:
        return self.labels[NODE_NAME]


class PackedLabels(NamedTuple):
    """The table of labels, and the nodes that it describes."""

    nodes: Sequence[MemberNode]
    table: bytes
    coarsened: frozenset[Coarsening]


def pack_labels(usable: Sequence[MemberNode]) -> PackedLabels:
    """Leaves out the labels with the most values first, and nodes only if there is no other way."""
    nodes = sorted(usable, key=lambda node: node.name)[:MAX_NODES]
    while True:
        for table in _label_tables(nodes) if nodes else [LabelTable()]:
            if (packed := pack(table)) is not None:
                cuts = {Coarsening.LABELS: bool(table.omitted), Coarsening.NODES: len(nodes) < len(usable)}
                return PackedLabels(nodes, packed, frozenset(filter(cuts.get, cuts)))
        nodes = nodes[1::2]


def _label_tables(nodes: Sequence[MemberNode]) -> Iterator[LabelTable]:
    """Tables of these nodes with ever fewer labels."""
    holders = Counter(key for node in nodes for key in node.labels)
    common = sorted(holders, key=lambda key: (-holders[key], key))[:_MAX_KEYS]
    columns = {key: [node.labels.get(key) for node in nodes] for key in common}
    keys = sorted(common, key=lambda key: (len(set(columns[key])), key != NODE_NAME, key != _HOSTNAME))
    pool_of, shared = _pools(nodes, {key: columns[key] for key in keys if key != NODE_NAME})
    samples = dict(zip(pool_of, nodes, strict=True)).values()
    dropped = 0
    while len(samples) <= MAX_POOLS:
        kept = set(keys[: max(0, len(keys) - dropped)])
        pools = (
            NodePool({key: node.labels[key] for key in shared & kept & node.labels.keys()}, node.taints)
            for node in samples
        )
        own: dict[str, tuple[str | bool | None, ...]] = {key: tuple(columns[key]) for key in kept - shared}
        for key in own.keys() - {NODE_NAME} if NODE_NAME in own else ():
            own[key] = tuple(value == node.name or value for value, node in zip(own[key], nodes, strict=True))
        omitted = sorted(holders.keys() - kept)
        named = tuple(omitted) if len(omitted) <= _MAX_OMITTED_KEYS else (OTHERS,)
        yield LabelTable(tuple(pools), tuple(pool_of), own, named)
        if not kept:
            return
        dropped += max(1, dropped // 2)


def _pools(
    nodes: Sequence[MemberNode], columns: Mapping[str, Sequence[str | None]]
) -> tuple[list[int], set[str]]:
    """Each node's pool, by its taints and each label that leaves the pools few, and those labels."""
    pool_of, shared = _numbered([node.taints for node in nodes]), set[str]()
    limit = min(MAX_POOLS, max(max(pool_of) + 1, len(nodes) // 4))
    for key, column in columns.items():
        if max(finer := _numbered(list(zip(pool_of, column, strict=True)))) < limit:
            pool_of = finer
            shared.add(key)
    return pool_of, shared


def _numbered(values: Sequence[object]) -> list[int]:
    """Numbers the distinct values in order of first appearance."""
    numbers: dict[object, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def pack_amounts(
    labels: PackedLabels, requested: Mapping[str, Resources], waiting: Pods
) -> tuple[bytes, frozenset[Coarsening]]:
    """The table of amounts, given what is `requested` on each node and the pods that are about to get one."""
    nodes = labels.nodes
    holders = Counter(name for node in nodes for name, amount in node.allocatable.items() if amount > 0)
    names = sorted(holders, key=lambda name: (-holders[name], name != PODS, name))
    allocatable = {
        name: [min(max(0, node.allocatable.get(name, 0)), MAX_AMOUNT // 2) for node in nodes]
        for name in names[:MAX_RESOURCES]
    }
    used = [requested.get(node.name, {}) for node in nodes]
    free = {
        name: [max(0, whole - taken.get(name, 0)) for whole, taken in zip(column, used, strict=True)]
        for name, column in allocatable.items()
    }
    if waiting and PODS in free:
        free = _after(waiting, free, NodeLabels(labels.table, len(nodes)))
    kept = len(allocatable)
    while True:
        for limit in _STEP_LIMITS:
            whole, left = (
                {name: _column(name, side[name], limit) for name in names[:kept]}
                for side in (allocatable, free)
            )
            if (packed := pack(AmountTable(whole, left))) is not None:
                cuts = {Coarsening.AMOUNTS: limit != math.inf, Coarsening.RESOURCES: kept < len(names)}
                return packed, frozenset(filter(cuts.get, cuts))
        kept -= max(1, kept // 4)


def _after(waiting: Pods, free: dict[str, list[int]], labels: NodeLabels) -> dict[str, list[int]]:
    slots = [amount // ONE_POD for amount in free[PODS]]
    left = Nodes(free | {PODS: slots}, labels).with_pods(waiting).free
    return {
        name: [max(0, int(n)) * (ONE_POD if name == PODS else 1) for n in column]
        for name, column in left.items()
    }


def _column(resource: str, amounts: Sequence[int], limit: float) -> AmountColumn:
    if limit != math.inf:
        is_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
        rounded = {amount: _rounded_down(amount, limit, is_bytes=is_bytes) for amount in set(amounts)}
        amounts = [rounded[amount] for amount in amounts]
    unit = math.gcd(*amounts) or 1
    return AmountColumn(unit, tuple(amount // unit for amount in amounts))


def _rounded_down(amount: int, limit: float, *, is_bytes: bool) -> int:
    """Rounds to steps that people use, so that 4 CPUs, 16Gi and 8 devices stay as they are."""
    if is_bytes:
        step = 1000 << int(amount / 1000 / limit).bit_length()
    else:
        steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
        step = next(step for step in steps if amount <= step * limit)
    return amount - amount % step
