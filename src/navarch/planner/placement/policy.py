"""Places a template by its own propagation policy: evicts, then schedules."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from dataclasses import replace as amend
from datetime import datetime

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.kinds.bindings import Binding, BindingSpec, TargetCluster
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.placement import Placement
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import Workload
from navarch.objects.identity import annotations_of
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import Target
from navarch.planner.model.sizes import goes_by_room, with_needs, with_size
from navarch.planner.model.workloads import finished_clusters, may_serve
from navarch.planner.placement import binding_metadata
from navarch.planner.placement.access import closed_to_policy
from navarch.planner.placement.eviction import always_graceful, is_direct, start_evictions
from navarch.planner.placement.failover.descheduling import deschedule
from navarch.planner.placement.failover.state import preserve_state
from navarch.planner.placement.groups import describe_groups, rebalance_due, within_groups
from navarch.planner.placement.jobs import place_job
from navarch.planner.scheduling import Candidate, Demand, Schedule, placement_differs, schedule
from navarch.planner.scheduling.filters import tiers_of
from navarch.planner.scheduling.placements import terms_from
from navarch.planner.status.binding import copy_status
from navarch.planner.status.scheduling import describe_ceiling

_ENTRY = re.compile(r"([a-z0-9][-a-z0-9]*)(?:=([0-9]{1,9}))?")


def place(
    inputs: Inputs,
    binding: Binding,
    placement: Placement,
    workload: Workload | None,
    *,
    sets_replicas: bool = True,
) -> tuple[Binding, Schedule, datetime | None]:
    """The binding with its policy's clusters, the schedule that chose them, and when to look again."""
    spec = with_size(binding.spec, workload, by_room=goes_by_room(placement))
    rebalance_at = rebalance_due(inputs, spec)
    evictions = start_evictions(
        _without_purged(spec if may_serve(inputs, spec) else always_graceful(spec), inputs),
        _finished_under_taints(inputs, spec) | _freshly_reported(inputs),
        inputs.candidates,
        cut_off=inputs.cut_off,
        now=inputs.now,
    )
    applied = binding_metadata.applied_placement(binding.metadata)
    demand = Demand(
        seed=str(inputs.key),
        group_kind=inputs.key.group_kind,
        versions=tuple(inputs.versions),
        placement=placement,
        replicas=spec.replicas
        if inputs.max_replicas is None or spec.components
        else min(spec.replicas or 0, inputs.max_replicas),
        current=evictions.clusters,
        placement_changed=placement_differs(applied, placement, spec.affinity_name),
        affinity_name=spec.affinity_name,
        evicted=frozenset(task.from_cluster for task in evictions.tasks),
        closed=closed_to_policy(inputs, binding),
        fresh=spec.is_rebalanced and rebalance_at is None,
        failed=spec.unscheduled,
        now=inputs.now,
    )
    demand = with_needs(demand, inputs, spec, workload) if workload else demand
    start = annotations_of(inputs.template or {}).get(marks.START_FROM)
    if start and not spec.clusters and applied is None:
        demand = starting_from(start, demand, inputs.candidates)
    demand = within_groups(inputs, replace(binding, spec=spec), demand)
    demand, blocked, ceilings, overdue_at = deschedule(inputs, spec, demand, sets_replicas=sets_replicas)
    job = place_job(inputs, spec, demand)
    result = job.schedule if job else schedule(demand, inputs.candidates, inputs.assumed)
    spec = replace(
        spec,
        unscheduled=not result.succeeded,
        clusters=result.clusters,
        affinity_name=result.affinity_name,
        graceful_eviction_tasks=() if job else evictions.tasks,  # A Job's parts record their own moves.
        job=job.division if job else None,
        blocked=blocked,
        ceilings=ceilings,
    )
    spec = preserve_state(inputs, binding.spec, evictions, spec)
    if spec.components and not result.is_outgrown:
        spec = replace(spec, previous_components=())
    metadata = binding.metadata
    if result.succeeded:
        spec = spec if rebalance_at else replace(spec, rescheduled_for=spec.reschedule_triggered_at)
        metadata = binding_metadata.with_applied_placement(metadata, placement)
    if placement.workload_affinity or spec.ceilings:
        result = amend(result, verdicts=_Annotated(result.verdicts, inputs, spec))
    wake_times = evictions.wake_at, job.wake_at if job else None, overdue_at, rebalance_at
    return replace(binding, metadata=metadata, spec=spec), result, min(filter(None, wake_times), default=None)


@dataclass(eq=False)
class _Annotated(Mapping[str, tuple[str, ...]]):
    """The scheduler's reasons, and when they are read, those of the template's groups and ceilings."""

    verdicts: Mapping[str, tuple[str, ...]]
    inputs: Inputs
    spec: BindingSpec

    def __iter__(self) -> Iterator[str]:
        return iter(self.verdicts)

    def __len__(self) -> int:
        return len(self.verdicts)

    def __getitem__(self, name: str) -> tuple[str, ...]:
        is_placed = any(target.name == name for target in self.spec.clusters)
        return (
            *self.verdicts[name],
            *(describe_groups(self.inputs, self.spec, name) if is_placed else ()),
            *(describe_ceiling(ceiling) for ceiling in self.spec.ceilings if ceiling.name == name),
        )


def _without_purged(spec: BindingSpec, inputs: Inputs) -> BindingSpec:
    """Drop each direct eviction whose cluster has confirmed that the copy is gone."""
    gone = {name for name, report in inputs.reports.items() if report.departed}
    # Those copies are kept for another claim or for their data, and so will never be confirmed gone.
    gone |= {target.name for target in spec.added_targets()} | {kept.name for kept in spec.retained}
    tasks = (
        task for task in spec.graceful_eviction_tasks if not (is_direct(task) and task.from_cluster in gone)
    )
    return replace(spec, graceful_eviction_tasks=tuple(tasks))


def _finished_under_taints(inputs: Inputs, spec: BindingSpec) -> dict[str, CopyStatus]:
    if not any(inputs.candidates[target.name].cluster.spec.taints for target in spec.clusters):
        return {}
    return {
        name: CopyStatus(cluster_name=name, health="Unknown", finished=True)
        for name in finished_clusters(inputs)
    }


def _freshly_reported(inputs: Inputs) -> dict[str, CopyStatus]:
    """The copies' status from reports alone. A stored one may be too old to justify an eviction."""
    if not (inputs.binding and inputs.binding.spec.failover):
        return {}
    stored, copies = inputs.stored_copies(), {}
    for name, report in inputs.reports.items():
        if candidate := inputs.candidates.get(name):
            target, ready = Target(cluster=name, digest=report.digest), candidate.cluster.ready
            copies[name] = copy_status(target, report, stored.get(name), ready=ready, now=inputs.now)
    return copies


def starting_from(text: str, demand: Demand, candidates: Mapping[str, Candidate]) -> Demand:
    """The demand with `text`, as `member1=3,member2=2`, for its current clusters, if they are selected."""
    present = _parse_start(text)
    selected = {
        term.name: present.keys() & tiers_of(term, candidates) for term in terms_from(demand.placement, "")
    }
    name = max(selected, key=lambda name: len(selected[name]))
    if not selected[name]:
        return demand
    current = (TargetCluster(name=cluster, replicas=present[cluster]) for cluster in sorted(selected[name]))
    return amend(demand, current=tuple(current), affinity_name=name, placement_changed=False)


def _parse_start(text: str) -> dict[str, int | None]:
    entries = [_ENTRY.fullmatch(entry.strip()) for entry in text.split(",")]
    if not all(entries):
        raise NavarchError(
            f"the annotation {marks.START_FROM} is {text[:60]!r}, and must be like member1=3,member2=2"
        )
    return {entry[1]: int(entry[2]) if entry[2] else None for entry in filter(None, entries)}
