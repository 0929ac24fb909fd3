"""Clusters that a template leaves. Each stays in the binding until it confirms."""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.bindings import BindingSpec, Departure
from navarch.api.model import Metadata
from navarch.objects.identity import NAMESPACE
from navarch.plan.handover import heir_of
from navarch.plan.situation import Ruling, Situation


def departures(situation: Situation, after: BindingSpec, staying: Collection[str]) -> tuple[Departure, ...]:
    if situation.binding is None:
        return ()
    before, orders = situation.binding.spec, brake_orders(situation.binding.metadata)
    recorded = {departure.name: departure for departure in before.leaving}
    leaving = []
    # A cluster that is no longer in the fleet can be told nothing.
    for name in sorted(before.named_clusters().intersection(situation.candidates).difference(staying)):
        report = situation.reports.get(name)
        if name not in recorded:
            leaving.append(_begin(situation, before, after, name))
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


def _begin(situation: Situation, before: BindingSpec, after: BindingSpec, name: str) -> Departure:
    if _is_spared(situation, before, name):
        return Departure(name=name, release=True)
    if situation.rulings is None or not _concerns_the_brake(situation, before, after, name):
        return Departure(name=name)
    return Departure(name=name, brake="Pending", wholesale=situation.template is None)


def _concerns_the_brake(situation: Situation, before: BindingSpec, after: BindingSpec, name: str) -> bool:
    """It watches what policies, clusters and containers do, and not what is done to one template."""
    if situation.key.group_kind == NAMESPACE or heir_of(situation, name):
        return False
    if not situation.is_member(name):
        return True
    if situation.template is None:
        return situation.doomed
    if name not in replace(before, required_by=()).named_clusters():
        return situation.doomed or any(
            each.name in situation.unfollowed_dependents for each in before.required_by
        )
    if any(target.name == name for claim in before.claims for target in claim.clusters):
        return True  # Scaling never takes a claim off a cluster: a share of zero stays bound.
    scaled_down = (after.replicas or 0) < (before.replicas or 0) and after.placement == before.placement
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


def _is_spared(situation: Situation, before: BindingSpec, name: str) -> bool:
    """Preservation is about deletion. A copy that merely moves elsewhere is removed."""
    cluster = situation.candidates[name].cluster.metadata
    claimed = {target.name for claim in before.claims if claim.uid for target in claim.clusters}
    propagated = name in replace(before, claims=()).named_clusters() or name not in claimed
    preserved = before.preserve_resources_on_deletion and propagated
    if cluster.deletion_timestamp:
        return cluster.annotations.get(marks.PURGE) != "true" or preserved
    lost_its_dependent = any(
        dependent.name in situation.deleted_dependents
        and any(each.name == name for each in dependent.clusters)
        for dependent in before.required_by
    )
    return preserved and (situation.template is None or lost_its_dependent)
