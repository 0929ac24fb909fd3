"""Runs every FederatedHPA each 15 seconds, scales its target, and keeps its status."""

import asyncio
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

import structlog

from navarch.api import served
from navarch.api.autoscaling.federated_hpa import ABLE_TO_SCALE, FederatedHPA, ScaleEvent
from navarch.api.conditions import condition
from navarch.errors import NavarchError, PendingError
from navarch.hub.cache.store import Store
from navarch.hub.controllers.autoscaling.members import Round
from navarch.hub.controllers.autoscaling.passes import ScalingDecider
from navarch.hub.controllers.autoscaling.scaler import ScaleError, ScaleTarget
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.status.events import EventRecorder
from navarch.hub.controllers.status.story import Occurrence
from navarch.hub.state.member_clients import MemberClients
from navarch.kube import ApiError, Client, ConflictError, Name, NotFoundError
from navarch.kube.errors import is_transient
from navarch.kube.runtime.turns import in_turn
from navarch.planner.autoscaling.behavior import Recommendation, still_counted
from navarch.planner.autoscaling.decision import ScalingDecision, failures
from navarch.planner.autoscaling.status import status_after

PERIOD_SECONDS = 15.0
_DEBOUNCE_SECONDS, _RETRY_SECONDS = 0.2, 1.0
_STARTING_SECONDS = 20.0
"""For so long, members may still be connecting, so their silence is no news for a status."""
_MAX_WRITES_AT_ONCE = 8
log = structlog.get_logger()


@dataclass(kw_only=True)
class _Memory:
    """What one autoscaler carries from pass to pass."""

    identity: object
    history: Sequence[Recommendation] = ()
    events: tuple[ScaleEvent, ...]
    scaled_at: datetime | None


class FederatedHPAController(Controller):
    """Each pass is a task of its own, so one that waits for a slow member holds up no other."""

    def __init__(
        self, client: Client, decider: ScalingDecider, members: MemberClients, events: EventRecorder
    ) -> None:
        self.store = Store(client, served.FEDERATED_HPA)
        self.caches = (self.store,)
        self._decider, self._members, self._events = decider, members, events
        self._memories: dict[Name, _Memory] = {}
        self._due: set[Name] = set()
        self._running: set[Name] = set()
        self._woken, self._writing = asyncio.Event(), asyncio.Semaphore(_MAX_WRITES_AT_ONCE)
        self._started_at = 0.0

    def subscribe(self) -> None:
        self.store.indexed.connect(self._decider.conflicts.index)
        self.store.changed.connect(self._changed)
        self._members.changed.connect(self._decider.loads.forget)

    def _changed(self, name: Name, old: FederatedHPA | None, new: FederatedHPA | None) -> None:
        self._add(name)
        if (old and old.target) != (new and new.target):
            for autoscaler in filter(None, (old, new)):
                for rival in self._decider.conflicts.for_target(autoscaler):
                    self._add((name[0], rival))

    def _add(self, name: Name) -> None:
        if name in self.store:
            self._due.add(name)
            self._woken.set()
        else:
            self._due.discard(name)
            self._memories.pop(name, None)

    async def run(self) -> None:
        self._started_at = next_round = time.monotonic()
        loads = self._decider.loads
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(
                            next_round - time.monotonic() if self.store or loads else None
                        ):
                            await self._woken.wait()
                            await asyncio.sleep(_DEBOUNCE_SECONDS)
                    self._woken.clear()
                    round_ = Round()
                    if time.monotonic() >= next_round:
                        next_round = time.monotonic() + PERIOD_SECONDS
                        loads.tidy({autoscaler.target for autoscaler in self.store.values()})
                        # One that is late skips a period. In a round of its own it would share no request.
                        self._due.update(self.store.keys() - self._running)
                    due = list(self._due - self._running)
                    random.shuffle(due)  # So a slow adapter does not always fail the same ones.
                    for name in due:
                        self._due.discard(name)
                        self._running.add(name)
                        tasks.create_task(self._attempt(name, round_))
                    del round_  # It holds every answer.
        finally:
            loads.close()

    async def _attempt(self, name: Name, round_: Round) -> None:
        """A pass that fails is tried again in the next period, and never later."""
        try:
            await in_turn(name[0], self._pass(name, round_))
        except (ConflictError, PendingError):
            await asyncio.sleep(_RETRY_SECONDS)
            self._add(name)
        except NavarchError as error:
            log.warning("will retry", queue="autoscalers", key="/".join(name), error=str(error))
        except Exception:
            log.exception("unexpected failure", queue="autoscalers", key="/".join(name))
        finally:
            self._running.discard(name)
            if name in self._due:
                self._woken.set()

    async def _pass(self, name: Name, round_: Round) -> None:
        if (autoscaler := self.store.get(name)) is None or autoscaler.metadata.deletion_timestamp:
            return
        memory, now = self._memory(name, autoscaler), round_.now
        target, decision = await self._decider.decide(autoscaler, round_, memory.history, memory.events)
        latest = self.store.get(name)
        if latest is None or (latest.metadata.uid, latest.spec) != (autoscaler.metadata.uid, autoscaler.spec):
            return  # The change has made it due again.
        memory.history = decision.history
        if target and decision.desired != decision.current:
            decision = await self._scale(latest, target, decision, memory, now)
        if self._is_starting(latest, decision):
            return
        status = status_after(latest, decision, now, scaled_at=memory.scaled_at, events=memory.events)
        if status:
            with suppress(NotFoundError):
                async with self._writing:
                    await self.store.update_status(latest, status)
            known = {found.reason for found in failures(latest.status.conditions)}
            for found in failures(status.conditions):
                if found.reason not in known:
                    self._record(latest, Occurrence(found.reason, found.message, is_warning=True))

    def _memory(self, name: Name, autoscaler: FederatedHPA) -> _Memory:
        identity, status = (autoscaler.metadata.uid, autoscaler.target), autoscaler.status
        if name not in self._memories or self._memories[name].identity != identity:
            self._memories[name] = _Memory(
                identity=identity, events=status.recent_scales, scaled_at=status.last_scale_time
            )
        return self._memories[name]

    def _is_starting(self, autoscaler: FederatedHPA, decision: ScalingDecision) -> bool:
        is_known = autoscaler.status.observed_generation == autoscaler.metadata.generation
        is_early = time.monotonic() < self._started_at + _STARTING_SECONDS
        return is_early and is_known and decision.is_partial and decision.desired == decision.current

    async def _scale(
        self,
        autoscaler: FederatedHPA,
        target: ScaleTarget,
        decision: ScalingDecision,
        memory: _Memory,
        now: datetime,
    ) -> ScalingDecision:
        """Returns the decision as it turned out."""
        assert decision.desired is not None and decision.current is not None
        try:
            async with self._writing:
                await self._decider.scaler.write(target, decision.desired)
        except (ScaleError, ApiError) as error:
            if isinstance(error, ConflictError) or is_transient(error):
                raise
            refused = condition(ABLE_TO_SCALE, False, "FailedUpdateScale", str(error))
            conditions = tuple(refused if it.type == ABLE_TO_SCALE else it for it in decision.conditions)
            return replace(decision, conditions=conditions)
        event = ScaleEvent(time=now, change=decision.desired - decision.current)
        memory.events = still_counted(autoscaler.spec.behavior, (*memory.events, event), now)
        memory.scaled_at = now
        message = f"New size: {decision.desired}; reason: {decision.cause}"
        self._record(autoscaler, Occurrence("SuccessfulRescale", message))
        return decision

    def _record(self, autoscaler: FederatedHPA, occurrence: Occurrence) -> None:
        self._events.record_on(served.FEDERATED_HPA, autoscaler.metadata, occurrence)
