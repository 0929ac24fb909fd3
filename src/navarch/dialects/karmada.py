"""Chooses among Karmada's propagation policies. They compete for a template, and at most one holds it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.admission.policies import PROTECTED_OBJECT
from navarch.api.kinds.bindings import Binding, BindingSpec, BindingSuspension
from navarch.api.kinds.propagation import PropagationPolicy, Suspension
from navarch.api.scheduling import BindingPriority
from navarch.dialects.claims import Author
from navarch.objects.digests import digest
from navarch.objects.identity import Key, Obj, annotations_of, labels_of
from navarch.objects.work import spend

_POLICY_FINALIZER = "karmada.io/propagation-policy-controller"
"""Finalizer on policies. Karmada's. The hub removes it from an imported policy."""
_CLUSTER_POLICY_FINALIZER = "karmada.io/cluster-propagation-policy-controller"
"""Finalizer on policies. Karmada's. The hub removes it from an imported policy."""
ADMINS_ONLY = "a ClusterPropagationPolicy, Subscription or BindingPolicy"
"""The rival of a namespaced policy for what it never places, whether or not such a policy exists."""
_FINALIZERS = {_POLICY_FINALIZER, _CLUSTER_POLICY_FINALIZER}


@dataclass(frozen=True)
class ClaimMarks:
    """The labels and annotations that say which policy holds a template."""

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, policy: PropagationPolicy) -> "ClaimMarks":
        name, namespace = policy.metadata.name, policy.metadata.namespace
        identity = {id_label(policy): policy.metadata.labels.get(id_label(policy), policy.metadata.uid)}
        if namespace:
            return cls(identity, {marks.POLICY_NAME: name, marks.POLICY_NAMESPACE: namespace})
        return cls(identity, {marks.CLUSTER_POLICY_NAME: name})

    @classmethod
    def among(cls, labels: Mapping[str, str], annotations: Mapping[str, str]) -> "ClaimMarks":
        return cls(
            {key: labels[key] for key in marks.CLAIM_LABELS if key in labels},
            {key: annotations[key] for key in marks.CLAIM_ANNOTATIONS if key in annotations},
        )

    @classmethod
    def on(cls, binding: Binding | None) -> "ClaimMarks":
        return cls.among(binding.metadata.labels, binding.metadata.annotations) if binding else cls()

    def __bool__(self) -> bool:
        return bool(self.labels)


@dataclass(frozen=True, kw_only=True)
class PolicyMatch:
    """The propagation policy that holds a template, if any, and why."""

    policy: PropagationPolicy | None = None
    awaiting_activation: bool = False
    """The policy is Lazy, and its latest spec takes effect at the template's next edit."""
    activation_mark: str | None = None
    """The template's digest when that wait began. It is kept on the template, to outlast a restart."""
    verdicts: Mapping[str, str] = field(default_factory=dict)
    """Why each matching policy does or does not hold the template."""

    def template_patch(self, template: Obj) -> Obj | None:
        """The merge patch that records this on the template, if it is not recorded yet."""
        claim = ClaimMarks.of(self.policy) if self.policy else ClaimMarks()
        annotations = {**claim.annotations, marks.AWAITING_ACTIVATION: self.activation_mark}
        changes = {
            "labels": _differences(labels_of(template), claim.labels, marks.CLAIM_LABELS),
            "annotations": _differences(
                annotations_of(template), annotations, {*marks.CLAIM_ANNOTATIONS, marks.AWAITING_ACTIVATION}
            ),
        }
        changes = {name: change for name, change in changes.items() if change}
        version = {"resourceVersion": template["metadata"].get("resourceVersion")}
        return {"metadata": changes | version} if changes else None


def id_label(policy: PropagationPolicy) -> str:
    return marks.POLICY_ID if policy.metadata.namespace else marks.CLUSTER_POLICY_ID


def policy_patch(policy: PropagationPolicy) -> Obj | None:
    """The patch that gives a policy its id label, and removes Karmada's finalizers.

    The id is the UID unless the policy came with one, so nothing has to wait for the label. A policy that was
    exported from Karmada has a finalizer that nothing here would otherwise remove.
    """
    metadata = policy.metadata
    change: Obj = {}
    if id_label(policy) not in metadata.labels:
        change["labels"] = {id_label(policy): metadata.uid}
    if _FINALIZERS.intersection(metadata.finalizers):
        change["finalizers"] = [name for name in metadata.finalizers if name not in _FINALIZERS]
    return {"metadata": change} if change else None


def policy_name(policy: PropagationPolicy) -> str:
    return Author.of(policy.kind, policy.metadata).source


def author_of(binding: Binding) -> Author | None:
    """The policy whose settings the binding has, or None if no policy holds it any more."""
    labels, annotations = binding.metadata.labels, binding.metadata.annotations
    if identity := labels.get(marks.POLICY_ID):
        source = f"PropagationPolicy/{binding.metadata.namespace}/{annotations.get(marks.POLICY_NAME)}"
    elif identity := labels.get(marks.CLUSTER_POLICY_ID):
        source = f"ClusterPropagationPolicy/{annotations.get(marks.CLUSTER_POLICY_NAME)}"
    else:
        return None
    return Author(source, binding.spec.policy_uid or identity)


def match_policy(
    template: Obj,
    binding: Binding | None,
    policies: Iterable[PropagationPolicy],
    *,
    older_policies: Iterable[PropagationPolicy] = (),
    overruled_by: str = "",
) -> PolicyMatch:
    """Choose the policy for a template. `older_policies` are known to have last changed before it did.

    `overruled_by` names a policy of the hub's admins before which all namespaced ones drop out.
    """
    key, labels = Key.of(template), labels_of(template)
    ranked, verdicts = _rank(key, labels, policies), {}
    if overruled_by:
        why = overruled(key, overruled_by)
        verdicts = {policy_name(policy): why for policy in ranked if policy.metadata.namespace}
        ranked = [policy for policy in ranked if not policy.metadata.namespace]
    if not ranked:
        return PolicyMatch(verdicts=verdicts)
    recorded = (ClaimMarks.among(labels, annotations_of(template)), ClaimMarks.on(binding))
    holder = next((p for claim in filter(None, recorded) for p in ranked if ClaimMarks.of(p) == claim), None)
    winner = next((p for p in ranked if holder is None or _preempts(p, holder)), holder or ranked[0])
    place = next(at for at, policy in enumerate(ranked) if policy is winner)
    verdicts |= {policy_name(p): _explain(p, winner, is_stronger=at < place) for at, p in enumerate(ranked)}
    displaces = bool(overruled_by) and marks.POLICY_ID in ClaimMarks.on(binding).labels
    if winner.spec.activation_preference is None or displaces or _is_in_force(winner, binding):
        return PolicyMatch(policy=winner, verdicts=verdicts)
    mark, now = annotations_of(template).get(marks.AWAITING_ACTIVATION), digest(declared(template))
    if winner in older_policies or mark not in (None, now):
        # The old mark stays until the binding has the new settings, or a crash would forget the edit.
        return PolicyMatch(policy=winner, activation_mark=mark, verdicts=verdicts)
    return PolicyMatch(policy=winner, awaiting_activation=True, activation_mark=now, verdicts=verdicts)


def overruled(key: Key, rival: str) -> str:
    if rival == ADMINS_ONLY:
        return f"only {ADMINS_ONLY} places this {key.kind}, since a Helm release acts on whole clusters"
    return f"the role admin may not write this {key.kind}, so {rival} always wins"


def outranks(
    policy: PropagationPolicy, other: PropagationPolicy, key: Key, labels: Mapping[str, str]
) -> bool:
    """Whether both match, and the policy would win an unclaimed template by more than its name."""
    own, others = _order(policy, key, labels), _order(other, key, labels)
    return own is not None and others is not None and own < others


def with_policy_settings(spec: BindingSpec, policy: PropagationPolicy) -> BindingSpec:
    """Copy the policy's settings into the binding, since the policy may be Lazy, or be deleted."""
    settings, paused = policy.spec, spec.suspension is not None and spec.suspension.scheduling
    wanted = settings.suspension or Suspension()
    suspension = BindingSuspension(
        dispatching=wanted.dispatching,
        dispatching_on_clusters=wanted.dispatching_on_clusters,
        scheduling=paused,
    )
    imports_service = spec.resource.kind == "ServiceImport"
    uid, priority = policy.metadata.uid, None
    if settings.schedule_priority:  # The class's value is looked up later.
        name = settings.schedule_priority.priority_class_name
        priority = replace(spec.schedule_priority or BindingPriority(), priority_class_name=name)
    return replace(
        spec,
        policy_uid="" if policy.metadata.labels.get(id_label(policy), uid) == uid else uid,
        placement=settings.placement,
        failover=settings.failover,
        schedule_priority=priority,
        suspension=None if suspension == BindingSuspension() else suspension,
        propagate_deps=settings.propagate_deps or imports_service,
        conflict_resolution=settings.conflict_resolution,
        preserve_resources_on_deletion=settings.preserve_resources_on_deletion,
    )


def declared(template: Obj) -> Obj:
    """The parts of a template whose change counts as an edit for a Lazy policy."""

    def counted(entries: Mapping[str, str]) -> dict[str, str]:
        return {
            key: value
            for key, value in entries.items()
            if key == marks.SKIP_NAMESPACE
            or not (".karmada.io" in key or marks.is_mark(key) or key == PROTECTED_OBJECT)
        }

    metadata = {"labels": counted(labels_of(template)), "annotations": counted(annotations_of(template))}
    return template | {"metadata": metadata, "status": None}


def _rank(
    key: Key, labels: Mapping[str, str], policies: Iterable[PropagationPolicy]
) -> list[PropagationPolicy]:
    """The matching policies, best first."""
    matching = [(order, policy) for policy in policies if (order := _order(policy, key, labels))]
    return [policy for _, policy in sorted(matching, key=lambda pair: (pair[0], pair[1].metadata.name))]


def _order(policy: PropagationPolicy, key: Key, labels: Mapping[str, str]) -> tuple[bool, int, int] | None:
    """Less for a stronger policy. None if it does not match."""
    metadata = policy.metadata
    if metadata.namespace not in ("", key.namespace) or metadata.deletion_timestamp:
        return None
    selectors = policy.spec.resource_selectors
    spend(5 + len(selectors), "matching policies")
    precision = max((selector.precision(key, labels) for selector in selectors), default=0)
    return (not metadata.namespace, -policy.spec.priority, -precision) if precision else None


def _preempts(challenger: PropagationPolicy, holder: PropagationPolicy) -> bool:
    if challenger.spec.preemption != "Always":
        return False
    if challenger.kind == holder.kind:
        return challenger.spec.priority > holder.spec.priority
    return bool(challenger.metadata.namespace)


def _explain(policy: PropagationPolicy, winner: PropagationPolicy, *, is_stronger: bool) -> str:
    rival = policy_name(winner)
    if policy is winner:
        return "holds the template"
    if is_stronger:
        return f"{rival} holds the template, and this policy may not preempt it"
    if policy.kind != winner.kind:
        return f"{rival} is namespaced, and so comes first"
    if policy.spec.priority != winner.spec.priority:
        return f"{rival} has the higher priority, {winner.spec.priority} against {policy.spec.priority}"
    return f"{rival} has a more exact selector, or else the smaller name"


def _is_in_force(policy: PropagationPolicy, binding: Binding | None) -> bool:
    if binding is None or ClaimMarks.on(binding) != ClaimMarks.of(policy):
        return False
    return with_policy_settings(binding.spec, policy) == binding.spec


def _differences(have: Mapping[str, str], want: Mapping[str, str | None], keys: Iterable[str]) -> Obj:
    return {key: want.get(key) for key in keys if have.get(key) != want.get(key)}
