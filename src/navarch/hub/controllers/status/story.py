"""The events that a change calls for, with Karmada's reasons.

Each comes from a difference to what is stored, so a restart raises none. None quotes a manifest.
"""

from collections.abc import Iterator, Mapping
from enum import Flag, auto
from typing import NamedTuple

from navarch.api import conditions
from navarch.api.compaction.ledger import copies_of
from navarch.api.conditions import clip, find_condition
from navarch.api.delivery import Action, Report
from navarch.api.kinds.bindings import Binding, BindingSpec, BindingStatus
from navarch.api.kinds.clusters import Cluster
from navarch.api.scheduling import STATE_PRESERVED
from navarch.dialects.karmada import author_of
from navarch.objects.text import name_some
from navarch.planner.decide import Decision
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import ExpectedState
from navarch.planner.placement.overlap import shares
from navarch.planner.rollout.waves import STOPPED
from navarch.planner.scheduling.taints import describe
from navarch.planner.status.binding import by_cluster
from navarch.planner.status.copy_state import describe_dropped
from navarch.planner.status.scheduling import describe_blocked, describe_descheduling

_MAX_NAMED = 10
_FAILURES = {
    (conditions.SCHEDULED, "False"): "ScheduleBindingFailed",
    (conditions.STATUS_AGGREGATED, "False"): "AggregateStatusFailed",
    (STATE_PRESERVED, "False"): "StateNotPreserved",
    (conditions.DRIFTED, "True"): "Drifted",
    (conditions.REMOVAL_HELD, "True"): "RemovalHeld",
}


class Subject(Flag):
    """The objects that get an event."""

    TEMPLATE = auto()
    BINDING = auto()
    BOTH = TEMPLATE | BINDING


class Occurrence(NamedTuple):
    """Something that has happened to a template, or to a Cluster."""

    reason: str
    message: str
    subject: Subject = Subject.TEMPLATE
    is_warning: bool = False


def of_decision(
    inputs: Inputs, decision: Decision, binding: Binding, last: ExpectedState | None
) -> Iterator[Occurrence]:
    """`last` is what the previous decision expected, if this process made it."""
    stored, spec = inputs.binding, binding.spec
    before = stored.spec if stored else BindingSpec(resource=spec.resource)
    if inputs.template is not None and spec != before:
        yield from _of_claims(inputs, binding, before)
        yield from _of_schedule(decision, before, spec)
        yield from _of_descheduling(before, spec)
        for reason, message in decision.warnings:  # The template gets these whatever else is dropped.
            if reason == "DependencyPolicyConflict":
                yield Occurrence(reason, message, Subject.BINDING, is_warning=True)
    digests = {target.cluster: target.digest for target in last.targets if target.digest} if last else {}
    named, held = before.named_clusters(), {t.cluster for t in decision.expected.targets if t.hold}
    changed = {
        name: copy
        for name, copy in sorted(decision.rendered.items())
        if name not in held and (name not in named or digests.get(name, copy.digest) != copy.digest)
    }
    if rules := dict.fromkeys(rule for copy in changed.values() for rule in copy.overrides):
        where = _some([name for name, copy in changed.items() if copy.overrides])
        yield Occurrence("ApplyOverridePolicySucceed", f"overridden on {where} by {'; '.join(rules)}")
    if changed:
        yield Occurrence("SyncWorkSucceed", f"rendered for {_some(list(changed))}", Subject.BOTH)


def _of_claims(inputs: Inputs, binding: Binding, before: BindingSpec) -> Iterator[Occurrence]:
    old, new = author_of(inputs.binding) if inputs.binding else None, author_of(binding)
    if new and old and old.source != new.source and old.source in inputs.policy_match.verdicts:
        yield Occurrence("PreemptPolicySucceed", f"{new.source} has taken it over from {old.source}")
    elif new and new != old:
        yield Occurrence("ApplyPolicySucceed", f"claimed by {new.source}")
    known = {claim.source for claim in before.claims}
    if added := [claim.author.source for claim in inputs.claims if claim.author.source not in known]:
        yield Occurrence("ApplyPolicySucceed", f"claimed by {_some(sorted(added))}")


def _of_schedule(decision: Decision, before: BindingSpec, spec: BindingSpec) -> Iterator[Occurrence]:
    if spec.replicas is not None and spec.replicas != before.replicas:
        yield Occurrence("GetReplicasSucceed", f"its replica count is {spec.replicas}")
    if spec.components and spec.components != before.components:
        parts = [f"{part.replicas} {part.name}" for part in spec.components]
        yield Occurrence("GetComponentsSucceed", f"its components are {_some(parts)}")
    if (needed := _dependencies(spec)) and needed != _dependencies(before):
        yield Occurrence("GetDependenciesSucceed", f"it depends on {_some(needed)}")
    placed, scheduled = _placement(spec), decision.expected.scheduled
    is_moved = placed != _placement(before) or (before.unscheduled and not spec.unscheduled)
    if placed and is_moved and not (scheduled and scheduled.status == "False"):
        yield Occurrence("ScheduleBindingSucceed", f"scheduled to {_some(placed)}", Subject.BOTH)
    wanted = spec.wanted_clusters()
    if needed and wanted and (needed != _dependencies(before) or wanted != before.wanted_clusters()):
        message = f"its dependencies follow it to {_some(sorted(wanted))}"
        yield Occurrence("SyncScheduleResultToDependenciesSucceed", message, Subject.BINDING)
    staying = wanted | {task.from_cluster for task in spec.graceful_eviction_tasks}
    for task in before.graceful_eviction_tasks:
        if task.from_cluster not in staying:
            message = f"evicted from {task.from_cluster}: {task.message or task.reason}"
            yield Occurrence("EvictWorkloadFromClusterSucceed", message, Subject.BOTH)


def _of_descheduling(before: BindingSpec, spec: BindingSpec) -> Iterator[Occurrence]:
    waits, ceilings = {wait.name: wait for wait in before.blocked}, {it.name: it for it in spec.ceilings}
    old, new = ({target.name: target.replicas or 0 for target in it.clusters} for it in (before, spec))
    for name in sorted(waits.keys() & ceilings.keys() & old.keys()):
        share = new.get(name, 0)
        is_lowered = ceilings[name] not in before.ceilings or (
            share < old[name] and spec.replicas == before.replicas
        )
        if is_lowered:
            message = describe_descheduling(waits[name], old[name], old[name] - ceilings[name].replicas)
            yield Occurrence("DescheduleBindingSucceed", message, Subject.BOTH)
    for wait in spec.blocked:
        if wait.phase not in ("Waiting", waits[wait.name].phase if wait.name in waits else None):
            message = f"{wait.name}: {describe_blocked(wait)}"
            yield Occurrence("DescheduleBindingFailed", message, Subject.BOTH, is_warning=True)


def of_status(binding: Binding, status: BindingStatus, reports: Mapping[str, Report]) -> Iterator[Occurrence]:
    """What is new in `status`, which has just replaced the binding's."""
    yield from _failures(binding.status, status)
    before, after = copies_of(binding.status), copies_of(status)
    known = {item.applied_message for item in before.values()}
    for cluster, report in reports.items():
        if report.error and report.action is Action.APPLY and clip(report.error) not in known:
            yield Occurrence("SyncFailed", f"{cluster}: {report.error}", is_warning=True)
    had = {name: item.digest for name, item in before.items() if item.applied or item.stale}
    if synced := [name for name, item in after.items() if item.applied and had.get(name) != item.digest]:
        yield Occurrence("SyncSucceed", f"applied on {_some(synced)}")
    lost = {name: item.dropped for name, item in before.items()}
    if dropping := [item for name, item in after.items() if item.dropped not in ((), lost.get(name))]:
        message = by_cluster((item.cluster_name, describe_dropped(item)) for item in dropping)
        yield Occurrence(conditions.FIELDS_DROPPED, message, is_warning=True)
    failed_before, fails = (
        find_condition(found.conditions, conditions.STATUS_AGGREGATED) for found in (binding.status, status)
    )
    reporting = [name for name, item in after.items() if item.applied]
    is_first = not any(item.applied or item.health != "Unknown" for item in before.values())
    if reporting and not fails and (is_first or failed_before):
        yield Occurrence("AggregateStatusSucceed", f"status has come from {_some(reporting)}", Subject.BOTH)


def _failures(before: BindingStatus, status: BindingStatus) -> Iterator[Occurrence]:
    for found in status.conditions:
        old = find_condition(before.conditions, found.type)
        is_scheduled = found.type == conditions.SCHEDULED
        is_new = old is None or old.status != found.status or (is_scheduled and old.reason != found.reason)
        if is_new and (reason := _FAILURES.get((found.type, found.status))):
            subject = Subject.BOTH if is_scheduled else Subject.TEMPLATE
            yield Occurrence(reason, found.message, subject, is_warning=True)
    rollout = status.rollout
    if (
        rollout
        and rollout.phase in STOPPED
        and not (before.rollout and before.rollout.phase == rollout.phase)
    ):
        yield Occurrence(f"Rollout{rollout.phase}", rollout.message, is_warning=True)


def of_cluster(old: Cluster, new: Cluster) -> Iterator[Occurrence]:
    ready = find_condition(new.status.conditions, conditions.CLUSTER_READY)
    if ready and old.ready != new.ready:
        yield Occurrence(ready.reason, ready.message or "it is ready", is_warning=not new.ready)
    before, after = ({describe(taint) for taint in found.spec.taints} for found in (old, new))
    changes = ("added", after - before), ("removed", before - after)
    if said := [f"{verb} the taint {', '.join(sorted(taints))}" for verb, taints in changes if taints]:
        yield Occurrence("TaintClusterSucceed", "; ".join(said))


def _placement(spec: BindingSpec) -> list[str]:
    """Each wanted cluster, with its replicas if it is a workload."""
    wanted = spec.wanted_clusters()
    counts = {name: share.replicas if share else spec.replicas for name, share in shares(spec).items()}
    names = sorted(wanted.intersection(counts))
    return [name if counts[name] is None else f"{name} ({counts[name]})" for name in names]


def _dependencies(spec: BindingSpec) -> list[str]:
    return sorted({str(use.scope) for use in spec.dependencies if use.propagate})


def _some(names: list[str]) -> str:
    return name_some(names, _MAX_NAMED)
