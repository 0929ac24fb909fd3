"""Notices a copy that was healthy between two unhealthy reports.

Status writes are coalesced, so a binding may never show a short healthy spell. Application failover must
count from the end of that spell all the same.
"""

from collections.abc import Mapping
from datetime import datetime

from navarch.api.kinds.bindings import Binding
from navarch.hub.cache.bindings import Bindings
from navarch.hub.state.dispatcher import Dispatcher
from navarch.kube import Name
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key


class HealthTracker:
    """Follows every report on the templates that have application failover."""

    def __init__(self, bindings: Bindings, dispatch: Dispatcher) -> None:
        self._bindings, self._dispatch = bindings, dispatch
        self._healthy: dict[Key, set[str]] = {}
        self._lost_at: dict[Key, dict[str, datetime]] = {}
        dispatch.reported.connect(self._note_reports)
        bindings.store.indexed.connect(self._forget_deleted)

    def unhealthy_since(self, key: Key) -> Mapping[str, datetime]:
        """When each cluster's copy last stopped being healthy, if this process saw that."""
        return dict(self._lost_at.get(key, {}))

    def _note_reports(self, key: Key) -> None:
        binding = self._bindings.of(key)
        if not (binding and binding.spec.failover and binding.spec.failover.application):
            return
        reports = self._dispatch.reports(key)
        healthy = {cluster for cluster, report in reports.items() if report.health == "Healthy"}
        if lost := self._healthy.get(key, set()) - healthy:
            self._lost_at.setdefault(key, {}).update(dict.fromkeys(lost, utc_now()))
        self._healthy[key] = healthy

    def _forget_deleted(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old and new is None:
            self._healthy.pop(old.spec.resource.key, None)
            self._lost_at.pop(old.spec.resource.key, None)
