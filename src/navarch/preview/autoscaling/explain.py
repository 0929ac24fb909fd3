"""Says how autoscalers came to a template's replica count."""

from msgspec import Struct

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.api.model import load
from navarch.hub.controllers.autoscaling.scaler import ScaleError, Scaler
from navarch.objects.clock import format_time
from navarch.objects.identity import Key, Obj
from navarch.simulator.simulation import Simulation
from navarch.views.autoscalers import autoscaler_row


class AutoscalerVerdict(Struct, frozen=True, kw_only=True):
    """What one autoscaler makes of its target."""

    autoscaler: str
    """Kind namespace/name."""
    summary: str
    steps: list[str]
    """Its arithmetic, in order."""
    problems: list[str]


async def autoscaler_verdicts(simulation: Simulation, key: Key) -> list[AutoscalerVerdict]:
    """The verdicts of a template's autoscalers, or an autoscaler's own."""
    if key.group_kind != served.FEDERATED_HPA.group_kind and not await is_scalable(simulation, key):
        return []
    stored = await federated_hpas(simulation, key.namespace)
    return [_verdict(obj) for obj in stored if key in (Key.of(obj), load(FederatedHPA, obj).target)]


def scaler_in(simulation: Simulation) -> Scaler:
    return Scaler(simulation.overlay, simulation.state.templates, simulation.state.definitions)


async def is_scalable(simulation: Simulation, key: Key) -> bool:
    try:
        await scaler_in(simulation).read(key)
    except ScaleError:
        return False
    return True


async def federated_hpas(simulation: Simulation, namespace: str) -> list[Obj]:
    return await simulation.overlay.list(resource_of(served.FEDERATED_HPA), namespace)


def _verdict(obj: Obj) -> AutoscalerVerdict:
    """The arithmetic is the hub's own record, since only the hub may read every member's metrics."""
    row, status = autoscaler_row(obj), load(FederatedHPA, obj).status
    summary = f"keeps {row.target} between {row.min_replicas} and {row.max_replicas} replicas"
    steps = list(status.calculation.steps) if status.calculation else []
    if status.calculation and steps:
        steps.insert(0, f"at {format_time(status.calculation.time)} the count was {status.current_replicas}")
        summary += f", and decided on {row.replicas}"
    return AutoscalerVerdict(
        autoscaler=str(Key.of(obj)),
        summary=f"{summary}; {row.note}" if row.note else summary,
        steps=steps,
        problems=[problem.message for problem in row.problems],
    )
