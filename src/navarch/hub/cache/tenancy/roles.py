"""The hub's Roles and ClusterRoles, as limits on what RoleBindings may grant on members."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec

from navarch.api.delivery import RoleLimit
from navarch.api.kinds.envelopes import envelope_named_by, envelope_of
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.templates import Templates
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.rbac import CLUSTER_ROLE, ROLE, ROLE_BINDING, RoleIndex, is_user_facing, role_of
from navarch.planner.model.inputs import Inputs

_NO_RULES = b"[]"
_MAX_RULES_BYTES = 64 * 2**10
"""Every intent carries the rules. A larger role can be bound only where the member has its copy."""


class RoleLimits(PolicySource):
    """Gives each RoleBinding its limit, unless it is wrapped and no namespaced policy places it."""

    caches = ()

    def __init__(self, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self._index = RoleIndex()
        templates.changed.connect(lambda key, *_: self._requeue_users([key]))
        templates.kind_changed.connect(self._kind_changed)

    def kinds(self) -> set[GroupKind]:
        return {role.group_kind for role in self._index.roles}

    def is_loading(self, key: Key) -> bool:
        if key.group_kind != ROLE_BINDING:
            return False
        role = self._follow(key, self._templates.live(key))
        templates = self._templates
        return role is not None and (templates.is_loading(role.group_kind) or templates.fetch_if_wanted(role))

    def wants(self, key: Key, template: Obj) -> bool:
        return key in self._index.roles

    def add_inputs(self, inputs: Inputs) -> Inputs:
        template, binding = inputs.template, inputs.binding
        if inputs.key.group_kind != ROLE_BINDING:
            return inputs
        is_wrapped = bool(
            envelope_of(template) if template else binding and envelope_named_by(binding.metadata)
        )
        policy = inputs.policy_match.policy
        if is_wrapped and not (policy and policy.metadata.namespace):
            return inputs
        role = self._follow(inputs.key, template)
        return replace(inputs, role_limit=self._limit(role, is_wrapped) if role else RoleLimit())

    def _follow(self, key: Key, template: Obj | None) -> Key | None:
        """Watches the role that limits the RoleBinding, if one does, and returns it."""
        role = role_of(template) if template else None
        if role is None or is_user_facing(role):
            self._index.put(key, set())
            return None
        self._index.put(key, {role})
        self._templates.watch(role.group_kind)
        return role

    def _limit(self, role: Key, is_wrapped: bool) -> RoleLimit:
        cache = self._templates.cache(role.group_kind)
        if cache is None or not cache.synced.is_set():
            return RoleLimit()
        # A live RoleBinding was not checked against a wrapped role, so it gets none of that one's rights.
        if found := self._templates.get(role) if is_wrapped else self._templates.live(role):
            rules = msgspec.json.encode(found.get("rules") or [])
            return RoleLimit(
                rules=rules if len(rules) <= _MAX_RULES_BYTES else _NO_RULES, uid=found["metadata"]["uid"]
            )
        # A tenant can bind a Role and then delete it, but cannot do that to a ClusterRole.
        return RoleLimit(rules=_NO_RULES) if role.group_kind == ROLE else RoleLimit()

    def _kind_changed(self, kind: GroupKind) -> None:
        if kind in (ROLE, CLUSTER_ROLE):
            self._requeue_users([role for role in self._index.roles if role.group_kind == kind])

    def _requeue_users(self, roles: Iterable[Key]) -> None:
        self._requeue(binding for role in roles for binding in self._index.bindings_of(role))
