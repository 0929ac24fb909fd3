"""Reads RBAC objects: the role that a RoleBinding names, and whether some rules cover others."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.pointers import dig

RBAC_GROUP = "rbac.authorization.k8s.io"
ROLE, CLUSTER_ROLE, ROLE_BINDING = (
    GroupKind(RBAC_GROUP, kind) for kind in ("Role", "ClusterRole", "RoleBinding")
)
ADMIN_ROLE = "admin"
_USER_FACING = frozenset(Key(*CLUSTER_ROLE, "", name) for name in ("cluster-admin", "admin", "edit", "view"))
_MAX_STEPS = 50_000
"""Enough for two roles of 200 rules each."""


def role_of(binding: Obj) -> Key:
    name = str(dig(binding, "roleRef", "name") or "")
    if dig(binding, "roleRef", "kind") == CLUSTER_ROLE.kind:
        return Key(*CLUSTER_ROLE, "", name)
    return Key(*ROLE, dig(binding, "metadata", "namespace") or "", name)


def makes_team(role_binding: Obj) -> bool:
    """Whether it may let somebody write in its namespace. Any role but view may, now or after an edit."""
    return role_of(role_binding) != Key(*CLUSTER_ROLE, "", "view")


def is_user_facing(role: Key) -> bool:
    """Whether it is one of Kubernetes' own roles for people, which each cluster extends to its own kinds."""
    return role in _USER_FACING


def covers(held: Sequence[Obj], wanted: Sequence[Obj]) -> bool:
    """Whether `held` allows in a namespace all that `wanted` does. False if they are too large to compare."""
    if held == wanted:
        return True
    rules, steps = [_Rule.of(rule) for rule in held], 0
    for want in map(_Rule.of, wanted):
        for group, resource in product(want.groups, want.resources):
            matching = [rule for rule in rules if rule.matches(group, resource)]
            steps += len(rules) + len(matching) * len(want.verbs) * (len(want.names) or 1)
            if steps > _MAX_STEPS:
                return False
            for verb, name in product(want.verbs, want.names or [None]):
                if not any(rule.allows(verb, name) for rule in matching):
                    return False
    return True


class _Rule(NamedTuple):
    """A PolicyRule without its nonResourceURLs, which no RoleBinding grants."""

    groups: frozenset[str]
    resources: frozenset[str]
    verbs: frozenset[str]
    names: frozenset[str]

    @classmethod
    def of(cls, rule: Obj) -> "_Rule":
        fields = ("apiGroups", "resources", "verbs", "resourceNames")
        return cls(*(frozenset(rule.get(field) or ()) for field in fields))

    def matches(self, group: str, resource: str) -> bool:
        _, slash, subresource = resource.partition("/")
        patterns = resource, "*", f"*{slash}{subresource}"
        return not (self.groups.isdisjoint((group, "*")) or self.resources.isdisjoint(patterns))

    def allows(self, verb: str, name: str | None) -> bool:
        return not self.verbs.isdisjoint((verb, "*")) and (not self.names or name in self.names)


class RoleIndex:
    """Which RoleBindings name each role."""

    def __init__(self) -> None:
        self._roles: dict[Key, Collection[Key]] = {}
        self._bindings: dict[Key, set[Key]] = {}

    @property
    def roles(self) -> Collection[Key]:
        return self._bindings.keys()

    def bindings_of(self, role: Key) -> list[Key]:
        return list(self._bindings.get(role, ()))

    def put(self, binding: Key, roles: set[Key]) -> None:
        """Replaces the binding's roles. With none, it is forgotten."""
        for role in self._roles.pop(binding, ()):
            self._bindings[role].discard(binding)
            if not self._bindings[role]:
                del self._bindings[role]
        for role in roles:
            self._roles[binding] = roles
            self._bindings.setdefault(role, set()).add(binding)
