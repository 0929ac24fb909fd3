"""Keeps each ClusterSet's status and finalizer, which record the members that may hold imports."""

import time
from contextlib import suppress

from navarch.api.services.cluster_sets import SET_FINALIZER, ClusterSet, SetMember, SetMemberState
from navarch.hub.cache.clusters import Clusters
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.clustersets.imports import ImportController
from navarch.hub.services.clustersets.scope import ExportScope
from navarch.hub.services.clustersets.watches import ExportWatches
from navarch.hub.state.member_clients import MemberClients
from navarch.kube import Name, NotFoundError, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.text import name_some
from navarch.planner.services.clustersets.membership import set_status

_DEBOUNCE_SECONDS = 0.2
_RECHECK_SECONDS = 5.0
"""A watch that fails sends no signal."""
_GRACE_SECONDS = 30.0
"""Agents take a while to find a restarted hub, and that is no news."""
_MAX_MESSAGE = 500


class ClusterSetController(Controller):
    """Lists a member before anything is written to it, and until all of that is removed."""

    def __init__(
        self,
        scope: ExportScope,
        watches: ExportWatches,
        imports: ImportController,
        fleet: Clusters,
        members: MemberClients,
    ) -> None:
        self._scope, self._watches, self._imports = scope, watches, imports
        self._fleet, self._members = fleet, members
        self._sets = WorkQueue[Name]("cluster sets", self._reconcile, workers=2)
        self._leavers = WorkQueue[str]("former set members", self._release_if_clean, workers=1)
        self.caches, self.queues = (scope.store,), (self._sets, self._leavers)
        self._caught_up: set[str] = set()
        """The members whose imports have all been looked at since their caches last loaded."""
        self._troubled_at: dict[str, float] = {}

    def subscribe(self) -> None:
        self._scope.changed.connect(self._scope_changed)
        self._scope.placement_changed.connect(lambda *_: self._check_leavers())
        self._watches.reloaded.connect(self._caught_up.discard)
        self._imports.progressed.connect(self._progressed)
        self._members.cleaners.append(
            lambda cluster: cluster in self._watches.watched and not self._is_clean(cluster)
        )

    def _scope_changed(self) -> None:
        for name in self._scope.store:
            self._sets.add(name)
        self._check_leavers()

    def _check_leavers(self) -> None:
        for cluster in self._watches.watched - self._scope.clusters():
            self._leavers.add(cluster)

    def _progressed(self, cluster: str) -> None:
        for name in self._scope.store:
            self._sets.add_after(name, _DEBOUNCE_SECONDS)
        if not self._scope.includes(cluster):
            self._leavers.add_after(cluster, _DEBOUNCE_SECONDS)

    async def _release_if_clean(self, cluster: str) -> None:
        if cluster not in self._watches.watched or self._scope.includes(cluster):
            return
        if self._is_clean(cluster):
            self._watches.release(cluster)
            self._troubled_at.pop(cluster, None)
        else:
            self._leavers.add_after(cluster, _RECHECK_SECONDS)

    async def _reconcile(self, name: Name) -> None:
        if (cluster_set := self._scope.store.get(name)) is None:
            return
        metadata, store = cluster_set.metadata, self._scope.store
        if SET_FINALIZER not in metadata.finalizers and not metadata.deletion_timestamp:
            await store.patch(metadata, {"metadata": {"finalizers": [*metadata.finalizers, SET_FINALIZER]}})
            return
        assigned, leaving = self._scope.assigned, self._leaving(cluster_set)
        own = (cluster for cluster, owner in assigned.items() if owner == metadata.name)
        found = {cluster: member for cluster in own if (member := self._examine(cluster))}
        status = set_status(cluster_set, assigned, self._fleet.candidates, found, leaving, utc_now())
        with suppress(NotFoundError):
            if metadata.deletion_timestamp and not leaving:
                if SET_FINALIZER in metadata.finalizers:
                    others = [other for other in metadata.finalizers if other != SET_FINALIZER]
                    await store.patch(metadata, {"metadata": {"finalizers": others}})
                return
            await store.update_status(cluster_set, status)
        self._sets.add_after(name, _RECHECK_SECONDS)

    def _leaving(self, cluster_set: ClusterSet) -> dict[str, str]:
        """The former members that may still hold imports, and that no other set answers for."""
        leaving = {}
        for cluster in (member.name for member in cluster_set.status.members):
            if cluster not in self._fleet.candidates or self._is_listed_by_its_set(cluster):
                continue
            if not self._fleet.is_ready(cluster):
                leaving[cluster] = "its imports stay until it is Ready again, or is unjoined"
            elif cluster in self._scope.assigned or not self._is_clean(cluster):
                leaving[cluster] = self._problem(cluster) or "its imports are being removed"
        return leaving

    def _is_listed_by_its_set(self, cluster: str) -> bool:
        owner = self._scope.store.get(("", self._scope.assigned.get(cluster, "")))
        return owner is not None and any(member.name == cluster for member in owner.status.members)

    def _is_clean(self, cluster: str) -> bool:
        """Whether nothing of the hub's making is left. Without rights there, the hub can do no more."""
        if (caches := self._watches.caches(cluster)) is None:
            return False
        if caches.lacks_rights:
            return True
        return caches.is_loaded and not self._imports.is_busy(cluster) and not caches.generated()

    def _examine(self, cluster: str) -> SetMember | None:
        """None while it is too early to tell."""
        if not self._fleet.is_ready(cluster):
            return SetMember(name=cluster, state=SetMemberState.UNREACHABLE, message="it is not Ready")
        caches = self._watches.caches(cluster)
        trouble = caches.trouble if caches else "the hub has no connection to it"
        if not trouble:
            self._troubled_at.pop(cluster, None)
            if not self._imports.is_busy(cluster):
                self._caught_up.add(cluster)
        if problem := self._problem(cluster, of_imports=cluster in self._caught_up):
            return SetMember(name=cluster, state=SetMemberState.FAILED, message=problem)
        if not trouble:
            return (
                SetMember(name=cluster, state=SetMemberState.ACTIVE) if cluster in self._caught_up else None
            )
        if time.monotonic() - self._troubled_at.setdefault(cluster, time.monotonic()) < _GRACE_SECONDS:
            return None
        return SetMember(name=cluster, state=SetMemberState.UNREACHABLE, message=trouble[:_MAX_MESSAGE])

    def _problem(self, cluster: str, *, of_imports: bool = True) -> str:
        caches = self._watches.caches(cluster)
        if refusal := (caches and caches.refusal) or self._watches.queue.failures.get(cluster):
            return refusal[:_MAX_MESSAGE]
        problems = sorted(self._imports.problems.get(cluster, {}).values()) if of_imports else []
        return name_some([problem[:_MAX_MESSAGE] for problem in problems], 3)
