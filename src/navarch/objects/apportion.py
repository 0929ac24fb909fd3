"""Webster's method (Sainte-Laguë), which splits a whole number in proportion."""

import heapq
from collections.abc import Mapping


def apportion(total: int, weights: Mapping[str, int], *, descending: bool = False) -> dict[str, int]:
    """Give each name its share of the total. Raising the total never lowers a share.

    The result is that of handing out units one by one to the largest `weight / (2 * given + 1)`, with ties
    going to whoever has fewer, then by name. A name of weight zero gets nothing, unless all weigh zero:
    then they count as equal. The cost does not depend on the total.
    """
    names = sorted((name for name, weight in weights.items() if weight > 0), reverse=descending)
    if not names:
        return apportion(total, dict.fromkeys(weights, 1), descending=descending) if weights else {}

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
    total: int, weights: Mapping[str, int], floors: Mapping[str, int], *, descending: bool = False
) -> dict[str, int]:
    """Apportions the total so that no name falls below its floor. The floors must fit in the total."""
    fixed: dict[str, int] = {}
    while True:
        rest = {name: weight for name, weight in weights.items() if name not in fixed}
        shares = apportion(total - sum(fixed.values()), rest, descending=descending)
        ahead = {name: floors[name] for name, share in shares.items() if share < floors.get(name, 0)}
        if not ahead:
            return shares | fixed
        fixed |= ahead


def ties_descend(uid: str) -> bool:
    """Which way an object's ties go: the parity of its UID's FNV-1a hash, as in Karmada."""
    # The offset and the prime are both odd, so the hash's last bit flips with each odd byte.
    return bool(uid) and sum(uid.encode()) % 2 == 0
