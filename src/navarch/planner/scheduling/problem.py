"""The scheduler's arguments, and what follows from them: the clusters held, their limits and their room."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from navarch.objects.apportion import Ties
from navarch.planner.scheduling.division import ClusterShare, Divider, within_limits
from navarch.planner.scheduling.filters import describe_limit, limiting_taint, matching, obstacles, tiers_of
from navarch.planner.scheduling.model import UNSCHEDULABLE, Candidate, Demand, UnplacedError
from navarch.planner.scheduling.placements import Method, Term, divides, method_of, static_weights
from navarch.planner.scheduling.room.cluster import NO_PODS
from navarch.planner.scheduling.room.needs import Pods
from navarch.planner.scheduling.room.wording import describe_room, lasting_obstacle

MAX_NAMED_CLUSTERS = 3


class Problem:
    """The scheduler's arguments, with what follows from them for every term."""

    def __init__(
        self, demand: Demand, candidates: Mapping[str, Candidate], assumed: Mapping[str, Pods]
    ) -> None:
        self.demand = demand
        self.candidates = candidates
        self.assumed = assumed
        self.total = demand.replicas or 0
        self.method = Method.WHOLE if demand.replicas is None else method_of(demand.placement)
        self.held = {
            target.name: target.replicas or 0
            for target in demand.current
            if target.name in candidates
            and not candidates[target.name].leaving
            and target.name not in demand.evicted
            and target.name not in demand.closed
        }
        tolerations = demand.placement.cluster_tolerations
        self.taints = {
            name: taint for name in self.held if (taint := limiting_taint(candidates[name], tolerations))
        }
        self.limits = {name: self.held[name] for name in self.taints if self.method is not Method.WHOLE}
        """The most replicas that each tainted cluster may have."""
        placement = demand.placement
        has_choice = divides(placement) or any(rule.max_groups for rule in placement.spread_constraints)
        self.fits_components = demand.needs.has_components and has_choice
        """Whether the workload has components, and goes only to clusters that have room for all of them."""

    @property
    def ties(self) -> Ties:
        return Ties(self.demand.seed)

    def tiers(self, term: Term) -> dict[str, int]:
        """The term's clusters, each with its tier. Whole copies do not overflow, so get only the first."""
        tiers = term.tiers if self.method.needs_room or self.fits_components else term.tiers[:1]
        return tiers_of(Term(term.name, tiers), self.candidates)

    def obstacles(self, name: str) -> Iterable[str]:
        return obstacles(self.candidates[name], self.demand, held=name in self.held)

    def room(self, names: Iterable[str]) -> dict[str, int]:
        """How many more replicas each cluster takes, beside those that it has."""
        needs, assumed = self.demand.needs, self.assumed
        special = self.limits.keys() | self.demand.present.keys() | self.demand.ceilings.keys()
        return {
            name: self._limited_room(name)
            if name in special
            else self.candidates[name].capacity.count(needs, assumed.get(name, NO_PODS))
            for name in names
        }

    def _limited_room(self, name: str) -> int:
        if name in self.limits:
            return 0
        held = self.held.get(name, 0)
        if name in self.demand.present:  # Its replicas are about to change their size.
            return max(0, self.capacity([name])[name] - held)
        room = self.candidates[name].room(self.demand.needs, self.assumed.get(name, NO_PODS))
        return min(room, max(0, self.demand.ceilings[name] - held))

    def capacity(self, names: Iterable[str]) -> dict[str, int]:
        """How many replicas each cluster could run in place of those that it has, at today's requests."""
        needs, capacity = self.demand.needs, {}
        for name in names:
            count = self.candidates[name].room(needs, self._assumed_of_others(name), self._present(name))
            capacity[name] = min(count, self.demand.ceilings.get(name, count))
        return capacity | {name: limit for name, limit in self.limits.items() if name in capacity}

    def _assumed_of_others(self, name: str) -> Pods:
        """The assumed pods, without those that are to replace the workload's own at another size."""
        assumed, own = (
            self.assumed.get(name, NO_PODS),
            self.demand.needs.pods(self.demand.resizing.get(name, 0)),
        )
        return (
            {pod: n - own.get(pod, 0) for pod, n in assumed.items() if n > own.get(pod, 0)}
            if own
            else assumed
        )

    def _present(self, name: str) -> Pods:
        if name not in self.held:
            return NO_PODS
        needs = self.demand.needs
        return self.demand.present.get(name, needs.pods(1 if needs.has_components else self.held[name]))

    @cached_property
    def outgrown(self) -> frozenset[str]:
        """The held clusters that have no room for the components as they have grown."""
        capacity = self.capacity(self.held) if self.fits_components and self.demand.has_grown else {}
        return frozenset(name for name, count in capacity.items() if not count)

    def with_obstacle(self, message: str, names: Collection[str]) -> str:
        """The message, and why no node of these clusters could ever run one of the pods, if none could."""
        for pod, _, component in self.demand.needs.groups:
            if obstacle := lasting_obstacle((self.candidates[name].capacity for name in names), pod):
                return f"{message}: {f'for {component}, ' if component else ''}{obstacle}"
        return message

    def describe_room(self, name: str) -> list[str]:
        """The arithmetic of a cluster's room, with its present pods if they are to be replaced."""
        demand = self.demand
        is_replaced = demand.fresh or name in demand.present or demand.needs.has_components
        released = self._present(name) if is_replaced else NO_PODS
        return describe_room(
            self.candidates[name].capacity, demand.needs, self._assumed_of_others(name), released
        )

    def by_weight(
        self, divider: Divider, weights: Mapping[str, int], kept: Mapping[str, int], basis: str = "weight"
    ) -> dict[str, ClusterShare]:
        """Split the replicas. Raises UnplacedError if only tainted clusters could take the rest."""
        if not self.demand.fresh:
            divider = replace(divider, ties=Ties(self.demand.seed, self.held))

        def split(total: int, among: Mapping[str, int]) -> dict[str, ClusterShare]:
            return divider.by_weight(total, among, {name: kept.get(name, 0) for name in among}, basis)

        # A cluster with no weight takes no part in the excess, and must still keep what it has.
        unweighted = {name: kept.get(name, 0) for name, weight in weights.items() if not weight}
        limits = self.limits | unweighted if self.limits and any(weights.values()) else self.limits
        shares = within_limits(self.total, weights, limits, split)
        if sum(share.replicas or 0 for share in shares.values()) < self.total:
            raise self.taint_error(f"no other cluster can take the rest of {self.total} replicas", weights)
        return shares

    def taint_error(self, message: str, clusters: Iterable[str]) -> UnplacedError:
        named = sorted(self.limits.keys() & clusters)[:MAX_NAMED_CLUSTERS]
        causes = "; ".join(f"{name}: {describe_limit(self.taints[name])}" for name in named)
        return UnplacedError(UNSCHEDULABLE, f"{message} ({causes})" if causes else message)

    def weights(self, names: Collection[str]) -> dict[str, int]:
        """The static weights of these clusters. If the list has none of them, they weigh the same."""
        weights = dict.fromkeys(names, 0)
        for entry in static_weights(self.demand.placement):
            for name in matching(entry.target_cluster, self.candidates):
                if name in weights:
                    weights[name] = max(weights[name], entry.weight)
        return weights if any(weights.values()) else dict.fromkeys(names, 1)
