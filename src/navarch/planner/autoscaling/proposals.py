"""Turns one metric's readings on all clusters into the replica count that it asks for.

The arithmetic is that of a HorizontalPodAutoscaler over all the pods together. It gives a number of pods,
which is divided by the pods that one replica of the template makes.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

from navarch.api.autoscaling.metrics import (
    ContainerResourceMetricSource,
    ExternalMetricSource,
    MetricSpec,
    MetricValue,
    ObjectMetricSource,
    ResourceMetricSource,
)
from navarch.errors import NavarchError
from navarch.objects.quantities import thousandths
from navarch.objects.text import name_some
from navarch.planner.autoscaling.copies import TargetCopies
from navarch.planner.autoscaling.readings import ClusterLoad, Pod, Reading, Sample
from navarch.planner.autoscaling.wording import describe_target, write_amount, write_average, write_number

_CPU_INITIALIZATION, _READINESS_DELAY = timedelta(minutes=5), timedelta(seconds=30)
_MAX_CLUSTERS_SHOWN = 8


class Tolerance(NamedTuple):
    """How far below and above 1 a ratio may be without causing a change."""

    down: Fraction
    up: Fraction

    def covers(self, ratio: Fraction) -> bool:
        return -self.down <= ratio - 1 <= self.up


@dataclass(kw_only=True)
class Proposal:
    """What one metric asks for."""

    replicas: int | None = None
    """None if the metric could not be used."""
    value: MetricValue | None = None
    error: str = ""
    silent: dict[str, str] = field(default_factory=dict)
    """Why each cluster that should have answered did not."""
    steps: list[str] = field(default_factory=list)


class _UnusableMetricError(NavarchError):
    pass


class _PodUse(NamedTuple):
    used: int
    request: int


@dataclass(kw_only=True)
class Proposer:
    """Works out one metric's proposal."""

    metric: MetricSpec
    current: int
    copies: TargetCopies
    tolerance: Tolerance
    now: datetime

    def __post_init__(self) -> None:
        self._source, self._proposal = self.metric.source, Proposal()
        self._answers: list[tuple[ClusterLoad, Reading]] = []
        self._say = self._proposal.steps.append

    def propose(self, loads: Sequence[ClusterLoad], index: int) -> Proposal:
        """`index` is the metric's place among each cluster's readings."""
        proposal, errors = self._proposal, {}
        unserved = self._unserved(loads, index)
        if unserved:
            self._say(f"the other clusters' value stands for {describe_errors(unserved)}")
        for load in loads:
            if load.copy.cluster in unserved:
                self._answers.append((load, Reading()))
            elif error := load.error or load.readings[index].error:
                errors[load.copy.cluster] = error
                if load.copy.is_needed:
                    proposal.silent[load.copy.cluster] = error
            else:
                self._answers.append((load, load.readings[index]))
        try:
            if not self._answers:
                raise _UnusableMetricError(describe_errors(errors))
            if isinstance(self._source, ObjectMetricSource | ExternalMetricSource):
                proposal.replicas = self._by_value(is_shared=self._source.aggregation == "Max")
            else:
                proposal.replicas = self._by_pods()
        except _UnusableMetricError as error:
            proposal.error = str(error)
        return proposal

    def _unserved(self, loads: Sequence[ClusterLoad], index: int) -> dict[str, str]:
        """The clusters that say they have no such external metric, if another gives the whole of it."""
        if not (isinstance(self._source, ExternalMetricSource) and self._source.aggregation == "Max"):
            return {}
        readings = {load.copy.cluster: load.readings[index] for load in loads if not load.error}
        if all(reading.value is None for reading in readings.values()):
            return {}
        return {cluster: reading.error for cluster, reading in readings.items() if reading.is_absent}

    def _weight(self) -> Fraction:
        """The pods that one replica makes on the clusters that answered. The others are taken to be alike.

        An old copy stands for the replacement that did not answer.
        """
        answered = [load.copy.weight for load, _ in self._answers]
        weight = self.copies.weight if len(answered) == len(self.copies.scaled) else sum(answered, Fraction())
        if outgoing := sum(load.replicas for load, _ in self._answers if not load.copy.weight):
            weight = min(self.copies.weight, weight + Fraction(outgoing, self.current))
        if not weight:
            raise _UnusableMetricError("no cluster that has a share of the replicas answered")
        return weight

    def _replicas_for(self, pods: Fraction, working: str, weight: Fraction) -> int:
        replicas = max(0, math.ceil(pods / weight))
        per_replica = "" if weight == 1 else f" / {write_number(weight)} pods a replica"
        self._say(f"{working}{per_replica} = {write_number(pods / weight)}, so it asks for {replicas}")
        return self._sparing_ready_pods(replicas, pods) if replicas < self.current else replicas

    def _sparing_ready_pods(self, replicas: int, needed: Fraction) -> int:
        """One cluster drops its unready pods first. A lower count over several takes pods from them all."""
        shares = [(load.copy.weight, load.ready_pods) for load, _ in self._answers if load.copy.weight]
        needed = min(needed, Fraction(sum(ready for _, ready in shares)))

        def is_enough(count: int) -> bool:
            kept = [min(weight * count, Fraction(ready)) for weight, ready in shares]
            return sum(kept) >= needed

        enough = bisect_left(range(self.current), True, lo=replicas, key=is_enough)
        if enough > replicas:
            self._say(
                f"that would leave under {write_number(needed)} ready pods, since some clusters lack theirs, "
                f"so it asks for {enough}"
            )
        return enough

    def _keep(self, why: str) -> int:
        self._say(f"{why}, so it asks for the present {self.current}")
        return self.current

    def _scaled_by(self, ratio: Fraction, pods: int) -> int:
        if self.tolerance.covers(ratio):
            return self._keep("that is within the tolerance")
        return self._replicas_for(ratio * pods, f"{write_number(ratio)} * {pods} pods", self._weight())

    def _by_pods(self) -> int:
        sampled, missing, unready = self._sort_pods()
        if not sampled:
            raise _UnusableMetricError(
                "no ready pod has a sample" if missing or unready else "it has no pods"
            )
        ratio, self._proposal.value, working = self._ratio(sampled)
        self._say(working)
        unready = unready if ratio > 1 else []
        if not missing and not unready:
            return self._scaled_by(ratio, len(sampled))
        # Pods that say nothing are taken to use whatever makes the change smallest.
        assumed = [_PodUse(0 if ratio > 1 else self._full_use(request), request) for request in missing]
        counted = [*sampled, *assumed, *(_PodUse(0, request) for request in unready)]
        cautious, _, working = self._ratio(counted)
        taken = "idle" if ratio > 1 else "busy"
        self._say(
            f"with {len(missing)} unsampled and {len(unready)} unready pods taken as {taken}: {working}"
        )
        if ratio == 1 or (cautious > 1) != (ratio > 1):
            return self._keep("those pods could tip the balance")
        replicas = self._scaled_by(cautious, len(counted))
        if replicas != self.current and (replicas > self.current) != (cautious > 1):
            return self._keep("that goes against the ratio")
        return replicas

    def _sort_pods(self) -> tuple[list[_PodUse], list[int], list[int]]:
        """The use of the pods that count, and the requests of those with no sample and of the unready."""
        sampled: list[_PodUse] = []
        missing, unready, parts = [], [], []
        is_cpu = isinstance(self._source, ResourceMetricSource) and self._source.name == "cpu"
        for load, reading in self._answers:
            before, has_sample, has_ready_pod = len(sampled), False, False
            for pod in load.pods:
                if pod.is_ending:
                    continue
                request, sample = self._request(pod, load.copy.cluster), reading.samples.get(pod.name)
                has_sample |= sample is not None
                has_ready_pod |= pod.ready == "True"
                if pod.is_pending or (sample and is_cpu and _is_starting(pod, sample, self.now)):
                    unready.append(request)
                elif sample is None:
                    missing.append(request)
                else:
                    sampled.append(_PodUse(sample.value, request))
            if has_ready_pod and not has_sample and load.copy.is_needed:
                self._proposal.silent[load.copy.cluster] = "it has no sample of any pod"
            if own := sampled[before:]:
                used = write_amount(sum(use.used for use in own), self.metric)
                parts.append(f"{used} by {len(own)} on {load.copy.cluster}")
        if parts:
            self._say(f"pods use {name_some(parts, _MAX_CLUSTERS_SHOWN)}")
        return sampled, missing, unready

    def _request(self, pod: Pod, cluster: str) -> int:
        source = self._source
        if not (isinstance(source, ResourceMetricSource) and source.target.average_utilization):
            return 0
        containers = pod.requests
        if isinstance(source, ContainerResourceMetricSource):
            containers = {source.container: containers.get(source.container, {})}
        elif pod.pod_requests and source.name in pod.pod_requests:
            return pod.pod_requests[source.name]
        for name, requests in containers.items():
            if source.name not in requests:
                fault = f"requests no {source.name}" if name in pod.requests else "does not exist"
                raise _UnusableMetricError(f"on {cluster}, a pod's container {name} {fault}")
        return sum(requests[source.name] for requests in containers.values())

    def _full_use(self, request: int) -> int:
        target = self._source.target
        if target.average_utilization:
            return request * max(100, target.average_utilization) // 100
        return thousandths(target.average_value or 0)

    def _ratio(self, uses: Sequence[_PodUse]) -> tuple[Fraction, MetricValue, str]:
        target, used = self._source.target, sum(use.used for use in uses)
        average = used // len(uses)
        total, shown = write_amount(used, self.metric), write_amount(average, self.metric)
        if target.average_utilization:
            if not (requested := sum(use.request for use in uses)):
                raise _UnusableMetricError("the pods' requests are zero")
            percent = 100 * used // requested
            ratio = Fraction(percent, target.average_utilization)
            value = MetricValue(average_value=shown, average_utilization=percent)
            working = f"{total} / {write_amount(requested, self.metric)} requested = {percent}%"
        else:
            ratio = Fraction(average, thousandths(target.average_value or 0))
            value = MetricValue(average_value=shown)
            working = f"{total} / {len(uses)} pods = {write_average(average, self.metric)}"
        return ratio, value, self._against_target(working, ratio)

    def _against_target(self, working: str, ratio: Fraction) -> str:
        return f"{working}, which is {write_number(ratio)} times the target of {describe_target(self.metric)}"

    def _by_value(self, *, is_shared: bool) -> int:
        """A shared value is one that each cluster sees whole."""
        values = {load.copy.cluster: it.value for load, it in self._answers if it.value is not None}
        if not values:
            raise _UnusableMetricError(describe_errors(self._proposal.silent) or "no cluster has a value")
        value = max(values.values()) if is_shared else sum(values.values())
        shown = write_amount(value, self.metric)
        parts = [f"{write_amount(part, self.metric)} on {cluster}" for cluster, part in values.items()]
        self._say(
            f"the {'highest' if is_shared else 'sum'} of {name_some(parts, _MAX_CLUSTERS_SHOWN)}: {shown}"
        )
        if not (target := self._source.target).value:
            return self._by_average(value, thousandths(target.average_value or 0), is_shared=is_shared)
        ratio, self._proposal.value = Fraction(value, thousandths(target.value)), MetricValue(value=shown)
        self._say(self._against_target(shown, ratio))
        if not (ready := sum(load.ready_pods for load, _ in self._answers)):
            raise _UnusableMetricError("no pod is ready")
        return self._scaled_by(ratio, ready)

    def _by_average(self, value: int, target: int, *, is_shared: bool) -> int:
        """All pods work on a shared value, also those of fixed copies and of clusters that did not answer."""
        pods, fixed = sum(load.replicas for load, _ in self._answers), 0
        if is_shared:
            weight, fixed = self.copies.weight, self.copies.fixed_pods
            unanswered = weight - sum(load.copy.weight for load, _ in self._answers)
            pods += math.ceil(unanswered * self.current)
        else:
            weight = self._weight()
        shown, divisor = write_amount(value, self.metric), max(pods + fixed, 1)
        average, ratio = -(-value // divisor), Fraction(value, target * divisor)
        self._proposal.value = MetricValue(average_value=write_amount(average, self.metric))
        working = f"{shown} / {divisor} pods = {write_average(average, self.metric)}"
        self._say(self._against_target(working, ratio))
        if pods and self.tolerance.covers(ratio):
            return self._replicas_for(Fraction(pods), "within the tolerance, so the present pods", weight)
        working = f"{shown} / {describe_target(self.metric)}"
        working = f"({working} - {fixed} other pods)" if fixed else working
        return self._replicas_for(Fraction(value, target) - fixed, working, weight)


def _is_starting(pod: Pod, sample: Sample, now: datetime) -> bool:
    """Whether the sample may be of the burst of CPU with which a pod starts."""
    if not (pod.ready and pod.started_at):
        return True
    changed_at = pod.ready_changed_at or pod.started_at
    if now - pod.started_at < _CPU_INITIALIZATION:
        return pod.ready == "False" or (sample.since is not None and sample.since < changed_at)
    return pod.ready == "False" and changed_at - pod.started_at < _READINESS_DELAY


def describe_errors(errors: dict[str, str]) -> str:
    """Each error once, after the clusters that have it."""
    alike: dict[str, list[str]] = {}
    for cluster in sorted(errors):
        alike.setdefault(errors[cluster], []).append(cluster)
    return "; ".join(f"{name_some(names, _MAX_CLUSTERS_SHOWN)}: {error}" for error, names in alike.items())
