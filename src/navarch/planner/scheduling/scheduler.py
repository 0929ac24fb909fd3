"""Schedules a template: decides whether to move it, tries each term, and says what is kept if all fail."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from navarch.api.conditions import clip
from navarch.api.kinds.bindings import TargetCluster
from navarch.planner.scheduling.attempt import AttemptResult, attempt
from navarch.planner.scheduling.division import ClusterShare, Divider
from navarch.planner.scheduling.filters import missing_api, serves
from navarch.planner.scheduling.model import SUCCESS, Candidate, Demand, Schedule, UnplacedError
from navarch.planner.scheduling.placements import Method, divides, terms_from
from navarch.planner.scheduling.problem import MAX_NAMED_CLUSTERS, Problem
from navarch.planner.scheduling.room.needs import Pods
from navarch.planner.scheduling.verdicts import Verdicts


def schedule(demand: Demand, candidates: Mapping[str, Candidate], assumed: Mapping[str, Pods]) -> Schedule:
    """Choose clusters and replicas. Idempotent: given its own result as `current`, it moves nothing.

    `assumed` is the pods that each cluster has been given and that its member has yet to report.
    """
    problem = Problem(demand, candidates, assumed)
    terms = terms_from(demand.placement, "" if demand.fresh else demand.affinity_name)
    if _settled(problem):
        return _success(Verdicts(problem, terms[0], _kept(problem), {}, settled=True))
    failures: dict[str, UnplacedError] = {}
    for term in terms:
        try:
            return _success(Verdicts(problem, term, attempt(problem, term), failures))
        except UnplacedError as failure:
            failures[term.name] = failure
    verdicts = Verdicts(problem, terms[0], _kept(problem), failures)
    first = failures[terms[0].name]
    message = f"affinity {terms[0].name}: {first.message}" if terms[0].name else first.message
    if len(terms) > 1:
        message += "; no other affinity will do either"
    failed = _result(verdicts, first.reason, message, demand.affinity_name)
    return replace(failed, is_outgrown=bool(problem.outgrown))


def _settled(problem: Problem) -> bool:
    """Whether divided replicas stay put, as they do until the count, placement or clusters change."""
    demand = problem.demand
    if demand.placement_changed or demand.fresh or demand.failed:
        return False
    if problem.fits_components and divides(demand.placement):
        needed = max((rule.min_groups for rule in demand.placement.spread_constraints), default=1)
        return len(problem.held) >= max(1, needed) and not demand.evicted and not problem.outgrown
    if problem.method is Method.WHOLE:
        return False
    return bool(problem.held) and problem.total in (0, sum(problem.held.values()))


def _kept(problem: Problem) -> AttemptResult:
    """The present clusters, rescaled to the replica count as far as they can be alone."""
    held, total = problem.held, problem.total
    if problem.method is Method.WHOLE or not total or not held:
        return AttemptResult.each(held, problem.demand.replicas)
    present = sum(held.values())
    # While an evicted copy waits for its replacement, the replicas that seem to be missing are its own.
    if present > total or (present < total and not problem.demand.evicted):
        with suppress(UnplacedError):
            return AttemptResult.of(_rescaled(problem))
    return AttemptResult({name: ClusterShare(replicas) for name, replicas in held.items()})


def _rescaled(problem: Problem) -> dict[str, ClusterShare]:
    held, total = problem.held, problem.total
    divider = Divider(ties=problem.ties)
    if problem.method.needs_room:
        pack = problem.method is Method.AGGREGATED
        return divider.by_room(total, [list(held)], held, problem.room(held), pack=pack)
    kept = held if sum(held.values()) < total else {}
    weights = problem.weights(held)
    if all(weights.values()):
        return problem.by_weight(divider, weights, kept)
    return problem.by_weight(divider, held, kept, "present share")


def _success(verdicts: Verdicts) -> Schedule:
    """A schedule whose message names the wanted clusters that lack the kind, which no other status shows."""
    problem, demand = verdicts.problem, verdicts.problem.demand
    shares = verdicts.outcome.shares
    lacking = {
        name
        for name, candidate in problem.candidates.items()
        if name not in shares and candidate.versions and not serves(candidate, demand)
    }
    named = sorted(lacking.intersection(problem.tiers(verdicts.term)))[:MAX_NAMED_CLUSTERS] if lacking else []
    causes = (f"passed over {name}: {missing_api(problem.candidates[name], demand)}" for name in named)
    return _result(verdicts, SUCCESS, "; ".join(causes), verdicts.term.name)


def _result(verdicts: Verdicts, reason: str, message: str, affinity_name: str) -> Schedule:
    shares = sorted(verdicts.outcome.shares.items())
    return Schedule(
        clusters=tuple(TargetCluster(name=name, replicas=share.replicas) for name, share in shares),
        reason=reason,
        message=clip(message),
        affinity_name=affinity_name,
        verdicts=verdicts,
    )
