"""What restored rollouts would send to members on the way, which the end of a simulation does not show."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from navarch.api.delivery import Action, Intent
from navarch.api.kinds.bindings import Binding
from navarch.objects.identity import Key
from navarch.planner.decide import Decision
from navarch.planner.model.inputs import Inputs
from navarch.preview.changes import Change
from navarch.recovery.comparison import Effects
from navarch.simulator.members import Delivery
from navarch.simulator.outcomes import Outcome, PredictedCopy
from navarch.simulator.simulation import Simulation

_EARLIER = "it first gets the earlier revision that the hub has on record"

Compare = Callable[[Mapping[Key, Outcome]], Awaitable[Effects]]


@dataclass
class Rollbacks:
    """The copies that are not of the revision that their rollout has on record."""

    changes: list[Change] = field(default_factory=list)
    """Those that would be given that revision."""
    ahead: dict[Key, set[str]] = field(default_factory=dict)
    """By template, the clusters that are spared, since they have the latest."""


class EarlierRevisions:
    """Notes each cluster's first copy of an earlier revision. Make it before anything is decided."""

    def __init__(self, simulation: Simulation) -> None:
        stored = simulation.state.bindings.store.values()
        self.bindings: dict[Key, Binding] = {it.spec.resource.key: it for it in stored if it.spec.rollout}
        """The bindings with a rollout, as the real hub has them."""
        self._first: dict[Key, dict[str, Intent]] = {}
        simulation.on_decision(self._note)

    async def rollbacks(self, outcomes: Mapping[Key, Outcome], final: Effects, compare: Compare) -> Rollbacks:
        """`final` is what `compare` makes of the outcomes."""
        earlier = {key: self._on_the_way(key, outcomes[key]) for key in self._first if key in outcomes}
        effects, found = await compare(earlier), Rollbacks()
        unlike_latest = {(change.key, change.cluster) for change in (*final.changes, *final.held)}
        for change in (*effects.changes, *effects.held):
            key, cluster = change.key, change.cluster
            is_compared = _last_intent(outcomes[key].copies[cluster]).action in (Action.APPLY, Action.REMOVE)
            if is_compared and (key, cluster) not in unlike_latest and key in self.bindings:
                found.ahead.setdefault(key, set()).add(cluster)
            elif not change.waits:  # With that, the member would refuse it.
                found.changes.append(replace(change, note="; ".join(filter(None, (_EARLIER, change.note)))))
        return found

    def _note(self, inputs: Inputs, decision: Decision) -> None:
        """A copy that waits for a dependency counts too: on the real hub that may arrive before the wave."""
        for target in decision.expected.targets:
            copy = decision.rendered.get(target.cluster)
            if copy and (target.lag or inputs.is_stand_in) and not target.hold:
                intent = replace(
                    decision.intents[target.cluster],
                    manifest=copy.manifest,
                    api_version=copy.api_version,
                    digest=copy.digest,
                )
                self._first.setdefault(inputs.key, {}).setdefault(target.cluster, intent)

    def _on_the_way(self, key: Key, outcome: Outcome) -> Outcome:
        copies = {}
        for cluster, first in self._first[key].items():
            if cluster not in outcome.copies:
                continue
            if (last := _last_intent(outcome.copies[cluster])).digest == first.digest:
                continue  # It ends there, so the plan has it already.
            if first.action is not Action.APPLY:
                first = replace(first, action=Action.APPLY, handling=last.handling)
            # With the last form too, so that a Secret's values in both are masked.
            copies[cluster] = PredictedCopy(delivery=Delivery(last, first, None), intent=first)
        return Outcome(copies=copies, template=outcome.template)


def _last_intent(copy: PredictedCopy) -> Intent:
    return copy.withheld or copy.intent
