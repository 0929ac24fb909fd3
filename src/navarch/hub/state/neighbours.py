"""Indexes the bindings by what their neighbours' decisions need: where workloads run, and where data is."""

import asyncio
from collections import Counter, defaultdict

from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.dialects.karmada import author_of
from navarch.hub.cache.bindings import Bindings
from navarch.hub.state.backlog import Backlog
from navarch.interpreters.volumes import is_storage
from navarch.kube import Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import NAMESPACE, Key
from navarch.planner.model.inputs import Neighbours
from navarch.planner.model.workloads import is_workload

_DEBOUNCE_SECONDS = 0.2
_ALL = ""
_Policy = tuple[str, str]
"""A namespace, and the UID of a propagation policy."""


class NeighbourIndex:
    """Gives a decision its `Neighbours`, and says when those have changed for a template that waits."""

    def __init__(self, bindings: Bindings, backlog: Backlog) -> None:
        self.changed = Signal[[Key]]()
        """This template has to be decided again, since one of its neighbours has moved."""
        self._bindings, self._backlog = bindings, backlog
        self._workloads: defaultdict[str, dict[Key, Binding]] = defaultdict(dict)
        """By namespace, and all of them under the empty name."""
        self._policy_clusters: dict[_Policy, Counter[tuple[str, bool]]] = {}
        """How many workloads are on each cluster, apart for those that are to stay there."""
        self._followers: dict[_Policy, set[Key]] = {}
        self._data: dict[str, dict[Key, set[str]]] = {}
        self._waiting: dict[Key, str] = {}
        """The templates that may be waiting for workloads, each with the namespace of those."""
        self._moved: set[str] = set()
        bindings.store.indexed.connect(self._index)

    def of(self, key: Key, policy_uid: str) -> Neighbours:
        binding = self._bindings.of(key)
        workloads = self._workloads.get(_scope(key, binding), {})
        follows = key.namespace and key not in self._workloads[_ALL]
        placed = self._policy_clusters.get((key.namespace, policy_uid), ()) if follows else ()
        data = self._data.get(key.name, {}) if key.group_kind == NAMESPACE else {}
        return Neighbours(
            workloads=workloads.values(),
            decided=binding is None or self._are_decided(workloads, binding.spec.outgoing_clusters()),
            policy_clusters=frozenset(cluster for cluster, stays in placed if stays),
            data_clusters=frozenset[str]().union(*data.values()),
        )

    def _are_decided(self, workloads: dict[Key, Binding], clusters: set[str]) -> bool:
        """Whether the bindings say for certain which of these workloads leave these clusters."""
        undecided = (binding for key, binding in workloads.items() if key in self._backlog)
        return not clusters or all(clusters <= binding.spec.outgoing_clusters() for binding in undecided)

    def _index(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if (binding := new or old) is None:
            return
        key = binding.spec.resource.key
        self._index_workload(key, new if new and is_workload(new.spec) else None)
        if old and new and _indexed_fields(old) == _indexed_fields(new):
            return
        self._index_policy(key, old, new)
        self._index_data(key, new)
        self._waiting.pop(key, None)
        if new and _may_wait(new.spec):
            self._waiting[key] = _scope(key, new)
        if self._waiting and is_workload(binding.spec):
            if not self._moved:
                asyncio.get_running_loop().call_later(_DEBOUNCE_SECONDS, self._wake_waiting)
            self._moved |= {key.namespace, _ALL}

    def _index_workload(self, key: Key, binding: Binding | None) -> None:
        for scope in {key.namespace, _ALL}:
            if binding:
                self._workloads[scope][key] = binding
            elif key in self._workloads.get(scope, ()):
                del self._workloads[scope][key]
                if not self._workloads[scope]:
                    del self._workloads[scope]

    def _index_policy(self, key: Key, old: Binding | None, new: Binding | None) -> None:
        before: dict[_Policy, set[tuple[str, bool]]] = {}
        for binding, sign in ((old, -1), (new, 1)):
            if binding is None or (author := author_of(binding)) is None:
                continue
            policy = key.namespace, author.uid
            if is_workload(binding.spec):
                counts = self._policy_clusters.pop(policy, Counter())
                before.setdefault(policy, set(counts))
                counts.update(dict.fromkeys(_presence(binding.spec), sign))
                if counts := +counts:
                    self._policy_clusters[policy] = counts
            elif sign > 0:
                self._followers.setdefault(policy, set()).add(key)
            else:
                self._followers[policy].discard(key)
                if not self._followers[policy]:
                    del self._followers[policy]
        for policy, known in before.items():
            if known != set(self._policy_clusters.get(policy, ())):
                for follower in self._followers.get(policy, ()):
                    self.changed(follower)

    def _index_data(self, key: Key, binding: Binding | None) -> None:
        clusters: set[str] = set()
        if binding and key.namespace:
            spec = binding.spec
            clusters = spec.named_clusters() if is_storage(key) else {kept.name for kept in spec.retained}
        holders = self._data.get(key.namespace, {})
        if holders.get(key, set()) == clusters:
            return
        if clusters:
            self._data.setdefault(key.namespace, holders)[key] = clusters
        elif holders.pop(key) and not holders:
            del self._data[key.namespace]
        namespace = self._bindings.of(Key(*NAMESPACE, "", key.namespace))
        if namespace and (namespace.spec.leaving or namespace.spec.retained):
            self.changed(namespace.spec.resource.key)

    def _wake_waiting(self) -> None:
        moved, self._moved = self._moved, set()
        for key in [key for key, scope in self._waiting.items() if scope in moved]:
            self.changed(key)


def _scope(key: Key, binding: Binding | None) -> str:
    """The namespace whose workloads are the template's neighbours."""
    if key.group_kind == NAMESPACE:
        return key.name
    return _ALL if binding and is_workload(binding.spec) else key.namespace


def _may_wait(spec: BindingSpec) -> bool:
    if is_workload(spec) and spec.replacements:
        return False
    return bool(spec.graceful_eviction_tasks) or any(left.waiting_for == "Workloads" for left in spec.leaving)


def _presence(spec: BindingSpec) -> list[tuple[str, bool]]:
    staying = {target.name for target in spec.clusters}
    return [(cluster, cluster in staying) for cluster in staying | spec.outgoing_clusters()]


def _indexed_fields(binding: Binding) -> object:
    """What the indexes and the neighbours read of a binding."""
    spec = binding.spec
    placed = spec.clusters, spec.claims, spec.required_by, spec.unscheduled, is_workload(spec)
    outgoing = spec.graceful_eviction_tasks, spec.leaving, spec.retained, spec.replacements
    return placed, outgoing, author_of(binding), binding.metadata.deletion_timestamp
