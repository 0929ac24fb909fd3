"""Writes status: each binding's from the reports, and each template's from its binding's."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

from msgspec.structs import replace

from navarch.api.delivery import Action
from navarch.api.kinds.bindings import Binding, BindingStatus
from navarch.errors import NavarchError
from navarch.hub.cache.bindings import Bindings, only_binding_status_changed
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.templates import Templates, only_status_changed
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.binding.marker import TemplateMarker
from navarch.hub.controllers.status.events import EventRecorder
from navarch.hub.controllers.status.story import of_status
from navarch.hub.controllers.status.template import TemplateStatusWriter
from navarch.hub.state.assumed import AssumedCapacity
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.expected import ExpectedStates
from navarch.hub.state.pacing import BULK_THRESHOLD, Bursts, is_bulk, pause_for
from navarch.interpreters.interpreter import RETRY_SECONDS
from navarch.kube import ApiError, ConflictError, Name, NotFoundError, UnreachableError, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key, Obj
from navarch.planner.model.results import ExpectedState
from navarch.planner.status.binding import copies_to_aggregate, summarised, with_aggregation_error

_DEBOUNCE_SECONDS = 0.05
"""Reports come in bursts. Waiting this long makes one write of them."""
_WRITE_INTERVAL_SECONDS, _REPORT_TIMEOUT_SECONDS = 0.3, 2.0
_STARTUP_TIMEOUT_SECONDS, _MAX_YIELD_SECONDS = 30.0, 5.0
_REPORTS_PER_SECOND_THRESHOLD = 16


@dataclass
class BindingStatusController(Controller):
    """Coalesces the reports on each template into few writes, and lets delivery go first."""

    templates: Templates
    bindings: Bindings
    fleet: Clusters
    dispatch: Dispatcher
    expected: ExpectedStates
    assumed: AssumedCapacity
    undecided: WorkQueue[Key]
    marker: TemplateMarker
    writer: TemplateStatusWriter
    events: EventRecorder
    metric_label = "status"

    def __post_init__(self) -> None:
        self._queue = WorkQueue[Key]("status", self._reconcile, workers=8, lane=lambda key: key.group_kind)
        self.queues = (self._queue,)
        self._report_times = deque[float](maxlen=_REPORTS_PER_SECOND_THRESHOLD)
        self._bystanders = Bursts()
        self._just_written: set[Key] = set()
        self._awaited: dict[Key, list[str]] = {}
        """Clusters that may not have answered the latest decision."""
        self._startup_deadline = 0.0
        self._unwritten: dict[Key, tuple[float, float]] = {}
        """When the first and the last report came that are not written yet."""

    def subscribe(self) -> None:
        self.expected.decided.connect(self._refresh)
        self.dispatch.reported.connect(self._note_report)
        self.templates.changed.connect(self._template_changed)
        self.bindings.store.changed.connect(self._binding_changed)

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            self.writer.forget(key)
        elif only_status_changed(old, new):
            self._refresh(key)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if new and only_binding_status_changed(old, new):
            self._refresh(new.spec.resource.key)

    def _refresh(self, key: Key) -> None:
        if key in self.expected:
            self._startup_deadline = self._startup_deadline or time.monotonic() + _STARTUP_TIMEOUT_SECONDS
            self._awaited[key] = list(self.dispatch.intents(key))
            self._schedule(key)

    def _note_report(self, key: Key) -> None:
        self._report_times.append(now := time.monotonic())
        if key in self.expected:
            self._unwritten[key] = self._unwritten.get(key, (now, now))[0], now
            self._schedule(key)

    def _schedule(self, key: Key) -> None:
        pause = pause_for(self.dispatch.breadth(key))
        if not self._all_answered(key):
            self._queue.add_after(key, _REPORT_TIMEOUT_SECONDS + pause)
        elif key in self._just_written:
            self._queue.add_after(key, _WRITE_INTERVAL_SECONDS + pause)
        else:
            self._queue.add_after(key, _DEBOUNCE_SECONDS + pause / 10)

    def _all_answered(self, key: Key) -> bool:
        """Each cluster is struck off once, so a report costs the same in a fleet of any size."""
        awaited = self._awaited.get(key, [])
        while awaited and not self._owes_answer(key, awaited[-1]):
            awaited.pop()
        if not awaited:
            self._awaited.pop(key, None)
        return not awaited

    def _owes_answer(self, key: Key, cluster: str) -> bool:
        intent, report = self.dispatch.intents(key).get(cluster), self.dispatch.reports(key).get(cluster)
        if intent is None or not self.fleet.is_ready(cluster):
            return False
        return report is None or (
            intent.action is Action.APPLY and not report.error and report.digest != intent.digest
        )

    def _awaits_first_reports(self, key: Key, before: BindingStatus) -> bool:
        """Whether to delay the write. A summary omits detail, so a new leader first waits for all reports."""
        if time.monotonic() > self._startup_deadline or before.summary is None:
            return False
        return bool(before.summary.ledger.omits or before.rollout) and not self._all_answered(key)

    def _postpone_while_reports_come(self, key: Key) -> bool:
        """Whether it did. A write between each two of many reports would make writes grow with the fleet."""
        pause, now = pause_for(self.dispatch.breadth(key)), time.monotonic()
        first, last = self._unwritten.get(key, (0, 0))
        if now - last < pause / 4 and now - first < 5 * pause:
            self._queue.add_after(key, pause / 4)
            return True
        self._unwritten.pop(key, None)
        return False

    async def _reconcile(self, key: Key) -> None:
        if self._is_delivering_in_bulk() and not self._is_bystander(key.namespace):
            deadline = time.monotonic() + _MAX_YIELD_SECONDS
            while self._is_delivering_in_bulk() and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        problem = ""
        try:
            if not await self.marker.write_late_marks(key):
                self.undecided.add(key)
                return
        except ApiError as error:
            problem = f"cannot mark the template with its policy: {error}"
            self._queue.add_after(key, RETRY_SECONDS)
        if self._postpone_while_reports_come(key):
            return
        binding, expected = self.bindings.of(key), self.expected.get(key)
        if binding is None or expected is None:
            self._awaited.pop(key, None)
        elif self._awaits_first_reports(key, binding.status):
            self._schedule(key)
        elif await self._write(key, binding, expected, problem):
            self._just_written.add(key)
            interval = _WRITE_INTERVAL_SECONDS + pause_for(len(expected.targets))
            asyncio.get_running_loop().call_later(interval, self._just_written.discard, key)

    def _is_delivering_in_bulk(self) -> bool:
        """A backlog that barely moves is one slow member's, and is no reason for the others to wait."""
        times = self._report_times
        moving = len(times) == times.maxlen and time.monotonic() - times[0] < 1
        return moving and is_bulk(self.undecided, self.dispatch)

    def _is_bystander(self, namespace: str) -> bool:
        """Whether the bulk is another namespace's. Few are let through, in case it is spread over many."""
        waiting = self._queue.waiting_in(namespace) + self.undecided.waiting_in(namespace)
        return waiting <= BULK_THRESHOLD and self._bystanders.is_isolated("")

    async def _write(self, key: Key, binding: Binding, expected: ExpectedState, problem: str) -> bool:
        """Updates the template's status, and then the binding's. Returns whether it wrote either."""
        status, reports, wrote = self.expected.binding_status(binding), self.dispatch.reports(key), False
        self.assumed.observe(key, expected.targets, status.aggregated_status)
        problem = next((report.status_error for report in reports.values() if report.status_error), problem)
        if not problem:
            await asyncio.sleep(0)  # With thousands of copies, each of these steps is long.
            try:
                copies = copies_to_aggregate(expected, status.aggregated_status)
                wrote = await self.writer.update(key, expected, copies)
            except (ConflictError, UnreachableError):
                self._queue.add_after(key, _WRITE_INTERVAL_SECONDS)
            except NavarchError as error:
                problem = str(error)
                if not isinstance(error, ApiError) or error.code >= 500:
                    self._queue.add_after(key, RETRY_SECONDS)
        await asyncio.sleep(0)
        status = summarised(with_aggregation_error(binding, status, problem, utc_now()))
        if status == binding.status:
            return wrote
        try:
            await self.bindings.store.save(replace(binding, status=status), "status")
        except NotFoundError:
            return wrote
        news = of_status(binding, status, self.dispatch.reports(key))
        # While status gives way to delivery, it is written too slowly to be seen as bulk work.
        is_backlogged = self._queue.waiting_in(key.namespace) > BULK_THRESHOLD
        self.events.record(binding, (found for found in news if found.is_warning or not is_backlogged))
        return True
