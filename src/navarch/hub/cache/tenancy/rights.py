"""The ClusterRole `admin`, as the kinds that a namespace's own policies may govern."""

from dataclasses import replace

from navarch.api.kinds.propagation import PropagationPolicy
from navarch.dialects.rights import AdminRights, may_stage
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.templates import Templates
from navarch.kube import Client, Informer
from navarch.kube.resources import CLUSTER_ROLES
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Obj
from navarch.objects.rbac import ADMIN_ROLE
from navarch.planner.model.inputs import Inputs


class AdminRole(PolicySource):
    """Takes out of the inputs the namespaced policies that would change what `admin` may not write."""

    def __init__(self, client: Client, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self.rights = AdminRights()
        self.rights_changed = Signal[[]]()
        self._rules = Informer(client, CLUSTER_ROLES, _rules, lambda *_: self._refresh(), name=ADMIN_ROLE)
        self.caches = (self._rules,)
        templates.catalog_changed.connect(self._refresh)

    def add_inputs(self, inputs: Inputs) -> Inputs:
        kind, rights, holder = inputs.key.group_kind, self.rights, inputs.policy_match.policy
        if holder and (objection := self._objection_to_state(holder, inputs)):
            inputs = replace(inputs, state_objection=objection)
        if not (inputs.overrides or inputs.rollout_policies):
            return inputs
        return replace(
            inputs,
            overrides=tuple(policy for policy in inputs.overrides if not rights.objection(policy, kind)),
            rollout_policies=[
                policy
                for policy in inputs.rollout_policies
                if not rights.objection(policy, kind) and may_stage(policy, inputs.template)
            ],
        )

    def _objection_to_state(self, policy: PropagationPolicy, inputs: Inputs) -> str:
        """Admission has judged the policy as it is now, and a Lazy one's binding may have older rules."""
        kind, failover = inputs.key.group_kind, policy.spec.failover
        if failover and failover.preserves_state:
            return self.rights.objection(policy, kind)
        is_unjudged = inputs.policy_match.awaiting_activation and policy.metadata.namespace
        return "its policy no longer has the rule" if is_unjudged and not self.rights.may_write(kind) else ""

    def _refresh(self) -> None:
        resources = (versions[0] for versions in self._templates.catalog.kinds.values())
        plurals = ((resource.group_kind, resource.plural) for resource in resources if resource.namespaced)
        before, self.rights = self.rights, AdminRights.of(self._rules.get(("", ADMIN_ROLE), ()), plurals)
        if kinds := before.aggregated ^ self.rights.aggregated:
            self._requeue(key for key in self._bindings.templates() if key.group_kind in kinds)
            self.rights_changed()


def _rules(role: Obj) -> list[Obj]:
    return role.get("rules") or []
