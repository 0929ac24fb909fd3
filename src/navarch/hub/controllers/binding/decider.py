"""Runs the planner so that no decision, however long, holds up the event loop or another namespace."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from navarch.interpreters.interpreter import run_interpreter
from navarch.interpreters.webhooks.rounds import with_answers
from navarch.kube.runtime.slices import BRIEF_UNITS, SlicedRun, TooLongError, run_briefly
from navarch.objects.identity import Key
from navarch.planner.decide import Decision, decide
from navarch.planner.model.budget import cost_factors
from navarch.planner.model.inputs import Hold, Inputs


class Decider:
    """Makes a brief decision at once, and a long one in slices: one at a time in each namespace.

    A template that waits for a long decision has no worker meanwhile, so brief ones get past it.
    """

    def __init__(self, wake: Callable[[Key, bool], None]) -> None:
        """`wake` queues a template whose turn has come, and is told whether that is urgent."""
        self.long: set[Key] = set()
        """The templates whose next decision is expected to be long."""
        self._wake = wake
        self._busy: set[str] = set()
        self._waiting: dict[str, dict[Key, bool]] = {}
        self._over_budget: dict[Key, tuple[object, Hold]] = {}

    def postpones(self, key: Key, urgent: bool) -> bool:
        """Whether the template must wait for another's long decision. If so, it is woken later."""
        if key not in self.long or key.namespace not in self._busy:
            return False
        waiting = self._waiting.setdefault(key.namespace, {})
        waiting[key] = urgent or waiting.get(key, False)
        return True

    def wake_next(self, namespace: str) -> None:
        if namespace not in self._busy and (waiting := self._waiting.get(namespace)):
            key = next((key for key, urgent in waiting.items() if urgent), next(iter(waiting)))
            self._wake(key, waiting.pop(key))
            if not waiting:
                del self._waiting[namespace]

    async def decide(self, inputs: Inputs, urgent: bool) -> Decision | None:
        """None if it is postponed. What was over budget is not tried again until something has changed."""
        key = inputs.key
        if (known := self._over_budget.get(key)) and known[0] == cost_factors(inputs):
            inputs = replace(inputs, refused=known[1])
        decision = None if key in self.long else await self._briefly(inputs)
        decision = decision or await with_answers(partial(self._in_slices, inputs, urgent))
        if decision is None:
            return None
        if decision.over_budget:
            self._over_budget[key] = cost_factors(inputs), decision.over_budget
            self.long.discard(key)
        else:
            self._over_budget.pop(key, None)
        return decision

    async def _briefly(self, inputs: Inputs) -> Decision | None:
        try:
            return await run_interpreter(inputs.interpreter, partial(run_briefly, partial(decide, inputs)))
        except TooLongError:
            self.long.add(inputs.key)
            return None

    async def _in_slices(self, inputs: Inputs, urgent: bool) -> Decision | None:
        if self.postpones(key := inputs.key, urgent):
            return None
        run = SlicedRun(partial(decide, inputs))
        self._busy.add(key.namespace)
        try:
            decision = await run.result()
        finally:
            self._busy.remove(key.namespace)
            if inputs.interpreter.blocking:  # It may wait for a webhook now, and others need not.
                self.wake_next(key.namespace)
        if run.spent <= BRIEF_UNITS or decision.binding is None:
            self.long.discard(key)
        return decision
