"""Records a workload's size in its binding, and tells which pods its copies run while that size changes."""

from collections.abc import Mapping
from dataclasses import replace as amend

from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingSpec, Component, ReplicaRequirements
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.placement import Placement
from navarch.interpreters.interpreter import Workload
from navarch.interpreters.status import count
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.scheduling import Demand, Needs, Pods, divides
from navarch.planner.scheduling.placements import method_of

OUTGROWN = Hold(
    "Unschedulable", "no cluster has room for its components as they have grown, so it stays as it is"
)
_WAS_DIVIDED = Hold(
    "CannotDivide",
    "it now has several pod templates and cannot stay divided; `navarch rebalance` places it whole",
)


def goes_by_room(placement: Placement) -> bool:
    """Whether room decides the shares, or ranks the clusters."""
    return method_of(placement).needs_room or bool(placement.spread_constraints)


def with_size(spec: BindingSpec, workload: Workload | None, *, by_room: bool) -> BindingSpec:
    """The spec with the workload's size. What admission acts on is stored only if it goes `by_room`."""
    if workload is None:
        return replace(spec, replicas=None, replica_requirements=None, components=(), previous_components=())
    if workload.components:
        before = spec.previous_components or spec.components
        return replace(
            spec,
            replicas=None,
            replica_requirements=None,
            components=workload.components,
            previous_components=before if spec.components and before != workload.components else (),
        )
    requirements, previous = workload.requirements, tuple[Component, ...]()
    if not by_room:
        requirements = _basics(requirements)
    elif spec.replicas is not None and spec.wanted_clusters():
        old = (
            spec.previous_components[0].replica_requirements
            if spec.previous_components
            else spec.replica_requirements
        )
        if _basics(old) != _basics(requirements):
            previous = (Component(name="replica", replicas=1, replica_requirements=old),)
    return replace(
        spec,
        replicas=workload.replicas,
        replica_requirements=requirements,
        components=(),
        previous_components=previous,
    )


def _basics(requirements: ReplicaRequirements | None) -> ReplicaRequirements | None:
    if requirements is None or requirements.pod_spec is None:
        return requirements
    request, claim = requirements.resource_request, requirements.node_claim
    return ReplicaRequirements(resource_request=request, node_claim=claim) if request or claim else None


def previous_needs(spec: BindingSpec) -> Needs | None:
    if not (parts := spec.previous_components):
        return None
    return Needs.of(spec.resource.namespace, parts[0].replica_requirements, parts if spec.components else ())


def with_needs(demand: Demand, inputs: Inputs, spec: BindingSpec, workload: Workload) -> Demand:
    """The demand with what the workload's pods need, and what those on its clusters needed before."""
    needs = Needs.of(inputs.key.namespace, workload.requirements, workload.components)
    if (previous := previous_needs(spec)) is None and not spec.components:
        return amend(demand, needs=needs)
    shares = {target.name: target.replicas for target in demand.current}
    demand = amend(demand, needs=needs, present=present_pods(inputs, spec, shares))
    if not (previous and needs.outgrows(previous)):
        return demand
    if spec.components:
        return amend(demand, has_grown=True)
    if not _is_sent(inputs, spec):
        return demand
    stored = inputs.stored_copies()
    copies = {name: inputs.reports.get(name) or stored.get(name) for name in shares}
    updated = {name: count(copy.status, "updatedReplicas") for name, copy in copies.items() if copy}
    return amend(demand, resizing={name: (n or 0) - updated.get(name, 0) for name, n in shares.items()})


def _is_sent(inputs: Inputs, spec: BindingSpec) -> bool:
    """False in the decision that first sees a new size, when the updated replicas still have the old one."""
    stored = inputs.binding.spec if inputs.binding else None
    return stored is not None and _basics(stored.replica_requirements) == _basics(spec.replica_requirements)


def present_pods(inputs: Inputs, spec: BindingSpec, shares: Mapping[str, int | None]) -> dict[str, Pods]:
    """The pods that each share runs, for those that may not all be as the template now has them."""
    previous = previous_needs(spec)
    if spec.components:
        # Nothing says which of its pods have a node, and to count all would free the room of others.
        present: dict[str, Pods] = dict.fromkeys(shares, previous.pods()) if previous else {}
        return present | {name: {} for name in shares if _has_pending_pods(inputs, name)}
    if previous is None:
        return {}
    needs, stored = Needs.of_binding(spec), inputs.stored_copies()
    is_sent = _is_sent(inputs, spec)
    present = {}
    for name, share in shares.items():
        copy = inputs.reports.get(name) or stored.get(name)
        updated = min(share or 0, count(copy.status, "updatedReplicas")) if is_sent and copy else 0
        total = max(share or 0, count(copy.status, "replicas")) if updated and copy else share or 0
        waiting = copy.blockage.unschedulable if copy and copy.blockage else 0
        pods = needs.pods(updated - waiting)
        for pod, number in previous.pods(total - updated).items():
            pods[pod] = pods.get(pod, 0) + number
        present[name] = pods
    return present


def _has_pending_pods(inputs: Inputs, cluster: str) -> bool:
    copy = inputs.reports.get(cluster) or inputs.stored_copies().get(cluster)
    return copy is not None and any(cause.reason == "Unschedulable" for cause in copy.causes)


def without_replaced_pods(spec: BindingSpec, copies: Mapping[str, CopyStatus]) -> BindingSpec:
    """Forgets the previous size of a replica once every copy is healthy at the new one."""
    if not spec.previous_components or spec.components:
        return spec
    is_done = all(copy.applied and copy.health == "Healthy" for copy in copies.values())
    return replace(spec, previous_components=()) if is_done else spec


def undividable(stored: BindingSpec, spec: BindingSpec) -> Hold | None:
    """A hold for a workload that has gained components while several clusters each run a part of it."""
    if not spec.components or stored.components or stored.is_rebalanced:
        return None
    lists = [claim.clusters for claim in stored.claims]
    if stored.placement and divides(stored.placement) and spec.placement and divides(spec.placement):
        lists.append(stored.clusters)
    is_divided = any(sum(1 for target in targets if target.replicas) > 1 for targets in lists)
    return _WAS_DIVIDED if is_divided else None
