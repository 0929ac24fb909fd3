"""Warning events on templates, for what a person must notice. Routine progress makes none."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

from navarch.api.compaction.ledger import copies_of
from navarch.api.conditions import clip, find_condition
from navarch.api.delivery import Action, Report
from navarch.api.kinds.bindings import Binding, BindingStatus, ObjectReference
from navarch.api.model import dump
from navarch.kube import Client, KubeError
from navarch.kube.resources import EVENTS
from navarch.objects.clock import format_time, utc_now
from navarch.objects.digests import digest
from navarch.objects.identity import Obj
from navarch.planner.rollout.waves import STOPPED

_MOST_WAITING, _PER_SECOND, _REPEAT_AFTER = 500, 20, 600.0
_REASONS = {
    ("Scheduled", "False"): "ScheduleBindingFailed",
    ("StatusAggregated", "False"): "AggregateStatusFailed",
    ("Drifted", "True"): "Drifted",
    ("RemovalHeld", "True"): "RemovalHeld",
}


class EventRecorder:
    """Best effort: past its rate, an event is dropped. The conditions are the record."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._waiting = asyncio.Queue[Obj](_MOST_WAITING)
        self._recent: dict[str, float] = {}

    def note_changes(self, binding: Binding, status: BindingStatus, reports: Mapping[str, Report]) -> None:
        """`status` has just replaced the binding's."""
        about = binding.spec.resource
        for now in status.conditions:
            before = find_condition(binding.status.conditions, now.type)
            if (reason := _REASONS.get((now.type, now.status))) and (
                before is None or before.status != now.status
            ):
                self.warn(about, reason, now.message)
        was = binding.status.rollout
        if (
            status.rollout
            and status.rollout.phase in STOPPED
            and not (was and was.phase == status.rollout.phase)
        ):
            self.warn(about, f"Rollout{status.rollout.phase}", status.rollout.message)
        said = {item.applied_message for item in copies_of(binding.status).values()}
        for cluster, report in reports.items():
            if report.error and report.action is Action.APPLY and clip(report.error) not in said:
                self.warn(about, "SyncFailed", f"{cluster}: {report.error}")

    def warn(self, about: ObjectReference, reason: str, message: str) -> None:
        name, now = f"navarch.{digest((about.key, about.uid, reason, message))}", time.monotonic()
        while self._recent and next(iter(self._recent.values())) < now - _REPEAT_AFTER:
            del self._recent[next(iter(self._recent))]
        if name in self._recent or self._waiting.full():
            return
        self._recent[name], moment = now, format_time(utc_now())
        self._waiting.put_nowait(
            {
                "apiVersion": "v1",
                "kind": "Event",
                "metadata": {"name": name, "namespace": about.namespace or "default"},
                "involvedObject": dump(about),
                "type": "Warning",
                "reason": reason,
                "message": clip(message)[:1024],
                "source": {"component": "navarch"},
                "firstTimestamp": moment,
                "lastTimestamp": moment,
                "count": 1,
            }
        )

    async def run(self) -> None:
        while True:
            event = await self._waiting.get()
            with contextlib.suppress(KubeError):
                await self._client.apply(EVENTS, event)
            await asyncio.sleep(1 / _PER_SECOND)
