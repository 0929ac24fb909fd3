"""The agent's Prometheus metrics. They are read when they are scraped, so they cost nothing otherwise."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from navarch.agent.enrolment import Enrolment
from navarch.agent.uplink import Uplink


@dataclass(eq=False)
class Gauges(Collector):
    """Reports the agent's leadership, link, queue and certificate."""

    leading: asyncio.Event
    enrolment: Enrolment
    uplink: Uplink | None = None
    """Only a leader that has joined has one."""

    def collect(self) -> Iterable[Metric]:
        linked = self.uplink is not None and self.uplink.status_reporter.connected
        backlog = self.uplink.intent_manager.syncer.backlog if self.uplink else 0
        yield GaugeMetricFamily(
            "navarch_agent_leader", "Whether this agent replica leads.", self.leading.is_set()
        )
        yield GaugeMetricFamily("navarch_agent_link_up", "Whether the agent has a link to the hub.", linked)
        yield GaugeMetricFamily("navarch_agent_queue_depth", "Copies that wait for a worker.", backlog)
        if expires := self.enrolment.expires:
            yield GaugeMetricFamily(
                "navarch_agent_certificate_expiry_timestamp_seconds",
                "When the agent's certificate expires, once it has one.",
                expires.timestamp(),
            )
