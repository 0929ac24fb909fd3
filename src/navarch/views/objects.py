"""Reads a binding for `navarch status`: where its template is, what is wrong, and what is only under way."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from navarch.api import conditions
from navarch.api.compaction.ledger import copies_of
from navarch.api.conditions import Condition
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.envelopes import envelope_named_by
from navarch.api.model import load
from navarch.api.scheduling import REPLICAS_BLOCKED
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.text import name_some
from navarch.planner.status.copy_state import CopyHealth, CopyState, copy_health, copy_state, describe_health
from navarch.views.copies import repeated_conditions, replicas_by_cluster
from navarch.views.rollouts import UNDER_WAY, describe_rollout

_BAD_IF_TRUE = (
    conditions.DRIFTED,
    conditions.REMOVAL_HELD,
    conditions.CLAIMS_DISAGREE,
    conditions.MOVING,
    REPLICAS_BLOCKED,
)
_JOB = GroupKind("batch", "Job")
_MAX_CAUSES = 3


class ObjectRow(Struct, frozen=True, kw_only=True, rename="camel"):
    """A placed template in `navarch status`. The fields are its `-o json` output."""

    api_version: str
    kind: str
    namespace: str
    name: str
    clusters: dict[str, int | None]
    """The replicas on each cluster where it is placed."""
    applied: int
    healthy: int
    problems: list[str]
    retained: list[str] = []
    """The clusters that keep its data, though it is not placed there."""
    progress: list[str] = []
    """What is under way, with no sign of failure."""
    envelope: str = ""
    """The name of the Envelope that holds the template, if one does."""


def object_row(obj: Obj) -> ObjectRow:
    binding = load(Binding, obj)
    spec, shares, reported = binding.spec, replicas_by_cluster(binding), copies_of(binding.status)
    copies = {name: copy for name, copy in reported.items() if name in shares}
    departing = _departing(binding, reported)
    progress = dict(_progress(binding, copies))
    if departing and not shares:
        progress[conditions.FULLY_APPLIED] = ""  # It only says that no cluster is targeted.
        if departing >= binding.spec.outgoing_clusters():
            moving = conditions.find_condition(binding.status.conditions, conditions.MOVING)
            progress[conditions.MOVING] = moving.message if moving else ""
    skipped = progress.keys() | repeated_conditions(binding)
    unmet = (found for found in binding.status.conditions if _is_bad(found) and found.type not in skipped)
    problems = [
        *_with_health(copies, CopyHealth.FAILING, "unhealthy"),
        *(f"{found.type}={found.status}: {found.message or found.reason}" for found in unmet),
        *_other_problems(binding, reported, copies, departing),
    ]
    if spec.resource.key.group_kind != _JOB:  # What a Job wants is completions.
        shares |= {
            name: copy.wanted for name, copy in copies.items() if copy.applied and copy.wanted is not None
        }
    return ObjectRow(
        api_version=spec.resource.api_version,
        kind=spec.resource.kind,
        namespace=spec.resource.namespace,
        name=spec.resource.name,
        clusters=shares,
        applied=sum(copy.applied for copy in copies.values()),
        healthy=sum(copy_health(copy) is CopyHealth.HEALTHY for copy in copies.values()),
        problems=problems,
        retained=[retention.name for retention in spec.retained],
        progress=[
            *([f"leaving {name_some(sorted(departing))}"] if departing else []),
            *filter(None, progress.values()),
            *_with_health(copies, CopyHealth.PROGRESSING, "progressing"),
        ],
        envelope=envelope_named_by(binding.metadata),
    )


def _is_bad(found: Condition) -> bool:
    return (found.status == "True") == (found.type in _BAD_IF_TRUE)


def _departing(binding: Binding, reported: Mapping[str, CopyStatus]) -> set[str]:
    """The clusters whose copy is being removed, with nothing in the way but a wait that ends by itself."""
    return {
        removal.name
        for removal in binding.spec.leaving
        if removal.brake != "Held"
        and removal.waiting_for in (None, "Workloads", "Users")
        and not ((copy := reported.get(removal.name)) and (copy.stale or copy_state(copy).is_error))
    }


def _progress(binding: Binding, copies: Mapping[str, CopyStatus]) -> Iterator[tuple[str, str]]:
    """The conditions that are false only because work is under way, each with an account of that work."""
    status = binding.status
    is_rolling = status.rollout is not None and status.rollout.phase in UNDER_WAY
    if is_rolling:
        yield conditions.ROLLED_OUT, f"rolling out, {describe_rollout(binding)}"
    behind = [copy for copy in copies.values() if not copy.applied]
    applied = conditions.find_condition(status.conditions, conditions.FULLY_APPLIED)
    is_pending = (
        not copy.stale and copy_state(copy, status.conditions) is CopyState.PENDING for copy in behind
    )
    if applied and behind and all(is_pending):
        yield conditions.FULLY_APPLIED, "" if is_rolling else applied.message


def _with_health(copies: Mapping[str, CopyStatus], health: CopyHealth, label: str) -> Iterator[str]:
    """Names the copies of this health, those of one reason together, with the first one's account of it."""
    by_reason: dict[tuple[str, ...], list[CopyStatus]] = {}
    for copy in copies.values():
        if copy_health(copy) is health:
            by_reason.setdefault(tuple(cause.reason for cause in copy.causes), []).append(copy)
    groups = list(by_reason.values())
    for group in groups[:_MAX_CAUSES]:
        cause = f": {describe_health(group[0])}" if group[0].causes else ""
        yield f"{label} on {name_some([copy.cluster_name for copy in group])}{cause}"
    if rest := [copy.cluster_name for group in groups[_MAX_CAUSES:] for copy in group]:
        yield f"{label} on {name_some(rest)}"


def _other_problems(
    binding: Binding,
    reported: Mapping[str, CopyStatus],
    placed: Mapping[str, CopyStatus],
    departing: set[str],
) -> Iterator[str]:
    if not binding.status.conditions:
        yield "no status yet"
    told = departing | {name for name, copy in reported.items() if copy.waiting_for}
    for label, names in (
        ("out of reach on", [name for name, copy in placed.items() if copy.stale]),
        ("being evicted from", [task.from_cluster for task in binding.spec.graceful_eviction_tasks]),
        ("leaving", [removal.name for removal in binding.spec.leaving if removal.name not in told]),
    ):
        if names:
            yield f"{label} {name_some(names)}"
