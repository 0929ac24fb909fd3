"""Notes on each Cluster when its agent's certificate expires. The request that says so lasts only an hour."""

from navarch.api import marks
from navarch.api.kinds.clusters import Cluster
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.csr.controller import CsrController
from navarch.kube import Name, WorkQueue


class AgentExpiryController(Controller):
    """Keeps the annotation at the latest expiry of any certificate issued for the Cluster's registration."""

    runs_in_restore_mode = True

    def __init__(self, clusters: Store[Cluster], csrs: CsrController) -> None:
        self._clusters, self._csrs = clusters, csrs
        self._latest: dict[str, str] = {}
        self._queue = WorkQueue[str]("agents' expiries", self._annotate, workers=1)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        self._csrs.issued.connect(self._issued)
        self._clusters.indexed.connect(self._cluster_changed)

    def _issued(self, registration: str, expiry: str) -> None:
        if expiry > self._latest.get(registration, ""):
            self._latest[registration] = expiry
            for cluster in self._clusters.values():
                if cluster.registration == registration:
                    self._queue.add(cluster.name)

    def _cluster_changed(self, name: Name, old: Cluster | None, new: Cluster | None) -> None:
        if old is None and new and new.registration in self._latest:
            self._queue.add(name[1])

    async def _annotate(self, name: str) -> None:
        if (cluster := self._clusters.get(("", name))) is None:
            return
        expiry, metadata = self._latest.get(cluster.registration, ""), cluster.metadata
        if expiry > metadata.annotations.get(marks.AGENT_EXPIRY, ""):
            change = {"metadata": {"annotations": {marks.AGENT_EXPIRY: expiry}}}
            await self._clusters.patch(("", name), metadata.resource_version, change)
