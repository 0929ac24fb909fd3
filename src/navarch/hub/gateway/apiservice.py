"""The APIService through which the hub's API server sends requests to the gateway."""

import asyncio
import contextlib
from base64 import b64encode

import structlog

from navarch.admin.install import install, marked
from navarch.api import marks
from navarch.api.gateway import GROUP, VERSION
from navarch.hub.gateway.certificate import NAME
from navarch.kube import Client, Informer, KubeError, Resource
from navarch.kube.resources import SERVICES
from navarch.kube.runtime.address import Address
from navarch.objects.clock import utc_now
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

API_SERVICES = Resource("apiregistration.k8s.io", "v1", "APIService", "apiservices", namespaced=False)
API_SERVICE = f"{VERSION}.{GROUP}"
_SETTLE_SECONDS = 2.0
log = structlog.get_logger()


class ApiService:
    """Registers the gateway, with an ExternalName Service that leads to it."""

    def __init__(self, client: Client, address: Address, ca: bytes) -> None:
        self._client = client
        self._service: Obj = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": NAME, "namespace": marks.SYSTEM_NAMESPACE},
            "spec": {"type": "ExternalName", "externalName": address.host},
        }
        self._api_service: Obj = {
            "apiVersion": API_SERVICES.api_version,
            "kind": API_SERVICES.kind,
            "metadata": {"name": API_SERVICE},
            "spec": {
                "group": GROUP,
                "version": VERSION,
                "groupPriorityMinimum": 100,
                "versionPriority": 10,
                "service": {"name": NAME, "namespace": marks.SYSTEM_NAMESPACE, "port": address.port},
                "caBundle": b64encode(ca).decode(),
            },
        }

    async def install(self) -> None:
        await install(self._client, SERVICES, self._service)
        await install(self._client, API_SERVICES, self._api_service)

    async def keep_available(self) -> None:
        """Registers afresh, once for each outage.

        That undoes a deletion or an edit. It also ends the aggregation layer's back-off, which
        after a long absence would keep agents out for another half minute.
        """
        changed = asyncio.Event()
        fields = f"metadata.name={API_SERVICE}"
        watched = Informer(self._client, API_SERVICES, _availability, lambda *_: changed.set(), fields=fields)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watched.run())
            await watched.synced.wait()
            if watched.get(("", API_SERVICE), {}).get("status") == "False":  # The last leader's outage.
                with contextlib.suppress(KubeError):
                    await self._register_again()
            handled = None
            while await changed.wait():
                await asyncio.sleep(_SETTLE_SECONDS)
                changed.clear()
                found = watched.get(("", API_SERVICE), {"message": "its APIService was deleted"})
                outage = found.get("lastTransitionTime", ""), found.get("reason")
                if found.get("status") == "True":
                    handled = None
                elif outage != handled:
                    log.warning("the API server has not reached the gateway", cause=found.get("message"))
                    try:
                        await self._register_again()
                        handled = outage
                    except KubeError:
                        changed.set()

    async def _register_again(self) -> None:
        api_service = marked(self._api_service)
        api_service["metadata"]["annotations"][marks.REMINDED] = utc_now().isoformat()
        service = await self._client.get(SERVICES, NAME, marks.SYSTEM_NAMESPACE)
        if dig(service, "spec", "externalName") != self._service["spec"]["externalName"]:
            await self._client.apply(SERVICES, marked(self._service))
        await self._client.apply(API_SERVICES, api_service)


async def withdraw(client: Client) -> None:
    """Deletes the APIService. One that nothing answers would hold up the deletion of every namespace."""
    if await client.get(API_SERVICES, API_SERVICE):
        await client.delete(API_SERVICES, API_SERVICE)


def _availability(api_service: Obj) -> Obj:
    conditions = dig(api_service, "status", "conditions") or ()
    return next((found for found in conditions if found["type"] == "Available"), {"reason": "Unchecked"})
