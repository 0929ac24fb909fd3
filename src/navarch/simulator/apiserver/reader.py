"""Reads the real hub with the user's credentials, each list once, so that all simulations see one state."""

import asyncio
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from navarch.api import served
from navarch.errors import NavarchError
from navarch.kube import ApiError, Catalog, Client, Resource
from navarch.kube.errors import is_forbidden
from navarch.objects.identity import CRD, EVERY_KIND, NAMESPACE, GroupKind, Key, Obj, labels_of
from navarch.objects.nesting import decode_any_depth
from navarch.objects.pointers import dig
from navarch.objects.text import name_some
from navarch.planner.model.eligibility import is_template_kind
from navarch.simulator.narrow.excerpt import Excerpt
from navarch.simulator.narrow.listing import BINDINGS, CachedLists
from navarch.simulator.narrow.outlines import Outline

_TERM = re.compile(r"([^,= ]+)(?:=([^,]*)| in \(([^)]*)\))?")
_BINDINGS = {served.RESOURCE_BINDING.group_kind, served.CLUSTER_RESOURCE_BINDING.group_kind}
_OUTPUTS = {kind.group_kind for kind in served.SERVED if kind.hub_written} - _BINDINGS
"""Kinds that the hub only writes, so no decision depends on them."""


class ListQuery(NamedTuple):
    """The arguments of one list call."""

    resource: Resource
    namespace: str = ""
    labels: str = ""
    fields: str = ""

    @property
    def is_for_templates(self) -> bool:
        """Whether this lists templates. The hub can do without those: it holds what it cannot read."""
        group_kind = self.resource.group_kind
        return is_template_kind(group_kind) and group_kind not in (NAMESPACE, CRD) and not any(self[1:])

    def covers(self, obj: Obj) -> bool:
        key, labels = Key.of(obj), labels_of(obj)
        return (
            key.group_kind == self.resource.group_kind
            and self.namespace in ("", key.namespace)
            and _matches(self.labels, labels.get)
            and _matches(self.fields, lambda name: dig(obj, *name.split(".")))
        )


def _matches(selector: str, value_of: Callable[[str], object]) -> bool:
    """Evaluates a selector of `key`, `key=value` and `key in (a,b)`, the only forms that the hub uses."""
    return all(
        value_of(name) in (one or several).split(",") if one or several else value_of(name) is not None
        for name, one, several in _TERM.findall(selector)
    )


class Reader:
    """Caches lists from the hub. With a `focus`, templates and bindings come from those namespaces only.

    A user who may not list a kind in all namespaces gets those in `home`, and a warning.
    """

    def __init__(
        self, client: Client, catalog: Catalog, *, home: Collection[str], focus: Collection[str] | None
    ) -> None:
        self.client, self.catalog, self.focus = client, catalog, focus
        self.cached = CachedLists(client)
        self.excerpt: Excerpt | None = None
        self.seen: dict[Key, Obj] = {}
        self.unreadable: set[GroupKind] = set()
        self._confined: set[str] = set()
        self._unseen: set[str] = set()
        self._home = sorted(home)
        self._lists: dict[ListQuery, asyncio.Future[list[Obj]]] = {}

    def also_in(self, namespaces: Collection[str]) -> "Reader":
        """A new reader whose focus has these namespaces too."""
        wider = Reader(self.client, self.catalog, home=self._home, focus={*(self.focus or ()), *namespaces})
        wider.seen |= self.seen
        wider.cached = self.cached
        return wider

    @contextmanager
    def narrowed(self, excerpt: Excerpt) -> Iterator[None]:
        """For this while, lists have only the excerpt's templates and bindings."""
        self.excerpt = excerpt
        try:
            yield
        finally:
            self.excerpt = None
            for outline in excerpt.shown:
                self.seen.pop(Key(*BINDINGS.group_kind, *outline.name), None)

    def warnings(self, kinds: Collection[GroupKind]) -> list[str]:
        """What could not be read. Of templates, only these `kinds` bear on the answer."""
        blind = [str(kind) for kind in sorted(self.unreadable) if kind in kinds or EVERY_KIND in kinds]
        gaps = [f"{name_some(blind, 8)} objects, so they are left out"] if blind else []
        gaps += [f"{what}, so there are taken to be none" for what in sorted(self._unseen)]
        warnings = [f"you may not list {gap}" for gap in gaps]
        if self._confined:
            warnings.append(
                f"you may list {name_some(sorted(self._confined), 12)} only in {', '.join(self._home)}, "
                "so effects on and from other namespaces are not shown"
            )
        return warnings

    def close(self) -> None:
        for reading in self._lists.values():
            if not reading.cancel() and not reading.cancelled():
                reading.exception()

    async def get(self, resource: Resource, key: Key) -> Obj | None:
        known = self.seen.get(key)
        if known and known["apiVersion"] == resource.api_version:
            return known
        return await self.client.get(resource, key.name, key.namespace)

    async def select(self, query: ListQuery) -> list[Obj]:
        if self.excerpt and query == ListQuery(BINDINGS):
            return await self._shown_bindings(self.excerpt)
        if self.excerpt and query.is_for_templates and query.resource.group_kind in self.excerpt.kinds:
            keys = (key for key in sorted(self.excerpt.named) if key.group_kind == query.resource.group_kind)
            lists = await asyncio.gather(*(self._by_name(query.resource, *key[2:]) for key in keys))
            return [obj for objects in lists for obj in objects]
        if query not in self._lists:
            self._lists[query] = asyncio.ensure_future(self._select(query))
        return await asyncio.shield(self._lists[query])

    async def current_binding(self, outline: Outline) -> list[Obj]:
        """The binding as it is in etcd, unless it has gone."""
        return await self._by_name(BINDINGS, *outline.name)

    async def _shown_bindings(self, excerpt: Excerpt) -> list[Obj]:
        named = [outline for outline in excerpt.shown if outline.template in excerpt.named]
        lists = await asyncio.gather(*map(self.current_binding, named))
        current = {outline.name: found for outline, found in zip(named, lists, strict=True)}
        objects: list[Obj] = []
        for outline in excerpt.shown:
            is_named = outline.name in current
            objects += current[outline.name] if is_named else [decode_any_depth(bytes(outline.stored))]
        self.seen.update((Key.of(obj), obj) for obj in objects)
        return objects

    async def _by_name(self, resource: Resource, namespace: str, name: str) -> list[Obj]:
        """A list, since the user is known to have the right to that, and may not have it to a get."""
        escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
        return await self.select(ListQuery(resource, namespace, fields=f"metadata.name={escaped}"))

    async def _select(self, query: ListQuery) -> list[Obj]:
        resource = query.resource
        try:
            objects = [] if resource.group_kind in _OUTPUTS else await self._list_permitted(query)
        except ApiError as error:
            if not is_forbidden(error):
                raise
            if query.is_for_templates:
                self.unreadable.add(resource.group_kind)
                raise
            if not query.namespace:
                raise NavarchError(f"the answer depends on objects that you may not read: {error}") from None
            self._unseen.add(f"{resource.plural} in {query.namespace}")
            return []
        self.seen.update((Key.of(obj), obj) for obj in objects)
        return objects

    async def _list_permitted(self, query: ListQuery) -> list[Obj]:
        resource = query.resource
        if query.namespace or not resource.namespaced:
            return await self._list_in(query, [query.namespace])
        if self.focus is not None and (query.is_for_templates or resource.group_kind in _BINDINGS):
            return await self._list_in(query, self.focus)
        try:
            return await self._list_in(query, [""])
        except ApiError as error:
            if not is_forbidden(error) or not self._home:
                raise
        objects = await self._list_in(query, self._home)
        self._confined.add(resource.plural)
        return objects

    async def _list_in(self, query: ListQuery, namespaces: Collection[str]) -> list[Obj]:
        resource, _, labels, fields = query
        lists = (self.client.list(resource, name, labels=labels, fields=fields) for name in namespaces)
        return [obj for objects in await asyncio.gather(*lists) for obj in objects]
