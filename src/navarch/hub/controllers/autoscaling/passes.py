"""One pass of one FederatedHPA: reads its target and its load, and decides."""

import asyncio
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from navarch.api.autoscaling.federated_hpa import FederatedHPA, ScaleEvent
from navarch.api.autoscaling.metrics import MetricSpec
from navarch.errors import PendingError
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.tenancy.quotas import Quotas
from navarch.hub.controllers.autoscaling.conflicts import AutoscalerConflicts
from navarch.hub.controllers.autoscaling.members import LoadRequest, MemberLoads, Round
from navarch.hub.controllers.autoscaling.scaler import MissingTargetError, ScaleError, Scaler, ScaleTarget
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.expected import ExpectedStates
from navarch.objects.identity import Key
from navarch.planner.autoscaling.behavior import Recommendation
from navarch.planner.autoscaling.copies import TargetCopies, quota_ceiling, target_copies
from navarch.planner.autoscaling.decision import (
    ScalingDecision,
    ScalingInputs,
    ambiguous,
    decide_scale,
    unable,
    without_copies,
    without_metrics,
)


async def decide_without_metrics(
    scaler: Scaler, autoscaler: FederatedHPA, rivals: Sequence[str]
) -> tuple[ScaleTarget | None, ScalingDecision | None]:
    """The target, and the decision if it needs nothing from members. `plan` goes only this far."""
    try:
        target = await scaler.read(autoscaler.target)
    except ScaleError as error:
        reason = "FailedGetScaleTargetRef" if isinstance(error, MissingTargetError) else "FailedGetScale"
        return None, unable(reason, str(error))
    if target.replicas is None:
        return target, unable("FailedGetScale", f"{autoscaler.target} does not set {'.'.join(target.field)}")
    return target, without_metrics(autoscaler.spec, target.replicas, rivals)


@dataclass(frozen=True)
class ScalingDecider:
    """Gathers the inputs of a decision from the hub's caches and from the members."""

    scaler: Scaler
    bindings: Bindings
    expected: ExpectedStates
    dispatch: Dispatcher
    quotas: Quotas
    loads: MemberLoads
    conflicts: AutoscalerConflicts = field(default_factory=AutoscalerConflicts)

    async def decide(
        self,
        autoscaler: FederatedHPA,
        round_: Round,
        history: Sequence[Recommendation],
        events: Sequence[ScaleEvent],
    ) -> tuple[ScaleTarget | None, ScalingDecision]:
        """Raises PendingError if the target changes meanwhile, or the hub has yet to decide about it."""
        key, name = autoscaler.target, (autoscaler.metadata.namespace, autoscaler.metadata.name)
        target, decision = await decide_without_metrics(
            self.scaler, autoscaler, self.conflicts.for_target(autoscaler)
        )
        current, copies = (target and target.replicas) or 0, TargetCopies()
        if target and not decision:
            if (found := self._copies(key, target)) is None:
                decision = unable("FailedGetBinding", f"no policy selects {key}", current)
            else:
                decision = without_copies(copies := found, current)
        if decision:
            self.conflicts.release_pods(name)
            return target, decision

        assert target is not None
        metrics = autoscaler.spec.effective_metrics
        holders = [self._holders(metric, key.namespace, copies) for metric in metrics]
        request = LoadRequest(
            key=key, resource=target.resource, metrics=metrics, holders=holders, round=round_
        )
        loads = await asyncio.gather(*(self.loads.read(copy, request) for copy in copies.scaled))
        if rivals := self.conflicts.for_pods(name, loads):
            return target, ambiguous(rivals, "pods", current)
        target, _ = await decide_without_metrics(self.scaler, autoscaler, ())
        binding, expected = self.bindings.of(key), self.expected.get(key)
        if not (target and target.replicas == current and binding and expected):
            raise PendingError(f"{key} has changed")
        quota, scheduled = self.quotas.state_for(key), expected.scheduled
        inputs = ScalingInputs(
            spec=autoscaler.spec,
            current=current,
            copies=copies,
            loads=loads,
            history=history,
            events=events,
            ceiling=quota_ceiling(quota, binding.spec, copies) if quota else None,
            unscheduled=scheduled if scheduled and scheduled.status == "False" else None,
            now=round_.now,
        )
        return target, decide_scale(inputs)

    def _copies(self, key: Key, target: ScaleTarget) -> TargetCopies | None:
        if (binding := self.bindings.of(key)) is None:
            return None
        if (expected := self.expected.get(key)) is None:
            raise PendingError(f"{key} is being placed")
        intents, reports = self.dispatch.intents(key), self.dispatch.reports(key)
        return target_copies(binding.spec, expected.targets, intents, reports, target.field)

    def _holders(self, metric: MetricSpec, namespace: str, copies: TargetCopies) -> Container[str] | None:
        """A described object that the hub sends to only some of the target's clusters is asked for there."""
        binding = self.bindings.of(metric.object.described_object.key(namespace)) if metric.object else None
        clusters = binding.spec.named_clusters() if binding else set()
        return clusters if any(copy.cluster in clusters for copy in copies.scaled) else None
