"""Finds the namespaces whose service accounts a team can act as.

A ClusterRoleBinding for such an account acts on the hub, so RoleBindings are cached wherever those are.
"""

from navarch.api.hub_effects import CLUSTER_ROLE_BINDING, lends_accounts
from navarch.api.kinds.envelopes import envelope_of
from navarch.hub.cache.templates import Templates
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.rbac import ROLE_BINDING


def lending_namespaces(templates: Templates) -> set[str]:
    if (role_bindings := templates.cache(ROLE_BINDING)) is None:
        return set()
    return {namespace for (namespace, _), found in role_bindings.items() if lends_accounts(found)}


def changes_lending(key: Key, old: Obj | None, new: Obj | None) -> bool:
    return key.group_kind == ROLE_BINDING and _is_lending(old) != _is_lending(new)


def with_role_bindings(kinds: set[GroupKind]) -> set[GroupKind]:
    return kinds | {ROLE_BINDING} if CLUSTER_ROLE_BINDING in kinds else kinds


def _is_lending(role_binding: Obj | None) -> bool:
    return role_binding is not None and not envelope_of(role_binding) and lends_accounts(role_binding)
