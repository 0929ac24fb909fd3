"""Prometheus metrics. No label names an object or a cluster, so their number does not grow with the fleet."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from prometheus_client import Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from navarch.admin.restore import RestoreWatch
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.state.brake import Brake
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.member_clients import MemberClients
from navarch.kube import WorkQueue
from navarch.kube.runtime.lag import LAG_BUCKETS
from navarch.kube.runtime.lease import Lease
from navarch.kube.runtime.probes import ProbeState

_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class Metrics(ProbeState):
    """The hub's metrics and probes, which outlast its terms."""

    def __init__(self) -> None:
        super().__init__()
        self._latency = Histogram(
            "navarch_delivery_seconds",
            "The time from deciding on a new form of a copy until its member reports it.",
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self.lag = Histogram(
            "navarch_event_loop_lag_seconds",
            "How late a timer fires, 20 times a second. All the hub's work waits as long.",
            buckets=LAG_BUCKETS,
            registry=self.registry,
        )

    @contextmanager
    def reading(self, gauges: "Gauges") -> Iterator[None]:
        """Shows one term's state, and is ready meanwhile."""
        gauges.dispatch.delivered.connect(self._latency.observe)
        self.registry.register(gauges)
        self.ready = True
        try:
            yield
        finally:
            self.ready = False
            self.registry.unregister(gauges)


@dataclass(eq=False)
class Gauges(Collector):
    """The hub's gauges. They are counted when they are scraped, so they cost nothing otherwise."""

    lease: Lease
    queues: Mapping[str, WorkQueue[Any]]
    fleet: Clusters
    member_clients: MemberClients
    bindings: Bindings
    dispatch: Dispatcher
    brake: Brake
    restore: RestoreWatch

    def collect(self) -> Iterable[Metric]:
        leads = self.lease.held.is_set()
        yield GaugeMetricFamily(
            "navarch_leader", "Whether this hub replica leads. A standby has no other gauge.", int(leads)
        )
        if not leads:
            return
        clusters = list(self.fleet.store.values())
        ready = Counter(cluster.ready for cluster in clusters)
        linked = Counter(cluster.name in self.member_clients for cluster in clusters if cluster.registration)
        by_readiness = {"true": ready[True], "false": ready[False]}
        links = {"up": linked[True], "down": linked[False]}
        reports = [r for key in self.bindings.templates() for r in self.dispatch.reports(key).values()]
        drifted, held = sum(bool(report.drift) for report in reports), len(self.brake.held())
        unmet = sum(binding.spec.unscheduled for binding in self.bindings.store.values())
        depths = {name: len(queue) for name, queue in self.queues.items()} | {"sync": self.dispatch.backlog}
        failing = {name: len(queue.failures) for name, queue in self.queues.items()}
        failing["sync"] = sum(bool(report.error) for report in reports)
        yield _by("navarch_clusters", "Clusters, by whether they are Ready.", "ready", by_readiness)
        yield _by("navarch_links", "Agents' links, by whether they are up or down.", "state", links)
        yield _by(
            "navarch_queue_depth",
            "Keys that wait in the queues place, status, sync, charts, releases and endpoints.",
            "queue",
            depths,
        )
        yield _by("navarch_errors", "Keys whose last attempt failed.", "queue", failing)
        yield GaugeMetricFamily("navarch_bindings", "Placed templates.", len(self.bindings.store))
        yield GaugeMetricFamily(
            "navarch_bindings_unscheduled", "Templates whose placement is not met.", unmet
        )
        yield GaugeMetricFamily("navarch_copies", "Copies that members have reported on.", len(reports))
        yield GaugeMetricFamily("navarch_copies_drifted", "Copies with local changes.", drifted)
        yield GaugeMetricFamily("navarch_removals_held", "Removals that the deletion brake holds.", held)
        yield GaugeMetricFamily(
            "navarch_restore_held", "Whether restore mode holds.", int(self.restore.holds)
        )


def _by(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for value, count in values.items():
        family.add_metric([value], count)
    return family
