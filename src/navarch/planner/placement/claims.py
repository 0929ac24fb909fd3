"""Schedules the claim of one BindingPolicy or Subscription, with a reason for every cluster."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.kinds.bindings import BindingSpec, PlacedClaim, TargetCluster
from navarch.api.kinds.clusters import DRAINING, NOT_READY_TAINT, UNREACHABLE_TAINT
from navarch.dialects.claims import Claim, Division
from navarch.interpreters.interpreter import Workload
from navarch.objects.apportion import Ties
from navarch.objects.digests import digest
from navarch.objects.work import spend
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import ClaimSchedule
from navarch.planner.model.sizes import present_pods
from navarch.planner.model.workloads import finished_clusters, is_drained
from navarch.planner.scheduling import Candidate, Needs
from navarch.planner.scheduling.affinity import label_objections
from navarch.planner.scheduling.costs import SCHEDULING, label_cost
from navarch.planner.scheduling.division import ClusterShare, Divider, round_down_within
from navarch.planner.scheduling.filters import limiting_taint, taint_obstacle
from navarch.planner.scheduling.taints import seconds_left, tolerated

_LOST = (NOT_READY_TAINT, UNREACHABLE_TAINT)
_CORDONS = (marks.CORDONED, marks.KARMADA_CORDONED)
_MAX_EXPLAINED = 3


def schedule_claim(
    claim: Claim, inputs: Inputs, spec: BindingSpec, workload: Workload | None
) -> ClaimSchedule:
    held = _held(claim, inputs)
    if claim.waiting:
        verdicts = dict.fromkeys(inputs.candidates, (claim.waiting,))
        return ClaimSchedule(claim=claim, record=_record(claim, held), shares=held, verdicts=verdicts)
    spend(2 * len(inputs.candidates) * sum(label_cost(group.selector) for group in claim.groups), SCHEDULING)
    bound = claim.bound.union(held)
    is_moved = is_drained(inputs.key, runs_pods=workload is not None)
    reasons = {
        name: tuple(_obstacles(claim, candidate, inputs.now, bound=name in bound, drains=is_moved))
        for name, candidate in inputs.candidates.items()
    }
    if workload and any(reasons[name] for name in held):
        finished = finished_clusters(inputs) & held.keys()
        reasons |= {name: () for name in finished if _selects(claim, inputs.candidates[name])}
    if workload and claim.tolerations is None:
        reasons |= _cordoned(inputs, [name for name in reasons if not reasons[name] and name not in held])
    closed = inputs.closed.get(claim.author.namespace, {})
    reasons |= {name: (*reasons[name], why) for name, why in closed.items() if name in reasons}
    fit = [name for name in sorted(reasons) if not reasons[name]]
    barred = (name for name in sorted(held.keys() - closed.keys()) if reasons[name])
    tainted = [name for name in barred if _selects(claim, inputs.candidates[name])]
    # A drain leaves it in place, and it still goes to whichever cluster takes over the workloads.
    left = [] if is_moved else [name for name in tainted if _is_only_draining(claim, inputs, name)]
    if is_stranded := bool(tainted and not fit and not left):
        fit = tainted
    weights = _weights(claim, inputs, fit, bound) | dict.fromkeys(left, 0)
    lost = _lost(claim, inputs, weights.keys(), held)
    shares = dict.fromkeys(weights, ClusterShare(None))
    if workload and not workload.components and claim.division is not Division.WHOLE and weights:
        shares |= _divide(claim, inputs, spec, workload, weights, lost, held)
    reasons |= dict.fromkeys(fit, ("its subgroup has enough clusters without it",))
    for name, share in shares.items():
        is_withheld = name in lost and share.replicas == 0
        reasons[name] = (f"it is not ready, so {share}" if is_withheld else str(share),)
    counts = {name: share.replicas for name, share in shares.items()}
    divided = [count for count in counts.values() if count is not None]
    unplaced = workload.replicas - sum(divided) if workload and divided else 0
    drainable = is_moved and seconds_left(DRAINING, claim.tolerations or (), None) is not None
    record = replace(_record(claim, counts), unplaced=unplaced, drainable=drainable, stranded=is_stranded)
    wake_at = _first_expiry(claim, inputs, fit)
    return ClaimSchedule(claim=claim, record=record, shares=counts, verdicts=reasons, wake_at=wake_at)


def _record(claim: Claim, shares: Mapping[str, int | None]) -> PlacedClaim:
    clusters = tuple(TargetCluster(name=name, replicas=shares[name]) for name in sorted(shares))
    return PlacedClaim(source=claim.author.source, uid=claim.author.uid, clusters=clusters)


def _held(claim: Claim, inputs: Inputs) -> dict[str, int | None]:
    recorded = inputs.binding.spec.claims if inputs.binding else ()
    own = (placed for placed in recorded if placed.source == claim.author.source)
    targets = (target for placed in own for target in placed.clusters)
    return {target.name: target.replicas for target in targets if inputs.is_member(target.name)}


def _selects(claim: Claim, candidate: Candidate) -> bool:
    return any(group.selector.matches(candidate.labels) for group in claim.groups)


def _is_only_draining(claim: Claim, inputs: Inputs, name: str) -> bool:
    taints = (taint for taint in inputs.candidates[name].cluster.spec.taints if taint.key != DRAINING.key)
    return all(seconds_left(taint, claim.tolerations or (), inputs.now) != 0 for taint in taints)


def _obstacles(
    claim: Claim, candidate: Candidate, now: datetime, *, bound: bool, drains: bool
) -> Iterator[str]:
    if not claim.groups:
        yield "the policy selects no cluster"
    if not _selects(claim, candidate):
        selectors = (group.selector for group in claim.groups[:_MAX_EXPLAINED])
        reasons = (why for selector in selectors for why in label_objections(selector, candidate.labels))
        yield from [claim.unselected] if claim.unselected else reasons
    if candidate.leaving:
        yield "it is being deleted"
    if claim.tolerations is None:
        if drains and any(taint.key == DRAINING.key for taint in candidate.cluster.spec.taints):
            yield "it is being drained"
        return
    for taint in candidate.cluster.spec.taints:
        spared = bound and taint.effect == "NoSchedule"
        if not spared and (obstacle := taint_obstacle(taint, claim.tolerations, now)):
            yield obstacle


def _cordoned(inputs: Inputs, names: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The cordoned clusters. A BindingPolicy has no tolerations, so it obeys no other NoSchedule taint."""
    return {
        name: ("it is cordoned, and takes no new workload",)
        for name in names
        if any(taint.key in _CORDONS for taint in inputs.candidates[name].cluster.spec.taints)
    }


def _lost(claim: Claim, inputs: Inputs, chosen: Collection[str], held: Mapping[str, int | None]) -> set[str]:
    """The chosen clusters that get no share, because they are not ready."""
    lost = {name for name in chosen if _is_lost(claim, inputs, name)}
    if inputs.cut_off or len(lost) == len(chosen):
        # No more shares move, and none moves back: that would scale down the clusters that took it.
        lost = {name for name in lost if held.get(name, 0) == 0}
    return lost if len(lost) < len(chosen) else set()


def _is_lost(claim: Claim, inputs: Inputs, name: str) -> bool:
    taints = (taint for taint in inputs.candidates[name].cluster.spec.taints if taint.key in _LOST)
    return claim.tolerations is not None and not all(tolerated(taint, claim.tolerations) for taint in taints)


def _weights(claim: Claim, inputs: Inputs, fit: list[str], bound: Collection[str]) -> dict[str, int]:
    """The weight of each chosen cluster. A subgroup stays where it is, or chooses alike for all feeds."""
    weights: dict[str, int] = {}
    for group in claim.groups:
        names = [name for name in fit if group.selector.matches(inputs.candidates[name].labels)]
        if group.size is not None:
            names.sort(key=lambda name: (name not in bound, digest((claim.author.source, name))))
        for name in names[: group.size]:
            weights[name] = weights.get(name, 0) + group.weight
    return weights


def _divide(
    claim: Claim,
    inputs: Inputs,
    spec: BindingSpec,
    workload: Workload,
    weights: Mapping[str, int],
    lost: set[str],
    held: Mapping[str, int | None],
) -> dict[str, ClusterShare]:
    """Divide the replicas. A lost cluster's share goes to the others, and a tainted one takes no more."""
    limits = {
        name: count
        for name in weights
        if (count := held.get(name, 0)) is not None
        and limiting_taint(inputs.candidates[name], claim.tolerations or ())
    }
    ties, is_fresh = Ties(str(inputs.key)), bool(inputs.binding and inputs.binding.spec.is_rebalanced)
    if claim.division is Division.WEIGHTED:
        if not any(weights.values()):
            return {}
        living = {name: 0 if name in lost else weight for name, weight in weights.items()}
        among = living if any(living.values()) else weights
        counts = {} if is_fresh else {name: count or 0 for name, count in held.items()}
        return round_down_within(workload.replicas, among, limits, Ties(ties.seed, counts))
    needs = Needs.of(inputs.key.namespace, workload.requirements)
    names = sorted(weights.keys() - lost)
    has = {name: held.get(name) or 0 for name in names}
    present = present_pods(inputs, spec, {name: count for name, count in has.items() if count})
    if is_fresh:
        present = {name: needs.pods(count) for name, count in has.items()} | present
    room = {}
    for name in names:
        count = inputs.candidates[name].room(needs, inputs.assumed.get(name, {}), present.get(name, {}))
        has_now = has[name] if name in present else 0
        capacity = has_now if name in limits else count
        room[name] = capacity if is_fresh else max(0, capacity - has_now)
    if is_fresh:
        has = dict.fromkeys(names, 0)
    total = min(workload.replicas, sum(has.values()) + sum(room.values()))
    if claim.division is Division.PACKED:
        shares = Divider(ties=ties).by_room(total, [names], has, room, pack=True)
    else:
        shares = _spread(total - sum(has.values()), has, room, ties)
    return dict.fromkeys(weights, ClusterShare(0)) | shares


def _spread(
    change: int, has: Mapping[str, int], room: Mapping[str, int], ties: Ties
) -> dict[str, ClusterShare]:
    """Split only the change in replicas, by largest remainder. A tie goes to the heavier cluster."""
    if change == 0:
        return {name: ClusterShare(count) for name, count in has.items()}
    weights, basis, sign = (room, "room for replicas", 1) if change > 0 else (has, "present share", -1)
    amount, whole = abs(change), sum(weights.values())
    parts = {name: amount * weight // whole for name, weight in weights.items()}
    ranked = sorted(weights, key=ties.rank)
    ranked.sort(key=lambda name: (-(amount * weights[name] % whole), -weights[name]))
    for name in ranked[: amount - sum(parts.values())]:
        parts[name] += 1
    return {
        name: ClusterShare(has[name] + sign * part, basis, weights[name], whole, change, has[name])
        for name, part in parts.items()
    }


def _first_expiry(claim: Claim, inputs: Inputs, fit: list[str]) -> datetime | None:
    taints = (taint for name in fit for taint in inputs.candidates[name].cluster.spec.taints)
    left = (seconds_left(taint, claim.tolerations or (), inputs.now) for taint in taints)
    soonest = min(filter(None, left), default=None)
    return inputs.now + timedelta(seconds=soonest) if soonest else None
