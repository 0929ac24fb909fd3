"""Carries out a member's orders for one Service: its derived Service, its import and its export's status."""

import asyncio
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from navarch.api.conditions import Condition, condition
from navarch.api.services.exports import GENERATED_BY, IMPORT_READY, MCS_CRDS, ServiceImportSpec, derived_name
from navarch.errors import NavarchError
from navarch.hub.services.clustersets.caches import ExportCaches
from navarch.kube import ApiError, Informer, Name
from navarch.kube.resources import SERVICES
from navarch.objects.clock import utc_now
from navarch.objects.identity import Obj
from navarch.planner.services.clustersets import derived, writes
from navarch.planner.services.clustersets.decide import ImportAction, MemberOrders
from navarch.planner.services.clustersets.observed import Provenance, SeenImport, SeenObjects, SeenService

_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
_ADDRESS_WAITS_SECONDS = (0, 0.1, 0.4, 1, 2)


@dataclass(frozen=True)
class ImportWriter:
    """Every write carries the version that the decision saw, so none lands on an object that has changed."""

    caches: ExportCaches
    hub_id: str
    name: Name
    seen: SeenObjects
    orders: MemberOrders

    async def write(self) -> str:
        """Returns what keeps the import from working, if another try would not help. Otherwise it raises."""
        try:
            match self.orders.action:
                case ImportAction.GENERATE:
                    return await self._generate()
                case ImportAction.COMPLETE:
                    await self._complete()
                case ImportAction.REMOVE:
                    await self._remove()
            return self.orders.conflict
        finally:
            if export := self.seen.export:
                cache = self.caches.exports
                change = writes.export_status_patch(export, self.orders.conditions, cache.schema, utc_now())
                await self._patch(cache.objects, self.name, change, "status")

    @property
    def _derived_name(self) -> Name:
        return self.name[0], derived_name(self.name[1])

    async def _generate(self) -> str:
        """The Service comes first, so that DNS never sees an import that has no address yet."""
        merged, imports = self.orders.merged, self.caches.imports
        assert merged
        if (cache := imports.objects) is None:
            raise NavarchError(f"the CRD {MCS_CRDS[imports.kind]} is not there")
        service, refusal, spec = None, None, merged.service.spec
        try:
            service = None if self.orders.conflict else await self._keep_derived(spec)
        except ApiError as error:
            if error.code not in _REFUSALS:
                raise
            # A Service that could not be changed goes on serving at its address.
            old = self.seen.derived
            service, refusal = old if old and not derived.must_replace(old, spec) else None, error
        wanted = writes.generated_import(merged, service, self.hub_id, imports.schema)
        if live := self.seen.imported:
            await self._patch(cache, self.name, writes.generated_patch(live, wanted))
        else:
            metadata = wanted["metadata"] | {"namespace": self.name[0], "name": self.name[1]}
            manifest = cache.resource.manifest(metadata, spec=wanted["spec"])
            cache.absorb(await self.caches.client.create(cache.resource, manifest))
        if refusal is None:
            await self._report(writes.import_readiness(self.name[1], spec, self.orders, service))
            return self.orders.conflict
        if _is_about(refusal, "spec.ipFamilies"):
            why = f"the cluster has no {' or '.join(spec.ip_families)} addresses for Services"
            await self._report(condition(IMPORT_READY, False, "IPFamilyNotSupported", why))
            return f"the ServiceImport {'/'.join(self.name)} has no address: {why}"
        await self._report(condition(IMPORT_READY, False, "Failed", str(refusal)))
        raise refusal

    async def _keep_derived(self, spec: ServiceImportSpec) -> SeenService | None:
        live, services = self.seen.derived, self.caches.services
        if live and live.provenance is Provenance.DELIVERED:
            return live
        if live and not derived.must_replace(live, spec):
            await self._patch(services, self._derived_name, derived.service_patch(live, spec))
            return services.get(self._derived_name)
        if live:
            await self._delete(services, self._derived_name, live)
        manifest = derived.derived_service(*self.name, spec, {"labels": {GENERATED_BY: self.hub_id}})
        before = self.seen.imported.spec if self.seen.imported else None
        created = await self._create_derived(manifest, derived.former_addresses(before, spec))
        services.absorb(created)
        return SeenService.of(created, self.hub_id)

    async def _create_derived(self, manifest: Obj, addresses: list[str]) -> Obj:
        """At the addresses, unless another Service has taken them since.

        An API server frees a Service's addresses only after it has announced the deletion.
        """
        for wait in _ADDRESS_WAITS_SECONDS if addresses else ():
            await asyncio.sleep(wait)
            spec = manifest["spec"] | {"clusterIP": addresses[0], "clusterIPs": addresses}
            try:
                return await self.caches.client.create(SERVICES, manifest | {"spec": spec})
            except ApiError as error:
                if error.code != HTTPStatus.UNPROCESSABLE_ENTITY:
                    raise
                if not _is_about(error, "spec.clusterIP"):
                    break
        return await self.caches.client.create(SERVICES, manifest)

    async def _complete(self) -> None:
        live, imports = self.seen.imported, self.caches.imports
        assert live
        service = None if self.orders.conflict else self.seen.derived
        change = writes.delivered_patch(live, self.orders.merged, service, imports.schema)
        await self._patch(imports.objects, self.name, change)
        await self._report(writes.import_readiness(self.name[1], live.spec, self.orders, service))

    async def _remove(self) -> None:
        """The import goes first, so that DNS never gives an address that is free for another Service."""
        imported, service = self.seen.imported, self.seen.derived
        if imported and imported.provenance is Provenance.GENERATED:
            await self._delete(self.caches.imports.objects, self.name, imported)
        if service and service.provenance is Provenance.GENERATED and service.derived_from == self.name[1]:
            await self._delete(self.caches.services, self._derived_name, service)

    async def _report(self, ready: Condition) -> None:
        imports = self.caches.imports
        if (live := imports.get(self.name)) and live.provenance is not Provenance.FOREIGN:
            change = writes.import_status_patch(live, self.orders.merged, ready, imports.schema, utc_now())
            await self._patch(imports.objects, self.name, change, "status")

    async def _patch(
        self, cache: Informer[Any] | None, name: Name, change: Obj | None, subresource: str = ""
    ) -> None:
        if change and cache is not None:
            cache.absorb(
                await self.caches.client.patch(cache.resource, name[1], name[0], change, subresource)
            )

    async def _delete(self, cache: Informer[Any] | None, name: Name, live: SeenImport | SeenService) -> None:
        if cache is not None and not live.is_terminating:
            await self.caches.client.delete(
                cache.resource, name[1], name[0], uid=live.uid, version=live.version
            )


def _is_about(error: ApiError, field: str) -> bool:
    return any(cause.get("field", "").startswith(field) for cause in error.causes)
