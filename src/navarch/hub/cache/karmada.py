"""Karmada's propagation and override policies, and RolloutPolicies, which select in the same way."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import convert, structs

from navarch.api import marks, served
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.api.kinds.selectors import ResourceSelector
from navarch.dialects.karmada import PolicyMatch, match_policy
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import EVERY_KIND, Scope, ScopeIndex
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.kube import Client, Name
from navarch.objects.identity import GroupKind, Key, Obj, annotations_of
from navarch.objects.pointers import dig
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.model.inputs import Inputs
from navarch.planner.overrides.karmada import select_overrides


class Policies(PolicySource):
    """Indexes the policies by what they may select, and finds the propagation policy of a template."""

    def __init__(self, client: Client, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self.propagation = Store(client, served.PROPAGATION_POLICY, served.CLUSTER_PROPAGATION_POLICY)
        self._overrides = Store(client, served.OVERRIDE_POLICY, served.CLUSTER_OVERRIDE_POLICY)
        self._rollouts = Store(client, served.ROLLOUT_POLICY)
        self.caches = self._stores = self.propagation, self._overrides, self._rollouts
        self._propagation_index, self._override_index = ScopeIndex[Name](), ScopeIndex[Name]()
        self._rollout_index = ScopeIndex[Name]()
        self._edited_at: dict[Name, int] = {}
        """The version of each propagation policy's last edit. With one etcd, all versions compare."""
        self.propagation.indexed.connect(self._propagation_changed)
        self._overrides.indexed.connect(self._override_changed)
        self._rollouts.indexed.connect(self._rollout_changed)

    def kinds(self) -> set[GroupKind]:
        return self._propagation_index.kinds()

    def match(self, key: Key, template: Obj | None) -> PolicyMatch:
        if template is None or ineligibility(template):
            return PolicyMatch()
        binding, names = self._bindings.of(key), self._propagation_index.covering(key)
        edited_at, version = self._templates.edited_at(key), template["metadata"].get("resourceVersion", "")
        is_untouched = binding is None and marks.AWAITING_ACTIVATION not in annotations_of(template)
        if is_untouched and version.isdecimal():
            edited_at = int(version)  # Only its author has written to it.
        lazy = (name for name in names if self.propagation[name].spec.activation_preference)
        older = [self.propagation[name] for name in lazy if self._edited_at[name] < edited_at]
        return match_policy(template, binding, [self.propagation[n] for n in names], older_policies=older)

    def add_inputs(self, inputs: Inputs) -> Inputs:
        key, policy = inputs.key, inputs.policy_match.policy
        overrides, rollouts = self._override_index.covering(key), self._rollout_index.covering(key)
        awaited = (
            [(policy.metadata.namespace, name) for name in policy.spec.dependent_overrides] if policy else []
        )
        if not (overrides or rollouts or awaited):
            return inputs
        return replace(
            inputs,
            overrides=select_overrides(key, (self._overrides[name] for name in overrides)),
            existing_overrides=frozenset(name[1] for name in awaited if name in self._overrides),
            rollout_policies=[self._rollouts[name] for name in rollouts],
        )

    def selectors(self, policy: Obj) -> list[ResourceSelector]:
        key = Key.of(policy)
        if not any(key.group_kind in store.kinds for store in self._stores):
            return []
        selectors = convert(dig(policy, "spec", "resourceSelectors") or [], list[ResourceSelector])
        return [structs.replace(found, namespace=key.namespace or found.namespace) for found in selectors]

    def _propagation_changed(
        self, name: Name, old: PropagationPolicy | None, new: PropagationPolicy | None
    ) -> None:
        if new is None:
            self._edited_at.pop(name, None)
        elif old is None or old.spec != new.spec or old.metadata.uid != new.metadata.uid:
            self._edited_at[name] = int(new.metadata.resource_version)
        self._requeue_scopes(self._propagation_index.assign(name, _scopes(new)))

    def _override_changed(self, name: Name, old: OverridePolicy | None, new: OverridePolicy | None) -> None:
        scopes = list(_scopes(new)) or [Scope.of_kind(EVERY_KIND, name[0])] if new else []
        self._requeue_scopes(self._override_index.assign(name, scopes))
        if old is None or new is None:
            for (namespace, _), policy in self.propagation.items():
                if namespace == name[0] and name[1] in policy.spec.dependent_overrides:
                    self._requeue_scopes(_scopes(policy))

    def _rollout_changed(self, name: Name, _: RolloutPolicy | None, new: RolloutPolicy | None) -> None:
        self._requeue_scopes(self._rollout_index.assign(name, _scopes(new)))


def _scopes(policy: PropagationPolicy | OverridePolicy | RolloutPolicy | None) -> Iterator[Scope]:
    if policy:
        for selector in policy.spec.resource_selectors:
            yield Scope(*selector.scope(policy.metadata.namespace))
