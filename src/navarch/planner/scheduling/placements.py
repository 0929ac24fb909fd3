"""Reads a placement: its method of division, and its affinity terms in the order to try them."""

from enum import Enum, auto
from typing import NamedTuple

from navarch.api.kinds.placement import Placement, StaticWeight
from navarch.api.kinds.selectors import ClusterAffinity


class Method(Enum):
    """How a placement divides replicas."""

    WHOLE = auto()
    STATIC = auto()
    DYNAMIC = auto()
    AGGREGATED = auto()

    @property
    def needs_room(self) -> bool:
        return self in (Method.DYNAMIC, Method.AGGREGATED)


class Term(NamedTuple):
    """One affinity of a placement, with its overflow affinities."""

    name: str
    tiers: tuple[ClusterAffinity | None, ...]


def divides(placement: Placement) -> bool:
    return method_of(placement) is not Method.WHOLE


def method_of(placement: Placement) -> Method:
    scheduling = placement.replica_scheduling
    if scheduling is None or scheduling.replica_scheduling_type == "Duplicated":
        return Method.WHOLE
    if scheduling.replica_division_preference == "Aggregated":
        return Method.AGGREGATED
    weights = scheduling.weight_preference
    return Method.DYNAMIC if weights and weights.dynamic_weight else Method.STATIC


def static_weights(placement: Placement) -> tuple[StaticWeight, ...]:
    weights = placement.replica_scheduling and placement.replica_scheduling.weight_preference
    return weights.static_weight_list if weights else ()


def terms_from(placement: Placement, name: str) -> list[Term]:
    """Every term, beginning with the named one (or else the first) and wrapping round."""
    if not placement.cluster_affinities:
        return [Term("", (placement.cluster_affinity,))]
    terms = [
        Term(term.affinity_name, (term, *term.overflow_affinities)) for term in placement.cluster_affinities
    ]
    start = next((index for index, term in enumerate(terms) if term.name == name), 0)
    return terms[start:] + terms[:start]


def placement_differs(old: Placement | None, new: Placement, affinity_name: str) -> bool:
    """Whether an edit calls for a new schedule. Of `clusterAffinities`, only the term in use counts."""
    return old is None or (old != new and _in_effect(old, affinity_name) != _in_effect(new, affinity_name))


def _in_effect(placement: Placement, affinity_name: str) -> tuple[object, ...]:
    """The parts of a placement that affect the schedule, with defaults spelled out."""
    rest = placement.cluster_tolerations, placement.spread_constraints
    term = terms_from(placement, affinity_name)[0]
    tiers = [tier or ClusterAffinity() for tier in term.tiers]
    return rest, tiers, method_of(placement), static_weights(placement)
