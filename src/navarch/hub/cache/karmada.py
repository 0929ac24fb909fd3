"""Karmada's propagation and override policies, and RolloutPolicies, which select in the same way."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from msgspec import convert, structs

from navarch.api import marks, served
from navarch.api.hub_effects import CLUSTER_ROLE_BINDING
from navarch.api.kinds.envelopes import envelope_of
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.api.kinds.selectors import ResourceSelector
from navarch.dialects.karmada import ADMINS_ONLY, PolicyMatch, match_policy, policy_name
from navarch.dialects.rights import AdminRights
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import EVERY_KIND, Scope, ScopeIndex
from navarch.hub.cache.selector_index import SelectorIndex
from navarch.hub.cache.sources import PolicySource, claims_on, is_same_edition
from navarch.hub.cache.store import Store
from navarch.hub.cache.summaries.summary import selectable_part
from navarch.hub.cache.templates import Templates
from navarch.hub.cache.tenancy.lent_accounts import changes_lending
from navarch.kube import Client, Name
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import GroupKind, Key, Obj, annotations_of, labels_of
from navarch.objects.pointers import dig
from navarch.objects.rbac import ROLE_BINDING
from navarch.planner.model.eligibility import is_for_admins_only, needs_name
from navarch.planner.model.inputs import Inputs
from navarch.planner.overrides.karmada import select_overrides

_Policy = PropagationPolicy | OverridePolicy | RolloutPolicy


class Policies(PolicySource):
    """Indexes the policies by what they may select, and finds the propagation policy of a template."""

    def __init__(
        self,
        client: Client,
        templates: Templates,
        bindings: Bindings,
        rights: Callable[[], AdminRights] = AdminRights,
        claimants: Sequence[PolicySource] = (),
    ) -> None:
        """`claimants` are the other dialects, whose policies only the hub's admins write."""
        super().__init__(templates, bindings)
        self.rights, self._claimants = rights, claimants
        self.propagation = Store(client, served.PROPAGATION_POLICY, served.CLUSTER_PROPAGATION_POLICY)
        self._overrides = Store(client, served.OVERRIDE_POLICY, served.CLUSTER_OVERRIDE_POLICY)
        self.rollouts = Store(client, served.ROLLOUT_POLICY, served.CLUSTER_ROLLOUT_POLICY)
        self.caches = self.reviewed = self._stores = self.propagation, self._overrides, self.rollouts
        self._propagation_index, self._override_index = ScopeIndex[Name](), ScopeIndex[Name]()
        self._rollout_index, self._selectors = ScopeIndex[Name](), SelectorIndex[Name]()
        self._edited_at: dict[Name, int] = {}
        """The version of each propagation policy's last edit. With one etcd, all versions compare."""
        self.propagation.indexed.connect(self._propagation_changed)
        self._overrides.indexed.connect(self._override_changed)
        self.rollouts.indexed.connect(self._rollout_changed)
        for store in self._stores:
            store.indexed.connect(self._assign_wildcards)
        templates.changed.connect(self._template_changed)
        templates.kind_changed.connect(self._kind_changed)

    def kinds(self) -> set[GroupKind]:
        indexes = self._propagation_index, self._override_index, self._rollout_index
        kinds = {kind for index in indexes for kind in index.kinds()} | self._templates.matched_by_wildcards()
        return kinds if self._templates.cache(CLUSTER_ROLE_BINDING) is None else kinds | {ROLE_BINDING}

    def is_loading(self, key: Key) -> bool:
        """In any dialect, RoleBindings tell whether a ClusterRoleBinding acts on the hub."""
        if key.group_kind != CLUSTER_ROLE_BINDING:
            return False
        self._templates.watch(ROLE_BINDING)
        return self._templates.is_loading(ROLE_BINDING)

    def wants(self, key: Key, template: Obj) -> bool:
        return bool(self._selecting(key, template)) and not self.obstacle(key, template)

    def winner(self, key: Key) -> PropagationPolicy | None:
        """The policy that holds the cached template, or will. A summary is enough to tell."""
        template = self._templates.get(key)
        return self.match(key, template and selectable_part(template)).policy

    def match(self, key: Key, template: Obj | None) -> PolicyMatch:
        if template is None or self.obstacle(key, template):
            return PolicyMatch()
        binding, matching = self._bindings.of(key), self._selecting(key, template)
        policies = {name: _narrowed(self.propagation[name], found) for name, found in matching.items()}
        edited_at, version = self._templates.edited_at(key), template["metadata"].get("resourceVersion", "")
        is_untouched = binding is None and marks.AWAITING_ACTIVATION not in annotations_of(template)
        if is_untouched and version.isdecimal():
            edited_at = int(version)  # Only its author has written to it.
        lazy = (name for name, policy in policies.items() if policy.spec.activation_preference)
        older = [policies[name] for name in lazy if self._edited_at[name] < edited_at]
        rival = self._rival(key, template, matching) if any(namespace for namespace, _ in matching) else ""
        return match_policy(template, binding, policies.values(), older_policies=older, overruled_by=rival)

    def rival(self, key: Key, template: Obj) -> str:
        """The policy that overrules the template's namespaced ones, since `admin` may not write it."""
        return self._rival(key, template, self._matching(key, template, among=lambda name: not name[0]))

    def _selecting(self, key: Key, template: Obj) -> dict[Name, list[ResourceSelector]]:
        matching = self._matching(key, template)
        if matching and needs_name(key, template):
            return {name: found for name, found in matching.items() if any(s.name for s in found)}
        return matching

    def _matching(
        self, key: Key, template: Obj, among: Callable[[Name], object] = lambda _: True
    ) -> dict[Name, list[ResourceSelector]]:
        """By propagation policy, the selectors that match, less any wildcard that passes it over."""
        matching, wildcards = (
            self._selectors.matching(key, labels_of(template), among),
            self._templates.wildcards,
        )
        if not (wildcards and wildcards.why_passed_over(key, template)):
            return matching
        named = {name: [s for s in found if not s.is_wildcard] for name, found in matching.items()}
        return {name: found for name, found in named.items() if found}

    def _rival(self, key: Key, template: Obj, matching: Collection[Name]) -> str:
        if is_for_admins_only(key, template):
            return ADMINS_ONLY
        if self.rights().may_write_template(template):
            return ""
        fleet_wide = (self.propagation[name] for name in matching if not name[0])
        rivals = [policy_name(policy) for policy in fleet_wide if not policy.metadata.deletion_timestamp]
        if is_built_in(key.group) or envelope_of(template):  # A live custom object goes to the union.
            rivals += [claim.author.source for claim in claims_on(self._claimants, key, template)]
        return min(rivals, default="")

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
            rollout_policies=[self.rollouts[name] for name in rollouts],
        )

    def selectors(self, policy: Obj) -> list[ResourceSelector]:
        key = Key.of(policy)
        if not any(key.group_kind in store.kinds for store in self._stores):
            return []
        selectors = convert(dig(policy, "spec", "resourceSelectors") or [], list[ResourceSelector])
        return [structs.replace(found, namespace=key.namespace or found.namespace) for found in selectors]

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if changes_lending(key, old, new):
            self._kind_changed(ROLE_BINDING)

    def _kind_changed(self, group_kind: GroupKind) -> None:
        if group_kind == ROLE_BINDING:
            grants = Scope.of_kind(CLUSTER_ROLE_BINDING)
            self._requeue((*self._templates.within(grants), *self._bindings.within(grants)))

    def _propagation_changed(
        self, name: Name, old: PropagationPolicy | None, new: PropagationPolicy | None
    ) -> None:
        if _only_status_changed(old, new):
            return
        if new is None:
            self._edited_at.pop(name, None)
        elif old is None or old.spec != new.spec or old.metadata.uid != new.metadata.uid:
            self._edited_at[name] = int(new.metadata.resource_version)
        self._selectors.assign(name, name[0], new.spec.resource_selectors if new else ())
        self._requeue_scopes(self._propagation_index.assign(name, _scopes(new)))
        for scope in set(_scopes(new)):
            if scope.group_kind == EVERY_KIND:  # Those of other kinds are queued once they are cached.
                self._requeue(self._templates.within(scope))

    def _assign_wildcards(self, name: Name, old: _Policy | None, new: _Policy | None) -> None:
        if not _only_status_changed(old, new):
            selectors = new.spec.resource_selectors if new else ()
            self._templates.wildcards.assign((type(old or new).__name__, name), name[0], selectors)

    def _override_changed(self, name: Name, old: OverridePolicy | None, new: OverridePolicy | None) -> None:
        if _only_status_changed(old, new):
            return
        scopes = list(_scopes(new)) or [Scope.of_kind(EVERY_KIND, name[0])] if new else []
        self._requeue_scopes(self._override_index.assign(name, scopes))
        if old is None or new is None:
            for (namespace, _), policy in self.propagation.items():
                if namespace == name[0] and name[1] in policy.spec.dependent_overrides:
                    self._requeue_scopes(_scopes(policy))

    def _rollout_changed(self, name: Name, old: RolloutPolicy | None, new: RolloutPolicy | None) -> None:
        if not _only_status_changed(old, new):
            self._requeue_scopes(self._rollout_index.assign(name, _scopes(new)))


def _narrowed(policy: PropagationPolicy, selectors: list[ResourceSelector]) -> PropagationPolicy:
    """The policy with only these selectors, so that no later step goes through thousands."""
    return structs.replace(policy, spec=structs.replace(policy.spec, resource_selectors=tuple(selectors)))


def _only_status_changed(old: _Policy | None, new: _Policy | None) -> bool:
    if old is None or new is None or old.status == new.status:
        return False
    return is_same_edition(old.metadata, new.metadata) and old.metadata.labels == new.metadata.labels


def _scopes(policy: _Policy | None) -> Iterator[Scope]:
    if policy:
        for selector in policy.spec.resource_selectors:
            yield Scope(*selector.scope(policy.metadata.namespace))
