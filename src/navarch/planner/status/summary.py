"""Shrinks the status of a binding with many copies to totals, a compressed ledger and the worst copies."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from navarch.api.compaction.ledger import ledger_of
from navarch.api.fields import MAX_LISTED
from navarch.api.kinds.bindings import BindingStatus
from navarch.api.kinds.copies import CopyStatus, Summary
from navarch.api.kinds.rollouts import RolloutStatus, WaveStatus
from navarch.planner.status.copy_state import copy_state

MAX_IN_TROUBLE = 20
_MAX_LISTED_IN_WAVE = 5
_MAX_LISTED_BYTES, _MAX_TROUBLE_BYTES = 512 * 2**10, 16 * 2**10


def summarised(status: BindingStatus) -> BindingStatus:
    """The form in which to store a status that lists every copy."""
    items = status.aggregated_status
    if len(items) <= MAX_LISTED and len(msgspec.json.encode(items)) <= _MAX_LISTED_BYTES:
        return status
    troubled = sorted(filter(_is_troubled, items), key=_worst_first)
    summary = Summary(
        clusters=len(items),
        applied=sum(item.applied for item in items),
        healthy=sum(item.health == "Healthy" for item in items),
        unhealthy=sum(item.health == "Unhealthy" for item in items),
        stale=sum(item.stale for item in items),
        drifted=sum(bool(item.drift) for item in items),
        in_trouble=len(troubled),
        ledger=ledger_of(items),
    )
    rollout = status.rollout and _with_wave_totals(status.rollout)
    return replace(status, aggregated_status=_worst(troubled), summary=summary, rollout=rollout)


def _is_troubled(item: CopyStatus) -> bool:
    has_detail = bool(item.drift or item.applied_message)
    return has_detail or not item.applied or item.health == "Unhealthy" or item.stale


def _worst_first(item: CopyStatus) -> tuple[bool, ...]:
    """A sort key: errors, then unhealthy, stale and drifted copies, and last those that are pending."""
    has_error = bool(item.applied_message) if item.applied else copy_state(item).is_error
    return not has_error or item.stale, item.health != "Unhealthy", not item.stale, not item.drift


def _worst(troubled: Sequence[CopyStatus]) -> tuple[CopyStatus, ...]:
    """The first copies that fit the byte limit. Each is listed whole or not at all."""
    listed, room = list[CopyStatus](), _MAX_TROUBLE_BYTES
    for item in troubled[:MAX_IN_TROUBLE]:
        if (size := len(msgspec.json.encode(item))) <= room:
            listed.append(item)
            room -= size
    return tuple(listed)


def _with_wave_totals(rollout: RolloutStatus) -> RolloutStatus:
    waves = (
        WaveStatus(state=wave.state, totals=wave.counts) if len(wave.clusters) > _MAX_LISTED_IN_WAVE else wave
        for wave in rollout.waves
    )
    return replace(rollout, waves=tuple(waves))
