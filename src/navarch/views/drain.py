"""Tells how far the draining of a cluster has come, and what cannot leave it."""

from collections.abc import Iterable
from typing import NamedTuple

from navarch.api.compaction.ledger import copies_of
from navarch.api.conditions import find_condition
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusters import DRAINING
from navarch.dialects.karmada import ClaimMarks
from navarch.objects.identity import Key
from navarch.planner.model.workloads import is_counted, is_drained
from navarch.planner.placement.neighbours import is_stranded
from navarch.planner.removal.moves import has_nowhere_to_go
from navarch.planner.scheduling.taints import seconds_left


class DrainProgress(NamedTuple):
    """One line for each workload on the cluster, with the reason."""

    moving: list[str]
    stuck: list[str]
    """Those that should move, and have nowhere to go."""
    staying: list[str]
    """Those that are meant to stay."""


def drain_progress(cluster: str, bindings: Iterable[Binding]) -> DrainProgress:
    """Sort the cluster's workloads by how their drain stands. All else stays, and is not mentioned."""
    progress = DrainProgress([], [], [])
    present = [binding for binding in bindings if _is_drained_from(cluster, binding)]
    present.sort(key=lambda binding: binding.spec.resource.key)
    stranded = [binding.spec.resource.key for binding in present if is_stranded(binding.spec)]
    for binding in present:
        key = binding.spec.resource.key
        copy = copies_of(binding.status).get(cluster)
        waiting_for = copy.waiting_for if copy else ""
        if copy and copy.finished:
            progress.staying.append(f"{key}: it has finished")
        elif reason := _why_it_stays(cluster, binding):
            progress.staying.append(f"{key}: {reason}")
        elif reason := _why_it_is_stuck(cluster, binding):
            progress.stuck.append(f"{key}: {reason}")
        elif waiting_for and (other := _stranded_user(binding, stranded)):
            progress.staying.append(f"{key}: {other} cannot leave, and may need it")
        else:
            progress.moving.append(f"{key}: {waiting_for or _what_it_awaits(cluster, binding)}")
    return progress


def _is_drained_from(cluster: str, binding: Binding) -> bool:
    spec = binding.spec
    is_deleted = binding.metadata.deletion_timestamp and not spec.wanted_clusters()
    is_there = cluster in spec.wanted_clusters() | spec.outgoing_clusters()
    return is_there and not is_deleted and is_drained(spec.resource.key, runs_pods=is_counted(spec))


def _stranded_user(binding: Binding, stranded: list[Key]) -> Key | None:
    """A stranded workload of another namespace, for which one with no replacement stays."""
    if binding.spec.replacements:
        return None
    return next((key for key in stranded if key.namespace != binding.spec.resource.namespace), None)


def _why_it_stays(cluster: str, binding: Binding) -> str:
    spec = binding.spec
    for claim in spec.claims:
        if not claim.drainable and any(target.name == cluster for target in claim.clusters):
            return f"{claim.source} puts it there"
    if any(task.from_cluster == cluster and task.suppress_deletion for task in spec.graceful_eviction_tasks):
        return "its purgeMode is Never"
    tolerates = spec.placement and seconds_left(DRAINING, spec.placement.cluster_tolerations, None) is None
    return "it tolerates the taint" if tolerates and any(t.name == cluster for t in spec.clusters) else ""


def _why_it_is_stuck(cluster: str, binding: Binding) -> str:
    spec, scheduled = binding.spec, find_condition(binding.status.conditions, "Scheduled")
    failure = scheduled.message if scheduled and scheduled.status == "False" else ""
    if any(removal.name == cluster and removal.is_due for removal in spec.leaving):
        return ""
    if has_nowhere_to_go(spec):
        return failure or "no other cluster can take it"
    evicting = (task.from_cluster for task in spec.graceful_eviction_tasks)
    if cluster not in (*evicting, *(target.name for target in spec.clusters)):
        return ""
    return failure if ClaimMarks.on(binding) else "no policy selects it, so it is held"


def _what_it_awaits(cluster: str, binding: Binding) -> str:
    removal = next((removal for removal in binding.spec.leaving if removal.name == cluster), None)
    if removal and removal.brake == "Held":
        return "held by the deletion brake; see `navarch brake`"
    return "being removed" if removal else "waiting for the hub"
