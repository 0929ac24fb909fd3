"""Watches a member's own EndpointSlices of shared Services, and the pod ranges of its nodes."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from functools import partial

from navarch.api.services import slices as api
from navarch.kube import Client, Informer, Name
from navarch.kube.resources import ENDPOINT_SLICES, NODES
from navarch.objects.identity import Obj, labels_of
from navarch.objects.pointers import dig
from navarch.planner.services.addresses import PodRange, pod_ranges
from navarch.planner.services.slices import ProvidedSlice
from navarch.planner.services.supply import SliceBudget

_MAX_SELECTOR = 3000
"""In characters. Proxies refuse URLs of over 8 KiB."""
_PAUSE_SECONDS = 0.2
_NOT_IMPORTED = (
    f"!{api.RELAYED_BY},!multicluster.kubernetes.io/source-cluster,"
    f"{api.MANAGED_BY_KEY} notin ({','.join(api.KARMADA_MANAGERS)})"
)
"""Leaves out whatever came from another cluster, so that nothing loops."""

_SliceInformer = Informer[ProvidedSlice | None]


class ProviderWatch:
    """Holds the slices of the followed Services, with one watch whose selector names them all.

    When a Service is added, a new watch takes over from the old one as soon as it has loaded.
    """

    def __init__(self, changed: Callable[[Name], None]) -> None:
        self._changed = changed
        self._followed: set[Name] = set()
        self._slices: dict[Name, dict[str, ProvidedSlice]] = {}
        self._informer: _SliceInformer | None = None
        self._loading: _SliceInformer | None = None
        self._due = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._followed)

    @property
    def error(self) -> str:
        errors = (found.error for found in (self._informer, self._loading) if found is not None)
        return max(errors, default="")

    @property
    def is_current(self) -> bool:
        return self._informer is not None and not self._informer.error

    def slices(self, service: Name) -> Collection[ProvidedSlice] | None:
        """The last that were read, also while the member is away. None if they never were."""
        return self._slices[service].values() if service in self._slices else None

    def follow(self, service: Name, *, wanted: bool) -> None:
        if wanted != (service in self._followed):
            (self._followed.add if wanted else self._followed.discard)(service)
            self._due.set()
        if not wanted and self._informer is None:
            self._slices.pop(service, None)

    async def run(self, client: Client) -> None:
        watching: asyncio.Task[None] | None = None
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._due.clear()
                    if self._is_outdated():
                        successor = await self._start(client, tasks)
                        if watching:
                            watching.cancel()
                        watching = successor
                        await asyncio.sleep(_PAUSE_SECONDS)  # Many new Services share one list.
                    await self._due.wait()
        finally:
            self._informer = self._loading = None

    def _is_outdated(self) -> bool:
        if self._informer is None:
            return bool(self._followed)
        return not self._followed <= self._slices.keys() or 2 * len(self._followed) <= len(self._slices)

    async def _start(self, client: Client, tasks: asyncio.TaskGroup) -> asyncio.Task[None] | None:
        if not (services := frozenset(self._followed)):
            self._informer, self._slices = None, {}
            return None
        budgets = {service: SliceBudget() for service in services}

        def changed(name: Name, old: ProvidedSlice | None, new: ProvidedSlice | None) -> None:
            if old and (new is None or new.service != old.service):
                budgets[name[0], old.service].release(old.name)
            if informer is self._informer:
                self._update(name, old, new)

        read = partial(_read, budgets)
        informer: _SliceInformer = Informer(
            client, ENDPOINT_SLICES, read, changed, labels=_selector(services)
        )
        self._loading, task = informer, tasks.create_task(informer.run())
        await informer.synced.wait()
        slices: dict[Name, dict[str, ProvidedSlice]] = {service: {} for service in services}
        for (namespace, name), found in informer.items():
            if found:
                slices[namespace, found.service][name] = found
        before, was_current = self._slices, self.is_current
        self._slices, self._informer, self._loading = slices, informer, None
        for service in services:
            if not was_current or before.get(service) != slices[service]:
                self._changed(service)
        return task

    def _update(self, name: Name, old: ProvidedSlice | None, new: ProvidedSlice | None) -> None:
        namespace, slice_name = name
        if old:
            del self._slices[namespace, old.service][slice_name]
        if new:
            self._slices[namespace, new.service][slice_name] = new
        for service in {found.service for found in (old, new) if found}:
            self._changed((namespace, service))


def _selector(services: Collection[Name]) -> str:
    names = ",".join(sorted({name for _, name in services}))
    named = f" in ({names})" if len(names) <= _MAX_SELECTOR else ""
    return f"{api.SERVICE_NAME_KEY}{named},{_NOT_IMPORTED}"


def _read(budgets: Mapping[Name, SliceBudget], obj: Obj) -> ProvidedSlice | None:
    service = obj["metadata"]["namespace"], labels_of(obj).get(api.SERVICE_NAME_KEY, "")
    return budgets[service].admit(ProvidedSlice.read(obj)) if service in budgets else None


class PodRanges:
    """The ranges from which a member's nodes give pods their addresses."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._nodes: Informer[tuple[str, ...]] | None = None
        self._ranges: tuple[PodRange, ...] | None = None

    def get(self) -> tuple[PodRange, ...]:
        if self._ranges is None:
            self._ranges = pod_ranges(cidr for cidrs in (self._nodes or {}).values() for cidr in cidrs)
        return self._ranges

    async def run(self, client: Client) -> None:
        self._nodes, self._ranges = Informer(client, NODES, _pod_cidrs, self._update), None
        await self._nodes.run()

    def _update(self, _: Name, old: tuple[str, ...] | None, new: tuple[str, ...] | None) -> None:
        if old != new:
            self._ranges = None
            self._changed()


def _pod_cidrs(node: Obj) -> tuple[str, ...]:
    return tuple(dig(node, "spec", "podCIDRs") or ())
