"""Indexes the members of affinity and anti-affinity groups, as they were last decided."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from navarch.api.kinds.bindings import Binding, BindingSpec, ObjectReference
from navarch.api.kinds.placement import Placement
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.scheduling import AffinityGroups
from navarch.errors import PendingError
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import EVERY_KIND, Scope
from navarch.hub.cache.karmada import Policies
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.summaries.summary import require_whole
from navarch.hub.cache.templates import Templates
from navarch.interpreters.interpreter import InterpreterError
from navarch.interpreters.registry import Interpreters
from navarch.kube import Name
from navarch.objects.identity import GroupKind, Key, Obj, labels_of
from navarch.planner.model.groups import Peers, groups_of, running_clusters
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.sizes import with_size
from navarch.planner.placement.groups import MAX_FOLLOWERS, is_outdated


class _Group(NamedTuple):
    namespace: str
    label: str
    """As key=value."""
    is_apart: bool


class GroupIndex(PolicySource):
    """Gives a decision its `Peers`, and has a group decided again when one of its members has moved."""

    caches = ()

    def __init__(
        self, templates: Templates, bindings: Bindings, policies: Policies, interpreters: Interpreters
    ) -> None:
        super().__init__(templates, bindings)
        self._policies, self._interpreters = policies, interpreters
        self._members: dict[_Group, dict[Key, Binding]] = {}
        self._indexed: dict[Key, Binding] = {}
        self._reserved: dict[Key, Binding] = {}
        """Decisions that may not be stored yet."""
        self._selected: dict[Name, tuple[str, set[GroupKind]]] = {}
        """For each policy with an affinity, its label key and the kinds that it selects."""
        self._labelled: dict[str, dict[tuple[str, str], set[Key]]] = {}
        """The templates by label key, then by namespace and value. A key is indexed at its first use."""
        self._early: set[Key] = set()
        bindings.store.indexed.connect(self._binding_changed)
        policies.propagation.indexed.connect(self._policy_changed)
        templates.changed.connect(self._template_changed)
        templates.kind_changed.connect(lambda _: self._kinds_loaded())
        templates.wildcards.loaded.connect(self._kinds_loaded)

    def is_loading(self, key: Key) -> bool:
        """A possible member waits for the kinds that the others may have, in order to know their needs."""
        if not self._selected or not self._templates.is_loading(EVERY_KIND):
            return False
        labels = labels_of(self._templates.get(key) or {})
        for (namespace, _), (label, kinds) in self._selected.items():
            if (
                namespace in ("", key.namespace)
                and label in labels
                and any(map(self._templates.is_loading, kinds))
            ):
                self._early.add(key)
                return True
        return False

    def add_inputs(self, inputs: Inputs) -> Inputs:
        match, stored = inputs.policy_match, inputs.binding
        placement = stored.spec.placement if stored else None
        if match.policy and not match.awaiting_activation:
            placement = match.policy.spec.placement
        if inputs.template is None or (groups := groups_of(inputs.template, placement)) is None:
            return inputs
        peers = self._peers(inputs.key, groups)
        is_first = not any(binding and binding.spec.clusters for binding in (stored, *peers.together))
        if groups.affinity_group and is_first:
            peers = replace(peers, expected=self._expected(inputs.key, groups.affinity_group))
        return replace(inputs, peers=peers)

    def check(self, inputs: Inputs, binding: Binding) -> None:
        """Raises PendingError if another member was placed while this one was being decided."""
        groups = binding.spec.workload_affinity_groups
        if groups and is_outdated(inputs, binding, self._peers(inputs.key, groups)):
            raise PendingError("another member of its group has been placed")

    def reserve(self, binding: Binding) -> None:
        """Makes a decision count for its groups before it is stored."""
        key = binding.spec.resource.key
        if binding.spec.workload_affinity_groups or key in self._indexed or key in self._reserved:
            self._reserved[key] = binding
            self._index(key)

    def forget(self, key: Key) -> None:
        if self._reserved.pop(key, None) or key in self._indexed:
            self._index(key)

    def _peers(self, key: Key, groups: AffinityGroups) -> Peers:
        def others(label: str, is_apart: bool) -> list[Binding]:
            members = self._members.get(_Group(key.namespace, label, is_apart), {})
            return [members[other] for other in sorted(members) if other != key]

        return Peers(
            together=others(groups.affinity_group, False), apart=others(groups.anti_affinity_group, True)
        )

    def _expected(self, key: Key, group: str) -> list[BindingSpec]:
        label, _, value = group.partition("=")
        if label not in self._labelled:
            self._labelled[label] = {}
            for other in self._templates.within(Scope.of_kind(EVERY_KIND)):
                self._template_changed(other, None, self._templates.get(other))
        undecided = self._labelled[label].get((key.namespace, value), set()) - self._indexed.keys() - {key}
        followers = []
        for other in sorted(undecided)[:MAX_FOLLOWERS]:
            if (template := self._templates.get(other)) and (policy := self._policies.winner(other)):
                groups = groups_of(template, policy.spec.placement)
                if groups and groups.affinity_group == group:
                    followers.append((other, template, policy.spec.placement))
        require_whole(*(template for _, template, _ in followers))
        return [self._spec_for(*follower) for follower in followers]

    def _spec_for(self, key: Key, template: Obj, placement: Placement) -> BindingSpec:
        """What the template's binding will ask for. No script is waited for, so its size may be unknown."""
        resource = ObjectReference(
            api_version=template["apiVersion"], kind=key.kind, namespace=key.namespace, name=key.name
        )
        spec, interpreter = (
            BindingSpec(resource=resource, placement=placement),
            self._interpreters.get(key.group_kind),
        )
        with suppress(InterpreterError):
            return (
                spec
                if interpreter.blocking
                else with_size(spec, interpreter.workload(template), by_room=True)
            )
        return spec

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if new and (new.spec.workload_affinity_groups or (old and old.spec.workload_affinity_groups)):
            self._index(new.spec.resource.key)
        elif old and new is None:
            self.forget(old.spec.resource.key)

    def _index(self, key: Key) -> None:
        stored = self._bindings.of(key)
        if key in self._reserved and _facts(self._reserved[key]) == _facts(stored):
            del self._reserved[key]
        old, new = self._indexed.pop(key, None), self._reserved.get(key, stored)
        for group in _groups_in(old):
            del self._members[group][key]
            if not self._members[group]:
                del self._members[group]
        for group in _groups_in(new):
            assert new is not None
            self._indexed[key] = self._members.setdefault(group, {})[key] = new
        if _facts(old) != _facts(new):  # A new member frees nothing, so only its old groups are woken.
            self._requeue(
                other for group in _groups_in(old) for other in self._members.get(group, ()) if other != key
            )

    def _policy_changed(self, name: Name, _: PropagationPolicy | None, new: PropagationPolicy | None) -> None:
        rules = new.spec.placement.workload_affinity if new else None
        if new and rules and rules.affinity:
            kinds = {selector.scope("").group_kind for selector in new.spec.resource_selectors}
            self._selected[name] = rules.affinity.group_by_label_key, kinds
        elif self._selected.pop(name, None):
            used = {label for label, _ in self._selected.values()}
            self._labelled = {label: index for label, index in self._labelled.items() if label in used}

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        for label, index in self._labelled.items():
            before, after = (labels_of(template or {}).get(label) for template in (old, new))
            if before is not None and (keys := index.get((key.namespace, before))):
                keys.discard(key)
                if not keys:
                    del index[key.namespace, before]
            if after is not None:
                index.setdefault((key.namespace, after), set()).add(key)

    def _kinds_loaded(self) -> None:
        early, self._early = self._early, set()
        self._requeue(early)


def _groups_in(binding: Binding | None) -> list[_Group]:
    if binding is None or (groups := binding.spec.workload_affinity_groups) is None:
        return []
    labels = (groups.affinity_group, False), (groups.anti_affinity_group, True)
    return [_Group(binding.spec.resource.namespace, label, is_apart) for label, is_apart in labels if label]


def _facts(binding: Binding | None) -> object:
    """What the decisions about the other members read of a binding."""
    if binding is None or (spec := binding.spec).workload_affinity_groups is None:
        return None
    clusters = {target.name for target in spec.clusters}, running_clusters(spec)
    return spec.workload_affinity_groups, clusters, spec.unscheduled, spec.is_rebalanced, spec.placement
