"""Works out what a copy has to wait for before it leaves a cluster."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from navarch.api import marks
from navarch.api.delivery import Action
from navarch.api.kinds.bindings import Binding, EvictionTask
from navarch.api.removals import Awaited, PendingRemoval
from navarch.interpreters.volumes import claim_templates, is_stateful_set, is_storage
from navarch.objects.identity import Key
from navarch.objects.text import name_some
from navarch.planner.model.inputs import SETTLING_TIME, Inputs
from navarch.planner.model.results import Targets
from navarch.planner.model.workloads import finished_clusters, is_serving, is_workload, may_serve
from navarch.planner.placement import dependencies, neighbours
from navarch.planner.placement.eviction import TAINT_UNTOLERATED
from navarch.planner.removal.moves import has_nowhere_to_go, unready_replacements
from navarch.planner.removal.orders import orders_on

_RECHECK = timedelta(seconds=30)
_NOWHERE = "waiting for a cluster that can take it over"
_SETTLING = "waiting to see whether the workloads beside it stay"
_OLD_AGENT = "waiting for the cluster's agent to be upgraded, so that it can keep the StatefulSet's claims"


class Wait(NamedTuple):
    """What an outgoing copy waits for."""

    awaited: Awaited
    message: str
    recheck_at: datetime | None = None
    """When time alone may end it."""


class Waits:
    """The waits of one template's outgoing copies. `binding` has the clusters that the template goes to."""

    def __init__(self, inputs: Inputs, binding: Binding, found: Targets) -> None:
        self._inputs, self._binding, self._found = inputs, binding, found
        self._is_workload = is_workload(binding.spec)
        self._finished = orders_on(binding.metadata, marks.FINISH_MOVE)

    @cached_property
    def _unready(self) -> list[str]:
        return unready_replacements(self._binding.spec, self._found.copies, self._inputs.reports)

    @cached_property
    def _replacement(self) -> str:
        return self._describe(self._unready)

    def _describe(self, unready: list[str]) -> str:
        """What an outgoing copy has to wait for. Empty once the clusters that take over are healthy."""
        if has_nowhere_to_go(self._binding.spec):
            return _NOWHERE
        if not unready:
            return ""
        hold = self._found.targets[unready[0]].hold
        return f"waiting until it is healthy on {name_some(unready)}" + (f"; {hold.message}" if hold else "")

    def is_finished(self, cluster: str) -> bool:
        """Whether a person has finished the move."""
        return cluster in self._finished

    def of_kept_share(self, cluster: str) -> Wait | None:
        message = self._replacement
        if cluster in self._unready:  # It does not wait for itself.
            message = self._describe([name for name in self._unready if name != cluster])
        return Wait("Replacement", message) if message and not self.is_finished(cluster) else None

    def of_task(self, task: EvictionTask) -> Wait | None:
        name, by_taint = task.from_cluster, task.reason == TAINT_UNTOLERATED
        # A copy that failed over stays, so that the cluster is not chosen again.
        is_idle = by_taint and self._is_workload and is_serving(self._inputs.reports.get(name)) is False
        if has_nowhere_to_go(self._binding.spec) or (self._replacement and not is_idle):
            return Wait("Replacement", self._replacement)
        return self._for_workloads(name, task.creation_timestamp) if by_taint and not is_idle else None

    def of_removal(self, removal: PendingRemoval) -> Wait | None:
        """The removal's next wait. Waits come in the order of `Awaited`, and the removal records its own."""
        name = removal.name
        if removal.waiting_for is None:
            return None
        if not self._inputs.is_member(name):
            return None if self.is_finished(name) else self._for_dependents(removal)
        if self._inputs.is_deleted:
            return None if self.is_finished(name) else self._for_users(removal)
        if self.is_finished(name):
            return self._for_data(removal)
        if removal.waiting_for == "Workloads" and removal.since is None:  # A retained claim, by order.
            return self._for_first(neighbours.leaving_workload(self._inputs, name))
        if removal.waiting_for == "Agent":
            return self._for_users(removal) or self._for_data(removal)
        if removal.waiting_for in ("Report", "Replacement") and (wait := self._for_replacement(removal)):
            return wait
        if removal.direct or (self._is_workload and is_serving(self._inputs.reports.get(name)) is False):
            return self._for_dependents(removal) or self._for_data(removal)
        return self._for_users(removal) or self._for_workloads(name, removal.since) or self._for_data(removal)

    def _for_replacement(self, removal: PendingRemoval) -> Wait | None:
        if removal.direct or not may_serve(self._inputs, self._binding.spec) or not self._replacement:
            return None
        # Once it was seen serving, a restart of its pods does not end the wait.
        serving = removal.waiting_for == "Replacement" or is_serving(self._inputs.reports.get(removal.name))
        return None if serving is False else Wait("Replacement" if serving else "Report", self._replacement)

    def _for_users(self, removal: PendingRemoval) -> Wait | None:
        inputs, name = self._inputs, removal.name
        if user := dependencies.pinned_by(inputs.key, name, inputs.dependents):
            return Wait("Users", f"waiting until {user} no longer uses it there")
        # A release prunes a ConfigMap and edits its workload at once, and the hub may hear of either first.
        if inputs.is_deleted and dependencies.is_used(inputs.key, name, inputs.dependents):
            return self._for_dependents(removal) or self._until_settled("Users", removal.since)
        return self._for_dependents(removal)

    def _for_dependents(self, removal: PendingRemoval) -> Wait | None:
        """A finished Job serves nothing, and a purge keeps the next copy from starting, so neither waits."""
        dependent = self._inputs.order.needed_by.get(removal.name)
        if dependent is None or removal.direct or removal.name in finished_clusters(self._inputs):
            return None
        return Wait("Users", f"waiting for {dependent}, which depends on it, to leave first")

    def _for_workloads(self, name: str, since: datetime | None) -> Wait | None:
        inputs = self._inputs
        if not self._is_workload:
            first = neighbours.needing_workload(inputs, self._binding, name)
        elif neighbours.is_evicting(inputs.candidates[name].cluster) and not self._binding.spec.replacements:
            first = neighbours.moving_workload(inputs, name)
        else:
            return None
        if first:
            return self._for_first(first)
        return self._until_settled("Workloads", since) if any(neighbours.workloads_on(inputs, name)) else None

    def _for_first(self, first: Key | None) -> Wait | None:
        return first and Wait("Workloads", f"waiting for {first} to leave first", self._inputs.now + _RECHECK)

    def _until_settled(self, awaited: Awaited, since: datetime | None) -> Wait | None:
        inputs = self._inputs
        if inputs.has_settled(since):
            return None
        soonest = inputs.now + timedelta(seconds=1)
        return Wait(awaited, _SETTLING, max(soonest, (since or inputs.now) + SETTLING_TIME))

    def _for_data(self, removal: PendingRemoval) -> Wait | None:
        """Wait until the syncer is known to keep data. An agent from before `keep_data` ignores it."""
        inputs, report = self._inputs, self._inputs.reports.get(removal.name)
        if removal.delete_data:
            return None
        if is_storage(inputs.key) and not (report and report.action is Action.HOLD and not report.error):
            return Wait("Agent", "waiting for the cluster to say whether it is bound")
        # The copy may own its claims whatever the template says now, since it is no longer updated.
        if is_stateful_set(inputs.key) and (inputs.template is None or claim_templates(inputs.template)):
            if report is None or (report.error and not report.digest):
                return Wait("Agent", "waiting for the cluster to report on it")
            if report.digest and not report.can_keep_claims:
                return Wait("Agent", _OLD_AGENT)
        return None
