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


class Severity(IntEnum):
    FINE = 0
    BUSY = 1
    WARNING = 2
    ERROR = 3


class Finding(NamedTuple):
    severity: Severity
    title: str
    detail: str = ""


_BY_STATE = {
    State.FAILED: (Severity.ERROR, "Not applied"),
    State.UNHEALTHY: (Severity.ERROR, "Unhealthy"),
    State.STALE: (Severity.WARNING, "Out of reach"),
    State.LEAVING: (Severity.BUSY, "Leaving"),
    State.PENDING: (Severity.BUSY, "Pending"),
    State.RETAINED: (Severity.BUSY, "Retained"),
}
_BY_CONDITION = {
    ("Scheduled", "False"): (Severity.ERROR, "Not scheduled"),
    ("RemovalHeld", "True"): (Severity.WARNING, "Removal held"),
    ("Moving", "True"): (Severity.BUSY, "Moving"),
    ("Dispatching", "False"): (Severity.WARNING, "Held"),
    ("ClaimsDisagree", "True"): (Severity.WARNING, "Policies disagree"),
    ("StatusAggregated", "False"): (Severity.WARNING, "No status"),
}
_BY_PHASE = {
    "Halted": (Severity.ERROR, "Rollout halted"),
    "RolledBack": (Severity.ERROR, "Rolled back"),
    "AwaitingApproval": (Severity.WARNING, "Needs approval"),
    "Paused": (Severity.WARNING, "Rollout paused"),
    "Progressing": (Severity.BUSY, "Rolling out"),
    "Soaking": (Severity.BUSY, "Soaking"),
}
_BY_REASON = dict.fromkeys(("RenderFailed", "InterpreterError"), (Severity.ERROR, "Cannot render"))


class Group(NamedTuple):
    state: State
    ready: int | None
    share: int | None
    drifted: bool
    clusters: tuple[int, ...]


class Row(msgspec.Struct, frozen=True, array_like=True):
    key: Key
    version: str
    """The binding's, so that an open view of the object knows to look again."""
    finding: Finding | None
    groups: tuple[Group, ...]


def row_of(binding: Binding, number: Callable[[str], int]) -> Row:
    """`number` gives the short stand-in for a cluster's name."""
    cells = cells_of(binding)
    grouped: dict[tuple[State, int | None, int | None, bool], list[int]] = {}
    for cluster, cell in cells.items():
        grouped.setdefault((cell.state, cell.ready, cell.share, bool(cell.drift)), []).append(number(cluster))
    worst = next(iter(findings_of(binding, cells)), None)
    return Row(
        binding.spec.resource.key,
        binding.metadata.resource_version,
        worst and worst._replace(detail=worst.detail[:_LONGEST_NOTE]),
        tuple(Group(*look, tuple(clusters)) for look, clusters in grouped.items()),
    )


def findings_of(binding: Binding, cells: Mapping[str, Cell]) -> list[Finding]:
    """All that is amiss or under way, the worst first."""
    findings = [*_of_conditions(binding), *_of_cells(cells)]
    return sorted(findings, key=lambda finding: -finding.severity)


def _of_conditions(binding: Binding) -> Iterator[Finding]:
    if (rollout := binding.status.rollout) and rollout.phase in _BY_PHASE:
        yield Finding(*_BY_PHASE[rollout.phase], rollout.message)
    for (type_, status), verdict in _BY_CONDITION.items():
        found = find_condition(binding.status.conditions, type_)
        if found and found.status == status:
            yield Finding(*_BY_REASON.get(found.reason, verdict), found.message or found.reason)


def _of_cells(cells: Mapping[str, Cell]) -> Iterator[Finding]:
    messages: dict[State, dict[str, str]] = {}
    for cluster, cell in cells.items():
        messages.setdefault(cell.state, {})[cluster] = cell.message
    for state, verdict in _BY_STATE.items():
        if state in messages:
            yield Finding(*verdict, _where(messages[state]))
    if drifted := {cluster: ", ".join(cell.drift) for cluster, cell in cells.items() if cell.drift}:
        yield Finding(Severity.WARNING, "Drifted", _where(drifted))


def _where(messages: Mapping[str, str]) -> str:
    first, message = next(iter(messages.items()))
    place = f"on {first}" if len(messages) == 1 else f"on {first} and {len(messages) - 1} more"
    return f"{place}: {message}" if message else place
