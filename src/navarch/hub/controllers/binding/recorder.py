"""Carries out a decision in write-ahead order: the revisions, then the binding, then the intents."""

from dataclasses import dataclass

from navarch.api.delivery import Action
from navarch.api.kinds.bindings import Binding
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.tenancy.quotas import Quotas
from navarch.hub.controllers.status.events import EventRecorder, template_reference
from navarch.hub.controllers.status.story import of_decision
from navarch.hub.state.assumed import AssumedCapacity
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.expected import ExpectedStates
from navarch.hub.state.revisions import Revisions
from navarch.hub.state.scheduling.groups import GroupIndex
from navarch.interpreters.registry import Interpreters
from navarch.kube import ApiError, ConflictError, NotFoundError
from navarch.kube.transport import pass_write_fence
from navarch.objects.identity import Key
from navarch.planner.decide import Decision
from navarch.planner.model.inputs import Inputs


@dataclass
class DecisionRecorder:
    """Stores what the binding controller has decided, and hands the intents to the dispatcher."""

    bindings: Bindings
    dispatch: Dispatcher
    expected: ExpectedStates
    assumed: AssumedCapacity
    revisions: Revisions
    interpreters: Interpreters
    events: EventRecorder
    quotas: Quotas
    groups: GroupIndex

    async def record(self, inputs: Inputs, decision: Decision, binding: Binding, urgent: bool) -> None:
        await pass_write_fence()  # An intent that goes down a link meets no other.
        key, stored, last = inputs.key, inputs.binding, self.expected.get(inputs.key)
        self.groups.check(inputs, binding)
        self.quotas.reserve(inputs, decision)
        self.groups.reserve(binding)
        self.assumed.assume(key, binding.spec, decision.expected.targets, decision.copies.values())
        await self.revisions.save(binding, decision.revisions)
        if binding != stored:
            # Only a new cluster, a removal, a step of a rollout or new usage has to be written ahead.
            may_go_first = stored and not binding.spec.rollout and binding.spec.usage == stored.spec.usage
            named = stored.spec.named_clusters() if stored and may_go_first else ()
            early = {c: i for c, i in decision.intents.items() if c in named and i.action is Action.APPLY}
            self.expected.pop(key, None)
            self.dispatch.send(key, early, urgent=urgent)
            await self._save(key, binding)
            for warning in decision.warnings:
                self.events.warn(template_reference(binding), *warning)
        self.dispatch.send(key, decision.intents, urgent=urgent)
        self.dispatch.keep_only(key, decision.intents)
        self.expected.record(key, decision.expected)
        self.events.record(self.bindings.of(key) or binding, of_decision(inputs, decision, binding, last))

    async def close(self, inputs: Inputs) -> None:
        """Deletes the binding of a template that should have none."""
        self.expected.pop(inputs.key, None)
        self.assumed.forget(inputs.key)
        self.groups.forget(inputs.key)
        if inputs.binding:
            # The reports stay until the binding is gone: they are the proof that it may go.
            await self.revisions.prune(inputs.binding, None)
            await self.bindings.remove(inputs.binding)
        else:
            self.dispatch.keep_only(inputs.key, ())
            self.interpreters.forget(inputs.key)
            self.quotas.forget(inputs.key)

    async def _save(self, key: Key, binding: Binding) -> None:
        try:
            await self.bindings.save(binding)
        except Exception as error:
            self.assumed.forget(key)
            if isinstance(error, ApiError) and not isinstance(error, ConflictError | NotFoundError):
                self.events.warn(
                    template_reference(binding), "BindingFailed", f"cannot store the binding: {error}"
                )
            raise
