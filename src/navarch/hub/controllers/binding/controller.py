"""Reconciles one template: reads its inputs, has the planner decide, and records the decision."""

from dataclasses import dataclass

from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.binding.decider import Decider
from navarch.hub.controllers.binding.gates import Gates
from navarch.hub.controllers.binding.inputs import InputReader
from navarch.hub.controllers.binding.marker import TemplateMarker
from navarch.hub.controllers.binding.priority import PriorityGate
from navarch.hub.controllers.binding.recorder import DecisionRecorder
from navarch.hub.controllers.binding.removal_check import RemovalCheck
from navarch.hub.state.backlog import Backlog
from navarch.hub.state.revisions import Revisions
from navarch.kube import Client, WorkQueue
from navarch.kube.runtime.signals import Signal
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key
from navarch.planner.decide import Decision, Requeue
from navarch.planner.model.inputs import Inputs

_WORKERS_PER_KIND = 16
_MIN_DELAY_SECONDS, _POLL_SECONDS = 0.2, 1.0


@dataclass
class BindingController(Controller):
    """Keeps the binding and the intents of each template that `BindingWatches` queues."""

    client: Client
    reader: InputReader
    marker: TemplateMarker
    gates: Gates
    priority_gate: PriorityGate
    recorder: DecisionRecorder
    templates: Templates
    backlog: Backlog
    revisions: Revisions
    simulated = True
    metric_label = "place"

    def __post_init__(self) -> None:
        self.queue = self.backlog.queue = WorkQueue[Key](
            "place", self._reconcile, workers=_WORKERS_PER_KIND, lane=lambda key: key.group_kind
        )
        self.queues = (self.queue,)
        self.removal_check = RemovalCheck(self.client, self.queue, self.templates.is_fetching)
        self.requeues: dict[Key, Requeue] = {}
        """What the latest decision about each bound template asks for."""
        self.recording = Signal[[Inputs, Decision]]()
        """A decision is about to be recorded. No gate has held any of it back yet."""
        self._urgent: set[Key] = set()
        self._decider = Decider(lambda key, urgent: self.add_urgent(key) if urgent else self.queue.add(key))
        self.backlog.long = self._decider.long

    def add_urgent(self, key: Key) -> None:
        """Puts one person's edit ahead of bulk work, here and at the members."""
        self._urgent.add(key)
        self.queue.add(key, urgent=True)

    async def _reconcile(self, key: Key) -> None:
        urgent, is_decided = key in self._urgent, False
        self._urgent.discard(key)
        self.backlog.begin(key)
        try:
            if is_decided := await self._decide(key, urgent):
                self.backlog.finish(key)
        except Exception:
            self.backlog.fail(key)
            raise
        finally:
            if urgent and not is_decided:  # An edit that lost a race must not go behind the bulk.
                self._urgent.add(key)
            self._decider.wake_next(key.namespace)

    async def _decide(self, key: Key, urgent: bool) -> bool:
        """Returns False if the decision is put off, in which case the key is queued again."""
        if self._decider.postpones(key, urgent):
            return False
        self.templates.watch(key.group_kind)
        if self.reader.is_loading(key):
            return False  # Every key of the kind is queued again once it has loaded.
        is_verified = self.removal_check.is_verified(key)
        inputs = await self.reader.read(key, self.marker)
        if (decision := await self._decider.decide(inputs, urgent)) is None:
            return False
        if decision.binding is None:
            self.requeues.pop(key, None)
            await self.marker.write_late_marks(key)  # No status will follow.
            self.marker.forget(key)
            await self.recorder.close(inputs)
        elif (
            not is_verified and self.removal_check.postpones(inputs, decision.binding.spec)
        ) or self.priority_gate.postpones(inputs, decision.binding):
            return False
        else:
            self.requeues[key] = decision.requeue  # Reports may come while the binding is being written.
            self.recording(inputs, decision)
            await self.recorder.record(inputs, self.gates.apply(key, decision), decision.binding, urgent)
            self._requeue(key, decision)
            await self.revisions.prune(inputs.binding, decision.binding)
        self.gates.note_decided(key)
        await self.revisions.update_saved_template(inputs, decision.binding)
        return True

    def _requeue(self, key: Key, decision: Decision) -> None:
        if decision.wake_at:
            self.queue.add_after(key, max(_MIN_DELAY_SECONDS, (decision.wake_at - utc_now()).total_seconds()))
        if decision.requeue.poll:
            self.queue.add_after(key, _POLL_SECONDS)
        if decision.requeue.at_once:
            self.queue.add(key)
