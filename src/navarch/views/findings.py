"""What the matrix shows of a binding: a verdict, and its cells with equal ones grouped."""

from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import msgspec

from navarch.api.conditions import find_condition
from navarch.api.kinds.bindings import Binding
from navarch.objects.identity import Key
from navarch.views.copies import Cell, State, cells_of

_LONGEST_NOTE = 200


class VerdictLevel(IntEnum):
    FINE = 0
    BUSY = 1
    WARNING = 2
    ERROR = 3


class Verdict(NamedTuple):
    severity: VerdictLevel
    title: str
    detail: str = ""


_BY_STATE = {
    State.FAILED: (VerdictLevel.ERROR, "Not applied"),
    State.UNHEALTHY: (VerdictLevel.ERROR, "Unhealthy"),
    State.STALE: (VerdictLevel.WARNING, "Out of reach"),
    State.LEAVING: (VerdictLevel.BUSY, "Leaving"),
    State.PENDING: (VerdictLevel.BUSY, "Pending"),
    State.RETAINED: (VerdictLevel.BUSY, "Retained"),
}
_BY_CONDITION = {
    ("Scheduled", "False"): (VerdictLevel.ERROR, "Not scheduled"),
    ("RemovalHeld", "True"): (VerdictLevel.WARNING, "Removal held"),
    ("Moving", "True"): (VerdictLevel.BUSY, "Moving"),
    ("Dispatching", "False"): (VerdictLevel.WARNING, "Held"),
    ("ClaimsDisagree", "True"): (VerdictLevel.WARNING, "Policies disagree"),
    ("StatusAggregated", "False"): (VerdictLevel.WARNING, "No status"),
}
_BY_PHASE = {
    "Halted": (VerdictLevel.ERROR, "Rollout halted"),
    "RolledBack": (VerdictLevel.ERROR, "Rolled back"),
    "AwaitingApproval": (VerdictLevel.WARNING, "Needs approval"),
    "Paused": (VerdictLevel.WARNING, "Rollout paused"),
    "Progressing": (VerdictLevel.BUSY, "Rolling out"),
    "Soaking": (VerdictLevel.BUSY, "Soaking"),
}
_BY_REASON = dict.fromkeys(("RenderFailed", "InterpreterError"), (VerdictLevel.ERROR, "Cannot render"))


class CellGroup(NamedTuple):
    state: State
    ready: int | None
    share: int | None
    drifted: bool
    clusters: tuple[int, ...]


class MatrixRow(msgspec.Struct, frozen=True, array_like=True):
    key: Key
    version: str
    """The binding's, so that an open view of the object knows to look again."""
    finding: Verdict | None
    groups: tuple[CellGroup, ...]


def row_of(binding: Binding, number: Callable[[str], int]) -> MatrixRow:
    """`number` gives the short stand-in for a cluster's name."""
    cells = cells_of(binding)
    grouped: dict[tuple[State, int | None, int | None, bool], list[int]] = {}
    for cluster, cell in cells.items():
        grouped.setdefault((cell.state, cell.ready, cell.share, bool(cell.drift)), []).append(number(cluster))
    worst = next(iter(findings_of(binding, cells)), None)
    return MatrixRow(
        binding.spec.resource.key,
        binding.metadata.resource_version,
        worst and worst._replace(detail=worst.detail[:_LONGEST_NOTE]),
        tuple(CellGroup(*look, tuple(clusters)) for look, clusters in grouped.items()),
    )


def findings_of(binding: Binding, cells: Mapping[str, Cell]) -> list[Verdict]:
    """All that is amiss or under way, the worst first."""
    findings = [*_of_conditions(binding), *_of_cells(cells)]
    return sorted(findings, key=lambda finding: -finding.severity)


def _of_conditions(binding: Binding) -> Iterator[Verdict]:
    if (rollout := binding.status.rollout) and rollout.phase in _BY_PHASE:
        yield Verdict(*_BY_PHASE[rollout.phase], rollout.message)
    for (type_, status), verdict in _BY_CONDITION.items():
        found = find_condition(binding.status.conditions, type_)
        if found and found.status == status:
            yield Verdict(*_BY_REASON.get(found.reason, verdict), found.message or found.reason)


def _of_cells(cells: Mapping[str, Cell]) -> Iterator[Verdict]:
    messages: dict[State, dict[str, str]] = {}
    for cluster, cell in cells.items():
        messages.setdefault(cell.state, {})[cluster] = cell.message
    for state, verdict in _BY_STATE.items():
        if state in messages:
            yield Verdict(*verdict, _where(messages[state]))
    if drifted := {cluster: ", ".join(cell.drift) for cluster, cell in cells.items() if cell.drift}:
        yield Verdict(VerdictLevel.WARNING, "Drifted", _where(drifted))


def _where(messages: Mapping[str, str]) -> str:
    first, message = next(iter(messages.items()))
    place = f"on {first}" if len(messages) == 1 else f"on {first} and {len(messages) - 1} more"
    return f"{place}: {message}" if message else place
