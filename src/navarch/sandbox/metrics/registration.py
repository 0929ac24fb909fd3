"""Registers a member's metrics APIServices, and keeps them from outliving the simulator.

An APIService that does not answer leaves discovery incomplete, and then no namespace can be deleted.
"""

import asyncio
from base64 import b64encode
from contextlib import suppress

from navarch.api import marks
from navarch.errors import PendingError
from navarch.kube import Client, KubeError, Resource, WorkQueue
from navarch.kube.discovery import discover_if_ready
from navarch.kube.resources import CLUSTER_ROLES, SERVICES
from navarch.kube.runtime.retry import Backoff
from navarch.objects.clock import utc_now
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

RESOURCE_API = "metrics.k8s.io/v1beta1"
CUSTOM_API = "custom.metrics.k8s.io/v1beta2"
EXTERNAL_API = "external.metrics.k8s.io/v1beta1"
_SERVICE = {"namespace": "kube-system", "name": "navarch-simulated-metrics"}
HOSTNAME = "{name}.{namespace}.svc".format_map(_SERVICE)
"""The name that the aggregation layer verifies, wherever the Service leads."""

_API_SERVICES = Resource("apiregistration.k8s.io", "v1", "APIService", "apiservices", namespaced=False)
_NAMES = {api: ".".join(reversed(api.split("/"))) for api in (RESOURCE_API, CUSTOM_API, EXTERNAL_API)}
_WITHDRAWAL_TIMEOUT_SECONDS = 5


class MetricsRegistration:
    """Registers each offered API once. An APIService that a user made, edited or deleted is left so."""

    def __init__(self, client: Client, ca: bytes) -> None:
        self._client, self._ca, self._port = client, ca, 0
        self._offered: set[str] = set()
        self._registered: set[str] = set()
        self._queue: WorkQueue[str] = WorkQueue("apiservices", self._reconcile, workers=1, longest_retry=5)

    def offer(self, api: str) -> None:
        if api not in self._offered:
            self._offered.add(api)
            self._queue.add(api)

    async def run(self, port: int) -> None:
        """Keeps the APIServices available until it is cancelled, and then deletes them."""
        self._port = port
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._queue.run())
                tasks.create_task(self._watch())
        finally:
            with suppress(KubeError, TimeoutError):
                async with asyncio.timeout(_WITHDRAWAL_TIMEOUT_SECONDS):
                    await asyncio.gather(*map(self._withdraw, _NAMES.values()))

    async def _watch(self) -> None:
        """Queues an API when its availability changes, and at each new watch, which follows a restart."""
        backoff = Backoff(shortest=0.1, longest=1.0)
        while True:
            seen: dict[str, object] = {}
            with suppress(KubeError):
                async for event, found in self._client.watch(_API_SERVICES, "0"):
                    if event in ("ADDED", "MODIFIED") and _is_simulated(found):
                        api = "{group}/{version}".format_map(found["spec"])
                        states = [state["status"] for state in dig(found, "status", "conditions") or ()]
                        if api in _NAMES and seen.get(api) != states:
                            seen[api] = states
                            self._offered.add(api)  # A simulator that was killed may have left it.
                            self._queue.add(api)
            await backoff.sleep()

    async def _reconcile(self, api: str) -> None:
        found = await self._client.get(_API_SERVICES, _NAMES[api])
        if api not in self._registered:
            if found is None or _is_simulated(found):
                await self._register(api)
            self._registered.add(api)
        elif found and _is_simulated(found) and not await _answers(self._client, api):
            # After a failure the aggregation layer waits up to a minute, unless the APIService changes.
            reminder = {"metadata": {"annotations": {marks.REMINDED: utc_now().isoformat()}}}
            await self._client.patch(_API_SERVICES, _NAMES[api], "", reminder)
            raise PendingError(f"{api} is not available yet")

    async def _register(self, api: str) -> None:
        group, version = api.split("/")
        if api == RESOURCE_API:
            await self._client.apply(CLUSTER_ROLES, _reader_role(group))
        leads_here = {"type": "ExternalName", "externalName": "localhost"}
        await self._client.apply(SERVICES, SERVICES.manifest(_SERVICE, spec=leads_here))
        spec = {
            "group": group,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": _SERVICE | {"port": self._port},
            "caBundle": b64encode(self._ca).decode(),
        }
        await self._client.apply(_API_SERVICES, _API_SERVICES.manifest({"name": _NAMES[api]}, spec=spec))

    async def _withdraw(self, name: str) -> None:
        if (found := await self._client.get(_API_SERVICES, name)) and _is_simulated(found):
            await self._client.delete(_API_SERVICES, name, uid=found["metadata"]["uid"])


async def are_metrics_ready(member: Client, *, is_starting: bool) -> bool:
    """Whether the simulator's APIServices all answer. One that is starting has first to register."""
    found = {api: await member.get(_API_SERVICES, name) for api, name in _NAMES.items()}
    if is_starting and not found[RESOURCE_API]:
        return False
    return all([await _answers(member, api) for api in found if _is_simulated(found[api])])


async def _answers(member: Client, api: str) -> bool:
    with suppress(KubeError):
        await member.read(f"/apis/{api}", seconds=5)
        return api not in (await discover_if_ready(member)).failed
    return False


def _is_simulated(api_service: Obj | None) -> bool:
    return all(dig(api_service, "spec", "service", field) == value for field, value in _SERVICE.items())


def _reader_role(group: str) -> Obj:
    """Lets whoever may view pods see what they use, as on a cluster with metrics-server."""
    labels = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
    rule = {"apiGroups": [group], "resources": ["pods", "nodes"], "verbs": ["get", "list"]}
    return CLUSTER_ROLES.manifest({"name": _SERVICE["name"], "labels": labels}, rules=[rule])
