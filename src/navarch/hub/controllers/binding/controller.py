"""Reconciles one template: decide, record the decision in its binding, then hand out the intents."""

from collections.abc import Callable
from dataclasses import replace

import structlog

from navarch.api.delivery import Action
from navarch.api.kinds.bindings import Binding, ObjectReference
from navarch.dialects.karmada import PolicyMatch
from navarch.errors import PendingError
from navarch.hub.controllers.binding.autoscaler_gate import AutoscalerGate
from navarch.hub.controllers.binding.dependency_gate import DependencyGate
from navarch.hub.controllers.binding.inputs import find_template, gather_all, policy_match_of
from navarch.hub.controllers.binding.relapses import Relapses
from navarch.hub.controllers.binding.removal_check import RemovalCheck
from navarch.hub.state.hub_state import HubState
from navarch.hub.state.pacing import Debouncer, K
from navarch.interpreters.run import run_interpreter
from navarch.kube import ApiError, ConflictError, NotFoundError, WorkQueue
from navarch.kube.runtime.signals import Signal
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key, Obj
from navarch.planner.decide import Decision, decide
from navarch.planner.model.inputs import Inputs

_WORKERS_PER_KIND = 16
log = structlog.get_logger()


class BindingController:
    def __init__(self, state: HubState, *, paced: bool) -> None:
        """Unless `paced`, nothing waits for a timer that the queue does not know of."""
        self.decided = Signal[[Key]]()
        self.warned = Signal[[ObjectReference, str, str]]()
        """A template, a reason and a message."""
        self.queue = WorkQueue[Key](
            "place", self._place, workers=_WORKERS_PER_KIND, lane=lambda key: key.group_kind
        )
        self._state, self._paced = state, paced
        state.backlog.queue = self.queue
        self._dependency_gate = DependencyGate(state, self.gathering(self.queue.add, state.dispatch.breadth))
        self._autoscalers = AutoscalerGate(state, self.queue.add)
        self.relapses = Relapses(state)
        self._urgent: set[Key] = set()
        self.removal_check = RemovalCheck(state.client, self.queue)

    def hurry(self, key: Key) -> None:
        """One person's edit goes ahead of bulk work, here and at the members."""
        self._urgent.add(key)
        self.queue.add(key, urgent=True)

    def gathering(self, act: Callable[[K], object], clusters: Callable[[K], int]) -> Callable[[K], object]:
        """For news that each of so many clusters may bring."""
        return Debouncer(act, clusters) if self._paced else act

    async def _place(self, key: Key) -> None:
        backlog = self._state.backlog
        backlog.begin(key)
        try:
            is_decided = await self._decide(key)
        except Exception:
            backlog.fail(key)
            raise
        if is_decided:
            backlog.finish(key)

    async def _decide(self, key: Key) -> bool:
        """Returns False if the decision is put off, in which case the key is queued again."""
        state, urgent = self._state, key in self._urgent
        self._urgent.discard(key)
        if not urgent:
            await state.throttle.admit(len(state.fleet.candidates))
        if state.templates.is_loading(key.group_kind) or state.subscriptions.is_loading(key):
            return False  # Every key of the kind is queued again once it has loaded.
        is_verified = self.removal_check.is_verified(key)
        found, policy_match = await find_template(state, key), PolicyMatch()
        if isinstance(found, dict):
            policy_match = policy_match_of(state, key, found)
            found = await self._mark(key, found, policy_match)
        inputs = await gather_all(state, key, found, policy_match)
        if relapses := self.relapses.of(key):
            inputs = replace(inputs, relapses=relapses)
        decision = await run_interpreter(inputs.interpreter, lambda: decide(inputs))
        if decision.binding is None:
            await self._close(key, inputs.binding)
        elif not is_verified and self.removal_check.postpones(inputs, decision.binding.spec):
            return False
        else:
            ordered = self._autoscalers.in_order(key, self._dependency_gate.in_order(key, decision))
            await self._carry_out(inputs, ordered, decision.binding, urgent)
        self._autoscalers.release(key)
        await state.saved_templates.update(inputs, decision.binding)
        return True

    async def _mark(self, key: Key, template: Obj, policy_match: PolicyMatch) -> Obj:
        """This comes first because it can raise the template's generation, which the copies carry."""
        cache, patch = self._state.templates.cache(key.group_kind), policy_match.template_patch(template)
        if cache is None or patch is None:
            return template
        try:
            request = self._state.client.patch(cache.resource, key.name, key.namespace, patch)
            marked = await self._state.templates.own_writes.write(key, request)
        except (ConflictError, NotFoundError):
            raise PendingError("the template has changed") from None
        except ApiError as error:
            if error.code >= 500:
                raise
            # The binding has the claim too, so a template that cannot take the marks is still delivered.
            log.warning("cannot mark a template", template=str(key), reason=error.reason)
            return template
        return self._state.templates.absorb(marked)

    async def _carry_out(self, inputs: Inputs, decision: Decision, binding: Binding, urgent: bool) -> None:
        state, key, stored = self._state, inputs.key, inputs.binding
        state.assumed.promise(key, binding.spec, decision.expected.targets, decision.copies.values())
        await state.revisions.save(binding.spec.resource, decision.revisions)
        if binding != stored:
            # Only a new cluster, a removal or a step of a rollout has to be written ahead.
            named = stored.spec.named_clusters() if stored and not binding.spec.rollout else ()
            early = {c: i for c, i in decision.intents.items() if c in named and i.action is Action.APPLY}
            state.expected_states.pop(key, None)
            state.dispatch.send(key, early, urgent=urgent)
            await self._record(key, binding)
        state.dispatch.send(key, decision.intents, urgent=urgent)
        state.dispatch.keep_only(key, decision.intents)
        state.expected_states[key] = decision.expected
        if binding != stored:
            for reason, message in decision.warnings:
                self.warned(binding.spec.resource, reason, message)
        self.decided(key)
        if decision.wake_at:
            self.queue.add_after(key, max(0.2, (decision.wake_at - utc_now()).total_seconds()))
        if inputs.template is None and state.templates.get(key) is not None and not inputs.hold:
            self.queue.add_after(key, 1)  # A new template of the same name waits for its turn.
        if binding != stored and inputs.policy_match.dormant_mark and not inputs.policy_match.dormant:
            self.queue.add(key)  # The Lazy policy is in force now, so the mark can go.
        if binding != stored and not decision.intents:
            self.queue.add(key)  # The binding may have nothing left to record.
        if binding != stored and binding.spec.rollout:
            self.queue.add(key)  # A wave whose copies do not change will send no report.
        if stored and binding.spec.job != stored.spec.job:
            self.queue.add(key)  # A copy that has stopped sends no further report.
        if stored and stored.spec.kept_shares != binding.spec.kept_shares:
            self.queue.add(key)  # These intents were rendered with the old shares.
        await state.revisions.prune(stored, binding)

    async def _record(self, key: Key, binding: Binding) -> None:
        try:
            await self._state.bindings.save(binding)
        except Exception as error:
            self._state.assumed.withdraw(key)
            if isinstance(error, ApiError) and not isinstance(error, ConflictError | NotFoundError):
                self.warned(binding.spec.resource, "BindingFailed", f"cannot store the binding: {error}")
            raise

    async def _close(self, key: Key, binding: Binding | None) -> None:
        state = self._state
        state.expected_states.pop(key, None)
        state.assumed.withdraw(key)
        if binding:
            # The reports stay until the binding is gone: they are the proof that it may go.
            await state.revisions.prune(binding, None)
            await state.bindings.remove(binding)
        else:
            state.dispatch.keep_only(key, ())
            state.interpreters.forget(key)
