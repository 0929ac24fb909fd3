"""Which clusters take part in exports and imports, by a ClusterSet or by the hub's own templates."""

from collections import Counter
from collections.abc import Mapping, Set

from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.services.exports import MCS_CRDS, MCS_GROUP
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.store import Store
from navarch.kube import Client, Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Key
from navarch.planner.services.clustersets.membership import assign, listed_clusters


class ExportScope:
    """Follows the ClusterSets, and the bindings of exports and imports. It reads only the hub."""

    def __init__(self, client: Client, fleet: Clusters, bindings: Bindings) -> None:
        self.store = Store(client, served.CLUSTER_SET)
        self.assigned: Mapping[str, str] = {}
        """The set of each cluster that should have one."""
        self.sets: Mapping[str, str] = {}
        """Those of `assigned` that a stored status lists, so that a deleted set cannot forget them."""
        self.listed: Set[str] = frozenset()
        self.unjoining: Set[str] = frozenset()
        self.changed = Signal[[]]()
        """Some set or cluster has changed."""
        self.placement_changed = Signal[[Name, Set[str]]]()
        """An export or import of this name came to these clusters, or left them."""
        self._fleet, self._bindings = fleet, bindings
        self._placed: dict[Key, Set[str]] = {}
        self._placements = Counter[str]()

    def subscribe(self) -> None:
        self.store.indexed.connect(lambda *_: self._refresh())
        self._fleet.changed.connect(self._refresh)
        self._bindings.store.indexed.connect(self._binding_changed)

    def clusters(self) -> set[str]:
        return {*self.listed, *+self._placements}

    def includes(self, cluster: str) -> bool:
        return cluster in self.listed or self._placements[cluster] > 0

    def placed(self, kind: GroupKind, name: Name) -> frozenset[str]:
        """The clusters that the hub's template of this name goes to, but for those that are unjoining."""
        named = self._placed.get(Key(*kind, *name), ())
        return frozenset(cluster for cluster in named if cluster not in self.unjoining)

    def _refresh(self) -> None:
        self.unjoining = self._fleet.leaving
        self.listed = listed_clusters(self.store.values())
        self.assigned = assign(self.store.values(), self._fleet.candidates)
        self.sets = {cluster: name for cluster, name in self.assigned.items() if cluster in self.listed}
        self.changed()

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if (binding := new or old) is None or not binding.spec.resource.api_version.startswith(MCS_GROUP):
            return
        if (key := binding.spec.resource.key).group_kind not in MCS_CRDS:
            return
        current, before = self._bindings.of(key), self._placed.pop(key, frozenset())
        if after := current.spec.named_clusters() if current else set():
            self._placed[key] = after
        if moved := after ^ before:
            self._placements.subtract(before)
            self._placements.update(after)
            self.placement_changed((key.namespace, key.name), moved)
