"""Tries to place one template within one affinity term."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from navarch.objects.apportion import Ties
from navarch.objects.quantities import Resources
from navarch.planner.scheduling import spread
from navarch.planner.scheduling.division import ClusterShare, Divider, within_limits
from navarch.planner.scheduling.filters import describe_limit, limiting_taint, matching, obstacles, tiers_of
from navarch.planner.scheduling.model import NO_CLUSTER_FIT, UNSCHEDULABLE, Candidate, Demand, UnplacedError
from navarch.planner.scheduling.placements import Method, Term, method_of, static_weights, terms_from

MAX_NAMED_CLUSTERS = 3


class Problem:
    """The scheduler's arguments, with what follows from them for every term."""

    def __init__(
        self, demand: Demand, candidates: Mapping[str, Candidate], assumed: Mapping[str, Resources]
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

    @property
    def ties(self) -> Ties:
        return Ties(self.demand.seed)

    def tiers(self, term: Term) -> dict[str, int]:
        """The term's clusters, each with its tier. Whole copies do not overflow, so get only the first."""
        tiers = term.tiers if self.method.needs_room else term.tiers[:1]
        return tiers_of(Term(term.name, tiers), self.candidates)

    def obstacles(self, name: str) -> Iterable[str]:
        return obstacles(self.candidates[name], self.demand, held=name in self.held)

    def room(self, names: Iterable[str]) -> dict[str, int]:
        request, assumed = self.demand.request, self.assumed
        room = {
            name: 0 if name in self.limits else self.candidates[name].room(request, assumed.get(name, {}))
            for name in names
        }
        for name in self.demand.ceilings.keys() & room.keys():
            room[name] = min(room[name], max(0, self.demand.ceilings[name] - self.held.get(name, 0)))
        return room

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


@dataclass
class AttemptResult:
    """The shares that an attempt gave out."""

    shares: dict[str, ClusterShare]
    """The clusters that get a copy."""
    passed_over: dict[str, ClusterShare] = field(default_factory=dict)
    """The clusters that were eligible, and got no replicas."""

    @classmethod
    def of(cls, shares: Mapping[str, ClusterShare]) -> "AttemptResult":
        return cls(
            {name: share for name, share in shares.items() if share.replicas},
            {name: share for name, share in shares.items() if not share.replicas},
        )

    @classmethod
    def each(cls, names: Iterable[str], replicas: int | None) -> "AttemptResult":
        return cls(dict.fromkeys(names, ClusterShare(replicas)))


def attempt(problem: Problem, term: Term) -> AttemptResult:
    """Place the template within the term, or raise UnplacedError."""
    tiers = problem.tiers(term)
    fit = sorted(name for name in tiers if not any(problem.obstacles(name)))
    if not fit:
        raise UnplacedError(NO_CLUSTER_FIT, _why_none_fits(problem, tiers))
    if problem.method is Method.WHOLE:
        return _whole(problem, fit)
    carried = _tainted_in_other_terms(problem, tiers)
    if problem.method is Method.STATIC:
        return _by_weight(problem, fit, carried)
    names = (*carried, *sorted(fit, key=problem.ties.rank))
    return _by_room(problem, {name: tiers.get(name, 0) for name in names})


def _tainted_in_other_terms(problem: Problem, selected: Collection[str]) -> list[str]:
    """The tainted clusters of other terms. They keep their share when further replicas go to this term."""
    others = [name for name, limit in sorted(problem.limits.items()) if limit and name not in selected]
    if not others or problem.demand.fresh:
        return []
    anywhere = {name for term in terms_from(problem.demand.placement, "") for name in problem.tiers(term)}
    return [name for name in others if name in anywhere and not any(problem.obstacles(name))]


def _why_none_fits(problem: Problem, selected: Collection[str]) -> str:
    if not selected:
        return "no cluster matches the affinity" if problem.candidates else "no cluster has joined"
    named = sorted(selected)[:MAX_NAMED_CLUSTERS]
    causes = "; ".join(f"{name}: {next(iter(problem.obstacles(name)))}" for name in named)
    return f"no cluster fits ({causes}{'; and others' if len(selected) > len(named) else ''})"


def _whole(problem: Problem, fit: list[str]) -> AttemptResult:
    if problem.demand.placement.spread_constraints:
        room = dict.fromkeys(fit, 0) if problem.demand.replicas is None else problem.room(fit)
        capacity = {name: room[name] + problem.held.get(name, 0) for name in fit}
        fit = _spread(problem, dict.fromkeys(fit, 0), capacity, enough=problem.total)
    return AttemptResult.each(fit, problem.demand.replicas)


def _by_weight(problem: Problem, fit: list[str], carried: list[str]) -> AttemptResult:
    demand = problem.demand
    growing = sum(problem.held.values()) < problem.total and not (demand.placement_changed or demand.fresh)
    kept = problem.held if growing else {}
    weights = problem.weights(fit) | dict.fromkeys(carried, 0)
    if carried and sum(problem.held[name] for name in carried) <= problem.total:
        kept = kept | {name: problem.held[name] for name in carried}
    names = sorted(weights, key=problem.ties.rank)
    eligible = {name: 0 for name in names if weights[name] or kept.get(name)}
    chosen = _spread(problem, eligible, weights, enough=max(weights.values()))
    if not problem.total:
        return AttemptResult.each(chosen, 0)
    shares = problem.by_weight(_divider(problem, chosen), {name: weights[name] for name in chosen}, kept)
    unweighted = {name: ClusterShare(0, "weight", 0, sum(weights.values()), problem.total) for name in fit}
    return AttemptResult.of({name: unweighted[name] for name in fit if name not in eligible} | shares)


def _by_room(problem: Problem, tier_of: dict[str, int]) -> AttemptResult:
    room = problem.room(tier_of)
    capacity = {name: room[name] + problem.held.get(name, 0) for name in tier_of}
    chosen = _spread(problem, tier_of, capacity, total=problem.total)
    divider = _divider(problem, chosen)
    pack = problem.method is Method.AGGREGATED
    tiers: dict[int, list[str]] = {tier: [] for tier in sorted({tier_of[name] for name in chosen})}
    for name in chosen:
        tiers[tier_of[name]].append(name)
    if not problem.total:
        first = next(iter(tiers.values()))
        return AttemptResult.each((divider.anchors or first[:1]) if pack else first, 0)

    held = {name: problem.held.get(name, 0) for name in chosen}
    empty = sum(1 for name in divider.anchors[: problem.total] if capacity[name] and not held[name])
    if problem.demand.fresh or empty > max(0, problem.total - sum(held.values())):
        held = {name: count for name, count in held.items() if name in problem.limits}
        room = {name: capacity[name] - held.get(name, 0) for name in capacity}
    try:
        return AttemptResult.of(divider.by_room(problem.total, list(tiers.values()), held, room, pack=pack))
    except UnplacedError as error:
        raise problem.taint_error(error.message, chosen) from None


def _spread(
    problem: Problem,
    tier_of: Mapping[str, int],
    capacity: Mapping[str, int],
    *,
    total: int = 0,
    enough: int = 0,
) -> list[str]:
    """The clusters within the spread constraints, best first. Equals stay in the order given."""
    held = {} if problem.demand.fresh else problem.held
    pinned = [name for name, limit in problem.limits.items() if limit and name in held]
    # A tainted cluster with no share must not take the place of one that can run replicas.
    idle = {name for name, limit in problem.limits.items() if problem.total and not limit}
    held = {name: count for name, count in held.items() if name not in idle}
    ranked = sorted(
        tier_of, key=lambda name: (name in idle, name not in held, tier_of[name], -capacity[name])
    )
    constraints = problem.demand.placement.spread_constraints
    if not constraints:
        return ranked
    clusters = [problem.candidates[name].cluster for name in ranked]
    goal = spread.Goal(
        ranked=clusters, held=held, pinned=pinned, capacity=capacity, total=total, enough=enough
    )
    return spread.select(constraints, goal)


def _divider(problem: Problem, chosen: Iterable[str]) -> Divider:
    constraints = problem.demand.placement.spread_constraints
    clusters = [problem.candidates[name].cluster for name in chosen] if constraints else []
    return Divider(ties=problem.ties, anchors=spread.anchors(constraints, clusters))
