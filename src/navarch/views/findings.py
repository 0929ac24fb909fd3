"""Makes the rows of the matrix: a binding's findings and grouped cells, or a policy's findings."""

import re
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import msgspec

from navarch.api import conditions
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import wrapped_key
from navarch.api.scheduling import REPLICAS_BLOCKED, STATE_PRESERVED
from navarch.api.served import ENVELOPE, FEDERATED_RESOURCE_QUOTA
from navarch.objects.identity import Key, Obj
from navarch.objects.text import name_some
from navarch.planner.model.budget import OVER_BUDGET
from navarch.planner.model.order import ORDERED
from navarch.planner.quota.limits import QUOTA_EXCEEDED
from navarch.views.copies import Cell, CellState, cells_of, repeated_conditions
from navarch.views.envelopes import envelope_problems
from navarch.views.policies import problems_of
from navarch.views.quotas import quota_row
from navarch.views.rollouts import describe_rollout

_MAX_DETAIL_LENGTH = 200


class Level(IntEnum):
    """How serious a finding is. The page knows these numbers."""

    FINE = 0
    BUSY = 1
    WARNING = 2
    ERROR = 3


class RowFinding(NamedTuple):
    """Something about an object that is wrong or in progress."""

    severity: Level
    title: str
    detail: str = ""


_BY_STATE = {
    CellState.FAILED: (Level.ERROR, "Not applied"),
    CellState.UNHEALTHY: (Level.ERROR, "Unhealthy"),
    CellState.STALE: (Level.WARNING, "Out of reach"),
    CellState.LEAVING: (Level.BUSY, "Leaving"),
    CellState.PENDING: (Level.BUSY, "Pending"),
    CellState.PROGRESSING: (Level.BUSY, "Progressing"),
    CellState.RETAINED: (Level.BUSY, "Retained"),
}
_BY_CONDITION = {
    (conditions.SCHEDULED, "False"): (Level.ERROR, "Not scheduled"),
    (conditions.REMOVAL_HELD, "True"): (Level.WARNING, "Removal held"),
    (REPLICAS_BLOCKED, "True"): (Level.ERROR, "Replicas blocked"),
    (STATE_PRESERVED, "False"): (Level.WARNING, "State not preserved"),
    (conditions.MOVING, "True"): (Level.BUSY, "Moving"),
    (conditions.DISPATCHING, "False"): (Level.WARNING, "Held"),
    (ORDERED, "False"): (Level.ERROR, "Order not met"),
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
_BY_REASON = {
    "RenderFailed": (Level.ERROR, "Cannot render"),
    "InterpreterError": (Level.ERROR, "Cannot render"),
    QUOTA_EXCEEDED: (Level.ERROR, "Over quota"),
    OVER_BUDGET: (Level.ERROR, "Too costly"),
}


class CellGroup(NamedTuple):
    """The clusters, by number, whose cells look the same."""

    state: CellState
    ready: int | None
    share: int | None
    drifted: bool
    clusters: tuple[int, ...]


class MatrixRow(msgspec.Struct, frozen=True, array_like=True):
    """One binding, quota or policy with problems, and its worst finding."""

    key: Key
    version: str
    """Its resourceVersion, so that an open panel knows when to reload."""
    finding: RowFinding | None
    groups: tuple[CellGroup, ...] | None
    """None for what is not a binding."""


def row_of(binding: Binding, number: Callable[[str], int]) -> MatrixRow:
    """The binding's row. `number` gives the number that stands for a cluster's name."""
    cells = cells_of(binding)
    grouped: dict[tuple[CellState, int | None, int | None, bool], list[int]] = {}
    for cluster, cell in cells.items():
        grouped.setdefault((cell.state, cell.ready, cell.share, bool(cell.drift)), []).append(number(cluster))
    return MatrixRow(
        binding.spec.resource.key,
        binding.metadata.resource_version,
        _worst(findings_of(binding, cells)),
        tuple(CellGroup(*look, tuple(clusters)) for look, clusters in grouped.items()),
    )


def policy_matrix_row(obj: Obj) -> MatrixRow | None:
    """The row of a quota, or of a policy or Envelope that has problems."""
    worst = _worst(policy_findings(obj))
    key = wrapped_key(obj) if _is_envelope(obj) else Key.of(obj)
    return worst and MatrixRow(key, obj["metadata"].get("resourceVersion", ""), worst, None)


def _worst(findings: list[RowFinding]) -> RowFinding | None:
    return findings[0]._replace(detail=findings[0].detail[:_MAX_DETAIL_LENGTH]) if findings else None


def policy_findings(obj: Obj) -> list[RowFinding]:
    """All findings of a quota, a policy or an Envelope, the worst first."""
    problems = envelope_problems(obj) if _is_envelope(obj) else problems_of(obj)
    findings = [RowFinding(Level.WARNING, _words(problem.reason), problem.message) for problem in problems]
    if Key.of(obj).group_kind == FEDERATED_RESOURCE_QUOTA.group_kind:
        quota = quota_row(obj)
        if quota.shortage:
            findings.append(RowFinding(Level.WARNING, "Used up", quota.shortage))
        is_counted = not quota.overall or any(use.used is not None for use in quota.overall)
        label = (Level.FINE, "In use") if is_counted else (Level.BUSY, "Not counted")
        findings.append(RowFinding(*label, ", ".join(map(str, quota.overall))))
    return findings


def _is_envelope(obj: Obj) -> bool:
    return Key.of(obj).group_kind == ENVELOPE.group_kind


def _words(reason: str) -> str:
    """A reason such as UnknownCluster as "Unknown cluster"."""
    return re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", reason)


def findings_of(binding: Binding, cells: Mapping[str, Cell]) -> list[RowFinding]:
    """All of a binding's findings, the worst first."""
    findings = [*_of_conditions(binding), *_of_cells(cells)]
    return sorted(findings, key=lambda finding: -finding.severity)


def _of_conditions(binding: Binding) -> Iterator[RowFinding]:
    if (rollout := binding.status.rollout) and rollout.phase in _BY_PHASE:
        yield RowFinding(*_BY_PHASE[rollout.phase], describe_rollout(binding))
    applied = conditions.find_condition(binding.status.conditions, conditions.FULLY_APPLIED)
    if applied and applied.reason == conditions.FIELDS_DROPPED:
        yield RowFinding(Level.WARNING, "Fields dropped", applied.message)
    repeated = repeated_conditions(binding)
    for (type_, status), label in _BY_CONDITION.items():
        found = conditions.find_condition(binding.status.conditions, type_)
        if found and found.status == status and type_ not in repeated:
            yield RowFinding(*_BY_REASON.get(found.reason, label), found.message or found.reason)


def _of_cells(cells: Mapping[str, Cell]) -> Iterator[RowFinding]:
    messages: dict[CellState, dict[str, str]] = {}
    for cluster, cell in cells.items():
        messages.setdefault(cell.state, {})[cluster] = cell.message
    for state, label in _BY_STATE.items():
        if state in messages:
            yield RowFinding(*label, _where(messages[state]))
    if drifted := {cluster: ", ".join(cell.drift) for cluster, cell in cells.items() if cell.drift}:
        yield RowFinding(Level.WARNING, "Drifted", _where(drifted))


def _where(messages: Mapping[str, str]) -> str:
    """One cluster's message, then its name and a count of the others. A narrow screen cuts the end."""
    names = sorted(messages, key=lambda name: not messages[name])
    place, message = f"on {name_some(names, 1)}", messages[names[0]]
    return f"{message}, {place}" if message else place
