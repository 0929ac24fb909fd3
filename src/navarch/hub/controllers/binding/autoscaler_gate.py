"""Holds an autoscaler back from a cluster until its target's replicas are the member's there."""

from collections.abc import Callable

from navarch.api.delivery import Action
from navarch.hub.state.hub_state import HubState
from navarch.objects.identity import Key
from navarch.planner.decide import Decision
from navarch.planner.model.inputs import Hold
from navarch.planner.placement.options import replica_field


class AutoscalerGate:
    """Without it, a syncer could take an autoscaler's first move for drift, and undo it."""

    def __init__(self, state: HubState, wake: Callable[[Key], object]) -> None:
        self._state, self._wake = state, wake
        self._waiting: dict[Key, set[Key]] = {}

    def in_order(self, key: Key, decision: Decision) -> Decision:
        holds = {}
        for target in decision.binding.spec.scales if decision.binding else ():
            for cluster in target.clusters:
                intent = decision.intents.get(cluster)
                if intent and intent.action is Action.APPLY and self._is_repaired(target.scope, cluster, key):
                    self._waiting.setdefault(target.scope, set()).add(key)
                    message = f"waiting for the replicas of {target.scope} to be left to the member"
                    holds[cluster] = Hold("WaitingForScaleTarget", message)
        return decision.postponing(holds) if holds else decision

    def release(self, target: Key) -> None:
        """Wake the autoscalers that wait for a target which has just been decided."""
        for key in self._waiting.pop(target, ()):
            self._wake(key)

    def _is_repaired(self, target: Key, cluster: str, autoscaler: Key) -> bool:
        intent = self._state.dispatch.intents(target).get(cluster)
        if intent is None or intent.action is not Action.APPLY or target == autoscaler:
            return False
        return (
            replica_field(self._state.interpreters.get(target.group_kind))
            not in intent.handling.member_fields
        )
