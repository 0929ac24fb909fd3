"""The caches of one member's exports, imports, Services and namespaces, for as long as one session lasts."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

from navarch.api.services.exports import MCS_CRDS, MCS_GROUP, SERVICE_EXPORT, SERVICE_IMPORT, derived_name
from navarch.kube import Client, Informer, Name, Resource
from navarch.kube.resources import CRDS, NAMESPACES, SERVICES
from navarch.objects.identity import GroupKind, Obj
from navarch.planner.services.clustersets.observed import (
    Provenance,
    SeenDefinition,
    SeenExport,
    SeenImport,
    SeenObjects,
    SeenService,
    import_manager,
)

T = TypeVar("T")


class DefinedCache(Generic[T]):
    """Caches one of the two kinds while its CRD is there, in whichever version that serves."""

    def __init__(
        self,
        client: Client,
        kind: GroupKind,
        keep: Callable[[Obj], T],
        changed: Callable[[Name], None],
        redefined: Callable[[], None],
    ) -> None:
        self.kind = kind
        self.objects: Informer[T] | None = None
        self._client, self._keep, self._changed, self._redefined = client, keep, changed, redefined
        self._crd = Informer(client, CRDS, SeenDefinition.of, self._crd_changed, name=MCS_CRDS[kind])
        self._outdated = asyncio.Event()

    @property
    def definition(self) -> SeenDefinition | None:
        return self._crd.get(("", MCS_CRDS[self.kind]))

    @property
    def schema(self) -> Obj:
        return self.definition.schema if self.definition else {}

    @property
    def is_undefined(self) -> bool:
        """Whether the member is known to lack the CRD, and so to have no objects."""
        return self._crd.synced.is_set() and self.definition is None

    @property
    def is_loaded(self) -> bool:
        return self.is_undefined or (self.objects is not None and self.objects.synced.is_set())

    @property
    def informers(self) -> list[Informer[Any]]:
        return [self._crd] if self.objects is None else [self._crd, self.objects]

    def items(self) -> list[tuple[Name, T]]:
        return list(self.objects.items()) if self.objects else []

    def get(self, name: Name) -> T | None:
        return self.objects.get(name) if self.objects else None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._crd.run())
            await self._crd.synced.wait()
            while True:
                self._outdated.clear()
                self._redefined()
                watch = tasks.create_task(self._watch())
                await self._outdated.wait()
                watch.cancel()

    async def _watch(self) -> None:
        if not (self.definition and self.definition.version):
            return
        plural = MCS_CRDS[self.kind].partition(".")[0]
        resource = Resource(MCS_GROUP, self.definition.version, self.kind.kind, plural)
        objects = self.objects = Informer(
            self._client, resource, self._keep, lambda at, *_: self._changed(at)
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(objects.run())
            await objects.synced.wait()
            self._redefined()

    def _crd_changed(self, _: Name, old: SeenDefinition | None, new: SeenDefinition | None) -> None:
        if old != new:
            self.objects = None
            self._outdated.set()


class ExportCaches:
    """All that imports are decided from on one member. Nothing in it counts until it `is_loaded`."""

    def __init__(
        self,
        session: Client,
        hub_id: str,
        *,
        changed: Callable[[Name], None],
        service_changed: Callable[[Name], None],
        namespace_changed: Callable[[str], None],
        reloaded: Callable[[], None],
    ) -> None:
        self.session = session
        self.client = client = session.as_manager(import_manager(hub_id))
        self._reloaded = reloaded
        self.exports = DefinedCache(
            client, SERVICE_EXPORT, partial(SeenExport.of, hub_id=hub_id), changed, reloaded
        )
        self.imports = DefinedCache(
            client, SERVICE_IMPORT, partial(SeenImport.of, hub_id=hub_id), changed, reloaded
        )
        self.services = Informer(
            client, SERVICES, partial(SeenService.of, hub_id=hub_id), lambda name, *_: service_changed(name)
        )
        self._namespaces = Informer(
            client.for_metadata(),
            NAMESPACES,
            lambda namespace: "deletionTimestamp" not in namespace["metadata"],
            lambda name, old, new: namespace_changed(name[1]) if bool(old) != bool(new) else None,
        )

    @property
    def is_loaded(self) -> bool:
        built_in = self.services.synced.is_set() and self._namespaces.synced.is_set()
        return built_in and self.exports.is_loaded and self.imports.is_loaded

    @property
    def lacks_rights(self) -> bool:
        return any(informer.lacks_rights for informer in self._informers)

    @property
    def refusal(self) -> str:
        """Why the member will not let something be watched. One that is away does not refuse."""
        for informer in self._informers:
            if (
                informer.error
                and informer.is_refused
                and (informer.is_forbidden or not informer.synced.is_set())
            ):
                return f"cannot watch {informer.resource.plural}: {informer.error}"
        return ""

    @property
    def trouble(self) -> str:
        """Why the caches are not current, or cannot load. It may pass in a moment."""
        for informer in self._informers:
            if informer.error:
                return f"cannot watch {informer.resource.plural}: {informer.error}"
        for cache in (self.exports, self.imports):
            if cache.objects is None:
                return f"the CRD {MCS_CRDS[cache.kind]} is not served"
        return "" if self.is_loaded else "its exports and imports are still being read"

    @property
    def _informers(self) -> list[Informer[Any]]:
        return [self.services, self._namespaces, *self.exports.informers, *self.imports.informers]

    def seen(self, name: Name) -> SeenObjects:
        return SeenObjects(
            has_namespace=self._namespaces.get(("", name[0]), False),
            service=self.services.get(name),
            export=self.exports.get(name),
            imported=self.imports.get(name),
            derived=self.services.get((name[0], derived_name(name[1]))),
        )

    def names(self) -> set[Name]:
        """The names that call for a decision."""
        return {name for name, _ in (*self.exports.items(), *self.imports.items())} | self.generated()

    def generated(self) -> set[Name]:
        """The names for which the hub has made an import or a derived Service."""
        imports = {name for name, found in self.imports.items() if found.provenance is Provenance.GENERATED}
        return imports | {
            (namespace, service.derived_from)
            for (namespace, name), service in self.services.items()
            if service.provenance is Provenance.GENERATED and name == derived_name(service.derived_from)
        }

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in (self.exports, self.imports, self.services, self._namespaces):
                tasks.create_task(cache.run())
            await self.services.synced.wait()
            await self._namespaces.synced.wait()
            self._reloaded()
