"""ValidatingAdmissionPolicies for the checks that a CRD cannot make: of metadata, the caller or any kind."""

from collections.abc import Iterable, Sequence

from navarch.api import marks, served
from navarch.api.admission.cel import admission_policy, enforcement, literal, resource_rule
from navarch.api.admission.hub_guard import api_service_guard
from navarch.api.admission.tenants import QUOTA_RULES
from navarch.api.autoscaling.federated_hpa import RIGHTS_RULES
from navarch.api.autoscaling.references import MAY_SCALE_RULE
from navarch.api.capacity.resource_models import RESOURCE_MODEL_RULES
from navarch.api.delivery import ANNOTATION_CHOICES
from navarch.api.fields import LABEL_KEY, LABEL_VALUE
from navarch.api.kinds.envelopes import CONTENT_RULES, PROTECTED_MANIFEST_CEL
from navarch.api.model import Model, Rule
from navarch.api.served_kind import ServedKind
from navarch.objects.identity import Obj

PROTECTED_OBJECT = "navarch.io/protected-object"
"""Annotation on templates, by the hub. On a CRD, one of its objects that is protected from deletion."""

_IS_PROTECTED = f" is protected from deletion; remove its label {marks.DELETION_PROTECTED} first"
_WRITES = ("CREATE", "UPDATE", "DELETE")
_CHART_WRITERS = (
    "a chart can do anything on a member, so only those who may write HelmCharts in every namespace"
)
_OPEN_BINDING_FIELDS = ["gracefulEvictionTasks", "suspension", "rescheduleTriggeredAt"]

_BARE_POINTERS = r"[\s,]*(/([^~\s,]|~[01])*[\s,]*)*"
_QUOTED_POINTER = r'\s*"\\?/([^"\\~\x00-\x1f]|~[01]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"\s*'
_POINTERS = rf"^({_BARE_POINTERS}|\s*\[(\s*|{_QUOTED_POINTER}(,{_QUOTED_POINTER})*)\]\s*)$"


def admission_manifests(hub_user: str) -> list[Obj]:
    """Each ValidatingAdmissionPolicy, followed by the binding that puts it in force."""
    policies = (
        _deletion_protection(),
        _protected_objects(),
        _protected_envelopes(),
        admission_policy("envelopes", _requests([served.ENVELOPE]), CONTENT_RULES),
        admission_policy("quotas", _requests([served.FEDERATED_RESOURCE_QUOTA]), QUOTA_RULES),
        admission_policy("federated-hpas", _requests([served.FEDERATED_HPA]), RIGHTS_RULES, "Forbidden"),
        admission_policy(
            "cron-federated-hpas", _requests([served.CRON_FEDERATED_HPA]), [MAY_SCALE_RULE], "Forbidden"
        ),
        admission_policy("resource-models", _requests([served.CLUSTER]), RESOURCE_MODEL_RULES),
        _helm_charts(),
        _chart_feeds(),
        api_service_guard(),
        _own_namespace(),
        _propagation_metadata(),
        _overridden_metadata(),
        _hub_writes_bindings(hub_user),
    )
    return [manifest for policy in policies for manifest in (policy, enforcement(policy))]


def _deletion_protection() -> Obj:
    protected = {"objectSelector": {"matchLabels": {marks.DELETION_PROTECTED: "Always"}}}
    rule = Rule("false", f"This resource{_IS_PROTECTED}")  # Scripts look for Karmada's first four words.
    return admission_policy(
        "deletion-protection", _deletions("*", "*") | protected, [rule], reason="Forbidden"
    )


def _protected_objects() -> Obj:
    name = f"oldObject.metadata.?annotations[?{literal(PROTECTED_OBJECT)}]"
    naming = f"'its object ' + string({name}.orValue('')) + {literal(_IS_PROTECTED)}"
    rule = Rule(f"!{name}.hasValue()", f"an object of this CRD{_IS_PROTECTED}", naming=naming)
    crds = _deletions("apiextensions.k8s.io", "customresourcedefinitions")
    return admission_policy("protected-objects", crds, [rule], reason="Forbidden")


def _protected_envelopes() -> Obj:
    rule = Rule(PROTECTED_MANIFEST_CEL, f"This resource{_IS_PROTECTED}, in spec.object")
    deletions = _requests([served.ENVELOPE], ("DELETE",))
    return admission_policy("protected-envelopes", deletions, [rule], reason="Forbidden")


def _helm_charts() -> Obj:
    """A chart acts with the hub's own rights on members, so a right in one namespace is not enough."""
    rules = [
        Rule(_may_write_charts(), f"{_CHART_WRITERS} may write one"),
        Rule(
            "object == null"
            " || object.spec.?chartPullSecret.?namespace.orValue('') in ['', request.namespace]",
            "spec.chartPullSecret: the Secret must be in the HelmChart's own namespace",
        ),
    ]
    writes = _requests([served.HELM_CHART], _WRITES, ("", "/status"))
    return admission_policy("helm-charts", writes, rules, reason="Forbidden")


def _chart_feeds() -> Obj:
    """The same for the namespaced policies that can place or patch a chart."""
    group = literal(f"{served.HELM_CHART.group}/")
    feeds = "(has(dyn(o.spec).feeds) ? dyn(o.spec).feeds : dyn([dyn(o.spec).feed]))"
    is_chart = f"feed.kind == {literal(served.HELM_CHART.kind)} && feed.apiVersion.startsWith({group})"
    names_chart = f"[object, oldObject].exists(o, o != null && {feeds}.exists(feed, {is_chart}))"
    rule = Rule(f"!{names_chart} || {_may_write_charts()}", f"{_CHART_WRITERS} may place or patch one")
    writes = _requests([served.SUBSCRIPTION, served.LOCALIZATION], _WRITES)
    return admission_policy("chart-feeds", writes, [rule], reason="Forbidden")


def _may_write_charts() -> str:
    """An expression's cost limit allows two checks."""
    kind = served.HELM_CHART
    charts = f"authorizer.group({literal(kind.group)}).resource({literal(kind.plural)})"
    verbs = "request.operation == 'UPDATE' ? ['update', 'patch'] : [request.operation.lowerAscii()]"
    return f"({verbs}).exists(verb, {charts}.check(verb).allowed())"


def _deletions(group: str, resource: str) -> Obj:
    return {"resourceRules": [resource_rule(group, "*", [resource], ["DELETE"])]}


def _own_namespace() -> Obj:
    rule = Rule(
        "object.spec.?resourceSelectors.orValue([])"
        ".all(s, s.?namespace.orValue('') in ['', request.namespace])",
        "spec.resourceSelectors: a selector's namespace must be the policy's own",
    )
    kinds = served.PROPAGATION_POLICY, served.OVERRIDE_POLICY, served.ROLLOUT_POLICY
    return admission_policy("own-namespace", _requests(kinds), [rule])


def _propagation_metadata() -> Obj:
    rules = [_immutable_label(label) for label in sorted(marks.CLAIM_LABELS)]
    rules += [
        _annotation_rule(key, f"value in {literal(values)}", f"one of {', '.join(values)}")
        for key, values in ANNOTATION_CHOICES.items()
    ]
    rules.append(
        _annotation_rule(
            marks.MEMBER_OWNED_FIELDS,
            f"value.matches({literal(_POINTERS)})",
            "JSON pointers such as /spec/replicas, separated by commas or white space, or in a JSON array",
        )
    )
    karmada = served.PROPAGATION_POLICY, served.CLUSTER_PROPAGATION_POLICY
    policies = _requests([*karmada, served.BINDING_POLICY, served.SUBSCRIPTION])
    return admission_policy("propagation-metadata", policies, rules)


def _immutable_label(label: str) -> Rule:
    old, new = (f"{side}.metadata.?labels[?{literal(label)}]" for side in ("oldObject", "object"))
    return Rule(
        f"oldObject == null || !{old}.hasValue() || !{new}.hasValue() || {old} == {new}",
        f"metadata.labels: {label} cannot be changed",
    )


def _annotation_rule(key: str, test: str, wanted: str) -> Rule:
    found = f"object.metadata.?annotations[?{literal(key)}]"  # Kubernetes 1.30 cannot compile optMap on this.
    return Rule(
        f"!{found}.hasValue() || [{found}.value()].all(value, {test})",
        f"metadata.annotations: {key} must be {wanted}",
    )


def _overridden_metadata() -> Obj:
    """Check overriders' keys and values. In the CRD, these rules would exceed its cost budget."""

    def each_entry(overrider: str, test: str, wanted: str) -> Rule:
        return Rule(
            "(object.spec.?overrideRules.orValue([]) + [object.spec]).all(rule, "
            f"rule.?overriders.?{overrider}.orValue([]).all(change, change.value.all(key, {test})))",
            f"overriders.{overrider}: {wanted}",
        )

    key, value = literal(LABEL_KEY), literal(LABEL_VALUE)
    word = "up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
    key_syntax = f"each key must be an optional DNS prefix and '/', then {word}"
    rules = [
        each_entry("labelsOverrider", f"key.matches({key})", key_syntax),
        each_entry(
            "labelsOverrider",
            f"change.operator == 'remove' || change.value[key].matches({value})",
            f"each value must be empty or {word}",
        ),
        each_entry("annotationsOverrider", f"key.lowerAscii().matches({key})", key_syntax),
    ]
    kinds = served.OVERRIDE_POLICY, served.CLUSTER_OVERRIDE_POLICY
    return admission_policy("overridden-metadata", _requests(kinds), rules)


def _hub_writes_bindings(hub_user: str) -> Obj:
    def kept(side: str, other: str) -> str:
        return (
            f"dyn({side}.spec).all(field, field in {literal(_OPEN_BINDING_FIELDS)}"
            f" || dyn({other}.spec)[?field] == dyn({side}.spec)[?field])"
        )

    rules = [
        Rule("request.operation != 'CREATE'", "only the hub creates bindings; write a policy instead"),
        Rule("request.?subResource.orValue('') != 'status'", "only the hub writes a binding's status"),
        Rule(
            f"request.operation != 'UPDATE'"
            f" || {kept('object', 'oldObject')} && {kept('oldObject', 'object')}",
            f"only the hub changes a binding's spec, except for {', '.join(_OPEN_BINDING_FIELDS)}",
        ),
        Rule(
            "request.operation != 'DELETE' || size(oldObject.metadata.?ownerReferences.orValue([])) == 0"
            " || request.userInfo.username == 'system:kube-controller-manager'"
            " || request.userInfo.username.startsWith('system:serviceaccount:kube-system:')",
            "a binding is deleted with its template; delete the template instead",
        ),
    ]
    kinds = served.RESOURCE_BINDING, served.CLUSTER_RESOURCE_BINDING
    writes = _requests(kinds, _WRITES, ("", "/status"))
    policy = admission_policy("hub-writes-bindings", writes, rules, reason="Forbidden")
    others = f"request.userInfo.username != {literal(hub_user)}"
    policy["spec"]["matchConditions"] = [{"name": "not-the-hub", "expression": others}]
    return policy


def _requests(
    kinds: Iterable[ServedKind[Model]],
    operations: Sequence[str] = ("CREATE", "UPDATE"),
    suffixes: Sequence[str] = ("",),
) -> Obj:
    rules = [
        resource_rule(kind.group, kind.version, [kind.plural + suffix for suffix in suffixes], [*operations])
        for kind in kinds
    ]
    return {"resourceRules": rules}
