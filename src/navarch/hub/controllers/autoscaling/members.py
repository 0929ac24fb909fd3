"""Gathers a copy's load from its member: its scale, its pods and their metrics."""

import asyncio
import random
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from msgspec import Struct

from navarch.api.autoscaling.metrics import (
    ExternalMetricSource,
    MetricSpec,
    ObjectMetricSource,
    PodsMetricSource,
)
from navarch.api.delivery import Report
from navarch.errors import NavarchError
from navarch.hub.cache.clusters import Clusters
from navarch.hub.controllers.autoscaling.metrics import (
    READ_TIMEOUT_SECONDS,
    UNREACHABLE,
    AbsentError,
    MemberApi,
    MemberMetrics,
    ReadError,
)
from navarch.hub.controllers.autoscaling.pods import PodWatches
from navarch.hub.controllers.autoscaling.selections import PodQuery, PodSelection
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.member_clients import MemberClients
from navarch.kube import Client, Resource
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key
from navarch.planner.autoscaling.copies import ScaledCopy
from navarch.planner.autoscaling.readings import ClusterLoad, Pod, Reading

_SCALE_LIFETIME_SECONDS = 600.0
"""A scale is read again when the copy's report changes, and after this long in case a script hides that."""
_UNUSED_SECONDS = 25.0


@dataclass(kw_only=True)
class Round:
    """The passes that start together. They share a time, a deadline and their requests."""

    now: datetime = field(default_factory=utc_now)
    deadline: float = field(default_factory=lambda: asyncio.get_running_loop().time() + READ_TIMEOUT_SECONDS)
    metrics: dict[MemberApi, MemberMetrics] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LoadRequest:
    """What one autoscaler asks of each of its clusters."""

    key: Key
    resource: Resource
    metrics: Sequence[MetricSpec]
    holders: Sequence[Container[str] | None]
    """For each metric, the only clusters that have it, if that is known."""
    round: Round


class _ScaleStatus(Struct):
    replicas: int = 0
    selector: str = ""


class _Scale(Struct):
    status: _ScaleStatus


@dataclass(slots=True)
class _KnownCopy:
    report: Report
    replicas: int
    selection: PodSelection
    expires_at: float


class _Member:
    """What is kept of one member for as long as its session lasts, and some autoscaler reads it."""

    def __init__(self, client: Client) -> None:
        self.api, self.watches = MemberApi(client), PodWatches(client)
        self.copies: dict[Key, _KnownCopy] = {}
        self.used_at = time.monotonic()

    def tidy(self, is_scaled: Callable[[Key], bool]) -> None:
        self.copies = {key: copy for key, copy in self.copies.items() if is_scaled(key)}
        self.watches.regroup({copy.selection for copy in self.copies.values() if copy.selection.selector})


class MemberLoads:
    """Reads loads in any sync mode. It opens nothing on a member until an autoscaler has a copy there."""

    def __init__(self, clients: MemberClients, fleet: Clusters, dispatch: Dispatcher) -> None:
        self._clients, self._fleet, self._dispatch = clients, fleet, dispatch
        self._members: dict[str, _Member] = {}

    def __bool__(self) -> bool:
        return bool(self._members)

    def forget(self, cluster: str) -> None:
        if member := self._members.pop(cluster, None):
            member.watches.close()

    def close(self) -> None:
        for cluster in list(self._members):
            self.forget(cluster)

    def tidy(self, targets: Container[Key]) -> None:
        """Merges watches, and ends those that serve none of the `targets`.

        A late pass must still find what it knew, or catching up would cost more than keeping up.
        """
        for cluster, member in list(self._members.items()):
            member.tidy(partial(self._is_scaled, targets, cluster))
            if not member.copies and member.used_at < time.monotonic() - _UNUSED_SECONDS:
                self.forget(cluster)

    def _is_scaled(self, targets: Container[Key], cluster: str, key: Key) -> bool:
        return key in targets and cluster in self._dispatch.intents(key)

    async def read(self, copy: ScaledCopy, request: LoadRequest) -> ClusterLoad:
        """Returns by the round's deadline, with any failure in the result."""
        try:
            member = self._member(copy.cluster)
            known = await self._known_copy(member, copy.cluster, request)
            if not known.selection.selector:
                error = "the copy's scale has no status.selector to find its pods by"
                return ClusterLoad(copy=copy, error=error, lacks_selector=True)
            watch = await member.watches.covering(known.selection)
            pods = await watch.pods(known.selection, request.round.deadline)
        except AbsentError:
            return ClusterLoad(copy=copy._replace(is_needed=False), error="it has no copy")
        except ReadError as error:
            return ClusterLoad(copy=copy, error=str(error))
        shared = request.round.metrics
        if member.api not in shared:
            shared[member.api] = MemberMetrics(member.api, request.round.deadline)
        reads = [
            _read(shared[member.api], metric, watch.query, known.selection, pods)
            if holders is None or copy.cluster in holders
            else _nothing()
            for metric, holders in zip(request.metrics, request.holders, strict=True)
        ]
        readings = [await reads[0]] if len(reads) == 1 else await asyncio.gather(*reads)
        return ClusterLoad(copy=copy, replicas=known.replicas, pods=pods, readings=readings)

    def _member(self, cluster: str) -> _Member:
        if not self._fleet.is_ready(cluster):
            raise ReadError("it is not ready")
        if (clients := self._clients.get(cluster)) is None:
            raise ReadError(UNREACHABLE)
        if cluster not in self._members:
            self._members[cluster] = _Member(clients.client)
        self._members[cluster].used_at = time.monotonic()
        return self._members[cluster]

    async def _known_copy(self, member: _Member, cluster: str, request: LoadRequest) -> _KnownCopy:
        key, now = request.key, time.monotonic()
        report, known = self._dispatch.reports(key).get(cluster), member.copies.get(key)
        if known and known.report is report and now < known.expires_at:
            return known
        intent, resource = self._dispatch.intents(key).get(cluster), request.resource
        if intent and intent.api_version:
            resource = replace(resource, version=intent.api_version.rpartition("/")[2])
        path = resource.path(key.namespace, key.name, "scale")
        try:
            scale = (await member.api.get("its API server", path, _Scale, request.round.deadline)).status
        except AbsentError:
            if report and report.digest:  # Its pods may be busy, so the others' load is not the whole.
                raise ReadError("it serves no scale for its copy") from None
            raise
        if not (report and report.digest):  # What is there may be somebody else's.
            raise ReadError("it has not reported a copy")
        selection = PodSelection(key.namespace, scale.selector)
        try:
            _ = selection.tests
        except NavarchError:
            selection = PodSelection(key.namespace, "")
        lifetime = _SCALE_LIFETIME_SECONDS * random.uniform(0.5, 1) if selection.selector else 0
        known = member.copies[key] = _KnownCopy(report, scale.replicas, selection, now + lifetime)
        return known


async def _read(
    metrics: MemberMetrics, metric: MetricSpec, query: PodQuery, selection: PodSelection, pods: Sequence[Pod]
) -> Reading:
    source, namespace = metric.source, selection.namespace
    try:
        if isinstance(source, ObjectMetricSource):
            return await metrics.of_object(source, namespace)
        if isinstance(source, ExternalMetricSource):
            return await metrics.of_external(source, namespace)
        if not any(not (pod.is_pending or pod.is_ending) for pod in pods):
            return Reading()  # An adapter would answer that it knows no such metric.
        if isinstance(source, PodsMetricSource):
            return await metrics.of_pods(source, selection)
        container = metric.container_resource.container if metric.container_resource else ""
        return await metrics.of_resource(source, container, query, namespace, pods)
    except ReadError as error:
        return Reading(error=str(error), is_absent=isinstance(error, AbsentError))


async def _nothing() -> Reading:
    return Reading()
