"""Turns a binding into a row of the matrix: its findings, and its cells with equal ones grouped."""

from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import msgspec

from navarch.api import conditions
from navarch.api.kinds.bindings import Binding
from navarch.objects.identity import Key
from navarch.objects.text import name_some
from navarch.views.copies import Cell, CellState, cells_of

_MAX_DETAIL_LENGTH = 200


class Level(IntEnum):
    """How serious a finding is. The page knows these numbers."""

    FINE = 0
    BUSY = 1
    WARNING = 2
    ERROR = 3


class BindingFinding(NamedTuple):
    """Something about a binding that is wrong or in progress."""

    severity: Level
    title: str
    detail: str = ""


_BY_STATE = {
    CellState.FAILED: (Level.ERROR, "Not applied"),
    CellState.UNHEALTHY: (Level.ERROR, "Unhealthy"),
    CellState.STALE: (Level.WARNING, "Out of reach"),
    CellState.LEAVING: (Level.BUSY, "Leaving"),
    CellState.PENDING: (Level.BUSY, "Pending"),
    CellState.RETAINED: (Level.BUSY, "Retained"),
}
_BY_CONDITION = {
    (conditions.SCHEDULED, "False"): (Level.ERROR, "Not scheduled"),
    (conditions.REMOVAL_HELD, "True"): (Level.WARNING, "Removal held"),
    (conditions.MOVING, "True"): (Level.BUSY, "Moving"),
    (conditions.DISPATCHING, "False"): (Level.WARNING, "Held"),
    (conditions.CLAIMS_DISAGREE, "True"): (Level.WARNING, "Policies disagree"),
    (conditions.STATUS_AGGREGATED, "False"): (Level.WARNING, "No status"),
}
_BY_PHASE = {
    "Halted": (Level.ERROR, "Rollout halted"),
    "RolledBack": (Level.ERROR, "Rolled back"),
    "AwaitingApproval": (Level.WARNING, "Needs approval"),
    "Paused": (Level.WARNING, "Rollout paused"),
    "Progressing": (Level.BUSY, "Rolling out"),
    "Soaking": (Level.BUSY, "Soaking"),
}
_BY_REASON = dict.fromkeys(("RenderFailed", "InterpreterError"), (Level.ERROR, "Cannot render"))


class CellGroup(NamedTuple):
    """The clusters, by number, whose cells look the same."""

    state: CellState
    ready: int | None
    share: int | None
    drifted: bool
    clusters: tuple[int, ...]


class MatrixRow(msgspec.Struct, frozen=True, array_like=True):
    """One binding, with its worst finding."""

    key: Key
    version: str
    """The binding's resourceVersion, so that an open panel knows when to reload."""
    finding: BindingFinding | None
    groups: tuple[CellGroup, ...]


def row_of(binding: Binding, number: Callable[[str], int]) -> MatrixRow:
    """The binding's row. `number` gives the number that stands for a cluster's name."""
    cells = cells_of(binding)
    grouped: dict[tuple[CellState, int | None, int | None, bool], list[int]] = {}
    for cluster, cell in cells.items():
        grouped.setdefault((cell.state, cell.ready, cell.share, bool(cell.drift)), []).append(number(cluster))
    worst = next(iter(findings_of(binding, cells)), None)
    return MatrixRow(
        binding.spec.resource.key,
        binding.metadata.resource_version,
        worst and worst._replace(detail=worst.detail[:_MAX_DETAIL_LENGTH]),
        tuple(CellGroup(*look, tuple(clusters)) for look, clusters in grouped.items()),
    )


def findings_of(binding: Binding, cells: Mapping[str, Cell]) -> list[BindingFinding]:
    """All of a binding's findings, the worst first."""
    findings = [*_of_conditions(binding), *_of_cells(cells)]
    return sorted(findings, key=lambda finding: -finding.severity)


def _of_conditions(binding: Binding) -> Iterator[BindingFinding]:
    if (rollout := binding.status.rollout) and rollout.phase in _BY_PHASE:
        yield BindingFinding(*_BY_PHASE[rollout.phase], rollout.message)
    for (type_, status), label in _BY_CONDITION.items():
        found = conditions.find_condition(binding.status.conditions, type_)
        if found and found.status == status:
            yield BindingFinding(*_BY_REASON.get(found.reason, label), found.message or found.reason)


def _of_cells(cells: Mapping[str, Cell]) -> Iterator[BindingFinding]:
    messages: dict[CellState, dict[str, str]] = {}
    for cluster, cell in cells.items():
        messages.setdefault(cell.state, {})[cluster] = cell.message
    for state, label in _BY_STATE.items():
        if state in messages:
            yield BindingFinding(*label, _where(messages[state]))
    if drifted := {cluster: ", ".join(cell.drift) for cluster, cell in cells.items() if cell.drift}:
        yield BindingFinding(Level.WARNING, "Drifted", _where(drifted))


def _where(messages: Mapping[str, str]) -> str:
    place, message = f"on {name_some(list(messages), 1)}", next(iter(messages.values()))
    return f"{place}: {message}" if message else place
