"""The admission rules of quotas, and of the custom kinds that a tenant's policies may name."""

from collections.abc import Iterable, Iterator

from navarch.api import served
from navarch.api.admission.cel import admission_policy, literal, resource_rule
from navarch.api.kinds.tenancy import COUNTED_KEY, STORAGE_CLASS_KEY, FederatedResourceQuota, counted_limits
from navarch.api.model import Rule
from navarch.objects.built_in import BUILT_IN_GROUPS
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.quantities import parse_resources

CUSTOM_KINDS = "custom-kinds"
"""The name of the admission policy on custom kinds, before its suffix."""

_OBJECT_COUNTS = "services services.nodeports services.loadbalancers secrets configmaps resourcequotas"
_COUNTS = ["pods", "persistentvolumeclaims", "replicationcontrollers", *_OBJECT_COUNTS.split()]
_IS_COUNTED = f"key.matches({literal(COUNTED_KEY)}) && !key.contains({literal(STORAGE_CLASS_KEY)})"
_IS_COUNT = f"key in {literal(_COUNTS)} || key.startsWith('count/')"
_PARTS = "object.spec.?staticAssignments.orValue([])"
_UNKNOWN = "is no resource that a quota can limit"
_UNENFORCED = "is enforced only by members, so it needs staticAssignments"
_FRACTIONAL = "counts objects, so its limits must be whole numbers"
_OVERDRAWN = "is less than the sum of its staticAssignments"
_NOT_OVERALL = "spec.staticAssignments: every key of hard must be in overall"


def _amount(value: str) -> str:
    return f"quantity(string({value})).asApproximateFloat()"


def _for_every_key(test: str, fault: str) -> Rule:
    """A rule on the keys of `overall`, whose message names the first that fails."""
    naming = f"'spec.overall: ' + object.spec.overall.filter(key, !({test}))[0] + {literal(f' {fault}')}"
    return Rule(f"object.spec.overall.all(key, {test})", f"spec.overall: a key {fault}", naming=naming)


def _is_whole(value: str) -> str:
    return f"{_amount(value)} == double(int({_amount(value)}))"


QUOTA_RULES = (
    Rule(
        "size(object.metadata.name) <= 63", "metadata.name: at most 63 characters, since it becomes a label"
    ),
    _for_every_key(
        f"{_IS_COUNTED} || {_IS_COUNT} || key == 'requests.storage' || key.contains('/')",
        _UNKNOWN,
    ),
    _for_every_key(
        f"{_IS_COUNTED} || {_PARTS}.exists(part, key in part.hard)",
        _UNENFORCED,
    ),
    Rule(
        f"{_PARTS}.all(part, part.hard.all(key, key in object.spec.overall))",
        _NOT_OVERALL,
    ),
    _for_every_key(
        f"!({_IS_COUNT}) || {_is_whole('object.spec.overall[key]')}"
        f" && {_PARTS}.all(part, !(key in part.hard) || {_is_whole('part.hard[key]')})",
        _FRACTIONAL,
    ),
    _for_every_key(
        # The factor allows for rounding, as in 0.1 + 0.2.
        f"([0.0] + {_PARTS}.filter(part, key in part.hard).map(part, {_amount('part.hard[key]')})).sum()"
        f" <= {_amount('object.spec.overall[key]')} * 1.000000000001",
        _OVERDRAWN,
    ),
)


def quota_refusals(quota: FederatedResourceQuota) -> Iterator[str]:
    """What `QUOTA_RULES` would say of a quota's limits, for a plan that has no API server to ask."""
    overall, counted = parse_resources(quota.spec.overall), counted_limits(quota)
    parts = [parse_resources(part.hard) for part in quota.spec.static_assignments]
    if any(part.keys() - overall.keys() for part in parts):
        yield _NOT_OVERALL
    for key, limit in overall.items():
        assigned = [part[key] for part in parts if key in part]
        is_count = key in _COUNTS or key.startswith("count/")
        faults = {
            _UNKNOWN: not (key in counted or is_count or key == "requests.storage" or "/" in key),
            _UNENFORCED: not (key in counted or assigned),
            _FRACTIONAL: is_count and any(amount % 1000 for amount in (limit, *assigned)),
            _OVERDRAWN: sum(assigned) > limit,
        }
        yield from (f"spec.overall: {key} {fault}" for fault, is_found in faults.items() if is_found)


def custom_kinds_guard(writable: Iterable[GroupKind]) -> Obj:
    """Keeps tenants from override and rollout policies that name a custom kind which is not `writable`.

    A propagation policy with statePreservation counts as one, since it labels copies.
    The planner cannot know a policy's author. This lets it trust one that names such a kind, so that the
    hub's admins can go on writing them, as they do for Karmada.
    """
    group = "(s.apiVersion.contains('/') ? s.apiVersion.split('/')[0] : '')"
    known = literal(sorted(f"{kind.kind}.{kind.group}" for kind in writable))
    only_places = (
        "o.kind == 'PropagationPolicy' && !o.spec.?failover.?application.?statePreservation.hasValue()"
        " && !o.spec.?failover.?cluster.?statePreservation.hasValue()"
    )
    named = (
        f"[object, oldObject].map(o, o == null || {only_places} ? [] : o.spec.?resourceSelectors.orValue([])"
        f".filter(s, !({group} in {literal(sorted(BUILT_IN_GROUPS))})).map(s, s.kind + '.' + {group})"
        f".filter(kind, !(kind in {known})))"
    )
    twin = served.CLUSTER_OVERRIDE_POLICY
    is_trusted = (
        f"authorizer.group({literal(twin.group)}).resource({literal(twin.plural)})"
        ".check(request.operation == 'DELETE' ? 'delete' : 'update').allowed()"
    )
    fault = (
        ": the role admin may not write this kind, so only the hub's admins may write a policy that changes "
        "it. They can aggregate the kind to admin"
    )
    rule = Rule(
        f"size(variables.kinds) == 0 || {is_trusted}",
        f"spec.resourceSelectors{fault}",
        naming=f"'spec.resourceSelectors: ' + variables.kinds[0] + {literal(fault)}",
    )
    writes = [
        resource_rule(kind.group, kind.version, [kind.plural], ["CREATE", "UPDATE", "DELETE"])
        for kind in (served.OVERRIDE_POLICY, served.ROLLOUT_POLICY, served.PROPAGATION_POLICY)
    ]
    policy = admission_policy(CUSTOM_KINDS, {"resourceRules": writes}, [rule], reason="Forbidden")
    variables = {"named": named, "kinds": "variables.named[0] + variables.named[1]"}
    policy["spec"]["variables"] = [{"name": name, "expression": text} for name, text in variables.items()]
    return policy
