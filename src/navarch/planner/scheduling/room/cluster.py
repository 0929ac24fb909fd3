"""One cluster's room, from the summary that its member reports."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api.capacity.summary import VERSION
from navarch.api.capacity.tables import (
    MAX_NODES,
    AdmissionTable,
    AmountColumn,
    AmountTable,
    NamespaceLimits,
    unpack,
)
from navarch.api.kinds.clusters import ClusterStatus, ResourceSummary
from navarch.errors import NavarchError
from navarch.objects.quantities import ONE_POD, thousandths
from navarch.objects.work import spend
from navarch.planner.scheduling.costs import SCHEDULING
from navarch.planner.scheduling.room.admission import (
    QuotaRoom,
    RefusedError,
    admitted,
    quota_rooms,
    within_quotas,
)
from navarch.planner.scheduling.room.labels import NodeLabels
from navarch.planner.scheduling.room.needs import Needs, PodGroup, PodNeeds, Pods
from navarch.planner.scheduling.room.nodes import MAX_SORTS, PODS, Columns, Nodes

NO_PODS: Pods = MappingProxyType({})
_UNLIMITED = 2**31
_MAX_CACHED = 8
_NODES_PER_UNIT = 8
_NO_LIMITS = NamespaceLimits()


class Fit(NamedTuple):
    """What a count of room is made from."""

    groups: Sequence[PodGroup]
    """The pods, as the member would admit them."""
    nodes: Nodes
    quotas: Sequence[QuotaRoom]

    @property
    def times(self) -> int:
        return min([self.nodes.count(self.groups), *(quota.times for quota in self.quotas)])


class _Load(NamedTuple):
    """A cluster with some pods assumed, and the answers that hold while those stay the same."""

    given: Pods
    admitted: Pods
    nodes: Nodes
    answers: dict[Needs, int]


class ClusterRoom:
    """Counts the room on one cluster. It opens the summary on first use, and remembers its last answers.

    For a member that reports only totals, such as through an older agent, they count as a single node.
    """

    def __init__(self, status: ClusterStatus) -> None:
        self._totals = status.resource_summary or ResourceSummary()
        is_known = status.room and status.room.version == VERSION and 0 <= status.room.nodes <= MAX_NODES
        self.summary = status.room if is_known else None
        self._load: _Load | None = None
        self._limits: dict[str, NamespaceLimits] = {}

    def count(self, needs: Needs, assumed: Pods = NO_PODS, released: Pods = NO_PODS) -> int:
        """How many times the needs fit, once the `assumed` pods run and the `released` ones have ended."""
        if not needs.groups:
            return _UNLIMITED
        sorts, nodes = len(needs.groups), self.summary.nodes if self.summary else 1
        passes = sorts + 3 * (min(len(assumed), MAX_SORTS) + len(released))
        spend(passes * (2 + nodes // _NODES_PER_UNIT) + sorts * sorts + 2 * len(assumed), SCHEDULING)
        try:
            if released:
                return self.fit(needs, assumed, released).times
            load = self._with(assumed)
            if (answer := load.answers.get(needs)) is None:
                is_plain = not self._may_change(needs)
                answer = (
                    load.nodes.count(needs.groups) if is_plain else self.fit(needs, assumed, released).times
                )
                if len(load.answers) >= _MAX_CACHED:
                    load.answers.clear()
                load.answers[needs] = answer
        except NavarchError:  # An unreadable summary offers nothing, and stops no other cluster.
            return 0
        return answer

    def fit(self, needs: Needs, assumed: Pods, released: Pods) -> Fit:
        """Raises NavarchError if the member would refuse the pods, or its summary cannot be read."""
        groups = [group._replace(pod=self.admitted(group.pod)) for group in needs.groups]
        load, released = self._with(assumed), self._all_admitted(released)
        rooms: list[QuotaRoom] = []
        for namespace in sorted({group.pod.namespace for group in groups}):
            if quotas := self._limits_of(namespace).quotas:
                own = [group for group in groups if group.pod.namespace == namespace]
                rooms += quota_rooms(
                    quotas, own, _within(namespace, load.admitted), _within(namespace, released)
                )
        return Fit(groups, load.nodes.without_pods(released) if released else load.nodes, rooms)

    def _with(self, assumed: Pods) -> _Load:
        """Only the pods that the member would admit take room."""
        if (load := self._load) is None or load.given != assumed:
            given = dict(assumed)
            by_namespace: dict[str, dict[PodNeeds, int]] = {}
            for pod, count in self._all_admitted(given).items():
                by_namespace.setdefault(pod.namespace, {})[pod] = count
            pods: dict[PodNeeds, int] = {}
            for namespace, own in by_namespace.items():
                pods |= within_quotas(self._limits_of(namespace).quotas, own)
            load = self._load = _Load(given, pods, self.nodes.with_pods(pods), {})
        return load

    @cached_property
    def nodes(self) -> Nodes:
        if (summary := self.summary) is None:
            return Nodes(_as_one_node(self._totals))

        def allocatable() -> Columns:
            return _columns(unpack(summary.amounts, AmountTable).allocatable, summary.nodes)

        free = _columns(unpack(summary.amounts, AmountTable).free, summary.nodes)
        return Nodes(free, NodeLabels(summary.labels, summary.nodes), allocatable)

    def _may_change(self, needs: Needs) -> bool:
        """Whether the member's admission may change or refuse one of the pods."""
        if self.summary is None:
            return False
        for pod, _, _ in needs.groups:
            if pod.runtime_class or (
                self.summary.admission and self._limits_of(pod.namespace) is not _NO_LIMITS
            ):
                return True
        return False

    def admitted(self, pod: PodNeeds) -> PodNeeds:
        """The pod as the member's scheduler would see it. Raises NavarchError if it would be refused."""
        limits, runtime = self._limits_of(pod.namespace), None
        if self.summary and not pod.priority_class and any(quota.scopes for quota in limits.quotas):
            pod = replace(pod, priority_class=_admission(self.summary.admission).default_priority_class)
        if self.summary and pod.runtime_class:
            runtime = _admission(self.summary.admission).runtime_classes.get(pod.runtime_class)
            if runtime is None:
                raise RefusedError(f"it has no RuntimeClass {pod.runtime_class}")
        return admitted(pod, limits.containers, runtime) if limits.containers or runtime else pod

    def _all_admitted(self, pods: Pods) -> Pods:
        found: dict[PodNeeds, int] = {}
        for given, count in list(pods.items()):
            with suppress(NavarchError):  # A pod that is refused takes no room.
                pod = self.admitted(given)
                found[pod] = found.get(pod, 0) + count
        return {pod: count for pod, count in found.items() if count > 0}

    def _limits_of(self, namespace: str) -> NamespaceLimits:
        if not (self.summary and self.summary.admission):
            return _NO_LIMITS
        if (limits := self._limits.get(namespace)) is None:
            if len(self._limits) >= _MAX_CACHED:
                self._limits = {}
            found = _admission(self.summary.admission).limits_of(namespace)
            limits = self._limits[namespace] = found or _NO_LIMITS
        return limits


@lru_cache(maxsize=8)
def _admission(packed: bytes) -> AdmissionTable:
    return unpack(packed, AdmissionTable)


def _within(namespace: str, pods: Pods) -> Pods:
    return {pod: count for pod, count in pods.items() if pod.namespace == namespace}


def _columns(stored: dict[str, AmountColumn], nodes: int) -> Columns:
    if any(len(column.values) != nodes for column in stored.values()):
        raise NavarchError("its summary of nodes contradicts itself")
    columns = {PODS: array("d", bytes(8 * nodes))}
    for name, column in stored.items():
        unit = column.unit / ONE_POD if name == PODS else column.unit
        columns[name] = array("d", [value * unit for value in column.values])
    return columns


def _as_one_node(totals: ResourceSummary) -> Columns:
    free = {PODS: [0.0]}
    for name, offered in totals.allocatable.items():
        with suppress(NavarchError):  # An unreadable amount offers nothing.
            used = thousandths(totals.allocated.get(name, 0)) + thousandths(totals.allocating.get(name, 0))
            free[name] = [max(0, thousandths(offered) - used) / (ONE_POD if name == PODS else 1)]
    return free
