"""What the latest decision about each template expects, and how the members' reports compare with it."""

from collections.abc import Mapping
from datetime import datetime

from navarch.api.compaction.ledger import copies_of
from navarch.api.delivery import Report
from navarch.api.kinds.bindings import Binding, BindingStatus
from navarch.dialects.claims import Claim
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.state.dispatcher import Dispatcher
from navarch.kube import Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key
from navarch.planner.model.results import ExpectedState
from navarch.planner.status.binding import as_stored, binding_status, copy_status
from navarch.planner.status.policy import ClaimStatus


class HealthTracker:
    """Notices a copy that was healthy between two unhealthy reports.

    Status writes are coalesced, so a binding may never show a short healthy spell. Application failover must
    count from the end of that spell all the same.
    """

    def __init__(self, bindings: Bindings, dispatch: Dispatcher) -> None:
        self._bindings, self._dispatch = bindings, dispatch
        self._healthy: dict[Key, set[str]] = {}
        self._lost_at: dict[Key, dict[str, datetime]] = {}
        dispatch.received.connect(self._note_report)
        bindings.store.indexed.connect(self._forget_deleted)

    def unhealthy_since(self, key: Key) -> Mapping[str, datetime]:
        """When each cluster's copy last stopped being healthy, if this process saw that."""
        return dict(self._lost_at.get(key, {}))

    def _note_report(self, cluster: str, report: Report) -> None:
        key, binding = report.key, self._bindings.of(report.key)
        if not (binding and binding.spec.failover and binding.spec.failover.application):
            self._healthy.pop(key, None)
        elif (healthy := self._healthy.get(key)) is None:
            reports = self._dispatch.reports(key)
            self._healthy[key] = {name for name, found in reports.items() if found.health == "Healthy"}
        elif report.health == "Healthy":
            healthy.add(cluster)
        elif cluster in healthy:
            healthy.remove(cluster)
            self._lost_at.setdefault(key, {})[cluster] = utc_now()

    def _forget_deleted(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old and new is None:
            self._healthy.pop(old.spec.resource.key, None)
            self._lost_at.pop(old.spec.resource.key, None)


class ExpectedStates(dict[Key, ExpectedState]):
    """The binding controller records them. A template has none while its binding is being written."""

    def __init__(
        self, bindings: Bindings, fleet: Clusters, dispatch: Dispatcher, health: HealthTracker
    ) -> None:
        super().__init__()
        self.decided = Signal[[Key]]()
        """A decision about this template is stored, and its intents are sent."""
        self.progressed = Signal[[Key]]()
        """A decision or a report may have changed the status of this template."""
        self._bindings, self._fleet, self._dispatch, self._health = bindings, fleet, dispatch, health
        self.decided.connect(self.progressed)
        dispatch.reported.connect(self.progressed)

    def record(self, key: Key, expected: ExpectedState) -> None:
        self[key] = expected
        self.decided(key)

    def binding_status(self, binding: Binding) -> BindingStatus:
        key = binding.spec.resource.key
        reports, since = self._dispatch.reports(key), self._health.unhealthy_since(key)
        return binding_status(binding, self[key], reports, self._fleet.is_ready, utc_now(), since)

    def claim_status(self, key: Key, claim: Claim) -> ClaimStatus:
        """How a template fares under one BindingPolicy or Subscription."""
        expected, binding = self.get(key) or ExpectedState(), self._bindings.of(key)
        schedule = next((found for found in expected.claim_schedules if found.claim == claim), None)
        if binding is None or schedule is None:
            return ClaimStatus(key=key, expected=expected)
        stored, reports, now = copies_of(binding.status), self._dispatch.reports(key), utc_now()
        copies = {}
        for target in expected.targets:
            if (name := target.cluster) in schedule.shares:
                ready = self._fleet.is_ready(name)
                status = copy_status(target, reports.get(name), stored.get(name), ready=ready, now=now)
                copies[name] = as_stored(binding, target, status)
        return ClaimStatus(key=key, expected=expected, claim_schedule=schedule, copies=copies)
