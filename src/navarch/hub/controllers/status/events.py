"""Writes events: at a bounded rate, and no routine ones in bulk work. Conditions are the reliable record."""

import asyncio
import contextlib
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from navarch.api import served
from navarch.api.conditions import clip
from navarch.api.kinds.bindings import Binding, ObjectReference
from navarch.api.kinds.clusters import Cluster
from navarch.api.kinds.envelopes import envelope_named_by
from navarch.api.model import Metadata, dump
from navarch.api.served_kind import ServedKind
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.status.story import Occurrence, Subject, of_cluster
from navarch.kube import Client, KubeError, Name
from navarch.kube.resources import EVENTS
from navarch.kube.runtime.fair import FairSet
from navarch.objects.clock import format_time, utc_now
from navarch.objects.digests import digest
from navarch.objects.identity import Obj

_MAX_PER_SECOND, _MAX_WAITING, _MAX_WAITING_PER_NAMESPACE = 20, 2000, 250
_MAX_MESSAGE_LENGTH = 1024
_DELAY_SECONDS = 0.5
"""A routine event waits this long, by when it shows whether it is part of bulk work."""
_BULK_SECONDS, _BULK_THRESHOLD, _HUB_BULK_THRESHOLD = 10.0, 20, 100
_REPEAT_SECONDS, _MAX_REPEATS = 600.0, 10
_CLUSTERS = "Clusters"
"""Stands for the namespace of Clusters, so that bulk work on templates hides none of their events."""


class BulkDetector:
    """Tells bulk work by the number of objects that changed lately. It is each namespace's own affair."""

    def __init__(self) -> None:
        self._changed_at: OrderedDict[Name, float] = OrderedDict()
        self._counts = Counter[str]()
        self._outside_bulk = 0
        """How many of the objects are in namespaces that are not in bulk."""

    def note(self, name: Name, now: float) -> None:
        while self._changed_at and next(iter(self._changed_at.values())) < now - _BULK_SECONDS:
            self._count(self._changed_at.popitem(last=False)[0][0], -1)
        if self._changed_at.pop(name, None) is None:
            self._count(name[0], 1)
        self._changed_at[name] = now

    def is_bulk(self, namespace: str) -> bool:
        return self._counts[namespace] > _BULK_THRESHOLD or self._outside_bulk > _HUB_BULK_THRESHOLD

    def _count(self, namespace: str, change: int) -> None:
        old = self._counts.pop(namespace, 0)
        if new := old + change:
            self._counts[namespace] = new
        self._outside_bulk += (new if new <= _BULK_THRESHOLD else 0) - (old if old <= _BULK_THRESHOLD else 0)


@dataclass
class _Series:
    """The recent occurrences of one event."""

    name: str
    """It begins with the time, since kubectl lists the events of one second by name."""
    began: float
    first: str
    count: int = 0


class _Waiting(NamedTuple):
    event: Obj
    due: float


class EventRecorder(Controller):
    """Queues events by namespace, and writes them one at a time, warnings first. The excess is dropped."""

    def __init__(self, client: Client, clusters: Store[Cluster]) -> None:
        self._client, self._clusters, self._bulk = client, clusters, BulkDetector()
        self._warnings, self._routine = FairSet[Name](), FairSet[Name]()
        self._waiting: dict[Name, _Waiting] = {}
        self._series: OrderedDict[str, _Series] = OrderedDict()
        self._added = asyncio.Event()
        self._is_running = False
        """A standby and a simulation raise no events."""

    def subscribe(self) -> None:
        self._clusters.indexed.connect(self._cluster_changed)

    def record(self, binding: Binding, occurrences: Iterable[Occurrence]) -> None:
        """Raises events on a template, or on its Envelope, and on its binding."""
        key = binding.spec.resource.key
        for found in occurrences if self._is_running else ():
            self._bulk.note((key.namespace, binding.metadata.name), time.monotonic())
            if Subject.TEMPLATE in found.subject:
                self._add(key.namespace, template_reference(binding), found, is_routine=not found.is_warning)
            if Subject.BINDING in found.subject:
                kind = served.RESOURCE_BINDING if key.namespace else served.CLUSTER_RESOURCE_BINDING
                self._add(key.namespace, _reference(kind, binding.metadata), found, is_routine=True)

    def record_on(self, kind: ServedKind[Any], metadata: Metadata, found: Occurrence) -> None:
        """Raises an event on a namespaced object of one of Navarch's kinds."""
        self._add(metadata.namespace, _reference(kind, metadata), found, is_routine=not found.is_warning)

    def warn(self, about: ObjectReference, reason: str, message: str) -> None:
        """Warns of something that may be found again at each retry, and so is not repeated for a while."""
        found = Occurrence(reason, message, is_warning=True)
        self._add(about.namespace, about, found, is_routine=False, max_repeats=1)

    async def run(self) -> None:
        self._is_running = True
        while await self._added.wait():
            self._added.clear()
            while queue := self._warnings or self._routine:
                namespace, line = next(iter(queue.lines.items()))
                if time.monotonic() >= self._waiting[next(iter(line))].due:
                    event = self._waiting.pop(queue.pop(namespace)).event
                    if queue is self._routine and self._bulk.is_bulk(namespace):
                        continue
                    with contextlib.suppress(KubeError):
                        await self._client.apply(EVENTS, event)
                await asyncio.sleep(1 / _MAX_PER_SECOND)

    def _cluster_changed(self, name: Name, old: Cluster | None, new: Cluster | None) -> None:
        for found in of_cluster(old, new) if old and new and self._is_running else ():
            assert new is not None
            self._bulk.note((_CLUSTERS, name[1]), time.monotonic())
            self._add(
                _CLUSTERS, _reference(served.CLUSTER, new.metadata), found, is_routine=not found.is_warning
            )

    def _add(
        self,
        namespace: str,
        about: ObjectReference,
        found: Occurrence,
        *,
        is_routine: bool,
        max_repeats: int = _MAX_REPEATS,
    ) -> None:
        queue, now = self._routine if is_routine else self._warnings, time.monotonic()
        is_full = (
            len(queue) >= _MAX_WAITING or len(queue.lines.get(namespace, ())) >= _MAX_WAITING_PER_NAMESPACE
        )
        if is_full or (is_routine and self._bulk.is_bulk(namespace)):
            return
        while self._series and next(iter(self._series.values())).began < now - _REPEAT_SECONDS:
            self._series.popitem(last=False)
        alike, moment = digest((about.key, about.uid, found.reason, found.message)), format_time(utc_now())
        series = self._series.setdefault(
            alike, _Series(f"navarch.{time.time_ns():x}.{alike[:8]}", now, moment)
        )
        name = series.name
        series.count += 1
        if series.count > max_repeats:
            return
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": about.namespace or "default"},
            "involvedObject": dump(about),
            "type": "Warning" if found.is_warning else "Normal",
            "reason": found.reason,
            "message": clip(found.message)[:_MAX_MESSAGE_LENGTH],
            "source": {"component": "navarch"},
            "firstTimestamp": series.first,
            "lastTimestamp": moment,
            "count": series.count,
        }
        for waiting in (self._warnings, self._routine):
            waiting.discard((namespace, name))
        self._waiting[namespace, name] = _Waiting(event, now + _DELAY_SECONDS if is_routine else now)
        queue.add((namespace, name))
        self._added.set()


def template_reference(binding: Binding) -> ObjectReference:
    """What `kubectl describe` is given for the binding's template: itself, or its Envelope."""
    if envelope := envelope_named_by(binding.metadata):
        return _reference(served.ENVELOPE, Metadata(name=envelope, uid=binding.spec.resource.uid))
    return binding.spec.resource


def _reference(kind: ServedKind[Any], metadata: Metadata) -> ObjectReference:
    name, namespace = metadata.name, metadata.namespace
    return ObjectReference(
        api_version=kind.api_version, kind=kind.kind, name=name, namespace=namespace, uid=metadata.uid
    )
