"""Says which schedules will change an object, and what stands in their way, for `explain` and `plan`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.autoscaling.cron import SCHEDULES_READY, CronFederatedHPA
from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.api.model import load
from navarch.hub.controllers.autoscaling.cron_targets import CronTargets, autoscaler_of
from navarch.kube import ApiError
from navarch.kube.errors import is_forbidden
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.cron.status import with_readiness, with_results
from navarch.planner.cron.steps import CronStep, TargetState
from navarch.planner.cron.ticks import counts_of, describe_counts, schedule_of
from navarch.preview.autoscaling.explain import AutoscalerVerdict, federated_hpas, is_scalable, scaler_in
from navarch.preview.changes import Remark
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.simulation import Simulation

_AUTOSCALERS = served.CRON_FEDERATED_HPA.group_kind, served.FEDERATED_HPA.group_kind


async def cron_verdicts(simulation: Simulation, key: Key) -> list[AutoscalerVerdict]:
    """The schedules that scale the object, directly or through its FederatedHPA, or a schedule's own."""
    now, verdicts = utc_now(), list[AutoscalerVerdict]()
    by_target = await _by_target(simulation, [key])
    autoscalers = await federated_hpas(simulation, key.namespace) if by_target else []
    targets = {key, *(Key.of(obj) for obj in autoscalers if load(FederatedHPA, obj).target == key)}
    for target, crons in by_target.items():
        if target in targets or key in map(_key, crons):
            verdicts += (
                AutoscalerVerdict(
                    autoscaler=str(_key(cron)),
                    summary=f"scales {target.kind}/{target.name} on a schedule",
                    steps=list(_rule_lines(cron, now)),
                    problems=[found.message for found in cron.status.conditions if found.status == "False"],
                )
                for cron in _reviewed(crons, await _read(simulation, target), now)
                if target in targets or key == _key(cron)
            )
    return verdicts


async def cron_remarks(
    simulation: Simulation, objects: Mapping[Key, Obj], before: Overlay, deleted: Collection[Key]
) -> list[Remark]:
    """When a new or edited schedule is due, which rules would fail, and which ticks the files undo."""
    now, remarks = utc_now(), list[Remark]()
    autoscalers = (obj for key, obj in objects.items() if key.group_kind == served.FEDERATED_HPA.group_kind)
    touched = {*objects, *deleted, *(load(FederatedHPA, obj).target for obj in autoscalers)}
    for target, crons in (await _by_target(simulation, objects, deleted)).items():
        if target not in touched and not any(_key(cron) in objects for cron in crons):
            continue
        state = await _read(simulation, target)
        for cron in _reviewed(crons, state, now):
            key, conditions = _key(cron), cron.status.conditions
            messages = [it.message for it in conditions if (it.type, it.status) == (SCHEDULES_READY, "False")]
            if key in objects and dig(before.peek(key), "spec") != objects[key]["spec"]:
                messages += _rule_lines(cron, now)
            remarks += (Remark(message, key) for message in messages)
            remarks += _undone(cron, before.peek(target), state)
    return remarks


async def _by_target(
    simulation: Simulation, keys: Collection[Key], deleted: Collection[Key] = ()
) -> dict[Key, list[CronFederatedHPA]]:
    """The schedules of each namespace in which one could bear on these objects."""
    homes = {key.namespace for key in keys if key.group_kind in _AUTOSCALERS}
    homes |= {key.namespace for key in deleted}
    for key in keys:
        if key.namespace and key.namespace not in homes and await is_scalable(simulation, key):
            homes.add(key.namespace)
    by_target: dict[Key, list[CronFederatedHPA]] = {}
    for namespace in sorted(homes):
        for obj in await simulation.overlay.list(resource_of(served.CRON_FEDERATED_HPA), namespace):
            cron = load(CronFederatedHPA, obj)
            by_target.setdefault(cron.target, []).append(cron)
    return by_target


async def _read(simulation: Simulation, target: Key) -> TargetState:
    targets = CronTargets(simulation.overlay, scaler_in(simulation), simulation.state.admin_role)
    try:
        state = (await targets.read(target)).state
        autoscalers = [load(FederatedHPA, obj) for obj in await federated_hpas(simulation, target.namespace)]
    except ApiError as error:
        if not is_forbidden(error):
            raise
        return TargetState()
    return replace(state, autoscaler=autoscaler_of(target, autoscalers))


def _reviewed(
    crons: Sequence[CronFederatedHPA], target: TargetState, now: datetime
) -> list[CronFederatedHPA]:
    """The objects with the status that the hub would give them before it runs any tick."""
    return with_readiness([with_results(cron, CronStep(through=now), now) for cron in crons], target, now)


def _rule_lines(cron: CronFederatedHPA, now: datetime) -> Iterator[str]:
    for rule in cron.spec.cron_rules:
        history = cron.history_of(rule)
        parts = [f"the rule {rule.name} ({schedule_of(rule)}) sets {describe_counts(counts_of(rule))}"]
        if due := history.next_execution_time:
            parts.append(f"{'next at' if due >= now else 'overdue since'} {format_time(due)}")
        elif rule.suspend:
            parts.append("but is suspended")
        if history.successful_executions:
            parts.append(f"last at {format_time(history.successful_executions[0].schedule_time)}")
        yield ", ".join(parts)


def _undone(cron: CronFederatedHPA, stored: Obj | None, target: TargetState) -> Iterator[Remark]:
    """The counts that a rule has set, and that the files set to something else."""
    done = (counts_of(rule) for rule in cron.spec.cron_rules if cron.history_of(rule).successful_executions)
    for name, old in sorted({pair for counts in done for pair in counts.items()}):
        if dig(stored, "spec", name) == old != (new := target.counts.get(name, old)):
            yield Remark(
                f"this sets its {name} from {old} to {new}, until the next tick of {_key(cron)}", cron.target
            )


def _key(cron: CronFederatedHPA) -> Key:
    return Key(*served.CRON_FEDERATED_HPA.group_kind, cron.metadata.namespace, cron.metadata.name)
