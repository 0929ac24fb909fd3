"""Reviews the cached policies against the other caches."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from navarch.api.kinds.clusternet import Localization
from navarch.api.kinds.kubestellar import BindingPolicy
from navarch.api.kinds.propagation import PRIORITY_CLASS, PropagationPolicy
from navarch.api.problems import PolicyProblem
from navarch.dialects.karmada import author_of
from navarch.dialects.kubestellar.claims import Subject
from navarch.dialects.rights import AdminRights
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.karmada import Policies
from navarch.hub.cache.kubestellar import BindingPolicies
from navarch.hub.cache.sources import PolicySource, policy_named
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.hub.cache.tenancy.lent_accounts import with_role_bindings
from navarch.kube import Resource
from navarch.objects.identity import EVERY_KIND, NAMESPACE, GroupKind, Key, Obj, labels_of
from navarch.planner.model.eligibility import Obstacle
from navarch.planner.scheduling import Candidate
from navarch.planner.status.problems.policy import find_problems
from navarch.planner.status.problems.review import Policy
from navarch.planner.status.problems.selectors import resource_selectors

_Trait = tuple[str, str]
"""A label and its value, or a namespace or name under a key that no label can have."""


@dataclass
class PolicyReviewer:
    """Gives the problems of a stored policy, to the hub and to a simulation alike. It is their `HubFacts`."""

    templates: Templates
    bindings: Bindings
    fleet: Clusters
    policies: Policies
    binding_policies: BindingPolicies
    sources: Collection[PolicySource]

    def __post_init__(self) -> None:
        self.stores: dict[GroupKind, Store[Any]] = {
            kind: store for source in self.sources for store in source.reviewed for kind in store.kinds
        }
        self._indexes: dict[GroupKind, dict[_Trait, list[Key]]] = {}
        """Made when a review needs one and dropped at a change, so that many reviews share one pass."""
        self.templates.changed.connect(self._template_changed)
        self.templates.kind_changed.connect(self._forget)

    def policy(self, key: Key) -> Policy | None:
        store = self.stores.get(key.group_kind)
        return None if store is None else store.get((key.namespace, key.name))

    def problems(self, key: Key) -> tuple[PolicyProblem, ...] | None:
        """None while a kind that the policy selects is loading. What is no policy has no problems."""
        if (policy := self.policy(key)) is None:
            return ()
        kinds = with_role_bindings({scope.group_kind for scope in self.scopes(policy)})
        for kind in kinds:
            self.templates.watch(kind)
        return None if any(map(self.templates.is_loading, kinds)) else find_problems(policy, self)

    def scopes(self, policy: Policy) -> set[Key]:
        """The templates that bear on the policy's problems. Once it has one, near misses do too."""
        if isinstance(policy, BindingPolicy):
            return {*self.binding_policies.scopes(policy), Key(*NAMESPACE, "", "")}
        scopes = {selector.scope("") for _, selector in resource_selectors(policy, self)}
        if policy.status.problems:
            scopes = {scope._replace(name="") for scope in scopes}
        if isinstance(policy, PropagationPolicy) and policy.spec.schedule_priority:
            scopes.add(Key(*PRIORITY_CLASS, "", policy.spec.schedule_priority.priority_class_name))
        if policy.status.problems or isinstance(policy, Localization):
            scopes.add(Key(*NAMESPACE, "", policy.metadata.namespace))
        return scopes

    def clusters(self) -> Mapping[str, Candidate]:
        return self.fleet.candidates

    def kinds(self) -> Mapping[GroupKind, tuple[Resource, ...]]:
        return self.templates.catalog.kinds

    def is_known(self, group_kind: GroupKind) -> bool:
        if group_kind == EVERY_KIND:
            return not self.templates.catalog.failed
        if (cache := self.templates.cache(group_kind)) is not None:
            return cache.synced.is_set()
        return group_kind in self.kinds() or self.templates.catalog.lacks(group_kind)

    def within(self, scope: Key, labels: Iterable[tuple[str, str]] = ()) -> Iterator[tuple[Key, Obj]]:
        traits = [*labels, *(trait for trait in _traits(scope) if trait[1])]
        if scope.name and (scope.namespace or scope.group_kind == NAMESPACE):
            keys: Iterable[Key] = [Key(*scope)]
        elif traits:
            index = self._index(scope.group_kind)
            keys = index.get(min(traits, key=lambda trait: len(index.get(trait, ()))), ())
        else:
            keys = self.templates.within(scope)
        for key in keys:
            is_within = scope.namespace in ("", key.namespace) and scope.name in ("", key.name)
            if is_within and (template := self.templates.get(key)) is not None:
                yield key, template

    def obstacle(self, key: Key, template: Obj, *, named: bool) -> Obstacle | None:
        return self.policies.obstacle(key, template, named=named)

    def why_passed_over(self, key: Key, template: Obj) -> str:
        return self.templates.wildcards.why_passed_over(key, template)

    def holder(self, key: Key) -> PropagationPolicy | None:
        author = author_of(binding) if (binding := self.bindings.of(key)) else None
        return self.policies.propagation.get(policy_named(author.source)[1]) if author else None

    def rights(self) -> AdminRights:
        return self.policies.rights()

    def rival(self, key: Key, template: Obj) -> str:
        return self.policies.rival(key, template)

    def subject(self, key: Key, template: Obj) -> Subject:
        return self.binding_policies.subject(key, template)

    def _index(self, group_kind: GroupKind) -> Mapping[_Trait, Sequence[Key]]:
        if group_kind not in self._indexes:
            index = self._indexes[group_kind] = {}
            for key, template in self.within(Key(*group_kind, "", "")):
                for trait in (*_traits(key), *labels_of(template).items()):
                    index.setdefault(trait, []).append(key)
        return self._indexes[group_kind]

    def _forget(self, group_kind: GroupKind) -> None:
        self._indexes.pop(group_kind, None)
        self._indexes.pop(EVERY_KIND, None)

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if self._indexes and not (old and new and labels_of(old) == labels_of(new)):
            self._forget(key.group_kind)


def _traits(key: Key) -> tuple[_Trait, _Trait]:
    return ("/namespace", key.namespace), ("/name", key.name)
