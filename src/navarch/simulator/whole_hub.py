"""A simulation of the whole hub, and the placements that it should start from."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing

from navarch.admin.discovery import hub_catalog
from navarch.api import marks
from navarch.api.kinds.placement import Placement
from navarch.errors import NavarchError
from navarch.hub.cache.index import Scope
from navarch.hub.cache.karmada import Policies
from navarch.interpreters.interpreter import Interpreter
from navarch.kube import Client
from navarch.objects.identity import NAMESPACE, Key, Obj
from navarch.objects.patches import apply_merge_patch
from navarch.planner.scheduling import divides
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.apiserver.reader import Reader
from navarch.simulator.simulation import Simulation


@asynccontextmanager
async def simulate_hub(hub: Client, hub_id: str) -> AsyncIterator[Simulation]:
    """Simulates all namespaces. An unreadable kind is an error: it would pass for one that the hub lacks."""
    catalog = await hub_catalog(hub)
    with closing(Reader(hub, catalog, home=(), focus=None)) as reader:
        async with Simulation.of(Overlay(catalog, reader), hub_id) as simulation:
            yield simulation
        if reader.unreadable:
            raise NavarchError(f"this needs the right to list {min(reader.unreadable)} objects on the hub")


def every_template(simulation: Simulation) -> set[Key]:
    """The templates that a hub which has just started would decide."""
    state = simulation.state
    kinds = state.needed_kinds() | {NAMESPACE}  # A namespace needs no policy.
    selected = (key for kind in kinds for key in state.templates.watch_scope(Scope.of_kind(kind)))
    return {*state.bindings.templates(), *selected}


def placement_of(policies: Policies, template: Obj) -> Placement | None:
    """The placement of the propagation policy that would hold the template, which need not be stored yet."""
    policy = policies.match(Key.of(template), template).policy
    return policy.spec.placement if policy else None


def replicas_of(interpreter: Interpreter, copies: Mapping[str, Obj]) -> dict[str, int]:
    """Each copy's replicas, by cluster. Empty for a kind that has none."""
    workloads = {name: interpreter.workload(copy) for name, copy in copies.items()}
    return {name: workload.replicas for name, workload in workloads.items() if workload}


def start_from_value(placement: Placement, interpreter: Interpreter, copies: Mapping[str, Obj]) -> str:
    """Where the copies are, as `navarch.io/start-from` says it. Empty if the placement leaves no choice."""
    if divides(placement) and (replicas := replicas_of(interpreter, copies)):
        return ",".join(f"{name}={count}" for name, count in sorted(replicas.items()))
    return ",".join(sorted(copies)) if placement.spread_constraints or placement.cluster_affinities else ""


def starting_from(template: Obj, start: str) -> Obj:
    return (
        apply_merge_patch(template, {"metadata": {"annotations": {marks.START_FROM: start}}})
        if start
        else template
    )
