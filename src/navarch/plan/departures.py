"""Clusters that a template leaves. Each stays in the binding until it confirms."""

from collections.abc import Collection, Iterable

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.bindings import BindingSpec, Departure, Dependent, PlacedClaim
from navarch.api.model import Metadata
from navarch.objects.identity import NAMESPACE
from navarch.plan.handover import heir_of
from navarch.plan.situation import Ruling, Situation


class _Reasons:
    """The clusters that a binding names, by why it does. Worked out once for all that leave."""

    def __init__(self, situation: Situation, spec: BindingSpec) -> None:
        self.spec = spec
        self.not_only_needed = replace(spec, required_by=()).named_clusters()
        self.not_only_claimed = replace(spec, claims=()).named_clusters()
        self.claimed = _clusters_of(spec.claims)
        self.claimed_by_policies = _clusters_of(claim for claim in spec.claims if claim.uid)
        self.needed_by_deleted = _clusters_of(
            each for each in spec.required_by if each.name in situation.deleted_dependents
        )
        self.unfollowed = any(each.name in situation.unfollowed_dependents for each in spec.required_by)


def _clusters_of(wishes: Iterable[PlacedClaim | Dependent]) -> set[str]:
    return {target.name for wish in wishes for target in wish.clusters}


def departures(situation: Situation, after: BindingSpec, staying: Collection[str]) -> tuple[Departure, ...]:
    if situation.binding is None:
        return ()
    before, orders = situation.binding.spec, brake_orders(situation.binding.metadata)
    recorded = {departure.name: departure for departure in before.leaving}
    # A cluster that is no longer in the fleet can be told nothing.
    names = sorted(
        name for name in before.named_clusters().difference(staying) if name in situation.candidates
    )
    if not names:
        return ()
    leaving, reasons = [], _Reasons(situation, before)
    scaled_down = (after.replicas or 0) < (before.replicas or 0) and after.placement == before.placement
    for name in names:
        report = situation.reports.get(name)
        if name not in recorded:
            leaving.append(_begin(situation, reasons, name, scaled_down=scaled_down))
        elif recorded[name].brake:
            leaving.append(_at_the_brake(situation, recorded[name], orders.get(name)))
        elif report is None or not report.departed:
            leaving.append(recorded[name])
    return tuple(leaving)


def brake_orders(binding: Metadata) -> dict[str, str]:
    """What `navarch brake` has decided, by cluster: remove, or keep."""
    try:
        return msgspec.json.decode(binding.annotations.get(marks.BRAKE, "{}"), type=dict[str, str])
    except ValueError:
        return {}


def _begin(situation: Situation, before: _Reasons, name: str, *, scaled_down: bool) -> Departure:
    if _is_spared(situation, before, name):
        return Departure(name=name, release=True)
    if situation.rulings is None or not _concerns_the_brake(situation, before, name, scaled_down=scaled_down):
        return Departure(name=name)
    return Departure(name=name, brake="Pending", wholesale=situation.template is None)


def _concerns_the_brake(situation: Situation, before: _Reasons, name: str, *, scaled_down: bool) -> bool:
    """It watches what policies, clusters and containers do, and not what is done to one template."""
    if situation.key.group_kind == NAMESPACE or heir_of(situation, name):
        return False
    if not situation.is_member(name):
        return True
    if situation.template is None:
        return situation.doomed
    if name not in before.not_only_needed:
        return situation.doomed or before.unfollowed
    if name in before.claimed:
        return True  # Scaling never takes a claim off a cluster: a share of zero stays bound.
    return not scaled_down


def _at_the_brake(situation: Situation, departure: Departure, order: str | None) -> Departure:
    name, ruling = departure.name, (situation.rulings or {}).get(departure.name)
    cluster = situation.candidates[name].cluster.metadata
    unjoined = cluster.deletion_timestamp and cluster.annotations.get(marks.PURGE) != "true"
    if unjoined or (departure.brake == "Held" and order == "keep"):
        return Departure(name=name, release=True)
    deleted_since = situation.template is None and not (
        situation.hold or situation.doomed or departure.wholesale
    )
    if departure.brake == "Held":
        return Departure(name=name) if order == "remove" or deleted_since else departure
    if situation.rulings is None or ruling is Ruling.PASS or deleted_since:
        return Departure(name=name)
    return replace(departure, brake="Held") if ruling is Ruling.HOLD else departure


def _is_spared(situation: Situation, before: _Reasons, name: str) -> bool:
    """Preservation is about deletion. A copy that merely moves elsewhere is removed."""
    cluster = situation.candidates[name].cluster.metadata
    propagated = name in before.not_only_claimed or name not in before.claimed_by_policies
    preserved = before.spec.preserve_resources_on_deletion and propagated
    if cluster.deletion_timestamp:
        return cluster.annotations.get(marks.PURGE) != "true" or preserved
    return preserved and (situation.template is None or name in before.needed_by_deleted)
