"""Writes status: each binding's from the reports, and each template's from its binding's."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from navarch.api.conditions import STATUS_AGGREGATED, condition, set_transition_times
from navarch.api.delivery import Action
from navarch.api.kinds.bindings import Binding, BindingStatus
from navarch.errors import NavarchError
from navarch.hub.controllers.binding.relapses import Relapses
from navarch.hub.controllers.status.events import EventRecorder
from navarch.hub.controllers.status.template import TemplateStatusWriter
from navarch.hub.state.hub_state import HubState
from navarch.hub.state.pacing import pause_for
from navarch.interpreters.interpreter import RETRY_SECONDS
from navarch.kube import ApiError, ConflictError, NotFoundError, UnreachableError, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key
from navarch.planner.status.binding import binding_status, copies_to_aggregate
from navarch.planner.status.summary import summarised

_GATHER = 0.05
"""Reports come in flurries. Waiting this long makes one write of them."""
_STRAGGLERS = 2.0
_BETWEEN_WRITES = 0.3
_ROLL_CALL = 30.0
_BUSY_BACKLOG, _BUSY_REPORTS_PER_SECOND, _LONGEST_YIELD = 32, 16, 5.0


class BindingStatusController:
    def __init__(
        self,
        state: HubState,
        events: EventRecorder,
        relapses: Relapses,
        deliveries_waiting: Callable[[], int],
    ) -> None:
        self._state, self._events, self._deliveries_waiting = state, events, deliveries_waiting
        self._relapses = relapses
        self.queue = WorkQueue[Key]("status", self._update, workers=8, lane=lambda key: key.group_kind)
        self._template_statuses = TemplateStatusWriter(state)
        self._report_times = deque[float](maxlen=_BUSY_REPORTS_PER_SECOND)
        self._resting: set[Key] = set()
        self._awaited: dict[Key, list[str]] = {}
        """Clusters that may not have answered the latest decision."""
        self._roll_call_ends = 0.0
        self._hearings: dict[Key, tuple[float, float]] = {}
        """When the first and the last report came that are not written yet."""
        state.dispatch.reported.connect(self._note_report)

    def refresh(self, key: Key) -> None:
        if key in self._state.expected_states:
            self._roll_call_ends = self._roll_call_ends or time.monotonic() + _ROLL_CALL
            self._awaited[key] = list(self._state.dispatch.intents(key))
            self._schedule(key)

    def _schedule(self, key: Key) -> None:
        pause = pause_for(self._state.dispatch.breadth(key))
        if not self._all_answered(key):
            self.queue.add_after(key, _STRAGGLERS + pause)
        else:
            self.queue.add_after(
                key, _BETWEEN_WRITES + pause if key in self._resting else _GATHER + pause / 10
            )

    def _all_answered(self, key: Key) -> bool:
        """Each cluster is struck off once, so a report costs the same in a fleet of any size."""
        awaited = self._awaited.get(key, [])
        while awaited and not self._owes_answer(key, awaited[-1]):
            awaited.pop()
        if not awaited:
            self._awaited.pop(key, None)
        return not awaited

    def _owes_answer(self, key: Key, cluster: str) -> bool:
        dispatch = self._state.dispatch
        intent, report = dispatch.intents(key).get(cluster), dispatch.reports(key).get(cluster)
        if intent is None or not self._state.fleet.is_ready(cluster):
            return False
        return report is None or (
            intent.action is Action.APPLY and not report.error and report.digest != intent.digest
        )

    def _awaits_roll_call(self, key: Key, before: BindingStatus) -> bool:
        """What a summary has only in part, a new leader must hear again before it writes."""
        if time.monotonic() > self._roll_call_ends or before.summary is None:
            return False
        return bool(before.summary.ledger.omits or before.rollout) and not self._all_answered(key)

    def _is_still_hearing(self, key: Key) -> bool:
        """A write between each two of many clusters' reports would make writes grow with the fleet."""
        pause, now = pause_for(self._state.dispatch.breadth(key)), time.monotonic()
        first, last = self._hearings.get(key, (0, 0))
        if now - last < pause / 4 and now - first < 5 * pause:
            self.queue.add_after(key, pause / 4)
            return True
        self._hearings.pop(key, None)
        return False

    async def _update(self, key: Key) -> None:
        await self._yield_to_delivery()
        if self._is_still_hearing(key):
            return
        state = self._state
        await state.throttle.admit(state.dispatch.breadth(key))
        binding, expected = state.bindings.of(key), state.expected_states.get(key)
        if binding is None or expected is None:
            self._awaited.pop(key, None)
            return
        if self._awaits_roll_call(key, binding.status):
            self._schedule(key)
            return
        reports = state.dispatch.reports(key)
        status = binding_status(
            binding, expected, reports, state.fleet.is_ready, utc_now(), self._relapses.of(key)
        )
        state.assumed.observe(key, expected.targets, status.aggregated_status)
        problem = next((report.status_error for report in reports.values() if report.status_error), "")
        wrote = False
        if not problem:
            try:
                wrote = await self._template_statuses.update(
                    key, expected, copies_to_aggregate(expected, status.aggregated_status)
                )
            except (ConflictError, UnreachableError):
                self.queue.add_after(key, _BETWEEN_WRITES)
            except NavarchError as error:
                problem = str(error)
                if not isinstance(error, ApiError) or error.code >= 500:
                    self.queue.add_after(key, RETRY_SECONDS)
        status = _with_problem(status, binding.status, problem)
        if (status := summarised(status)) != binding.status:
            wrote = await self._update_binding(binding, status) or wrote
        if wrote:
            self._resting.add(key)
            rest = _BETWEEN_WRITES + pause_for(len(expected.targets))
            asyncio.get_running_loop().call_later(rest, self._resting.discard, key)

    def _note_report(self, key: Key) -> None:
        self._report_times.append(now := time.monotonic())
        if key in self._state.expected_states:
            self._hearings[key] = self._hearings.get(key, (now, now))[0], now
            self._schedule(key)

    async def _yield_to_delivery(self) -> None:
        deadline = time.monotonic() + _LONGEST_YIELD
        while self._is_delivering_in_bulk() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    def _is_delivering_in_bulk(self) -> bool:
        """A backlog that barely moves is one slow member's, and is no reason for the others to wait."""
        times = self._report_times
        moving = len(times) == times.maxlen and time.monotonic() - times[0] < 1
        return moving and self._deliveries_waiting() > _BUSY_BACKLOG

    async def _update_binding(self, binding: Binding, status: BindingStatus) -> bool:
        try:
            await self._state.bindings.store.save(replace(binding, status=status), "status")
        except NotFoundError:
            return False
        self._events.note_changes(binding, status, self._state.dispatch.reports(binding.spec.resource.key))
        return True


def _with_problem(status: BindingStatus, before: BindingStatus, problem: str) -> BindingStatus:
    if not problem:
        return status
    failed = condition(STATUS_AGGREGATED, False, "AggregationFailed", problem)
    return replace(
        status, conditions=status.conditions + set_transition_times([failed], before.conditions, utc_now())
    )
