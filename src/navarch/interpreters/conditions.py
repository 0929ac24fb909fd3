"""Merges the conditions of several copies into those of their template."""

from collections.abc import Iterable

from navarch.api.conditions import clip
from navarch.interpreters.aggregation import CopySet, ReportedCopy
from navarch.objects.identity import Obj

_ABNORMAL_TRUE = frozenset({"Reconciling", "Stalled", "Degraded", "Failed"})
"""Conditions that are True for the template if they are on any copy. Others must be True on all."""


def make_condition(type_: str, status: str, reason: str, message: str) -> Obj:
    return {"type": type_, "status": status, "reason": reason, "message": message}


def not_yet_ready(copies: CopySet) -> Obj:
    return make_condition("Ready", "Unknown", "Progressing", copies.waiting())


def merge_conditions(copies: CopySet, types: Iterable[str]) -> list[Obj]:
    return copies.dated(merged for type_ in types if (merged := _merge(copies, type_)))


def _merge(copies: CopySet, type_: str) -> Obj | None:
    reported = [(report, found) for report in copies.reports if (found := report.condition(type_))]
    usual = "False" if type_ in _ABNORMAL_TRUE else "True"
    if abnormal := [(report, found) for report, found in reported if found.get("status") != usual]:
        return _with_cluster_name(copies, *min(abnormal, key=lambda pair: pair[1].get("status") == "Unknown"))
    if reported and len(reported) == len(copies.reports):
        return _with_template_generation(copies, reported[0][1])
    return not_yet_ready(copies) if type_ == "Ready" else None


def _with_cluster_name(copies: CopySet, report: ReportedCopy, condition: Obj) -> Obj:
    message = f"{report.cluster}: {condition['message']}" if condition.get("message") else report.cluster
    return _with_template_generation(copies, condition) | {"message": clip(message)}


def _with_template_generation(copies: CopySet, condition: Obj) -> Obj:
    if "observedGeneration" in condition:
        return condition | {"observedGeneration": copies.generation}
    return condition
