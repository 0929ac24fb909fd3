"""Decides a target's replica count from its metrics, and records each step of the arithmetic."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction

from navarch.api.autoscaling.federated_hpa import (
    ABLE_TO_SCALE,
    METRICS_COMPLETE,
    SCALING_ACTIVE,
    SCALING_LIMITED,
    FederatedHPASpec,
    ScaleEvent,
    ScalingBehavior,
    ScalingRules,
)
from navarch.api.autoscaling.metrics import MetricValue
from navarch.api.conditions import Condition, condition
from navarch.objects.quantities import parse_quantity
from navarch.objects.text import name_some
from navarch.planner.autoscaling.behavior import Recommendation, rate_limited, stabilized, still_relevant
from navarch.planner.autoscaling.copies import QuotaCeiling, TargetCopies
from navarch.planner.autoscaling.proposals import Proposal, Proposer, Tolerance, describe_errors
from navarch.planner.autoscaling.readings import ClusterLoad
from navarch.planner.autoscaling.wording import metric_title
from navarch.planner.quota.limits import QUOTA_EXCEEDED

SCALING_DISABLED, WITHIN_RANGE = "ScalingDisabled", "DesiredWithinRange"

_DEFAULT_TOLERANCE = Fraction(1, 10)
_GOT_SCALE = condition(ABLE_TO_SCALE, True, "SucceededGetScale", "the target's replica count was read")
_TOO_FEW = condition(SCALING_LIMITED, True, "TooFewReplicas", "the count is held up by minReplicas")
_TOO_MANY = condition(SCALING_LIMITED, True, "TooManyReplicas", "the count is held down by maxReplicas")
_PARTIAL = condition(SCALING_LIMITED, True, "PartialMetrics", "the count is not lowered on partial metrics")
_UNLIMITED = condition(SCALING_LIMITED, False, WITHIN_RANGE, "no limit applies")


@dataclass(frozen=True, kw_only=True)
class ScalingInputs:
    """All that one decision reads."""

    spec: FederatedHPASpec
    current: int
    """The template's replicas."""
    copies: TargetCopies
    loads: Sequence[ClusterLoad]
    """One for each scaled copy."""
    history: Sequence[Recommendation] = ()
    """If it is empty the present count stands for it, so a restart delays a change by one window."""
    events: Sequence[ScaleEvent] = ()
    ceiling: QuotaCeiling | None = None
    unscheduled: Condition | None = None
    """The binding's condition Scheduled, if it is False."""
    now: datetime


@dataclass(frozen=True, kw_only=True)
class ScalingDecision:
    """The count that the target is to have, and why."""

    current: int | None = None
    desired: int | None = None
    conditions: tuple[Condition, ...]
    history: Sequence[Recommendation] = ()
    """For the next decision."""
    cause: str = ""
    """The reason for a change, in a few words."""
    values: tuple[MetricValue | None, ...] = ()
    """One for each metric, if they were read."""
    steps: tuple[str, ...] = ()
    is_partial: bool = False


def failures(conditions: Iterable[Condition]) -> list[Condition]:
    """The conditions that tell of a fault. Neither the lack of a limit nor a target at zero is one."""
    return [
        it for it in conditions if it.status == "False" and it.reason not in (WITHIN_RANGE, SCALING_DISABLED)
    ]


def unable(reason: str, message: str, current: int | None = None) -> ScalingDecision:
    """The decision for a target that cannot be read or has no copies."""
    failure = condition(ABLE_TO_SCALE, False, reason, message)
    return ScalingDecision(current=current, desired=current, conditions=(failure,))


def inactive(reason: str, message: str, current: int) -> ScalingDecision:
    """The decision to leave a target alone, whatever its metrics."""
    failure = condition(SCALING_ACTIVE, False, reason, message)
    return ScalingDecision(current=current, desired=current, conditions=(_GOT_SCALE, failure))


def ambiguous(rivals: Sequence[str], shared: str, current: int) -> ScalingDecision:
    message = f"it has the same {shared} as FederatedHPA {name_some(sorted(rivals))}, so none of them scales"
    return inactive("AmbiguousSelector", message, current)


def without_metrics(spec: FederatedHPASpec, current: int, rivals: Sequence[str]) -> ScalingDecision | None:
    """The decision, if it needs no metrics. `rivals` are the other autoscalers of the same target."""
    if rivals:
        return ambiguous(rivals, "target", current)
    if current == 0:
        return inactive(SCALING_DISABLED, "the target has zero replicas; scale it up to resume", current)
    if (desired := _bounded(spec, current)) == current:
        return None
    cause = f"{current} is {'below minReplicas' if desired > current else 'above maxReplicas'}"
    return ScalingDecision(
        current=current,
        desired=desired,
        conditions=(_rescaled(desired), _TOO_FEW if desired > current else _TOO_MANY),
        cause=cause,
        steps=(f"{cause}, so the count is {desired}",),
    )


def without_copies(copies: TargetCopies, current: int) -> ScalingDecision | None:
    """The decision, if no copy would follow a change."""
    if copies.weight:
        return None
    if copies.fixed:
        why = describe_errors({copy.cluster: copy.why for copy in copies.fixed})
        return inactive("ReplicasOwnedByMembers", f"no copy follows the target's replicas: {why}", current)
    return unable(
        "FailedGetTargetClusters", "the target is on no cluster; `navarch explain` says why", current
    )


def decide_scale(inputs: ScalingInputs) -> ScalingDecision:
    spec, current, metrics = inputs.spec, inputs.current, inputs.spec.effective_metrics
    tolerance, titles = _tolerance(spec), list(map(metric_title, metrics))
    proposals = [
        Proposer(
            metric=metric, current=current, copies=inputs.copies, tolerance=tolerance, now=inputs.now
        ).propose(inputs.loads, index)
        for index, metric in enumerate(metrics)
    ]
    silent = {name: why for proposal in reversed(proposals) for name, why in proposal.silent.items()}
    is_partial = bool(silent) or any(proposal.error for proposal in proposals)
    steps = list(_reading_steps(inputs.copies, titles, proposals))
    usable = [
        (it.replicas, title) for title, it in zip(titles, proposals, strict=True) if it.replicas is not None
    ]
    most, leader = max(usable, default=(current, ""))
    if len(usable) > 1:
        steps.append(f"the most that a metric asks for is {most}")
    history = inputs.history or [Recommendation(inputs.now, current)]
    latest = Recommendation(inputs.now, max(most, current) if is_partial else most)
    limits = _Limits(replace(inputs, history=history), most, steps, is_partial=is_partial)
    if usable:
        limits.apply()
    conditions = [limits.able, _activity(inputs, titles, proposals), limits.limited, _completeness(silent)]
    return ScalingDecision(
        current=current,
        desired=limits.count,
        conditions=tuple(conditions),
        history=still_relevant(spec.behavior, [*history, latest], inputs.now),
        cause=f"{leader} asks for {most}",
        values=tuple(proposal.value for proposal in proposals),
        steps=tuple(steps),
        is_partial=is_partial,
    )


class _Limits:
    """Takes the count that the metrics ask for through each limit. The last one that binds is reported."""

    def __init__(self, inputs: ScalingInputs, asked: int, steps: list[str], *, is_partial: bool) -> None:
        self.count, self.able, self.limited = asked, _GOT_SCALE, _UNLIMITED
        self._inputs, self._steps, self._is_partial = inputs, steps, is_partial

    def apply(self) -> None:
        inputs, spec, current = self._inputs, self._inputs.spec, self._inputs.current
        if self._is_partial:
            self._limit(max(self.count, current), "some metrics are missing", _PARTIAL)
        bound, limited = ("minReplicas", _TOO_FEW) if self.count < current else ("maxReplicas", _TOO_MANY)
        self._limit(_bounded(spec, self.count), f"{bound} is {_bounded(spec, self.count)}", limited)
        self._stabilize()
        if self.count != current:
            allowed, why = rate_limited(spec.behavior, current, self.count, inputs.events, inputs.now)
            reason = "ScaleUpLimit" if self.count > current else "ScaleDownLimit"
            self._limit(allowed, why, condition(SCALING_LIMITED, True, reason, why))
        if inputs.unscheduled:
            self.limited = condition(SCALING_LIMITED, True, "NotPlaced", inputs.unscheduled.message)
        self._fit_quota()
        if self.count != current:
            self.able = _rescaled(self.count)

    def _limit(self, count: int, why: str, limited: Condition) -> None:
        if count != self.count:
            self._steps.append(f"{why}, so the count is {count}")
            self.count, self.limited = count, limited

    def _stabilize(self) -> None:
        inputs, spec = self._inputs, self._inputs.spec
        steady, why = stabilized(
            spec.behavior, inputs.current, Recommendation(inputs.now, self.count), inputs.history
        )
        if (steady := _bounded(spec, steady)) == self.count:
            self.able = condition(ABLE_TO_SCALE, True, "ReadyForNewScale", "no stabilization window applies")
            return
        reason = "ScaleUpStabilized" if steady < self.count else "ScaleDownStabilized"
        self.able = condition(ABLE_TO_SCALE, True, reason, "the change waits for its stabilization window")
        self._limit(steady, why, _UNLIMITED)

    def _fit_quota(self) -> None:
        """A count that the quota has refused comes down to what fits. That removes no pod."""
        inputs = self._inputs
        if inputs.ceiling is None:
            return
        is_refused = inputs.unscheduled is not None and inputs.unscheduled.reason == QUOTA_EXCEEDED
        floor = inputs.spec.min_replicas if is_refused and not self._is_partial else inputs.current
        why = f"{inputs.ceiling.limit} has room for {inputs.ceiling.replicas} replicas"
        fitting = min(self.count, max(inputs.ceiling.replicas, floor))
        self._limit(fitting, why, condition(SCALING_LIMITED, True, QUOTA_EXCEEDED, why))


def _bounded(spec: FederatedHPASpec, replicas: int) -> int:
    return max(spec.min_replicas, min(replicas, spec.max_replicas))


def _rescaled(replicas: int) -> Condition:
    return condition(ABLE_TO_SCALE, True, "SucceededRescale", f"the target was scaled to {replicas}")


def _tolerance(spec: FederatedHPASpec) -> Tolerance:
    def of(rules: ScalingRules) -> Fraction:
        if (given := rules.tolerance) is None:
            return _DEFAULT_TOLERANCE
        return parse_quantity(given) if isinstance(given, str) else Fraction(str(given))

    behavior = spec.behavior or ScalingBehavior()
    return Tolerance(down=of(behavior.scale_down), up=of(behavior.scale_up))


def _reading_steps(
    copies: TargetCopies, titles: Sequence[str], proposals: Sequence[Proposal]
) -> Iterator[str]:
    if copies.fixed:
        yield f"left out: {describe_errors({copy.cluster: copy.why for copy in copies.fixed})}"
    for title, proposal in zip(titles, proposals, strict=True):
        if proposal.silent and not proposal.error:
            yield f"{title}: no answer from {describe_errors(proposal.silent)}"
        yield from (f"{title}: {step}" for step in proposal.steps)
        if proposal.error:
            yield f"{title} cannot be used: {proposal.error}"


def _activity(inputs: ScalingInputs, titles: Sequence[str], proposals: Sequence[Proposal]) -> Condition:
    """A metric that fails blocks scaling down, so it is a failure unless the others ask for more."""
    failed = next((index for index, proposal in enumerate(proposals) if proposal.error), None)
    if failed is None or any((proposal.replicas or 0) > inputs.current for proposal in proposals):
        return condition(SCALING_ACTIVE, True, "ValidMetricFound", "the metrics give a replica count")
    reason = f"FailedGet{inputs.spec.effective_metrics[failed].type}Metric"
    if all(load.lacks_selector for load in inputs.loads):
        reason = "InvalidSelector"
    return condition(
        SCALING_ACTIVE, False, reason, f"{titles[failed]} cannot be used: {proposals[failed].error}"
    )


def _completeness(silent: dict[str, str]) -> Condition:
    if not silent:
        return condition(METRICS_COMPLETE, True, "AllClustersAnswered", "every cluster answered")
    message = f"it does not scale down without metrics from {describe_errors(silent)}"
    return condition(METRICS_COMPLETE, False, "ClustersNotAnswering", message)
