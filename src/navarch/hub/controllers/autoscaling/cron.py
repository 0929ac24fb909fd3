"""Carries out CronFederatedHPAs."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from http import HTTPStatus

from navarch.api import served
from navarch.api.autoscaling.cron import SCHEDULES_READY, CronFederatedHPA
from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.api.conditions import find_condition
from navarch.errors import PendingError
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.autoscaling.cron_targets import CronTarget, CronTargets, autoscaler_of
from navarch.hub.controllers.autoscaling.scaler import ScaleError
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.status.events import EventRecorder
from navarch.hub.controllers.status.story import Occurrence
from navarch.kube import ApiError, Client, ConflictError, KubeError, Name, WorkQueue
from navarch.kube.errors import is_transient
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key, Obj, annotations_of
from navarch.planner.cron.status import INVALID_SCHEDULE, pending_status, with_readiness, with_results
from navarch.planner.cron.steps import CronStep, decide_step
from navarch.planner.cron.ticks import next_ticks

_MAX_SLEEP_SECONDS = 60
"""A timer does not follow the wall clock when that is set, or while a laptop sleeps."""


class CronController(Controller):
    """Runs the due ticks of each target. All objects that name it are handled together, so none race."""

    def __init__(
        self,
        client: Client,
        targets: CronTargets,
        templates: Templates,
        autoscalers: Store[FederatedHPA],
        events: EventRecorder,
        clock: Callable[[], datetime] = utc_now,
    ) -> None:
        self._targets, self._templates, self._autoscalers = targets, templates, autoscalers
        self._events, self._clock = events, clock
        self._store = Store(client, served.CRON_FEDERATED_HPA)
        self._queue = WorkQueue[Key]("cron autoscalers", self._reconcile)
        self._by_target: dict[Key, set[Name]] = {}
        self._refused: set[Key] = set()
        """The targets whose pending write met a conflict, and so is known not to have landed."""
        self.caches, self.queues = (self._store,), (self._queue,)

    def subscribe(self) -> None:
        self._store.indexed.connect(self._index)
        self._store.changed.connect(self._cron_changed)
        self._templates.changed.connect(self._template_changed)
        self._autoscalers.changed.connect(self._autoscaler_changed)

    def _index(self, name: Name, old: CronFederatedHPA | None, new: CronFederatedHPA | None) -> None:
        if old:
            self._by_target[old.target].discard(name)
            if not self._by_target[old.target]:
                del self._by_target[old.target]
        if new:
            self._by_target.setdefault(new.target, set()).add(name)

    def _cron_changed(self, _: Name, *versions: CronFederatedHPA | None) -> None:
        for cron in filter(None, versions):
            self._queue.add(cron.target)

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key in self._by_target and not (old and new and annotations_of(old) == annotations_of(new)):
            self._queue.add(key)

    def _autoscaler_changed(self, name: Name, old: FederatedHPA | None, new: FederatedHPA | None) -> None:
        key = Key(*served.FEDERATED_HPA.group_kind, *name)
        if not (old and new and old.spec == new.spec):
            for target in {key, *(version.target for version in (old, new) if version)}:
                if target in self._by_target:
                    self._queue.add(target)

    async def _reconcile(self, key: Key) -> None:
        if key not in self._by_target:
            self._refused.discard(key)
            return
        target = await self._targets.read(key)
        stored = (self._store[name] for name in sorted(self._by_target.get(key, ())))
        crons, now = [cron for cron in stored if not cron.metadata.deletion_timestamp], self._clock()
        step, state = decide_step(crons, target.state, now, was_refused=key in self._refused), target.state
        if step.pending:
            holder = next(cron for cron in crons if cron.metadata.name == step.holder)
            step = await self._write(target, holder, step, now)
            state = replace(state, counts=step.pending.after) if step.pending else state
        state = replace(state, autoscaler=autoscaler_of(key, self._autoscalers.values()))
        done = with_readiness([with_results(cron, step, now) for cron in crons], state, now)
        for cron in sorted(done, key=lambda cron: cron.metadata.name == step.holder):
            await self._store.update_status(self._still(cron), cron.status)
            self._warn(cron, step)
        self._refused.discard(key)
        if upcoming := next_ticks(done, now):
            seconds = (upcoming[0].time - self._clock()).total_seconds()
            self._queue.add_after(key, min(max(seconds, 0), _MAX_SLEEP_SECONDS))

    async def _write(
        self, target: CronTarget, holder: CronFederatedHPA, step: CronStep, now: datetime
    ) -> CronStep:
        """Records the write and makes it. Returns the step as it turned out, or raises to be tried again."""
        assert step.pending and target.write
        await self._store.update_status(holder, pending_status(holder, step, now))
        self._refused.discard(holder.target)
        try:
            if step.pending.after != step.pending.before:
                await target.write(step.pending.after)
        except ConflictError:
            self._refused.add(holder.target)
            raise
        except (ScaleError, KubeError) as error:
            if not _may_pass(error):
                return step.failed(str(error))
            await self._store.update_status(
                self._still(holder), pending_status(holder, step, now, str(error))
            )
            raise
        return step

    def _still(self, cron: CronFederatedHPA) -> CronFederatedHPA:
        """The object's latest version, as long as it has the spec that was decided from."""
        read, latest = cron.metadata, self._store.get((cron.metadata.namespace, cron.metadata.name))
        if not latest or (latest.metadata.uid, latest.metadata.generation) != (read.uid, read.generation):
            raise PendingError(f"the CronFederatedHPA {read.name} has changed")
        return latest

    def _warn(self, cron: CronFederatedHPA, step: CronStep) -> None:
        failed = (it for it in step.results if it.error and it.tick.owner == cron.metadata.name)
        warnings = [("ScaleFailed", f"the rule {it.tick.rule.name}: {it.error}") for it in failed]
        ready = find_condition(cron.status.conditions, SCHEDULES_READY)
        if ready and ready.reason == INVALID_SCHEDULE and ready.last_transition_time == step.through:
            warnings.append(("StartRuleFailed", ready.message))
        for reason, message in warnings:
            found = Occurrence(reason, message, is_warning=True)
            self._events.record_on(served.CRON_FEDERATED_HPA, cron.metadata, found)


def _may_pass(error: Exception) -> bool:
    """Whether the API server, or a webhook of its own, was away. A refusal would only be repeated."""
    return is_transient(error) or (
        isinstance(error, ApiError) and error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
    )
