"""Tries to place one template within one affinity term."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from navarch.planner.scheduling import spread
from navarch.planner.scheduling.components import choose_for_components
from navarch.planner.scheduling.division import ClusterShare, Divider
from navarch.planner.scheduling.model import NO_CLUSTER_FIT, UnplacedError
from navarch.planner.scheduling.placements import Method, Term, terms_from
from navarch.planner.scheduling.problem import MAX_NAMED_CLUSTERS, Problem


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
    if problem.fits_components:
        return AttemptResult.each(choose_for_components(problem, tiers, fit), None)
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


def _capacity(problem: Problem, names: Iterable[str]) -> dict[str, int]:
    """The replicas that each cluster could have. Unless all are placed anew, those that it has stay."""
    if problem.demand.fresh:
        return problem.capacity(names)
    return {name: room + problem.held.get(name, 0) for name, room in problem.room(names).items()}


def _whole(problem: Problem, fit: list[str]) -> AttemptResult:
    if problem.demand.placement.spread_constraints:
        capacity = dict.fromkeys(fit, 0) if problem.demand.replicas is None else _capacity(problem, fit)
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
    capacity = _capacity(problem, tier_of)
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
        capacity = capacity if problem.demand.fresh else problem.capacity(chosen)
        held = {name: count for name, count in held.items() if name in problem.limits}
    room = {name: count - held.get(name, 0) for name, count in capacity.items()}
    try:
        return AttemptResult.of(divider.by_room(problem.total, list(tiers.values()), held, room, pack=pack))
    except UnplacedError as error:
        raise problem.taint_error(problem.with_obstacle(error.message, tier_of), chosen) from None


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
