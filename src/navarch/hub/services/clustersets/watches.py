"""Watches the members that take part in exports and imports, and gives those of a ClusterSet the two CRDs."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from navarch.api.services.definitions import mcs_crd
from navarch.api.services.exports import GENERATED_BY
from navarch.hub.cache.clusters import Clusters
from navarch.hub.services.clustersets.caches import ExportCaches
from navarch.hub.services.clustersets.scope import ExportScope
from navarch.hub.state.member_clients import MemberClients
from navarch.kube import Client, ConflictError, Name, WorkQueue
from navarch.kube.resources import CRDS
from navarch.kube.runtime.signals import Signal
from navarch.kube.runtime.tasks import BackgroundTasks


class ExportWatches:
    """Runs a member's caches while it is Ready and has a session.

    A member stays `watched` after it has left the scope, until `release` says that it is clean.
    """

    def __init__(
        self,
        hub_id: str,
        scope: ExportScope,
        fleet: Clusters,
        members: MemberClients,
        verify: Callable[[str, Client], Awaitable[None]],
    ) -> None:
        """`verify` returns once it is safe to act on a member, and raises if it is not."""
        self._verify = verify
        self.watched: set[str] = set()
        self.heard: set[str] = set()
        """The members whose caches have been loaded at some time in this term."""
        self.changed = Signal[[str, Name]]()
        """An export or an import has changed on this member."""
        self.service_changed = Signal[[str, Name]]()
        self.namespace_changed = Signal[[str, str]]()
        self.reloaded = Signal[[str]]()
        """The member's caches have loaded, or can no longer be read."""
        self.queue = WorkQueue[str](
            "export watches", self._reconcile, workers=1, lane=lambda cluster: cluster
        )
        self._hub_id, self._scope, self._fleet, self._members = hub_id, scope, fleet, members
        self._running: dict[str, tuple[ExportCaches, asyncio.Task[None]]] = {}

    def subscribe(self) -> None:
        self._scope.changed.connect(lambda: self._refresh(*self._scope.clusters(), *self.watched))
        self._scope.placement_changed.connect(lambda _, clusters: self._refresh(*clusters))
        self._members.changed.connect(self._refresh)

    async def run(self) -> None:
        async with BackgroundTasks() as self._tasks:
            await self.queue.run()

    def caches(self, cluster: str) -> ExportCaches | None:
        return self._running[cluster][0] if cluster in self._running else None

    def loaded(self) -> Mapping[str, ExportCaches]:
        """The members that can be read and written at present."""
        return {cluster: caches for cluster, (caches, _) in self._running.items() if caches.is_loaded}

    def release(self, cluster: str) -> None:
        """Stops watching a member that has nothing left to remove, if it is out of the scope."""
        if not self._scope.includes(cluster):
            self.watched.discard(cluster)
            self.heard.discard(cluster)
            self._stop(cluster)

    def _refresh(self, *clusters: str) -> None:
        for cluster in clusters:
            if cluster not in self._fleet.candidates:
                self.watched.discard(cluster)
                self.heard.discard(cluster)
            elif self._scope.includes(cluster):
                self.watched.add(cluster)
            if cluster in self.watched or cluster in self._running:
                self.queue.add(cluster)
            if (caches := self.caches(cluster)) and caches.session is not self._session(cluster):
                self._stop(cluster)

    def _session(self, cluster: str) -> Client | None:
        """The member's client, if it is to be watched and can be."""
        clients = self._members.get(cluster)
        return (
            clients.client if clients and cluster in self.watched and self._fleet.is_ready(cluster) else None
        )

    def _stop(self, cluster: str) -> None:
        if running := self._running.pop(cluster, None):
            running[1].cancel()
            self.reloaded(cluster)

    async def _reconcile(self, cluster: str) -> None:
        if (session := self._session(cluster)) is None:
            return
        if (caches := self.caches(cluster)) is None:
            await self._verify(cluster, session)
            if self._session(cluster) is not session:
                return
            caches = ExportCaches(
                session,
                self._hub_id,
                changed=partial(self.changed, cluster),
                service_changed=partial(self.service_changed, cluster),
                namespace_changed=partial(self.namespace_changed, cluster),
                reloaded=partial(self._reloaded, cluster),
            )
            self._running[cluster] = caches, self._tasks.create_task(caches.run())
        for cache in (caches.exports, caches.imports) if cluster in self._scope.sets else ():
            if cache.is_undefined:
                with suppress(ConflictError):
                    await caches.client.create(CRDS, mcs_crd(cache.kind, {GENERATED_BY: self._hub_id}))

    def _reloaded(self, cluster: str) -> None:
        if (caches := self.caches(cluster)) and caches.is_loaded:
            self.heard.add(cluster)
        self.queue.add(cluster)
        self.reloaded(cluster)
