"""What each policy makes of a template, and which ones only just miss it."""

import difflib
from collections.abc import Iterator, Mapping

from msgspec import Struct

from navarch.api.kinds.selectors import LabelSelector, ResourceSelector
from navarch.api.served import SERVED
from navarch.dialects.karmada import policy_name
from navarch.objects.identity import Key, Obj, labels_of
from navarch.planner.decide import Decision
from navarch.planner.model.inputs import Inputs
from navarch.simulator.simulation import Simulation

_MAX_NEAR_MISSES = 10
_SIMILARITY_THRESHOLD = 0.75
_POLICY_KINDS = {kind.group_kind for kind in SERVED if not kind.hub_written}


class PolicyVerdict(Struct, frozen=True, kw_only=True, rename="camel"):
    """What one policy makes of the template."""

    policy: str
    """Kind/name or Kind/namespace/name."""
    verdict: str
    claims: bool = False


def verdicts(inputs: Inputs, decision: Decision) -> list[PolicyVerdict]:
    policy_match = inputs.policy_match
    holder = policy_name(policy_match.policy) if policy_match.policy else ""
    lazy = (
        ", but is Lazy: its latest settings wait for the template's next edit"
        if policy_match.awaiting_activation
        else ""
    )
    found = [
        PolicyVerdict(policy=name, verdict=text + (lazy if name == holder else ""), claims=name == holder)
        for name, text in policy_match.verdicts.items()
    ]
    for claim_schedule in decision.expected.claim_schedules:
        verdict = (
            claim_schedule.claim.waiting or f"claims it for {len(claim_schedule.shares)} of the clusters"
        )
        found.append(PolicyVerdict(policy=claim_schedule.claim.author.source, verdict=verdict, claims=True))
    return sorted(found, key=lambda verdict: (not verdict.claims, verdict.policy))


def near_misses(simulation: Simulation, template: Obj) -> list[PolicyVerdict]:
    """Policies that would select the template but for one thing."""
    state, key, found = simulation.state, Key.of(template), []
    policies = ((at, obj) for at, obj in simulation.overlay.known().items() if at.group_kind in _POLICY_KINDS)
    for at, policy in sorted(policies, key=lambda pair: (pair[0].namespace != key.namespace, pair[0])):
        selectors = (selector for source in state.sources for selector in source.selectors(policy))
        misses = [list(_misses(selector, key, labels_of(template))) for selector in selectors]
        near = [missed[0] for missed in misses if len(missed) == 1] if all(misses) else []
        near += [source.near_miss(policy, template) for source in state.sources]
        if verdict := next(filter(None, near), ""):
            found.append(PolicyVerdict(policy="/".join(filter(None, at[1:])), verdict=verdict))
    return found[:_MAX_NEAR_MISSES]


def _misses(selector: ResourceSelector, key: Key, labels: Mapping[str, str]) -> Iterator[str]:
    """Each way in which the selector misses. It is empty for a miss that is not near."""
    if selector.group_kind != key.group_kind:
        is_near = selector.name == key.name or _alike(selector.kind, key.kind)
        yield f"it selects the kind {selector.group_kind}, not {key.group_kind}" if is_near else ""
    if selector.namespace not in ("", key.namespace):
        yield f"it selects only in the namespace {selector.namespace}"
    if selector.name not in ("", key.name):
        is_near = _alike(selector.name, key.name)
        yield f"it selects the name {selector.name}, not {key.name}" if is_near else ""
    if not selector.name and selector.label_selector and not selector.label_selector.matches(labels):
        yield _label_miss(selector.label_selector, labels)


def _label_miss(selector: LabelSelector, labels: Mapping[str, str]) -> str:
    unmet = [
        (name, f"{name}={value}")
        for name, value in selector.match_labels.items()
        if labels.get(name) != value
    ]
    unmet += [
        (test.key, f"{test.key} {test.operator} {', '.join(test.values)}".rstrip())
        for test in selector.match_expressions
        if not test.matches(labels)
    ]
    has = {name: f"{name}={value}" for name, value in labels.items()}
    return "; ".join(
        f"it wants the label {wanted}, and the object has {has.get(name, 'none')}" for name, wanted in unmet
    )


def _alike(one: str, other: str) -> bool:
    one, other = one.lower(), other.lower()
    return (
        one in other
        or other in one
        or difflib.SequenceMatcher(None, one, other).ratio() >= _SIMILARITY_THRESHOLD
    )
