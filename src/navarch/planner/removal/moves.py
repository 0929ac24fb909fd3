"""Finds the clusters that take over in a move, and keeps old shares until those are healthy."""

from collections.abc import Collection, Mapping
from datetime import datetime

from msgspec.structs import replace

from navarch.api.delivery import Report
from navarch.api.kinds.bindings import BindingSpec, TargetCluster
from navarch.api.kinds.copies import CopyStatus
from navarch.api.removals import PendingRemoval
from navarch.interpreters.status import count
from navarch.interpreters.volumes import is_storage
from navarch.objects.built_in import is_built_in
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.workloads import JOB, is_serving, may_serve
from navarch.planner.placement.eviction import is_direct, purges_directly
from navarch.planner.placement.overlap import is_divided, placed_sizes, share_sizes


def begin_move(inputs: Inputs, after: BindingSpec) -> BindingSpec:
    """Records the clusters that gain by this decision, and the old share of each that shrinks for them."""
    if inputs.binding is None:
        return after
    before = inputs.binding.spec
    if (before.clusters, before.claims) == (after.clusters, after.claims):
        return after
    old, new = placed_sizes(before), placed_sizes(after)

    def gains(name: str) -> bool:
        if name not in old:
            return new[name] != 0 or not after.replicas
        if old[name] is None and new[name] is None:
            return False  # A whole copy that is scaled up takes nothing over.
        return _replicas(new[name], after) > _replicas(old[name], before)

    gained = set(filter(gains, new))
    is_move = bool(gained) or (after.replicas or 0) >= (before.replicas or 0)
    evicting = {task.from_cluster: task.replicas for task in after.graceful_eviction_tasks}
    kept_shares = _kept_shares(inputs, before, after, evicting | new, is_move=is_move)
    # A share that is kept with its blocked replicas is never healthy, so nothing can wait for it.
    stuck = {kept.name for kept in kept_shares} & {ceiling.name for ceiling in after.ceilings}
    replacements = tuple(sorted(gained.union(before.replacements) & new.keys() - stuck))
    return replace(after, replacements=replacements, kept_shares=kept_shares)


def with_returned_copy(spec: BindingSpec, cluster: str, now: datetime, *, exists: bool) -> BindingSpec | None:
    """Record as moving away the data, or the share of replicas, that a cluster brings back when it rejoins.

    None for any other copy, since the cluster may only be waiting for its labels. If the copy no longer
    `exists`, it has left claims there.
    """
    is_surplus = is_divided(spec) and spec.wanted_clusters()
    if cluster in spec.named_clusters() or (exists and not (is_surplus or is_storage(spec.resource.key))):
        return None
    removal = PendingRemoval(name=cluster, brake="Pending", waiting_for="Report", since=now)
    return replace(spec, leaving=(*spec.leaving, removal))


def has_nowhere_to_go(spec: BindingSpec) -> bool:
    return spec.unscheduled or any(claim.unplaced or claim.stranded for claim in spec.claims)


def unready_replacements(
    spec: BindingSpec, copies: Mapping[str, CopyStatus], reported: Collection[str]
) -> list[str]:
    """List the clusters that take over in a move, and are not healthy yet.

    Only the clusters in `reported` count as healthy: what was stored before a restart may be out of date.
    If no cluster gains by the move, those that remain take over, as far as they are in reach.
    """
    remaining = sorted(spec.wanted_clusters())
    gaining = [name for name in spec.replacements if name in copies]
    names = gaining or [name for name in remaining if not copies[name].stale] or remaining
    return [
        name
        for name in names
        if name not in reported or not _is_healthy(copies[name], as_rendered=bool(gaining))
    ]


def purging_clusters(inputs: Inputs, after: BindingSpec) -> set[str]:
    """The clusters whose copy has to be gone before a new one is made, as purgeMode Directly asks."""
    names = {task.from_cluster for task in after.graceful_eviction_tasks if is_direct(task)}
    if inputs.binding is None:
        return names
    before = inputs.binding.spec
    leaving = {removal.name for removal in before.leaving if removal.direct}
    if after.replacements and purges_directly(after) and may_serve(inputs, after):
        leaving |= before.wanted_clusters() - after.evicting_clusters()
    if leaving:
        gone = {name for name, report in inputs.reports.items() if report.departed}
        names.update(filter(inputs.is_member, leaving - after.wanted_clusters() - gone))
    return names


def end_move(spec: BindingSpec) -> BindingSpec:
    """Drops the list of replacements once nothing waits for them."""
    is_waiting = spec.kept_shares or spec.graceful_eviction_tasks or not all(d.is_due for d in spec.leaving)
    return replace(spec, replacements=()) if spec.replacements and not is_waiting else spec


def _is_healthy(copy: CopyStatus, *, as_rendered: bool) -> bool:
    """Whether the copy is healthy, and if `as_rendered` has its new share, which a held copy has not."""
    return copy.health == "Healthy" and not copy.stale and (copy.applied or not as_rendered)


def _replicas(size: int | None, spec: BindingSpec) -> int:
    return (spec.replicas or 0) if size is None else size


def _may_lose_pods(report: Report) -> bool:
    """Whether a smaller share may stop pods that run, although others are blocked.

    A Deployment that is rolling out loses old and new ones alike, and an operator chooses as it likes.
    """
    is_rolling = count(report.status, "updatedReplicas") < count(report.status, "replicas")
    return is_rolling or not is_built_in(report.key.group)


def _kept_shares(
    inputs: Inputs, before: BindingSpec, after: BindingSpec, new: Mapping[str, int | None], *, is_move: bool
) -> tuple[TargetCluster, ...]:
    # A Job that has fewer pods at a time loses no work.
    if not after.replicas or purges_directly(after) or inputs.key.group_kind == JOB:
        return ()
    running = {name: _replicas(size, before) for name, size in share_sizes(before).items()}
    for removal in before.leaving:
        if not removal.is_due and (report := inputs.reports.get(removal.name)):
            running[removal.name] = count(report.status, "replicas")
    for ceiling in after.ceilings:
        if (report := inputs.reports.get(ceiling.name)) and report.blockage and not _may_lose_pods(report):
            # Replicas that never started need no replacement.
            running[ceiling.name] = min(running.get(ceiling.name, 0), report.blockage.pinned)
    candidates = running.keys() if is_move else {kept.name for kept in before.kept_shares}
    sizes = {name: min(running.get(name, 0), after.replicas) for name in sorted(new.keys() & candidates)}
    return tuple(
        TargetCluster(name=name, replicas=size)
        for name, size in sizes.items()
        if size > _replicas(new[name], after) and is_serving(inputs.reports.get(name)) is not False
    )
