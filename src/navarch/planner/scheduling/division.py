"""Divides a workload's replicas among the chosen clusters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from navarch.objects.apportion import BY_NAME, Ties, apportion_above
from navarch.objects.text import count
from navarch.planner.scheduling.model import UNSCHEDULABLE, UnplacedError


class ClusterShare(NamedTuple):
    """One cluster's replicas, and the figures that they came from."""

    replicas: int | None
    basis: str = ""
    """What the weight measures. Empty if nothing was split."""
    weight: int = 0
    whole: int = 0
    amount: int = 0
    kept: int = 0
    """What the cluster had, and was sure to keep."""

    def __str__(self) -> str:
        if self.replicas is None:
            return "it gets a whole copy"
        if not self.basis:
            return f"its share is {self.replicas}"
        kept = f", starting from the {self.kept} that it had" if self.kept else ""
        return (
            f"its share is {self.replicas}: {self.amount} split by {self.basis}, "
            f"of which it has {self.weight} in {self.whole}{kept}"
        )


def round_down_within(
    total: int, weights: Mapping[str, int], limits: Mapping[str, int], ties: Ties
) -> dict[str, ClusterShare]:
    """Divide as Clusternet does, within the limits.

    A tie can decide whether a limit is reached, and so how the rest is rounded. The present shares stay if
    another order of ties gives them.
    """
    orders = (ties, Ties(ties.seed), BY_NAME) if limits and ties.held else (ties,)
    splits = [within_limits(total, weights, limits, partial(_round_down, ties=order)) for order in orders]
    present = (split for split in splits if all(split[n].replicas == ties.held.get(n, 0) for n in split))
    return next(present, splits[0])


def _round_down(total: int, weights: Mapping[str, int], ties: Ties) -> dict[str, ClusterShare]:
    """Round down, and give the rest, one each, to the heaviest clusters."""
    whole = sum(weights.values())
    counts = {name: total * weight // whole for name, weight in weights.items()}
    for name in sorted(weights, key=lambda name: (-weights[name], ties.rank(name)))[
        : total - sum(counts.values())
    ]:
        counts[name] += 1
    return {
        name: ClusterShare(share, "weight", weights[name], whole, total) for name, share in counts.items()
    }


def within_limits(
    total: int,
    weights: Mapping[str, int],
    limits: Mapping[str, int],
    split: Callable[[int, Mapping[str, int]], dict[str, ClusterShare]],
) -> dict[str, ClusterShare]:
    """Split by weight, but give no cluster more than its limit. The excess is split among the others.

    The shares fall short of the total if every cluster with a weight is at its limit.
    """
    full: dict[str, ClusterShare] = {}
    while True:
        rest = {name: weight for name, weight in weights.items() if name not in full}
        if full and not any(rest.values()):
            return {name: ClusterShare(limits.get(name, 0)) for name in weights}
        shares = split(total - sum(limits[name] for name in full), rest)
        over = [name for name, share in shares.items() if (share.replicas or 0) > limits.get(name, total)]
        if not over:
            return shares | full
        full |= {name: ClusterShare(limits[name]) for name in over}


@dataclass(frozen=True, kw_only=True)
class Divider:
    """Divides replicas by weight or by free capacity."""

    ties: Ties
    anchors: Sequence[str] = ()
    """Clusters that need a replica to meet the spread constraints, best first."""

    def by_weight(
        self, total: int, weights: Mapping[str, int], kept: Mapping[str, int], basis: str = "weight"
    ) -> dict[str, ClusterShare]:
        """Divide by Webster's method, starting from the replicas that are kept."""
        empty = [name for name in self.anchors if weights.get(name) and not kept.get(name)]
        floors = {**kept, **dict.fromkeys(empty[: total - sum(kept.values())], 1)}
        whole = sum(weights.values())
        return {
            name: ClusterShare(replicas, basis, weights[name], whole, total, kept.get(name, 0))
            for name, replicas in apportion_above(total, weights, floors, self.ties).items()
        }

    def by_room(
        self,
        total: int,
        tiers: Sequence[Sequence[str]],
        held: Mapping[str, int],
        room: Mapping[str, int],
        *,
        pack: bool,
    ) -> dict[str, ClusterShare]:
        """Divide by free capacity, changing as little as possible: grow the first tiers, shrink the last."""
        excess = sum(held.get(name, 0) for tier in tiers for name in tier) - total
        if sum(room[name] for tier in tiers for name in tier) < -excess:
            raise UnplacedError(UNSCHEDULABLE, f"not enough free capacity for {count(total, 'replica')}")
        shares: dict[str, ClusterShare] = {}
        for tier in reversed(tiers) if excess > 0 else tiers:
            has = {name: held.get(name, 0) for name in tier}
            free = {name: room[name] for name in tier}
            change = max(-sum(has.values()), min(-excess, sum(free.values())))
            excess += change
            shares |= self._resize(change, has, free, pack=pack)
        return shares

    def _resize(
        self, change: int, has: dict[str, int], free: dict[str, int], *, pack: bool
    ) -> dict[str, ClusterShare]:
        if change == 0:
            return {name: ClusterShare(replicas) for name, replicas in has.items()}
        if change < 0:
            total = sum(has.values()) + change
            weights = self._fewest(total, has, has) if pack else has
            return dict.fromkeys(has, ClusterShare(0)) | self.by_weight(total, weights, {}, "present share")
        growth = replace(self, anchors=[name for name in self.anchors if not has.get(name)])
        weights = growth._fewest(change, free, has) if pack else free
        shares = growth.by_weight(change, weights, {}, "room for replicas")
        for name, had in has.items():
            if name not in shares:
                shares[name] = ClusterShare(had)
            elif had:
                shares[name] = shares[name]._replace(replicas=had + (shares[name].replicas or 0), kept=had)
        return shares

    def _fewest(self, amount: int, weights: Mapping[str, int], has: Mapping[str, int]) -> dict[str, int]:
        """The anchors and as few other clusters as will hold the amount: those in use, then the largest."""
        names = sorted(weights, key=self.ties.rank)
        names.sort(key=lambda name: (not has[name], -weights[name]))
        chosen = {name: weights[name] for name in self.anchors if name in weights}
        short = amount - sum(chosen.values())
        for name in names:
            if short > 0 and name not in chosen:
                chosen[name] = weights[name]
                short -= weights[name]
        return chosen
