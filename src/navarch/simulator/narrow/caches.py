"""The hub's caches of templates and bindings, made to tell an excerpt of every look into them."""

from collections.abc import Iterable, Iterator

from navarch.api.kinds.bindings import Binding
from navarch.hub.cache.bindings import Bindings, BindingStore
from navarch.hub.cache.index import EVERY_KIND, Scope
from navarch.hub.cache.templates import Templates
from navarch.kube import Name
from navarch.objects.identity import Key, Obj
from navarch.simulator.narrow.excerpt import Excerpt

_NOTHING_CUT = Excerpt((), (), ())
"""Takes the notes while the caches load. Nobody reads them."""


class NarrowTemplates(Templates):
    """The templates of an excerpt."""

    excerpt = _NOTHING_CUT

    def live(self, key: Key) -> Obj | None:
        self.excerpt.note_template(key)
        return super().live(key)

    def within(self, scope: Key) -> Iterator[Key]:
        self.excerpt.note_scope(scope)
        return super().within(scope)


class _NarrowStore(BindingStore):
    excerpt = _NOTHING_CUT

    def __getitem__(self, name: Name) -> Binding:
        self.excerpt.note_binding_name(name)
        return super().__getitem__(name)


class NarrowBindings(Bindings):
    """The bindings of an excerpt."""

    store: _NarrowStore
    store_class = _NarrowStore

    def of(self, key: Key) -> Binding | None:
        self.store.excerpt.note_binding(key)
        return super().of(key)

    def templates(self) -> Iterable[Key]:
        self.store.excerpt.note_scope(Scope.of_kind(EVERY_KIND))
        return super().templates()

    def within(self, scope: Scope) -> list[Key]:
        self.store.excerpt.note_scope(Scope.of_kind(scope.group_kind, scope.namespace))
        return super().within(scope)

    def fetches(self, scope: Scope) -> bool:
        self.store.excerpt.note_users(Key(*scope))
        return super().fetches(scope)

    def dependents(self, key: Key) -> list[Binding]:
        self.store.excerpt.note_users(key)
        return super().dependents(key)
