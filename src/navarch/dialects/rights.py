"""Says which kinds a namespace's own policies may govern, so that a policy lends its author no rights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from navarch.api.helm import HELM_CHART
from navarch.api.kinds.envelopes import envelope_of
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import GroupKind, Key, Obj, labels_of
from navarch.objects.rbac import RBAC_GROUP, covers

_WRITE_VERBS = ("create", "update", "delete")
_BUILT_IN_WRITABLE = {
    "": "ConfigMap PersistentVolumeClaim Pod ReplicationController Secret Service ServiceAccount",
    "apps": "DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling": "HorizontalPodAutoscaler",
    "batch": "CronJob Job",
    "coordination.k8s.io": "Lease",
    "networking.k8s.io": "Ingress NetworkPolicy",
    "policy": "PodDisruptionBudget",
    RBAC_GROUP: "Role RoleBinding",
    "resource.k8s.io": "ResourceClaim ResourceClaimTemplate",
}


@dataclass(frozen=True)
class AdminRights:
    """The kinds that the ClusterRole `admin` may write.

    Those that Kubernetes grants always count, since the role has no rules until they are aggregated.
    """

    aggregated: frozenset[GroupKind] = frozenset()

    @classmethod
    def of(cls, rules: Sequence[Obj], plurals: Iterable[tuple[GroupKind, str]]) -> "AdminRights":
        def is_writable(group: str, plural: str) -> bool:
            return covers(rules, [{"apiGroups": [group], "resources": [plural], "verbs": _WRITE_VERBS}])

        return cls(frozenset(kind for kind, plural in plurals if is_writable(kind.group, plural)))

    def may_write(self, kind: GroupKind) -> bool:
        return kind in self.aggregated or kind.kind in _BUILT_IN_WRITABLE.get(kind.group, "").split()

    def may_write_template(self, template: Obj) -> bool:
        return not envelope_of(template) and self.may_write(Key.of(template).group_kind)

    def objection(self, policy: OverridePolicy | RolloutPolicy | PropagationPolicy, kind: GroupKind) -> str:
        """Why the policy does not apply to objects of the kind that it selects. Empty if it does.

        A namespaced one applies to a custom kind that it names, since admission takes that from no tenant.
        A wildcard names no kind. Of a propagation policy, this is about the labels of its statePreservation.
        """
        if not policy.metadata.namespace:
            return ""
        changer = "override" if isinstance(policy, OverridePolicy) else "policy"
        if not isinstance(policy, RolloutPolicy) and kind.group == RBAC_GROUP:
            return f"a namespaced {changer} never changes RBAC objects, which members take unchecked"
        if not isinstance(policy, RolloutPolicy) and kind == HELM_CHART:
            return f"a namespaced {changer} never changes a HelmChart, which acts on whole clusters"
        if self.may_write(kind):
            return ""
        named = (selector.group_kind for selector in policy.spec.resource_selectors)
        if not is_built_in(kind.group) and kind in named:
            return ""
        return f"the role admin may not write {kind.kind} objects, so only a cluster policy changes them"


def may_stage(policy: RolloutPolicy, template: Obj | None) -> bool:
    """A team's wildcard or release takes in no Envelope, whose removal it could then hold up or undo."""
    if not (policy.metadata.namespace and template and envelope_of(template)):
        return True
    named = (selector for selector in policy.spec.resource_selectors if not selector.is_wildcard)
    key, labels = Key.of(template), labels_of(template)
    return not policy.spec.together and any(selector.precision(key, labels) for selector in named)
