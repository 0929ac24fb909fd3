"""What a workload's pods need of a cluster, in a form that is parsed once and can be a cache's key."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import msgspec
from msgspec import Struct

from navarch.api.capacity.tables import Amounts, NodeToleration
from navarch.api.kinds.bindings import BindingSpec, Component, ReplicaRequirements
from navarch.objects.identity import Obj
from navarch.objects.quantities import Resources, parse_resources


class NodeRequirement(Struct, frozen=True):
    """One expression of a node affinity."""

    key: str
    operator: str
    values: tuple[str, ...] = ()


class NodeTerm(Struct, frozen=True, rename="camel"):
    """One term of a node affinity. A node has to meet all of it, and an empty one selects no node."""

    match_expressions: tuple[NodeRequirement, ...] = ()
    match_fields: tuple[NodeRequirement, ...] = ()


class NodeClaim(Struct, frozen=True, cache_hash=True):
    """Which nodes a pod may run on."""

    selector: tuple[tuple[str, str], ...] = ()
    terms: tuple[NodeTerm, ...] | None = None
    """Those of its required affinity, if it has one."""
    tolerations: tuple[NodeToleration, ...] = ()


class PodNeeds(Struct, frozen=True, cache_hash=True):
    """What one pod needs."""

    request: Amounts = ()
    """Apart from its place among a node's pods."""
    claim: NodeClaim = NodeClaim()
    namespace: str = ""
    priority_class: str = ""
    runtime_class: str = ""
    spec: bytes = b""
    """What admission acts on, as JSON. Empty if a script or a webhook gave only the request."""

    @classmethod
    def of(cls, namespace: str, requirements: ReplicaRequirements | None) -> "PodNeeds":
        if requirements is None:
            return cls(namespace=namespace)
        spec = requirements.pod_spec
        return cls(
            request=amounts_of(parse_resources(requirements.resource_request)),
            claim=_claim(requirements.node_claim) if requirements.node_claim else NodeClaim(),
            namespace=namespace,
            priority_class=requirements.priority_class_name,
            runtime_class=str(spec.get("runtimeClassName") or "") if spec else "",
            spec=msgspec.json.encode(spec, order="sorted") if spec else b"",
        )

    def fits_in_place_of(self, other: "PodNeeds") -> bool:
        had = dict(other.request)
        is_no_larger = all(amount <= had.get(name, 0) for name, amount in self.request)
        return is_no_larger and (self.claim, self.runtime_class) == (other.claim, other.runtime_class)


Pods: TypeAlias = Mapping[PodNeeds, int]
"""So many pods of each sort."""


class PodGroup(NamedTuple):
    """Pods that are alike."""

    pod: PodNeeds
    size: int = 1
    component: str = ""


class Needs(NamedTuple):
    """The pods that room is counted in: one replica, or all those of a workload that is not divided."""

    groups: tuple[PodGroup, ...] = (PodGroup(PodNeeds()),)
    has_components: bool = False

    @classmethod
    def of(
        cls, namespace: str, requirements: ReplicaRequirements | None, components: Sequence[Component] = ()
    ) -> "Needs":
        if not components:
            return cls((PodGroup(PodNeeds.of(namespace, requirements)),))
        groups = (
            PodGroup(PodNeeds.of(namespace, part.replica_requirements), part.replicas, part.name)
            for part in components
            if part.replicas
        )
        return cls(tuple(groups), has_components=True)

    @classmethod
    def of_binding(cls, spec: BindingSpec) -> "Needs":
        return cls.of(spec.resource.namespace, spec.replica_requirements, spec.components)

    @classmethod
    def together(cls, workloads: Iterable[tuple["Needs", int]]) -> "Needs":
        """So many replicas of each workload, as one unit."""
        groups = (
            group._replace(size=group.size * replicas)
            for needs, replicas in workloads
            for group in needs.groups
            if replicas
        )
        return cls(tuple(groups))

    def pods(self, replicas: int = 1) -> dict[PodNeeds, int]:
        pods: dict[PodNeeds, int] = {}
        for group in self.groups if replicas > 0 else ():
            pods[group.pod] = pods.get(group.pod, 0) + group.size * replicas
        return pods

    def outgrows(self, before: "Needs") -> bool:
        """Whether some pod would not fit where one of the same component was."""
        had = {group.component: group for group in before.groups}
        return not all(
            (old := had.get(group.component))
            and group.size <= old.size
            and group.pod.fits_in_place_of(old.pod)
            for group in self.groups
        )


def amounts_of(resources: Resources) -> Amounts:
    return tuple(sorted((name, n) for name, n in resources.items() if n > 0 and name != "pods"))


class _Affinity(Struct, rename="camel"):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class _GivenClaim(Struct, rename="camel"):
    node_selector: dict[str, str] = {}
    hard_node_affinity: _Affinity | None = None
    tolerations: tuple[NodeToleration, ...] = ()


def _claim(given: Obj) -> NodeClaim:
    try:
        claim = msgspec.convert(_without_blanks(given), _GivenClaim)
    except msgspec.ValidationError:
        return NodeClaim(terms=())  # No API server would take such a pod.
    terms = claim.hard_node_affinity.node_selector_terms if claim.hard_node_affinity else None
    return NodeClaim(tuple(sorted(claim.node_selector.items())), terms, claim.tolerations)


def _without_blanks(value: object) -> object:
    """A custom resource may hold nulls, and Lua writes an empty list as an empty table."""
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item not in (None, {})}
    return list(map(_without_blanks, value)) if isinstance(value, list) else value
