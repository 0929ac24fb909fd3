"""Merges the conditions of several copies into those of their template."""

from collections.abc import Iterable

from navarch.api.conditions import clip
from navarch.interpreters.aggregation import CopySet, ReportedCopy
from navarch.objects.identity import Obj

_ALARMS = frozenset({"Reconciling", "Stalled", "Degraded", "Failed"})
"""These hold for the fleet if they hold anywhere. All others must hold everywhere."""


def make_condition(type_: str, status: str, reason: str, message: str) -> Obj:
    return {"type": type_, "status": status, "reason": reason, "message": message}


def not_yet_ready(fleet: CopySet) -> Obj:
    return make_condition("Ready", "Unknown", "Progressing", fleet.waiting())


def merge_conditions(fleet: CopySet, types: Iterable[str]) -> list[Obj]:
    merged = (_merge(fleet, type_) for type_ in types)
    return fleet.dated(each for each in merged if each)


def _merge(fleet: CopySet, type_: str) -> Obj | None:
    said = [(report, found) for report in fleet.reports if (found := report.condition(type_))]
    usual = "False" if type_ in _ALARMS else "True"
    if dissent := [(report, found) for report, found in said if found.get("status") != usual]:
        return _quote(fleet, *min(dissent, key=lambda pair: pair[1].get("status") == "Unknown"))
    if said and len(said) == len(fleet.reports):
        return _translate(fleet, said[0][1])
    return not_yet_ready(fleet) if type_ == "Ready" else None


def _quote(fleet: CopySet, report: ReportedCopy, condition: Obj) -> Obj:
    message = f"{report.cluster}: {condition['message']}" if condition.get("message") else report.cluster
    return _translate(fleet, condition) | {"message": clip(message)}


def _translate(fleet: CopySet, condition: Obj) -> Obj:
    if "observedGeneration" in condition:
        return condition | {"observedGeneration": fleet.generation}
    return condition
