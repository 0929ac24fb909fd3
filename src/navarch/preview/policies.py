"""What each policy makes of a template, and which ones only just miss it."""

import difflib
from collections.abc import Iterator, Mapping

from msgspec import Struct, convert

from navarch.api.selectors import LabelSelector, ResourceSelector
from navarch.api.served import SERVED
from navarch.dialects.karmada import policy_name
from navarch.objects.identity import Key, Obj, labels_of
from navarch.objects.pointers import dig
from navarch.plan.situation import Situation
from navarch.preview.overlay import Overlay

_MOST_NEAR_MISSES = 10
_ALIKE = 0.75
_POLICY_KINDS = {kind.group_kind for kind in SERVED if not kind.hub_written}


class PolicyVerdict(Struct, frozen=True, kw_only=True, rename="camel"):
    policy: str
    """Kind/name or Kind/namespace/name."""
    verdict: str
    claims: bool = False


def verdicts(situation: Situation) -> list[PolicyVerdict]:
    tenure = situation.tenure
    holder = policy_name(tenure.policy) if tenure.policy else ""
    lazy = ", but is Lazy: its latest terms wait for the template's next edit" if tenure.dormant else ""
    found = [
        PolicyVerdict(policy=name, verdict=text + (lazy if name == holder else ""), claims=name == holder)
        for name, text in tenure.verdicts.items()
    ]
    return sorted(found, key=lambda each: not each.claims)


def selectors_of(policy: Obj) -> list[ResourceSelector]:
    is_policy = Key.of(policy).group_kind in _POLICY_KINDS
    return convert((is_policy and dig(policy, "spec", "resourceSelectors")) or [], list[ResourceSelector])


def near_misses(overlay: Overlay, template: Obj) -> list[PolicyVerdict]:
    """Policies that would select the template but for one thing."""
    key, labels, found = Key.of(template), labels_of(template), []
    policies = ((at, obj) for at, obj in overlay.known().items() if at.group_kind in _POLICY_KINDS)
    for at, policy in sorted(policies, key=lambda each: (each[0].namespace != key.namespace, each[0])):
        misses = [list(_misses(each, at.namespace, key, labels)) for each in selectors_of(policy)]
        near = next((each[0] for each in misses if len(each) == 1 and each[0]), "")
        if near and all(misses):
            found.append(PolicyVerdict(policy="/".join(filter(None, at[1:])), verdict=near))
    return found[:_MOST_NEAR_MISSES]


def _misses(selector: ResourceSelector, home: str, key: Key, labels: Mapping[str, str]) -> Iterator[str]:
    """Each way in which the selector misses. It is empty for a miss that is not near."""
    if selector.group_kind != key.group_kind:
        is_near = selector.name == key.name or _alike(selector.kind, key.kind)
        yield f"it selects the kind {selector.group_kind}, not {key.group_kind}" if is_near else ""
    if (namespace := home or selector.namespace) not in ("", key.namespace):
        yield f"it selects only in the namespace {namespace}"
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
