"""Chooses the templates and bindings that a simulation is shown, and notes when it looks for others. Pure."""

from collections.abc import Collection, Hashable, Iterable, Sequence

from navarch.hub.cache.index import ScopeIndex
from navarch.kube import Name
from navarch.objects.identity import EVERY_KIND, GroupKind, Key
from navarch.simulator.narrow.outlines import Outline


class TooNarrowError(Exception):
    """A simulation has looked for something that it was not shown, so its answer is void."""


class Excerpt:
    """Of some `kinds`, only the `named` templates with their bindings, and the first binding of each sort.

    That first one stands for the rest in the hub's indexes. Its template is never shown. So if anything has
    bindings of its sort decided again, the decision about it is noted as a miss.
    """

    def __init__(
        self, outlines: Sequence[Outline], kinds: Collection[GroupKind], namespaces: Collection[str]
    ) -> None:
        """`namespaces` are those of a wide read, in which the empty name stands for all."""
        self.kinds, self._outlines, self._namespaces = kinds, outlines, namespaces
        self.named: set[Key] = set()
        self.shown: list[Outline] = []
        self.needs_all = False
        """Whether a simulation has gone through all the templates or bindings of one of the kinds."""
        self._hidden: dict[Name, Key] = {}
        self._hidden_templates: set[Key] = set()
        self._missed: set[Key] = set()
        self._users, self._missed_users = set[Name](), set[Name]()
        self._uses = ScopeIndex[Name]()
        for outline in outlines:
            if outline.uses:
                self._uses.assign(outline.name, outline.uses)

    def widen(self, keys: Iterable[Key] = ()) -> None:
        """Adds these templates, and all that was missed."""
        self.named |= {*filter(self._is_cut, keys), *self._missed}
        self._users |= self._missed_users
        self.shown, self._hidden, self._missed, self._missed_users = [], {}, set(), set()
        sorts: set[Hashable] = set()
        for outline in self._outlines:
            if outline.template in self.named or outline.template[:2] not in self.kinds:
                self.shown.append(outline)
            elif outline.sort not in sorts or outline.name in self._users:
                sorts.add(outline.sort)
                self.shown.append(outline)
            else:
                self._hidden[outline.name] = outline.template
        self._hidden_templates = set(self._hidden.values())

    def check(self) -> None:
        if self.needs_all or self._missed or self._missed_users:
            raise TooNarrowError

    def note_template(self, key: Key) -> None:
        if key not in self.named and self._is_cut(key):
            self._missed.add(key)

    def note_binding(self, key: Key) -> None:
        if key in self._hidden_templates:
            self._missed.add(key)

    def note_binding_name(self, name: Name) -> None:
        if name in self._hidden:
            self._missed.add(self._hidden[name])

    def note_users(self, key: Key) -> None:
        """For a look at the bindings that use this object."""
        self._missed_users |= self._uses.covering(key) & self._hidden.keys()

    def note_scope(self, scope: Key) -> None:
        """For a look at everything in a scope, whose empty parts stand for any."""
        is_any_kind = scope.group_kind == EVERY_KIND
        if scope.namespace and scope.name and not is_any_kind:
            self.note_template(Key(*scope))
        elif not self._missed and (is_any_kind or scope.group_kind in self.kinds):
            # After a miss, it may only be looking for a near miss of that name.
            self.needs_all |= not scope.namespace or self._reads(scope.namespace)

    def _is_cut(self, key: Key) -> bool:
        return bool(key.namespace and key.name) and key[:2] in self.kinds and self._reads(key.namespace)

    def _reads(self, namespace: str) -> bool:
        return "" in self._namespaces or namespace in self._namespaces
