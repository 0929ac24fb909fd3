"""Decides which removals the deletion brake rules on, and which changes it holds."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.kinds.bindings import BindingSpec, PendingRemoval, Unplaced
from navarch.objects.identity import Key
from navarch.planner.model.inputs import Inputs, Ruling

WORKLOAD_LIMIT = 10
"""One change may not take this many workloads off a cluster without placing them elsewhere."""


class Removal(NamedTuple):
    """One copy that a change would remove."""

    key: Key
    cluster: str
    is_workload: bool = False
    unplaced: Unplaced | None = None


def holds(change: Collection[Removal], others: int, limit: int) -> Mapping[Removal, str]:
    """The removals of one change that are held, each with the reason.

    `others` is how many more copies count with them: their dependencies, and the last minute's removals.
    """
    if len(change) + others > limit:
        return dict.fromkeys(change, f"more than {limit} copies would be removed within a minute")
    unplaced = [removal for removal in change if removal.unplaced]
    lost = Counter(removal.cluster for removal in unplaced if removal.is_workload)
    unmatched = {r.cluster for r in unplaced if r.is_workload and r.unplaced == "NoCluster"}
    held = {}
    for removal in unplaced:
        if lost[removal.cluster] >= WORKLOAD_LIMIT:
            held[removal] = (
                f"{lost[removal.cluster]} workloads would leave {removal.cluster} for no other cluster"
            )
        elif removal.cluster in unmatched and removal.unplaced == "NoCluster":
            held[removal] = "a policy would match no cluster, and lose all its workloads"
    return held


def why_unplaced(inputs: Inputs, before: BindingSpec, after: BindingSpec, name: str) -> Unplaced | None:
    """Why no other cluster takes the copy over. None if one does, or a drain or purge is the cause."""
    if after.replacements or not inputs.is_member(name):
        return None
    empty = {claim.source for claim in after.claims if claim.uid and not claim.clusters}
    had_it = (
        claim.source for claim in before.claims if any(target.name == name for target in claim.clusters)
    )
    if empty and (not after.wanted_clusters() or not empty.isdisjoint(had_it)):
        return "NoCluster"
    is_drained = any(taint.key == marks.DRAINING for taint in inputs.candidates[name].cluster.spec.taints)
    return None if is_drained else "NowhereNew"


def apply_ruling(
    inputs: Inputs, removal: PendingRemoval, after: BindingSpec, order: str | None
) -> PendingRemoval:
    """Apply the brake's ruling, or a person's order, to a removal."""
    name, ruling = removal.name, (inputs.rulings or {}).get(removal.name)
    if removal.brake == "Held" and order == "keep":
        return PendingRemoval(name=name, release=True)
    deleted_since = inputs.is_deleted and not (inputs.is_parent_terminating or removal.wholesale)
    if deleted_since or (order == "remove" if removal.brake == "Held" else inputs.rulings is None):
        return replace(removal, brake=None, wholesale=False)
    if removal.brake == "Held":
        # As when a label is taken off one cluster, and only then put on another.
        has_moved = removal.unplaced and after.replacements
        return replace(removal, brake="Pending", unplaced=None) if has_moved else removal
    if ruling is Ruling.PASS:
        return replace(removal, brake=None, wholesale=False)
    return replace(removal, brake="Held") if ruling is Ruling.HOLD else removal
