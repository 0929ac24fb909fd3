"""How far the draining of a cluster has come."""

from collections.abc import Iterable
from typing import NamedTuple

from navarch.api import marks
from navarch.api.bindings import Binding
from navarch.api.clusters import Taint
from navarch.api.conditions import find_condition
from navarch.dialects.karmada import ClaimMarks
from navarch.objects.identity import NAMESPACE
from navarch.plan.ledger import copies_of
from navarch.plan.masks import unmasked
from navarch.plan.taints import seconds_left

DRAINING = Taint(key=marks.DRAINING, effect="NoExecute")


class Progress(NamedTuple):
    """One line for each object, with the reason."""

    moving: list[str]
    staying: list[str]


def drain_progress(cluster: str, bindings: Iterable[Binding]) -> Progress:
    """`bindings` are those that name the cluster. Namespaces are on every cluster, and are not mentioned."""
    present = {each.metadata.name + "/" + each.metadata.namespace: unmasked(each) for each in bindings}
    stays = {name: _why_it_stays(cluster, binding) for name, binding in present.items()}
    progress = Progress([], [])
    for name, binding in present.items():
        spec = binding.spec
        users = [
            f"{each.name}/{each.namespace}"
            for each in spec.required_by
            if cluster in {c.name for c in each.clusters}
        ]
        reason = stays[name] or ("something that stays uses it" if any(map(stays.get, users)) else "")
        if not reason:
            progress.moving.append(f"{spec.resource.key}: {_what_it_awaits(cluster, binding)}")
        elif spec.resource.key.group_kind != NAMESPACE:
            progress.staying.append(f"{spec.resource.key}: {reason}")
    return Progress(sorted(progress.moving), sorted(progress.staying))


def _why_it_stays(cluster: str, binding: Binding) -> str:
    spec = binding.spec
    for claim in spec.claims:
        if not claim.drainable and any(target.name == cluster for target in claim.clusters):
            return f"{claim.source} puts it there"
    if any(task.from_cluster == cluster and task.suppress_deletion for task in spec.graceful_eviction_tasks):
        return "its purgeMode is Never"
    if all(target.name != cluster for target in spec.clusters):
        return ""
    if not ClaimMarks.on(binding):
        return "no policy selects it, so it is held"
    if spec.placement and seconds_left(DRAINING, spec.placement.cluster_tolerations, None) is None:
        return "it tolerates the taint"
    if (copy := copies_of(binding.status).get(cluster)) and copy.finished:
        return "it has finished"
    return ""


def _what_it_awaits(cluster: str, binding: Binding) -> str:
    spec, scheduled = binding.spec, find_condition(binding.status.conditions, "Scheduled")
    if departure := next((each for each in spec.leaving if each.name == cluster), None):
        return (
            "held by the deletion brake; see `navarch brake`"
            if departure.brake == "Held"
            else "being removed"
        )
    if scheduled and scheduled.status == "False":
        return f"nowhere to go: {scheduled.message}"
    if any(task.from_cluster == cluster for task in spec.graceful_eviction_tasks):
        return f"waiting until it is healthy on {', '.join(target.name for target in spec.clusters)}"
    return "waiting for what uses it" if spec.required_by else "waiting for the hub"
