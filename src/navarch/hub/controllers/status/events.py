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
from navarch.hub.controllers.base import Controller
from navarch.kube import Client, KubeError
from navarch.kube.resources import EVENTS
from navarch.objects.clock import format_time, utc_now
from navarch.objects.digests import digest
from navarch.objects.identity import Obj
from navarch.planner.rollout.waves import STOPPED

_MAX_WAITING, _MAX_PER_SECOND, _REPEAT_SECONDS = 500, 20, 600.0
_REASONS = {
    ("Scheduled", "False"): "ScheduleBindingFailed",
    ("StatusAggregated", "False"): "AggregateStatusFailed",
    ("Drifted", "True"): "Drifted",
    ("RemovalHeld", "True"): "RemovalHeld",
}


class EventRecorder(Controller):
    """Writes events at a limited rate, and drops the excess. The conditions are the reliable record."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._waiting = asyncio.Queue[Obj](_MAX_WAITING)
        self._recent: dict[str, float] = {}

    def note_changes(self, binding: Binding, status: BindingStatus, reports: Mapping[str, Report]) -> None:
        """Warns of what is new in `status`, which has just replaced the binding's."""
        about = binding.spec.resource
        for found in status.conditions:
            before = find_condition(binding.status.conditions, found.type)
            is_new = before is None or before.status != found.status
            if is_new and (reason := _REASONS.get((found.type, found.status))):
                self.warn(about, reason, found.message)
        old, new = binding.status.rollout, status.rollout
        if new and new.phase in STOPPED and not (old and old.phase == new.phase):
            self.warn(about, f"Rollout{new.phase}", new.message)
        known = {item.applied_message for item in copies_of(binding.status).values()}
        for cluster, report in reports.items():
            if report.error and report.action is Action.APPLY and clip(report.error) not in known:
                self.warn(about, "SyncFailed", f"{cluster}: {report.error}")

    def warn(self, about: ObjectReference, reason: str, message: str) -> None:
        name, now = f"navarch.{digest((about.key, about.uid, reason, message))}", time.monotonic()
        while self._recent and next(iter(self._recent.values())) < now - _REPEAT_SECONDS:
            del self._recent[next(iter(self._recent))]
        if name in self._recent or self._waiting.full():
            return
        self._recent[name], moment = now, format_time(utc_now())
        event = {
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
        self._waiting.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self._waiting.get()
            with contextlib.suppress(KubeError):
                await self._client.apply(EVENTS, event)
            await asyncio.sleep(1 / _MAX_PER_SECOND)
