"""Prometheus metrics. No label names an object or a cluster, so their number does not grow with the fleet."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from prometheus_client import Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from navarch.hub.state.hub_state import HubState
from navarch.kube import WorkQueue
from navarch.kube.runtime.lease import Lease
from navarch.kube.runtime.probes import Vitals

_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class Metrics(Vitals):
    def __init__(self) -> None:
        super().__init__()
        self._latency = Histogram(
            "navarch_delivery_seconds",
            "The time from deciding on a new form of a copy until its member reports it.",
            buckets=_BUCKETS,
            registry=self.registry,
        )

    @contextmanager
    def reading(self, state: HubState, lease: Lease, queues: Mapping[str, WorkQueue[Any]]) -> Iterator[None]:
        state.dispatch.delivered.connect(self._latency.observe)
        self.registry.register(gauges := _Gauges(state, lease, queues))
        self.ready = True
        try:
            yield
        finally:
            self.ready = False
            self.registry.unregister(gauges)


class _Gauges(Collector):
    """Counted when they are scraped, so they cost nothing otherwise."""

    def __init__(self, state: HubState, lease: Lease, queues: Mapping[str, WorkQueue[Any]]) -> None:
        self._state, self._lease, self._queues = state, lease, queues

    def collect(self) -> Iterable[Metric]:
        state, leads = self._state, self._lease.held.is_set()
        yield GaugeMetricFamily(
            "navarch_leader", "Whether this hub replica leads. A standby has no other gauge.", int(leads)
        )
        if not leads:
            return
        clusters = [each.cluster for each in state.fleet.candidates.values()]
        linked = [each.name in state.member_clients for each in clusters if each.registration]
        reports = [each for key in state.expected_states for each in state.dispatch.reports(key).values()]
        unscheduled = sum(binding.spec.unscheduled for binding in state.bindings.store.values())
        depths = {name: len(queue) for name, queue in self._queues.items()} | {"sync": state.dispatch.backlog}
        failing = {name: len(queue.failures) for name, queue in self._queues.items()}
        failing["sync"] = sum(bool(report.error) for report in reports)
        yield _by(
            "navarch_clusters",
            "Clusters, by whether they are Ready.",
            "ready",
            _split((c.ready for c in clusters), "true", "false"),
        )
        yield _by(
            "navarch_links",
            "Agents' links, by whether they are up or down.",
            "state",
            _split(linked, "up", "down"),
        )
        yield _by(
            "navarch_queue_depth", "Keys that wait in the queues place, status and sync.", "queue", depths
        )
        yield _by("navarch_errors", "Keys whose last attempt failed.", "queue", failing)
        yield GaugeMetricFamily("navarch_bindings", "Placed templates.", len(state.bindings.store))
        yield GaugeMetricFamily(
            "navarch_bindings_unscheduled", "Templates whose placement is not met.", unscheduled
        )
        yield GaugeMetricFamily("navarch_copies", "Copies that members have reported on.", len(reports))
        yield GaugeMetricFamily(
            "navarch_copies_drifted", "Copies with local changes.", sum(bool(r.drift) for r in reports)
        )
        yield GaugeMetricFamily(
            "navarch_removals_held", "Removals that the deletion brake holds.", state.brake.held
        )
        yield GaugeMetricFamily(
            "navarch_restore_held", "Whether restore mode holds.", int(state.restore.holds)
        )


def _split(flags: Iterable[bool], yes: str, no: str) -> dict[str, int]:
    counts = Counter(flags)
    return {yes: counts[True], no: counts[False]}


def _by(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for value, count in values.items():
        family.add_metric([value], count)
    return family
