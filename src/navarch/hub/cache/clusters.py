"""The clusters, as the scheduler sees them."""

import asyncio
from collections.abc import Mapping

from navarch.api import served
from navarch.api.kinds.clusters import Cluster
from navarch.hub.cache.store import Store
from navarch.kube import Client, Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind
from navarch.planner.placement.eviction import cut_off, is_unreachable
from navarch.planner.scheduling import Candidate

_RECOVERY_SECONDS = 20.0


class Clusters:
    """Caches the Clusters, and judges whether the hub itself is cut off from them."""

    def __init__(self, client: Client) -> None:
        self.store = Store(client, served.CLUSTER)
        self.candidates: Mapping[str, Candidate] = {}
        """Replaced, never changed, so that a decision made in a thread sees one state."""
        self.cut_off = False
        self.leaving = frozenset[str]()
        self.changed = Signal[[]]()
        """Something changed that may bear on any placement."""
        self.cut_off_changed = Signal[[]]()
        self.kind_changed = Signal[[GroupKind]]()
        self.capacity_changed = Signal[[]]()
        self._lost, self._failing = False, set[str]()
        self._ready, self._unreachable = set[str](), set[str]()
        self._out_of_contact = set[str]()
        """Those that are failing or unreachable."""
        self._by_id: dict[str, set[str]] = {}
        self._recovery: asyncio.TimerHandle | None = None
        self.store.indexed.connect(self._index)

    def is_ready(self, name: str) -> bool:
        return name in self._ready

    def with_id(self, cluster_id: str) -> list[Cluster]:
        """The Clusters that stand for one member. There should be only one."""
        return [self.candidates[name].cluster for name in self._by_id.get(cluster_id, ())]

    def note_contact(self, name: str, *, lost: bool) -> None:
        """Counts a member as unreachable before its Cluster says so, or the first would be evicted."""
        if lost != (name in self._failing):
            (self._failing.add if lost else self._failing.discard)(name)
            self._recount(name)

    def _recount(self, name: str) -> None:
        is_out = name in self._unreachable or (name in self._failing and name in self.candidates)
        (self._out_of_contact.add if is_out else self._out_of_contact.discard)(name)
        self._update_cut_off()

    def _update_cut_off(self) -> None:
        count, failing = len(self.candidates), self._out_of_contact
        was_lost, self._lost = self._lost, cut_off(len(self._unreachable), count)
        if was_lost and not self._lost:
            # They come back one after another too, each still with its taints.
            if self._recovery:
                self._recovery.cancel()
            self._recovery = asyncio.get_running_loop().call_later(_RECOVERY_SECONDS, self._recovered)
        was_cut_off, self.cut_off = self.cut_off, bool(self._recovery) or cut_off(len(failing), count)
        if was_cut_off != self.cut_off:
            self.cut_off_changed()

    def _recovered(self) -> None:
        self._recovery = None
        self._update_cut_off()

    def _index(self, name: Name, _: Cluster | None, cluster: Cluster | None) -> None:
        candidates = dict(self.candidates)
        old, new = candidates.get(name[1]), Candidate.of(cluster) if cluster else None
        if old:
            self._by_id[old.cluster.spec.id].discard(name[1])
            if not self._by_id[old.cluster.spec.id]:
                del self._by_id[old.cluster.spec.id]
        if new:
            candidates[name[1]] = new
            self._by_id.setdefault(new.cluster.spec.id, set()).add(name[1])
        elif old:
            del candidates[name[1]]
        self.candidates = candidates
        (self._ready.add if cluster and cluster.ready else self._ready.discard)(name[1])
        lost = cluster is not None and is_unreachable(cluster.status)
        (self._unreachable.add if lost else self._unreachable.discard)(name[1])
        if bool(new and new.leaving) != (name[1] in self.leaving):
            self.leaving ^= {name[1]}
        self._recount(name[1])
        if old is None or new is None or _placement_facts(old.cluster) != _placement_facts(new.cluster):
            self.changed()
            return
        if old.versions is not new.versions:
            for group_kind in {kind for kind, _ in old.versions.items() ^ new.versions.items()}:
                self.kind_changed(group_kind)
        if _capacity(old.cluster) != _capacity(new.cluster):
            self.capacity_changed()


def _capacity(cluster: Cluster) -> object:
    return cluster.status.room or cluster.status.resource_summary


def _placement_facts(cluster: Cluster) -> object:
    metadata = cluster.metadata
    return cluster.spec, cluster.ready, metadata.labels, metadata.annotations, metadata.deletion_timestamp
