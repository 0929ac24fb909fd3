"""The clusters, as the scheduler sees them."""

from collections.abc import Mapping

from navarch.api import served
from navarch.api.clusters import Cluster
from navarch.hub.signals import Signal
from navarch.hub.store import Store
from navarch.kube import Client, Name
from navarch.objects.identity import GroupKind
from navarch.plan.eviction import cut_off
from navarch.plan.scheduling import Candidate


class Fleet:
    def __init__(self, client: Client) -> None:
        self.store = Store(client, served.CLUSTER)
        self.candidates: Mapping[str, Candidate] = {}
        """Replaced, never changed, so that a decision made in a thread sees one state."""
        self.cut_off = False
        self.reshaped = Signal[[]]()
        """Something changed that may bear on any placement."""
        self.kind_changed = Signal[[GroupKind]]()
        self.capacity_changed = Signal[[]]()
        self.store.indexed.connect(self._index)

    def is_ready(self, name: str) -> bool:
        return name in self.candidates and self.candidates[name].cluster.ready

    def _index(self, name: Name, _: Cluster | None, cluster: Cluster | None) -> None:
        candidates = dict(self.candidates)
        old, new = candidates.pop(name[1], None), Candidate.of(cluster) if cluster else None
        self.candidates = candidates | {name[1]: new} if new else candidates
        was_cut_off, self.cut_off = self.cut_off, cut_off(each.cluster for each in self.candidates.values())
        if (
            old is None
            or new is None
            or _shape(old.cluster) != _shape(new.cluster)
            or was_cut_off != self.cut_off
        ):
            self.reshaped()
            return
        for group_kind in {kind for kind, _ in old.versions.items() ^ new.versions.items()}:
            self.kind_changed(group_kind)
        if old.free != new.free:
            self.capacity_changed()


def _shape(cluster: Cluster) -> object:
    metadata = cluster.metadata
    return cluster.spec, cluster.ready, metadata.labels, metadata.annotations, metadata.deletion_timestamp
