"""Finds the nodes that a pod's selector, required affinity and tolerations allow."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, reduce
from operator import and_, or_
from typing import NamedTuple

from navarch.api.capacity.tables import (
    MAX_POOLS,
    NODE_NAME,
    OTHERS,
    LabelTable,
    NodeTaint,
    NodeToleration,
    unpack,
)
from navarch.errors import NavarchError
from navarch.planner.scheduling.room.needs import NodeClaim, NodeRequirement, NodeTerm

_MAX_CACHED = 16
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")


class _Label(NamedTuple):
    values: Sequence[str | None]
    is_by_pool: bool


class NodeLabels:
    """Tests a cluster's nodes against claims. It keeps only the labels that claims have asked about.

    A set of nodes is an integer with a byte for each, so that sets combine in one operation.
    """

    def __init__(self, packed: bytes, count: int) -> None:
        self._packed, self._count = packed, count
        self._labels: dict[str, _Label | None] = {}
        self._allowed: dict[NodeClaim, bytes] = {}
        self.everything = int.from_bytes(b"\1" * count)

    def allowed(self, claim: NodeClaim) -> bytes:
        """For each node, 1 if the claim allows it and 0 if not."""
        if (allowed := self._allowed.get(claim)) is None:
            nodes = self.tolerated(claim) & self.selected(claim) & self.affine(claim)
            allowed = nodes.to_bytes(self._count)
            self._allowed = {**(self._allowed if len(self._allowed) < _MAX_CACHED else {}), claim: allowed}
        return allowed

    def tolerated(self, claim: NodeClaim) -> int:
        if not any(taints := self._pools[1]):
            return self.everything
        return self._of_pools([not found or not _untolerated(found, claim.tolerations) for found in taints])

    def selected(self, claim: NodeClaim) -> int:
        nodes = self.everything
        for key, value in claim.selector:
            nodes &= self._meeting(key, "In", (value,))
        return nodes

    def affine(self, claim: NodeClaim) -> int:
        return self.everything if claim.terms is None else reduce(or_, map(self._in_term, claim.terms), 0)

    def barring_taints(self, claim: NodeClaim, nodes: int) -> set[NodeTaint]:
        """The taints of these nodes that the claim does not tolerate."""
        pool_of, taints = self._pools
        pools = {pool for pool, is_in in zip(pool_of, nodes.to_bytes(self._count), strict=True) if is_in}
        return {taint for pool in pools for taint in _untolerated(taints[pool], claim.tolerations)}

    def omitted(self, claim: NodeClaim) -> list[str]:
        """The keys that the claim asks about and the summary leaves out. No node counts as meeting them."""
        keys = {key for key, _ in claim.selector}
        keys.update(key for term in claim.terms or () for key, _ in _requirements(term))
        return sorted(key for key in keys if self._label(key) is None)

    def _in_term(self, term: NodeTerm) -> int:
        sets = [self._meeting(key, test.operator, test.values) for key, test in _requirements(term)]
        return reduce(and_, sets) if sets else 0

    def _meeting(self, key: str, operator: str, values: Sequence[str]) -> int:
        if (label := self._label(key)) is None:
            return 0
        flags = _meet(label.values, operator, values)
        return self._of_pools(flags) if label.is_by_pool else int.from_bytes(bytes(flags))

    def _of_pools(self, flags: Sequence[bool]) -> int:
        return int.from_bytes(self._pools[0].translate(bytes(flags).ljust(MAX_POOLS, b"\0")))

    @cached_property
    def _pools(self) -> tuple[bytes, tuple[tuple[NodeTaint, ...], ...]]:
        """Each node's pool, and each pool's taints."""
        table = self._table()
        return bytes(table.pool_of), tuple(pool.taints for pool in table.pools)

    def _label(self, key: str) -> _Label | None:
        try:
            return self._labels[key]
        except KeyError:
            label = _read_label(self._table(), key)
        self._labels = {**(self._labels if len(self._labels) < _MAX_CACHED else {}), key: label}
        return label

    def _table(self) -> LabelTable:
        table = unpack(self._packed, LabelTable)
        lengths = {len(table.pool_of), *map(len, table.own.values())}
        if lengths != {self._count} or max(table.pool_of, default=-1) >= len(table.pools):
            raise NavarchError("its summary of nodes contradicts itself")
        return table


def _read_label(table: LabelTable, key: str) -> _Label | None:
    if key in table.own:
        names = table.own.get(NODE_NAME, table.own[key])
        own = (name if value is True else value for value, name in zip(table.own[key], names, strict=True))
        return _Label([value if isinstance(value, str) else None for value in own], is_by_pool=False)
    values = [pool.labels.get(key) for pool in table.pools]
    if key in table.omitted or (OTHERS in table.omitted and all(value is None for value in values)):
        return None
    return _Label([value and sys.intern(value) for value in values], is_by_pool=True)


def _requirements(term: NodeTerm) -> Iterator[tuple[str, NodeRequirement]]:
    yield from ((test.key, test) for test in term.match_expressions)
    yield from ((f".{test.key}", test) for test in term.match_fields)


def _meet(found: Iterable[str | None], operator: str, values: Sequence[str]) -> list[bool]:
    match operator:
        case "In":
            return [value in values for value in found]
        case "NotIn":
            return [value not in values for value in found]
        case "Exists" | "DoesNotExist":
            return [(value is not None) == (operator == "Exists") for value in found]
        case "Gt" | "Lt" if len(values) == 1 and _INTEGER.fullmatch(values[0]):
            bound, sign = int(values[0]), 1 if operator == "Gt" else -1
            return [bool(v and _INTEGER.fullmatch(v) and sign * (int(v) - bound) > 0) for v in found]
    return [False for _ in found]


@lru_cache(maxsize=1024)
def _untolerated(taints: tuple[NodeTaint, ...], tolerations: tuple[NodeToleration, ...]) -> list[NodeTaint]:
    return [taint for taint in taints if not any(_tolerates(found, taint) for found in tolerations)]


def _tolerates(toleration: NodeToleration, taint: NodeTaint) -> bool:
    if toleration.key not in ("", taint.key) or toleration.effect not in ("", taint.effect):
        return False
    is_equal = toleration.operator in ("", "Equal") and toleration.value == taint.value
    return is_equal or toleration.operator == "Exists"
