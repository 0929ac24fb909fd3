"""Finds out whether a member works and what it offers, over the connection that the syncer uses."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from http import HTTPStatus

from navarch.api.conditions import CLUSTER_READY, COMPLETE_API_ENABLEMENTS, Condition, condition
from navarch.api.kinds.clusters import (
    SAME_CLUSTER,
    ApiEnablement,
    ApiResource,
    ClusterStatus,
)
from navarch.errors import NavarchError
from navarch.kube import ApiError, Catalog, Client, Informer, UnreachableError
from navarch.kube.discovery import CatalogWatch
from navarch.kube.resources import CRDS
from navarch.kube.runtime.informer import relist
from navarch.member.capacity.watch import Capacity
from navarch.member.identity import AnotherClusterError, check_cluster
from navarch.member.syncer import Syncer

PROBE_TIMEOUT = 5.0
_PROBE_INTERVAL_SECONDS, _MIN_INTERVAL_SECONDS = 5.0, 0.5
_MAX_THROTTLED_SECONDS = 600.0


class _NotReadyError(NavarchError):
    """The API server answers, but fails its own readiness check."""


class ClusterProber:
    """Publishes a member's status, and pauses its syncer unless it answers and is the expected cluster."""

    def __init__(
        self, client: Client, expected_id: str, syncer: Syncer, publish: Callable[[ClusterStatus], None]
    ) -> None:
        self._client, self._expected_id, self._syncer, self._publish = client, expected_id, syncer, publish
        self._changed = asyncio.Event()
        self._kinds = CatalogWatch(client, self._changed.set)
        self._crds = Informer(client.for_metadata(), CRDS, lambda _: True, self._kinds.refresh)
        self._capacity = Capacity(client, self._changed.set, syncer.diagnoser.pods)
        self._version = ""
        self._probed_at = 0.0
        self._was_another = False
        self._enablements: tuple[Catalog, tuple[ApiEnablement, ...]] = Catalog(), ()

    async def run(self) -> None:
        await asyncio.gather(self._kinds.run(), self._crds.run(), self._capacity.run(), self._keep_probing())

    async def _keep_probing(self) -> None:
        while True:
            self._changed.clear()
            self._publish(await self._status())
            await asyncio.sleep(_MIN_INTERVAL_SECONDS)
            with contextlib.suppress(TimeoutError):
                interval = _PROBE_INTERVAL_SECONDS if self._version else _MIN_INTERVAL_SECONDS
                async with asyncio.timeout(min(interval, self._capacity.seconds_until_due)):
                    await self._changed.wait()

    async def _status(self) -> ClusterStatus:
        message = "the cluster is ready"
        try:
            await self._probe()
            self._probed_at = time.monotonic()
        except NavarchError as error:
            is_throttled = isinstance(error, ApiError) and error.code == HTTPStatus.TOO_MANY_REQUESTS
            was_ready = self._version and time.monotonic() < self._probed_at + _MAX_THROTTLED_SECONDS
            if not (is_throttled and was_ready):
                self._syncer.pause()
                self._version = ""
                self._was_another |= isinstance(error, AnotherClusterError)
                return _failure(error)
            message += "; its API server is throttling requests"  # It works, and must not lose its workloads.
        self._syncer.resume(catalog := self._kinds.catalog)
        try:
            lag = await self._capacity.lag()
        except NavarchError as error:
            return _failure(error)
        nodes, resources, room = await self._capacity.summaries()
        message += f"; its capacity is not current: {lag}" if lag else ""
        if self._enablements[0] is not catalog:
            self._enablements = catalog, _enablements(catalog)
        ready = condition(CLUSTER_READY, True, "ClusterReady", message)
        return ClusterStatus(
            conditions=(ready, _complete(catalog)),
            kubernetes_version=self._version,
            api_enablements=self._enablements[1],
            node_summary=nodes,
            resource_summary=resources,
            room=room,
        )

    async def _probe(self) -> None:
        try:
            await self._client.read("/readyz", seconds=PROBE_TIMEOUT)
        except ApiError as error:
            if error.code >= 500:
                raise _NotReadyError("the API server says that it is not ready") from None
            raise
        # Anyone may read /readyz. This needs the rights that the work needs.
        await check_cluster(self._client, self._expected_id)
        if self._was_another:
            self._was_another = False
            relist(self._client)
        if not self._version or self._crds.error:
            await self._kinds.read()
        self._version = (await self._client.call("GET", "/version")).get("gitVersion", "unknown")


def _failure(error: NavarchError) -> ClusterStatus:
    reasons = {
        UnreachableError: "ClusterNotReachable",
        _NotReadyError: "ClusterNotReady",
        AnotherClusterError: "ClusterNotReady",
    }
    reason = reasons.get(type(error), "StatusCollectionFailed")
    return ClusterStatus(conditions=(condition(CLUSTER_READY, False, reason, str(error)), *_identity(error)))


def _identity(error: NavarchError) -> tuple[Condition, ...]:
    if isinstance(error, AnotherClusterError):
        message = "the cluster was rebuilt or replaced, so its copies are not there; see `navarch doctor`"
        return (condition(SAME_CLUSTER, False, "AnotherCluster", message),)
    if isinstance(error, ApiError) and error.code == 401:
        message = (
            "the cluster refuses its credentials, as a rebuilt one does, so its copies may be gone; "
            "see `navarch doctor`"
        )
        return (Condition(type=SAME_CLUSTER, status="Unknown", reason="CredentialsRefused", message=message),)
    return ()


def _complete(catalog: Catalog) -> Condition:
    if catalog.failed:
        message = f"no answer from {', '.join(sorted(catalog.failed))}"
        return condition(COMPLETE_API_ENABLEMENTS, False, "Partial", message)
    return condition(COMPLETE_API_ENABLEMENTS, True, "Complete", "every API group answered")


def _enablements(catalog: Catalog) -> tuple[ApiEnablement, ...]:
    served: dict[str, list[ApiResource]] = {}
    resources = (resource for versions in catalog.kinds.values() for resource in versions)
    for resource in sorted(resources, key=lambda resource: (resource.api_version, resource.plural)):
        entry = ApiResource(name=resource.plural, kind=resource.kind)
        served.setdefault(resource.api_version, []).append(entry)
    return tuple(ApiEnablement(group_version=name, resources=tuple(kinds)) for name, kinds in served.items())
