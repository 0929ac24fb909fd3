"""Runs a simulation on an excerpt of the hub, which grows with each miss, or else on all of it."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import TypeVar

from navarch.admin.tenants import TenantClient
from navarch.api import served
from navarch.errors import NavarchError
from navarch.kube import Resource
from navarch.kube.rights import Right, lacking
from navarch.member.contents import is_container
from navarch.objects.identity import GroupKind, Key
from navarch.objects.rbac import ROLE_BINDING
from navarch.simulator.apiserver.reader import Reader
from navarch.simulator.narrow.excerpt import Excerpt, TooNarrowError
from navarch.simulator.narrow.listing import NotListedError
from navarch.simulator.narrow.outlines import Outline

T = TypeVar("T")

MIN_BINDINGS = 200
"""A kind with fewer is read whole."""
_MAX_NAMED, _MAX_ATTEMPTS = 100, 6
_READ_WHOLE = {ROLE_BINDING, *(kind.group_kind for kind in served.SERVED)}
"""The hub indexes the templates of these kinds, and not only their bindings."""


async def simulate_narrowly(
    reader: Reader, simulate: Callable[[], Awaitable[T]], keys: Collection[Key], removed: Collection[Key] = ()
) -> T:
    """What `simulate` finds through the reader. It is about `keys`, and deletes the objects `removed`."""
    excerpt = None
    if len(keys) + len(removed) <= _MAX_NAMED and not any(map(is_container, removed)):
        with suppress(NotListedError):
            excerpt = await _first_excerpt(reader, keys, removed)
    for _ in range(_MAX_ATTEMPTS):
        if excerpt is None or excerpt.needs_all or len(excerpt.named) > _MAX_NAMED:
            break
        with reader.narrowed(excerpt), suppress(TooNarrowError):
            return await _checked(simulate, excerpt)
        excerpt.widen()
    return await simulate()


async def _checked(simulate: Callable[[], Awaitable[T]], excerpt: Excerpt) -> T:
    """After a miss, an error is as void as an answer."""
    try:
        found = await simulate()
    except NavarchError:
        excerpt.check()
        raise
    excerpt.check()
    return found


async def has_many_bindings(reader: Reader) -> bool:
    return sum(await asyncio.gather(*map(reader.cached.count, _namespaces(reader)))) >= MIN_BINDINGS


async def read_outlines(reader: Reader) -> list[Outline]:
    """The ResourceBindings that the reader would list."""
    found = await asyncio.gather(*map(reader.cached.outlines, _namespaces(reader)))
    return [outline for outlines in found for outline in outlines]


async def _first_excerpt(reader: Reader, keys: Collection[Key], removed: Collection[Key]) -> Excerpt | None:
    if not await has_many_bindings(reader):
        return None
    # The garbage collector follows owners, which only the templates name. The deleted ones' own kinds are
    # likely to be cut, so the server is asked for those at once.
    likely = await _cuttable(reader, {key.group_kind for key in removed})
    outlines, owned = await asyncio.gather(read_outlines(reader), _owned(reader, likely))
    counts = Counter(outline.template[:2] for outline in outlines)
    resources = await _cuttable(reader, {GroupKind(*kind) for kind in counts if counts[kind] >= MIN_BINDINGS})
    if not resources:
        return None
    if removed:
        owned += await _owned(reader, resources - likely)
    excerpt = Excerpt(outlines, {resource.group_kind for resource in resources}, _namespaces(reader))
    excerpt.widen([*keys, *removed, *owned])
    return excerpt


async def _cuttable(reader: Reader, kinds: set[GroupKind]) -> set[Resource]:
    resources = filter(None, map(reader.catalog.preferred, kinds - _READ_WHOLE))
    return {found for found in resources if found.namespaced and await _may_list(reader, found)}


async def _owned(reader: Reader, resources: Collection[Resource]) -> list[Key]:
    lists = (reader.cached.owned(resource, name) for resource in resources for name in _namespaces(reader))
    return [key for keys in await asyncio.gather(*lists) for key in keys]


async def _may_list(reader: Reader, resource: Resource) -> bool:
    """If not, it is for the refusal of an ordinary list to shape the answer."""
    return not await lacking(reader.client, (Right.to_list(resource, name) for name in _namespaces(reader)))


def _namespaces(reader: Reader) -> Collection[str]:
    if reader.focus is not None:
        return reader.focus
    return reader.client.namespaces if isinstance(reader.client, TenantClient) else [""]
