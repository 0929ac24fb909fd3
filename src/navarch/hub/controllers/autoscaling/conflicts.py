"""Finds the autoscalers that would fight: those with one target, and those that read the same pods."""

from collections import Counter
from collections.abc import Sequence

from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.kube import Name
from navarch.objects.identity import Key
from navarch.planner.autoscaling.readings import ClusterLoad

_PodName = tuple[str, str]
"""A cluster, and a pod's name there."""


class AutoscalerConflicts:
    """Indexes the autoscalers by target, and by the pods that each found in its last pass."""

    def __init__(self) -> None:
        self._by_target: dict[Key, set[str]] = {}
        self._pods: dict[str, dict[str, list[_PodName]]] = {}
        self._readers: dict[str, Counter[_PodName]] = {}

    def index(self, name: Name, old: FederatedHPA | None, new: FederatedHPA | None) -> None:
        if old:
            self._by_target[old.target].discard(name[1])
            if not self._by_target[old.target]:
                del self._by_target[old.target]
        if new:
            self._by_target.setdefault(new.target, set()).add(name[1])
        else:
            self.release_pods(name)

    def for_target(self, autoscaler: FederatedHPA) -> list[str]:
        return sorted(self._by_target.get(autoscaler.target, set()) - {autoscaler.metadata.name})

    def for_pods(self, name: Name, loads: Sequence[ClusterLoad]) -> list[str]:
        """Records the autoscaler's pods, and returns the others that have any of them."""
        self.release_pods(name)
        others, readers = self._pods.setdefault(name[0], {}), self._readers.setdefault(name[0], Counter())
        own = [(load.copy.cluster, pod.name) for load in loads for pod in load.pods]
        shared = readers.keys() & own
        rivals = [other for other, pods in others.items() if not shared.isdisjoint(pods)] if shared else []
        others[name[1]] = own
        readers.update(own)
        return rivals

    def release_pods(self, name: Name) -> None:
        namespace = name[0]
        if name[1] not in self._pods.get(namespace, ()):
            return
        readers = self._readers[namespace]
        for pod in self._pods[namespace].pop(name[1]):
            if left := readers.pop(pod) - 1:
                readers[pod] = left
        if not self._pods[namespace]:
            del self._pods[namespace], self._readers[namespace]
