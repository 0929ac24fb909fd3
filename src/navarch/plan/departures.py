"""Clusters that a template leaves. Each stays in the binding until it confirms."""

from collections.abc import Collection

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.bindings import BindingSpec, Departure
from navarch.plan.situation import Situation


def departures(situation: Situation, staying: Collection[str]) -> tuple[Departure, ...]:
    if situation.binding is None:
        return ()
    before = situation.binding.spec
    recorded = {departure.name: departure for departure in before.leaving}
    leaving = []
    # A cluster that is no longer in the fleet can be told nothing.
    for name in sorted(before.named_clusters().intersection(situation.candidates).difference(staying)):
        report = situation.reports.get(name)
        if name not in recorded:
            leaving.append(Departure(name=name, release=_is_spared(situation, before, name)))
        elif report is None or not report.departed:
            leaving.append(recorded[name])
    return tuple(leaving)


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
