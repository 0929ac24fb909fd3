"""Chooses clusters for a workload with several pod templates, which goes whole to each."""

from collections.abc import Collection, Mapping, Sequence

from navarch.planner.scheduling import spread
from navarch.planner.scheduling.model import UNSCHEDULABLE, UnplacedError
from navarch.planner.scheduling.placements import Method, divides, method_of
from navarch.planner.scheduling.problem import Problem


def choose_for_components(problem: Problem, tier_of: Mapping[str, int], fit: Sequence[str]) -> list[str]:
    """The clusters that get a copy, from those that can hold all of it. Raises UnplacedError.

    A Divided placement takes as few as its spreadConstraints allow, and a Duplicated one as many.
    """
    demand, placement = problem.demand, problem.demand.placement
    held = [] if demand.fresh else [name for name in fit if name in problem.held]
    outgrown = problem.outgrown.intersection(held)
    room = problem.capacity(name for name in fit if name not in held)
    able = {name: 1 for name in held if name not in outgrown} | {name: n for name, n in room.items() if n}
    if method_of(placement) is Method.STATIC:
        weights = problem.weights(fit)
        able = {name: weights[name] or 1 for name in able if weights[name] or name in held}
    if not able:
        raise UnplacedError(UNSCHEDULABLE, problem.with_obstacle(_no_room(outgrown), fit))
    ranked = sorted(able, key=problem.ties.rank)
    ranked.sort(key=lambda name: (name not in problem.held or demand.fresh, tier_of[name], -able[name]))
    constraints = placement.spread_constraints
    clusters = {name: problem.candidates[name].cluster for name in ranked}
    if constraints:
        goal = spread.Goal(ranked=list(clusters.values()), held=held, capacity=able, enough=1)
        try:
            ranked = spread.select(constraints, goal)
        except UnplacedError as error:
            if len(able) == len(fit):
                raise
            raise UnplacedError(
                UNSCHEDULABLE, f"too few clusters have room for all its components: {error}"
            ) from None
    wanted = 1 if demand.placement_changed else max(1, len(held))
    if outgrown and len(ranked) < wanted:
        raise UnplacedError(UNSCHEDULABLE, _no_room(outgrown))
    if not divides(placement):
        return ranked
    chosen = dict.fromkeys(spread.anchors(constraints, [clusters[name] for name in ranked]))
    if not demand.placement_changed:
        chosen |= dict.fromkeys(name for name in ranked if name in held)
    return [*chosen, *[name for name in ranked if name not in chosen][: max(0, wanted - len(chosen))]]


def _no_room(outgrown: Collection[str]) -> str:
    subject = "its components as they have grown" if outgrown else "all its components"
    return f"no cluster has room for {subject}"
