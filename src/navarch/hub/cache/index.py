"""An index from objects to the things that may select them, so that no lookup scans them all."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from navarch.objects.identity import GroupKind, Key

N = TypeVar("N", bound=Hashable)

EVERY_KIND = GroupKind("", "")


def scopes_around(key: Key) -> set[Key]:
    """A scope is a key whose empty parts stand for any."""
    group, kind, namespace, name = key
    of_kind = {Key(group, kind, space, each) for space in (namespace, "") for each in (name, "")}
    return of_kind | {Key(*EVERY_KIND, namespace, ""), Key(*EVERY_KIND, "", "")}


class ScopeIndex(Generic[N]):
    def __init__(self) -> None:
        self._names: dict[Key, set[N]] = {}
        self._scopes: dict[N, frozenset[Key]] = {}

    def assign(self, name: N, scopes: Iterable[Key]) -> frozenset[Key]:
        """Returns the scopes that the name had or now has."""
        old, new = self._scopes.pop(name, frozenset()), frozenset(scopes)
        for scope in old - new:
            self._names[scope].discard(name)
            if not self._names[scope]:
                del self._names[scope]
        for scope in new:
            self._names.setdefault(scope, set()).add(name)
        if new:
            self._scopes[name] = new
        return old | new

    def covering(self, key: Key) -> set[N]:
        if not self._names:
            return set()
        return {name for scope in scopes_around(key) for name in self._names.get(scope, ())}

    def kinds(self) -> set[GroupKind]:
        return {scope.group_kind for scope in self._names} - {EVERY_KIND}
