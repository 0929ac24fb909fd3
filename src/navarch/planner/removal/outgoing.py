"""Advances everything that a template is giving up: evictions, old shares and removals."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingSpec
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import Targets
from navarch.planner.placement.draft import Draft
from navarch.planner.placement.eviction import finish_evictions, is_direct
from navarch.planner.placement.overlap import shares
from navarch.planner.removal.drops import plan_drops
from navarch.planner.removal.moves import end_move
from navarch.planner.removal.removals import plan_removals
from navarch.planner.removal.retention import withheld_with_data
from navarch.planner.removal.waits import Wait, Waits

_SUPPRESSED = Wait("Replacement", "waiting for a person to let it go, since its purgeMode is Never")
_NOT_SCHEDULED = Wait("Replacement", "waiting for a policy to schedule the template again")
_CUT_OFF = Wait("Replacement", "waiting until the hub can reach most of the fleet again")


class Outgoing(NamedTuple):
    """A binding's spec after this decision's step of every move."""

    spec: BindingSpec
    waits: Mapping[str, str]
    """For people: what each cluster's copy waits for."""
    wake_at: datetime | None


def plan_outgoing(inputs: Inputs, draft: Draft, found: Targets) -> Outgoing:
    spec, waits = draft.binding.spec, Waits(inputs, draft.binding, found)
    staying: Mapping[str, object] = found.targets
    waiting: dict[str, Wait] = {}
    grace_ends = None
    if spec.graceful_eviction_tasks:
        spec, waiting, grace_ends = _advance_evictions(inputs, draft, waits)
        staying = shares(spec)
    if spec.kept_shares:
        names = (kept.name for kept in spec.kept_shares if kept.name in staying)
        shrinking = {name: wait for name in names if (wait := waits.of_kept_share(name))}
        spec = replace(spec, kept_shares=tuple(kept for kept in spec.kept_shares if kept.name in shrinking))
        waiting |= shrinking
    # An eviction that was called off is in the stored binding only, and has not waited for anything.
    before = inputs.binding.spec.evicting_clusters() if inputs.binding else set()
    evicted = before & draft.binding.spec.evicting_clusters()
    emptied = withheld_with_data(inputs, found.targets)
    spec, removal_waits = plan_removals(inputs, spec, staying.keys() - emptied, evicted, waits)
    waiting |= removal_waits
    if (drops := plan_drops(inputs, found)) != spec.drops:
        spec = replace(spec, drops=drops)
    wake_at = min(filter(None, (grace_ends, *(wait.recheck_at for wait in waiting.values()))), default=None)
    return Outgoing(end_move(spec), {name: wait.message for name, wait in waiting.items()}, wake_at)


def _advance_evictions(
    inputs: Inputs, draft: Draft, waits: Waits
) -> tuple[BindingSpec, dict[str, Wait], datetime | None]:
    spec, grace_ends = draft.binding.spec, None
    tasks = spec.graceful_eviction_tasks
    tasks = tuple(task for task in tasks if is_direct(task) or not waits.is_finished(task.from_cluster))
    graceful = (task for task in tasks if not is_direct(task))
    found = {task.from_cluster: wait for task in graceful if (wait := waits.of_task(task))}
    if draft.schedule is not None:
        tasks, grace_ends = finish_evictions(tasks, found, cut_off=inputs.cut_off, now=inputs.now)
    otherwise = _CUT_OFF if inputs.cut_off else None if draft.schedule else _NOT_SCHEDULED
    waiting = {
        task.from_cluster: wait
        for task in tasks
        if not is_direct(task)
        and (wait := _SUPPRESSED if task.suppress_deletion else found.get(task.from_cluster, otherwise))
    }
    return replace(spec, graceful_eviction_tasks=tasks), waiting, grace_ends
