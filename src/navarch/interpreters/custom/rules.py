"""Health rules and the merging of phases, for described interpreters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from navarch.interpreters.aggregation import CopySet
from navarch.interpreters.status import conditions_of, count, holds, is_behind, status_of, whole_number
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

HealthRule: TypeAlias = Callable[[Obj], bool]


def _number(copy: Obj, path: str) -> int:
    value = whole_number(dig(copy, *path.split(".")))
    unset = 1 if path == "spec.replicas" else 0
    return unset if value is None else value


def at_least(path: str, floor: str) -> HealthRule:
    return lambda copy: _number(copy, path) >= _number(copy, floor)


def phase_in(*phases: str) -> HealthRule:
    return lambda copy: status_of(copy).get("phase") in phases


def is_ready(copy: Obj) -> bool:
    status = status_of(copy)
    generation = count(copy, "metadata", "generation")
    return holds(status, "Ready") and not is_behind(conditions_of(status)["Ready"], generation)


def rolled_out(updated: str, *totals: str, partition: str = "") -> HealthRule:
    """A rule that no old pod is left, but those that the strategy keeps. `totals[0]` is the desired one."""

    def rule(copy: Obj) -> bool:
        if dig(copy, "spec", "updateStrategy", "type") == "OnDelete":
            return True
        kept = dig(copy, *partition.split(".")) if partition else 0
        if isinstance(kept, str) and kept.endswith("%"):
            kept = -(-count(kept.removesuffix("%")) * _number(copy, totals[0]) // 100)
        return _number(copy, updated) + count(kept) >= max(_number(copy, total) for total in totals)

    return rule


@dataclass(frozen=True)
class Phases:
    """A kind's phases, and how those of the copies merge into the template's."""

    order: tuple[str, ...]
    """The template is in the first of these phases that any copy is in."""
    unreported: str
    """The phase assumed for a copy that has not reported, is out of date, or is in an unlisted phase."""
    final: tuple[str, ...] = ()
    """The phases in which an object never runs again."""

    def merge(self, copies: CopySet) -> str:
        reported = [report.status.get("phase") if report.current else None for report in copies.reports]
        known = [phase if phase in self.order else self.unreported for phase in reported]
        return min(map(str, known), key=self.order.index, default=self.unreported)
