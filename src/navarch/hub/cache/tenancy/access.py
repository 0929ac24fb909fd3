"""The ClusterAccessPolicies, as the clusters that are closed to each namespace."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from navarch.api import served
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.sources import PolicySource, policy_named
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.kube import Client
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import NAMESPACE, Key, Obj, labels_of
from navarch.planner.model.inputs import Inputs
from navarch.planner.scheduling.access import closed_clusters


class ClusterAccess(PolicySource):
    """Works out each namespace's closed clusters once, and requeues its templates when they change."""

    def __init__(self, client: Client, templates: Templates, bindings: Bindings, fleet: Clusters) -> None:
        super().__init__(templates, bindings)
        self._store, self._fleet = Store(client, served.CLUSTER_ACCESS_POLICY), fleet
        self.caches = self.reviewed = (self._store,)
        self.closed_changed = Signal[[str]]()
        """What `closed_to` last said of this namespace may no longer hold."""
        self._closed: dict[str, Mapping[str, str]] = {}
        self._readers: dict[str, set[Key]] = {}
        """The templates that were decided with each namespace's answer. Some have no binding yet."""
        self._store.indexed.connect(lambda *_: self._refresh(self._closed))
        fleet.changed.connect(lambda: self._refresh(self._closed if self._store else ()))
        templates.changed.connect(self._template_changed)

    def add_inputs(self, inputs: Inputs) -> Inputs:
        key, closed = inputs.key, {}
        if not (inputs.binding or inputs.policy_match.policy or inputs.claims or inputs.dependents):
            self._readers.get(key.namespace, set()).discard(key)
            return inputs
        for namespace in {key.namespace, *(claim.author.namespace for claim in inputs.claims)} - {""}:
            if clusters := self._read(namespace, key):
                closed[namespace] = clusters
        return replace(inputs, closed=closed) if closed else inputs

    def warm_up(self) -> None:
        for binding in self._bindings.store.values():
            key = binding.spec.resource.key
            authors = (policy_named(claim.source)[1][0] for claim in binding.spec.claims)
            for namespace in {key.namespace, *authors} - {""}:
                self._read(namespace, key)

    def closed_to(self, namespace: str) -> Mapping[str, str]:
        """The reserved clusters that do not admit the namespace, each with the reason."""
        if namespace not in self._closed:
            self._closed[namespace] = self._work_out(namespace)
        return self._closed[namespace]

    def _read(self, namespace: str, reader: Key) -> Mapping[str, str]:
        self._readers.setdefault(namespace, set()).add(reader)
        return self.closed_to(namespace)

    def _forget(self, namespace: str) -> None:
        self._closed.pop(namespace, None)
        self._requeue(self._readers.pop(namespace, ()))
        self.closed_changed(namespace)

    def _work_out(self, namespace: str) -> Mapping[str, str]:
        found = self._templates.namespace(namespace)
        labels = labels_of(found) if found else None
        return closed_clusters(namespace, labels, self._store.values(), self._fleet.candidates)

    def _refresh(self, namespaces: Iterable[str]) -> None:
        for namespace in list(namespaces):
            if self._work_out(namespace) != self._closed[namespace]:
                self._forget(namespace)

    def _template_changed(self, key: Key, _: Obj | None, new: Obj | None) -> None:
        if key.group_kind == NAMESPACE and key.name in self._closed:
            self._refresh([key.name])
            if new is None:
                self._forget(key.name)
