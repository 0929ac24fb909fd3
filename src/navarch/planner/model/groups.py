"""What a decision knows of the other templates in its affinity and anti-affinity groups."""

from collections.abc import Sequence
from dataclasses import dataclass

from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.api.kinds.placement import GroupTerm, Placement
from navarch.api.scheduling import AffinityGroups
from navarch.objects.identity import Obj, labels_of


@dataclass(frozen=True, kw_only=True)
class Peers:
    """The other members of a template's groups, each as it was last decided, even if that is not stored."""

    together: Sequence[Binding] = ()
    apart: Sequence[Binding] = ()
    expected: Sequence[BindingSpec] = ()
    """The workloads that will join its affinity group and are not decided yet, if no member is placed."""


NO_PEERS = Peers()


def groups_of(template: Obj, placement: Placement | None) -> AffinityGroups | None:
    """The groups that a template is in under a placement. None if it is in none."""
    if placement is None or (rules := placement.workload_affinity) is None:
        return None
    labels = labels_of(template)

    def group(term: GroupTerm | None) -> str:
        key = term.group_by_label_key if term else None
        return f"{key}={labels[key]}" if key in labels else ""

    together, apart = group(rules.affinity), group(rules.anti_affinity)
    return AffinityGroups(affinity_group=together, anti_affinity_group=apart) if together or apart else None


def running_clusters(spec: BindingSpec) -> set[str]:
    """The clusters that may have a copy which the hub manages, including one that is leaving."""
    released = {removal.name for removal in spec.leaving if removal.release}
    return spec.wanted_clusters() | (spec.outgoing_clusters() - released)
