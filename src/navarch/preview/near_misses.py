"""Finds, for `explain`, the policies that nearly select a template, and the mistakes of those that do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from navarch.api.fields import MAX_ENTRIES
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.api.kinds.selectors import LabelSelector, ResourceSelector
from navarch.api.served import SERVED
from navarch.dialects.karmada import outranks, policy_name
from navarch.objects.identity import Key, Obj, labels_of
from navarch.objects.pointers import dig
from navarch.planner.model.inputs import Inputs
from navarch.planner.status.problems.clusters import cluster_selectors, named_clusters
from navarch.planner.status.problems.near_misses import label_suggestion, likeness, nearest, suggestion
from navarch.planner.status.problems.policy import no_priority_class, path_faults
from navarch.planner.status.problems.review import HubFacts, Policy
from navarch.simulator.apiserver.admission import PLACING_KINDS
from navarch.simulator.simulation import Simulation

_MAX_NEAR_MISSES, _MAX_ELSEWHERE = 10, 3
_PLAUSIBLE = 0.5
"""The odds of a near miss that is no misspelling. They are below those of any that is."""
_POLICY_KINDS = {kind.group_kind for kind in SERVED if not kind.hub_written}


class _Miss(NamedTuple):
    why: str
    odds: float
    """How likely it is that the selector was meant for the template, from 0 to 1."""


class NearMiss(NamedTuple):
    """A policy that does not select the template, and the one reason."""

    policy: Key
    why: str
    odds: float
    is_elsewhere: bool = False
    """It selects in another namespace, and so is most likely meant for another object."""

    @property
    def would_place(self) -> bool:
        return self.policy.group_kind in PLACING_KINDS and not self.is_elsewhere


def title_of(policy: Key) -> str:
    """Kind/name or Kind/namespace/name."""
    return "/".join(filter(None, policy[1:]))


def find_near_misses(simulation: Simulation, template: Obj, *, is_claimed: bool) -> list[NearMiss]:
    """The likeliest first. Those for other namespaces only if nothing claims it."""
    state, key, found = simulation.state, Key.of(template), []
    for at, policy in _policies(simulation):
        selectors = [selector for source in state.sources for selector in source.selectors(policy)]
        misses = [list(_misses(state.reviewer, selector, key, template)) for selector in selectors]
        near = [
            NearMiss(at, missed[0].why, missed[0].odds, selector.namespace not in ("", key.namespace))
            for selector, missed in zip(selectors, misses, strict=True)
            if len(missed) == 1 and missed[0].odds
        ]
        near = near if all(misses) else []
        near += [
            NearMiss(at, why, _PLAUSIBLE, not source.near_miss(_in_any_namespace(policy), template))
            for source in state.sources
            if (why := source.near_miss(policy, template))
        ]
        found += sorted(near, key=lambda miss: (miss.is_elsewhere, -miss.odds))[:1]
    found.sort(key=lambda miss: (-miss.odds, miss.policy.namespace != key.namespace, miss.policy))
    elsewhere = [] if is_claimed else [miss for miss in found if miss.is_elsewhere][:_MAX_ELSEWHERE]
    return [*(miss for miss in found if not miss.is_elsewhere), *elsewhere][:_MAX_NEAR_MISSES]


def _in_any_namespace(policy: Obj) -> Obj:
    """A BindingPolicy with its clauses' tests of the namespace passed."""
    clauses = [
        clause | {"namespaces": ["*"], "namespaceSelectors": []}
        for clause in dig(policy, "spec", "downsync") or ()
    ]
    return policy | {"spec": policy["spec"] | {"downsync": clauses}}


def policy_mistakes(simulation: Simulation, inputs: Inputs) -> Iterator[str]:
    """What is wrong with the policies that select the template, as far as it bears on the template."""
    state, key, holder = simulation.state, inputs.key, inputs.policy_match.policy
    labels, rights = labels_of(inputs.template or {}), state.admin_role.rights
    placing = {claim.author.source for claim in inputs.claims} | ({policy_name(holder)} if holder else set())
    for at, obj in _policies(simulation) if inputs.template else ():
        policy, title = state.reviewer.policy(at), title_of(at)
        if isinstance(policy, OverridePolicy | RolloutPolicy):
            selectors = state.policies.selectors(obj)
            selects = not selectors or any(selector.precision(key, labels) for selector in selectors)
            if selects and at.namespace in ("", key.namespace):
                objection = rights.objection(policy, key.group_kind)
                yield from (
                    [f"{title} does not apply: {objection}"] if objection else _typos(policy, title, inputs)
                )
        elif policy and title in placing:
            yield from _typos(policy, title, inputs)
            yield from (f"{title}: {fault}" for fault in _unusable_settings(policy, inputs, state.reviewer))
        elif isinstance(policy, PropagationPolicy) and holder and outranks(policy, holder, key, labels):
            is_overruled = at.namespace and not rights.may_write_template(inputs.template or {})
            shut_out = f"{title} is stronger, but {policy_name(holder)} claimed it first, and keeps it"
            yield from [] if is_overruled else [shut_out]


def _unusable_settings(policy: Policy, inputs: Inputs, hub: HubFacts) -> Iterator[str]:
    if isinstance(policy, PropagationPolicy):
        yield from (fault for _, fault in path_faults(policy))
        yield from (
            [f"statePreservation does not apply: {inputs.state_objection}"] if inputs.state_objection else []
        )
        missing = (name for name, value in inputs.priority_classes.items() if value is None)
        yield from (no_priority_class(name, hub) for name in missing)


def _typos(policy: Policy, title: str, inputs: Inputs) -> Iterator[str]:
    unknown = dict.fromkeys(name for _, name in named_clusters(policy) if name not in inputs.candidates)
    for name in islice(unknown, _MAX_NEAR_MISSES):
        yield f"{title}: {name} is not a cluster{suggestion(name, inputs.candidates)}"
    labels = [candidate.labels for candidate in inputs.candidates.values()]
    for path, selector in islice(cluster_selectors(policy), MAX_ENTRIES):
        if not any(map(selector.matches, labels)) and (meant := label_suggestion(selector, labels)):
            yield f"{title}: no cluster has the labels of {path}{meant}"


def _policies(simulation: Simulation) -> list[tuple[Key, Obj]]:
    known = simulation.overlay.known()
    return [(key, known[key]) for key in sorted(key for key in known if key.group_kind in _POLICY_KINDS)]


def _misses(hub: HubFacts, selector: ResourceSelector, key: Key, template: Obj) -> Iterator[_Miss]:
    """Every way in which the selector misses."""
    labels = labels_of(template)

    def is_for_another() -> bool:
        is_same_kind = selector.is_wildcard or selector.group_kind == key.group_kind
        if not is_same_kind or selector.namespace not in ("", key.namespace):
            return False  # It misses twice, and so is not near. A look could cost a list of the kind.
        others = hub.within(key._replace(name=selector.name))
        return any(selector.precision(other, labels_of(obj)) for other, obj in others)

    if selector.is_wildcard:
        unnamed = hub.obstacle(key, template, named=False)
        if why := unnamed.message if unnamed else hub.why_passed_over(key, template):
            yield _Miss(f"its wildcard passes the object over, since {why}", 1)
    elif selector.group_kind != key.group_kind:
        odds = likeness(selector.kind, key.kind) or _PLAUSIBLE * (selector.name == key.name)
        yield _Miss(f"it selects the kind {selector.group_kind}, not {key.group_kind}", odds)
    if selector.namespace not in ("", key.namespace):
        odds = likeness(selector.namespace, key.namespace) or _PLAUSIBLE
        is_specific = bool(selector.name or selector.label_selector)
        yield _Miss(f"it selects only in the namespace {selector.namespace}", odds * is_specific)
    if selector.name != key.name and fnmatchcase(key.name, selector.name):
        yield _Miss(f"it selects the name {selector.name}, and a name takes no wildcards", 1)
    elif selector.name not in ("", key.name):
        odds = likeness(selector.name, key.name)
        odds = 0 if odds and is_for_another() else odds
        yield _Miss(f"it selects the name {selector.name}, not {key.name}", odds)
    if not selector.name and selector.label_selector and not selector.label_selector.matches(labels):
        yield _label_miss(selector.label_selector, labels, is_for_another)


def _label_miss(
    selector: LabelSelector, labels: Mapping[str, str], is_for_another: Callable[[], bool]
) -> _Miss:
    """Near if the labels are misspelt, or if one test fails and something else speaks for the object."""
    unmet = [
        (name, [value], f"{name}={value}")
        for name, value in selector.match_labels.items()
        if labels.get(name) != value
    ]
    unmet += [
        (test.key, [*test.values], f"{test.key} {test.operator} {', '.join(test.values)}".rstrip())
        for test in selector.match_expressions
        if not test.matches(labels)
    ]
    odds = min(_label_likeness(name, values, labels) for name, values, _ in unmet)
    if not odds and len(unmet) == 1:
        passes_others = len(selector.match_labels) + len(selector.match_expressions) > 1
        odds = _PLAUSIBLE * (passes_others or (unmet[0][0] in labels and not is_for_another()))
    has = {name: f"{name}={value}" for name, value in labels.items()}
    whys = (
        f"it wants the label {wanted}, and the object has {has.get(nearest(name, has), 'none')}"
        for name, _, wanted in unmet
    )
    return _Miss("; ".join(whys), odds)


def _label_likeness(name: str, values: Sequence[str], labels: Mapping[str, str]) -> float:
    if name in labels:
        return likeness(nearest(labels[name], values), labels[name]) if values else 0
    meant = nearest(name, (other for other, value in labels.items() if not values or value in values))
    return likeness(name, meant) if meant else 0
