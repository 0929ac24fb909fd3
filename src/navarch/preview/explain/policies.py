"""What each policy makes of a template, and which ones only just miss it."""

import difflib
import json
from collections.abc import Iterator, Mapping

from msgspec import Struct, convert
from msgspec.structs import replace

from navarch.api.kinds.clusternet import Feed
from navarch.api.kinds.kubestellar import BindingPolicy, DownsyncClause
from navarch.api.kinds.selectors import LabelSelector, ResourceSelector
from navarch.api.model import dump, load
from navarch.api.served import BINDING_POLICY, SERVED, SUBSCRIPTION
from navarch.dialects.karmada import policy_name
from navarch.hub.state.hub_state import HubState
from navarch.objects.identity import Key, Obj, labels_of
from navarch.objects.pointers import dig
from navarch.planner.decide import Decision
from navarch.planner.model.inputs import Inputs
from navarch.simulator.simulation import Simulation

_DOWNSYNC_TESTS = (
    "apiGroup",
    "resources",
    "namespaces",
    "namespaceSelectors",
    "objectSelectors",
    "objectNames",
)
_MOST_NEAR_MISSES = 10
_ALIKE = 0.75
_POLICY_KINDS = {kind.group_kind for kind in SERVED if not kind.hub_written}


class PolicyVerdict(Struct, frozen=True, kw_only=True, rename="camel"):
    policy: str
    """Kind/name or Kind/namespace/name."""
    verdict: str
    claims: bool = False


def verdicts(inputs: Inputs, decision: Decision) -> list[PolicyVerdict]:
    policy_match = inputs.policy_match
    holder = policy_name(policy_match.policy) if policy_match.policy else ""
    lazy = ", but is Lazy: its latest terms wait for the template's next edit" if policy_match.dormant else ""
    found = [
        PolicyVerdict(policy=name, verdict=text + (lazy if name == holder else ""), claims=name == holder)
        for name, text in policy_match.verdicts.items()
    ]
    for claim_schedule in decision.expected.claim_schedules:
        verdict = (
            claim_schedule.claim.waiting or f"claims it for {len(claim_schedule.shares)} of the clusters"
        )
        found.append(PolicyVerdict(policy=claim_schedule.claim.author.source, verdict=verdict, claims=True))
    return sorted(found, key=lambda each: (not each.claims, each.policy))


def selectors_of(state: HubState, policy: Obj) -> list[ResourceSelector]:
    """Each with the namespace that it is limited to. A Subscription's feeds count as selectors."""
    at = Key.of(policy)
    if at.group_kind == SUBSCRIPTION.group_kind:
        feeds = convert(policy["spec"]["feeds"], list[Feed])
        keys = ((feed, state.subscriptions.key_of(feed, at.namespace)) for feed in feeds)
        return [
            ResourceSelector(
                api_version=feed.api_version, kind=key.kind, namespace=key.namespace, name=key.name
            )
            for feed, key in keys
        ]
    given = dig(policy, "spec", "resourceSelectors") if at.group_kind in _POLICY_KINDS else None
    selectors = convert(given or [], list[ResourceSelector])
    return [replace(each, namespace=at.namespace or each.namespace) for each in selectors]


def near_misses(simulation: Simulation, template: Obj) -> list[PolicyVerdict]:
    """Policies that would select the template but for one thing."""
    state, key, found = simulation.state, Key.of(template), []
    policies = ((at, obj) for at, obj in simulation.overlay.known().items() if at.group_kind in _POLICY_KINDS)
    for at, policy in sorted(policies, key=lambda each: (each[0].namespace != key.namespace, each[0])):
        misses = [list(_misses(each, key, labels_of(template))) for each in selectors_of(state, policy)]
        near = next((each[0] for each in misses if len(each) == 1 and each[0]), "") if all(misses) else ""
        if at.group_kind == BINDING_POLICY.group_kind:
            near = next(_failed_tests(state, load(BindingPolicy, policy), template), "")
        if near:
            found.append(PolicyVerdict(policy="/".join(filter(None, at[1:])), verdict=near))
    return found[:_MOST_NEAR_MISSES]


def _failed_tests(state: HubState, policy: BindingPolicy, template: Obj) -> Iterator[str]:
    """The tests without which a clause would select the template."""

    def claims(*clauses: DownsyncClause) -> bool:
        trial = replace(policy, spec=replace(policy.spec, downsync=clauses))
        return state.binding_policies.claim(trial, Key.of(template), template) is not None

    for position, clause in enumerate(() if claims(*policy.spec.downsync) else policy.spec.downsync):
        given = dump(clause)
        for test in (each for each in _DOWNSYNC_TESTS if each in given):
            if claims(load(DownsyncClause, {name: each for name, each in given.items() if name != test})):
                wish = json.dumps(given[test])
                yield f"the object passes every test of downsync[{position}] but {test}: {wish}"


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
        f"it wants the label {wish}, and the object has {has.get(name, 'none')}" for name, wish in unmet
    )


def _alike(one: str, other: str) -> bool:
    one, other = one.lower(), other.lower()
    return one in other or other in one or difflib.SequenceMatcher(None, one, other).ratio() >= _ALIKE
