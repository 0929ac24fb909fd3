"""Webster's method (Sainte-Laguë), which splits a whole number in proportion."""

import hashlib
import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Ties:
    """Orders names that are otherwise equal. With no seed and nothing held, that is by name."""

    seed: str = ""
    """Hashed with each name, so that over many seeds every name wins as often."""
    held: Mapping[str, int] = field(default_factory=dict)
    """What each name has now. Whoever has more comes first, so that a tie never moves anything."""

    def rank(self, name: str) -> tuple[int, bytes, str]:
        lot = hashlib.sha256(f"{self.seed}/{name}".encode()).digest() if self.seed else b""
        return -self.held.get(name, 0), lot, name


BY_NAME = Ties()


def apportion(total: int, weights: Mapping[str, int], ties: Ties = BY_NAME) -> dict[str, int]:
    """Give each name its share of the total. Raising the total never lowers a share.

    The result is that of handing out units one by one to the largest `weight / (2 * given + 1)`, with ties
    going to whoever has fewer, then by `ties`. A name of weight zero gets nothing, unless all weigh zero:
    then they count as equal. The cost does not depend on the total.
    """
    # With fewer units than names, a name that is lighter than that many others gets none.
    least = max(1, sorted(weights.values())[-total]) if 0 < total < len(weights) else 1
    names = sorted((name for name, weight in weights.items() if weight >= least), key=ties.rank)
    if not names:
        return apportion(total, dict.fromkeys(weights, 1), ties) if weights else {}

    # Rounding the quotas of a slightly smaller total is a state that the one-by-one process passes through:
    # it grants every unit above one threshold. It overshoots by at most half a unit for each name.
    head_start = max(0, total - (len(names) + 1) // 2)
    whole = sum(weights[name] for name in names)
    shares = dict.fromkeys(weights, 0)
    for name in names:
        shares[name] = (2 * weights[name] * head_start + whole) // (2 * whole)

    # Two unequal fractions over these weights differ by at least 1 / scale, so whole numbers order them.
    scale = whole * whole

    def priority(rank: int) -> tuple[int, int, int]:
        given = shares[names[rank]]
        return (2 * given + 1) * scale // weights[names[rank]], given, rank

    queue = sorted(map(priority, range(len(names))))
    for _ in range(total - sum(shares.values())):
        rank = queue[0][2]
        shares[names[rank]] += 1
        heapq.heapreplace(queue, priority(rank))
    return shares


class Split:
    """Apportions by fixed weights, and caches by total, since many callers each ask for one share."""

    def __init__(self, weights: Mapping[str, int]) -> None:
        self._weights, self._shares = weights, dict[int, dict[str, int]]()

    def share(self, total: int, name: str) -> int:
        if total not in self._shares:
            self._shares[total] = apportion(total, self._weights)
        return self._shares[total].get(name, 0)


def apportion_above(
    total: int, weights: Mapping[str, int], floors: Mapping[str, int], ties: Ties = BY_NAME
) -> dict[str, int]:
    """Apportions the total so that no name falls below its floor. The floors must fit in the total."""
    fixed: dict[str, int] = {}
    while True:
        rest = {name: weight for name, weight in weights.items() if name not in fixed}
        shares = apportion(total - sum(fixed.values()), rest, ties)
        ahead = {name: floors[name] for name, share in shares.items() if share < floors.get(name, 0)}
        if not ahead:
            return shares | fixed
        fixed |= ahead
