"""Reconciles each Cluster: its session, its status, its taints, and its leaving."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from navarch.api import marks, served
from navarch.api.conditions import find_condition, set_transition_times
from navarch.api.kinds.clusters import SAME_CLUSTER, Cluster, ClusterStatus
from navarch.api.model import dump
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.store import Store
from navarch.hub.connections.agent import Agents, AgentSession
from navarch.hub.connections.push import PushSession, not_ready, route
from navarch.hub.controllers.base import Controller
from navarch.kube import NotFoundError, WorkQueue
from navarch.kube.runtime.retry import supervise
from navarch.kube.runtime.tasks import BackgroundTasks
from navarch.member.prober import PROBE_TIMEOUT
from navarch.objects.clock import utc_now
from navarch.objects.identity import Obj
from navarch.objects.patches import merge_patch
from navarch.planner.placement.eviction import is_unreachable
from navarch.planner.scheduling.taints import wanted_taints

_FINALIZE_POLL_SECONDS = 0.3
_RECOVERY_RATE = 1 / 3
"""Seconds of failure that one second of success makes up for."""


@dataclass
class Outages:
    """Decides when a member's failures make it not Ready, and when it is Ready again.

    It adds them up, so that a short success between long outages does not hide them.
    """

    threshold: float
    _failing: bool = False
    _since: float = 0.0
    _earlier: float = 0.0
    """Seconds of failure before `_since` that success has not made up for."""
    _unseen: float = 0.0
    _repeated: bool = False

    def note(self, now: float, *, failing: bool, timed_out: bool = False) -> None:
        """Records a probe. One that `timed_out` shows an outage only some seconds after it began."""
        if failing == self._failing:
            return
        seconds = self._seconds_failed(now)
        if failing:
            self._repeated, self._unseen = seconds > 0, PROBE_TIMEOUT if timed_out else 0
            self._earlier = seconds + (self._unseen if self._repeated else 0)
        elif self._repeated:
            self._earlier = min(seconds, self.threshold)
        else:  # One outage that has been shown as such is over and done with.
            self._earlier = 0 if seconds >= self.threshold else min(seconds + self._unseen, self.threshold)
        self._failing, self._since = failing, now

    def seconds_until_shown(self, now: float, *, ready: bool) -> float:
        """How long a Cluster that is `ready`, or is not, stays so before the latest finding is written."""
        if self._failing and ready:
            return max(0, self.threshold - self._seconds_failed(now))
        if not self._failing and not ready and self._repeated and self._earlier >= self.threshold:
            return max(0, self._since + self.threshold - now)
        return 0

    def _seconds_failed(self, now: float) -> float:
        passed = now - self._since
        return self._earlier + passed if self._failing else max(0, self._earlier - passed * _RECOVERY_RATE)


@dataclass
class _Member:
    route: object
    session: PushSession | AgentSession
    task: asyncio.Task[None]
    outages: Outages
    found: ClusterStatus | None = None
    was_empty: bool = False


def _has_agent(cluster: Cluster) -> bool:
    return bool(cluster.registration) or cluster.spec.sync_mode != "Push"


def _route(cluster: Cluster) -> object:
    """What calls for a new session when it changes."""
    way = cluster.registration if _has_agent(cluster) else route(cluster.spec)
    return cluster.metadata.uid, cluster.spec.id, cluster.spec.sync_mode, way


def updated_status(before: ClusterStatus, found: ClusterStatus, now: datetime) -> ClusterStatus:
    """The status with what a probe found. What the probe failed to find stays as it was known."""
    fresh = {c.type: c for c in set_transition_times(found.conditions, before.conditions, now)}
    was_probed = bool(found.kubernetes_version)
    kept = {c.type: c for c in before.conditions if c.type != SAME_CLUSTER or not was_probed}
    status = replace(found if was_probed else before, conditions=tuple((kept | fresh).values()))
    if status.resource_summary is None:  # The member's pods are still being listed.
        return replace(
            status,
            node_summary=before.node_summary,
            resource_summary=before.resource_summary,
            room=before.room,
        )
    return status


class ClusterController(Controller):
    """Keeps one session for each Cluster, and writes what that session finds to the Cluster's status."""

    runs_in_restore_mode = True

    def __init__(self, fleet: Clusters, agents: Agents, failure_threshold: float) -> None:
        self.agents = agents
        self._fleet, self._clusters, self._hub = fleet, fleet.store, agents.hub
        self._failure_threshold = failure_threshold
        self._taint_policies = Store(self._hub.client, served.CLUSTER_TAINT_POLICY)
        self._queue = WorkQueue[str]("clusters", self._reconcile, workers=16)
        self.caches, self.queues = (self._taint_policies,), (self._queue, agents.uploads)
        self._members: dict[str, _Member] = {}

    def subscribe(self) -> None:
        self._clusters.indexed.connect(
            lambda name, _, new: self._queue.add(name[1]) if new else self._requeue_all(name[1])
        )
        self._taint_policies.changed.connect(lambda *_: self._requeue_all())

    async def run(self) -> None:
        async with BackgroundTasks() as self._tasks:
            await super().run()

    def _requeue_all(self, *also: str) -> None:
        for name in (*self._fleet.candidates, *also):
            self._queue.add(name)

    async def _reconcile(self, name: str) -> None:
        cluster = self._clusters.get(("", name))
        if cluster is None:
            self._stop(name)
            self._hub.dispatch.set_lost(name, "")
            return
        identity = find_condition(cluster.status.conditions, SAME_CLUSTER)
        self._hub.dispatch.set_lost(name, identity.message if identity and identity.status != "True" else "")
        with suppress(NotFoundError):
            if await self._update_spec(cluster):
                return
            if twin := self._older_twin(cluster):
                self._stop(name)
                status = not_ready("ClusterNotReady", f"this is the same cluster as {twin}")
                await self._update_status(cluster, status)
                return
            member = self._member(cluster)
            if cluster.metadata.deletion_timestamp:
                await self._finalize(cluster, member)
            if member.found is None:
                return
            if (left := self._seconds_until_shown(cluster, member)) > 0:
                self._queue.add_after(name, left)
            else:
                await self._update_status(cluster, member.found)

    def _seconds_until_shown(self, cluster: Cluster, member: _Member) -> float:
        now, reconnects = time.monotonic(), self.agents.reconnects
        if cluster.ready and isinstance(member.session, AgentSession) and member.session.is_unheard:
            left = member.outages.seconds_until_shown(now - reconnects.spread_seconds, ready=True)
            return max(left, reconnects.grace_seconds)
        return member.outages.seconds_until_shown(now, ready=cluster.ready)

    def _member(self, cluster: Cluster) -> _Member:
        name, wanted = cluster.name, _route(cluster)
        if name not in self._members or self._members[name].route != wanted:
            self._stop(name)
            publish = partial(self._found, name)
            session = (
                AgentSession(self.agents, cluster, publish)
                if _has_agent(cluster)
                else PushSession(self._hub, name, cluster.spec, publish)
            )
            failed = partial(publish, not_ready("StatusCollectionFailed", "see the hub's log"))
            task = self._tasks.create_task(supervise(session.run, name, failed))
            self._members[name] = _Member(wanted, session, task, Outages(self._failure_threshold))
        return self._members[name]

    def _stop(self, name: str) -> None:
        if member := self._members.pop(name, None):
            member.task.cancel()
            self._fleet.note_contact(name, lost=False)

    def _older_twin(self, cluster: Cluster) -> str | None:
        """An older Cluster for the same member. Two names for one member would undo each other's work."""
        if not cluster.spec.id or cluster.metadata.deletion_timestamp:
            return None
        twins = self._fleet.with_id(cluster.spec.id)
        first = min(twins, key=lambda twin: (twin.metadata.creation_timestamp, not twin.ready, twin.name))
        return None if first.name == cluster.name else first.name

    def _found(self, name: str, status: ClusterStatus) -> None:
        if (member := self._members.get(name)) and status != member.found:
            ready = find_condition(status.conditions, "Ready")
            failing = ready is None or ready.status != "True"
            timed_out = ready is not None and ready.reason == "ClusterNotReachable"
            member.outages.note(time.monotonic(), failing=failing, timed_out=timed_out)
            member.found = status
            if failing:
                self._hub.epochs.note_heard(name)
            self._fleet.note_contact(name, lost=is_unreachable(status))
            self._queue.add(name)

    async def _update_spec(self, cluster: Cluster) -> bool:
        metadata = cluster.metadata
        change: Obj = {}
        if marks.FINALIZER not in metadata.finalizers and not metadata.deletion_timestamp:
            change["metadata"] = {"finalizers": [*metadata.finalizers, marks.FINALIZER]}
        taints = wanted_taints(cluster, self._taint_policies.values(), utc_now())
        if taints != cluster.spec.taints:
            change["spec"] = {"taints": [dump(taint) for taint in taints] or None}
        if change:
            await self._clusters.patch(metadata, change)
        return bool(change)

    async def _update_status(self, cluster: Cluster, found: ClusterStatus) -> None:
        before, status = cluster.status, updated_status(cluster.status, found, utc_now())
        if status != before:
            change = {"status": merge_patch(dump(before), dump(status))}
            await self._clusters.patch(cluster.metadata, change, "status")

    async def _finalize(self, cluster: Cluster, member: _Member) -> None:
        """Drops the finalizer once no binding names the cluster, twice in a row: one may be in flight."""
        metadata = cluster.metadata
        is_needed = self._hub.restore.holds or self._hub.bindings.names_cluster(cluster.name)
        if cluster.ready and not is_needed:
            is_needed = any(is_cleaning(cluster.name) for is_cleaning in self._hub.member_clients.cleaners)
        was_empty, member.was_empty = member.was_empty, not is_needed
        if marks.FINALIZER not in metadata.finalizers:
            return
        self._queue.add_after(cluster.name, _FINALIZE_POLL_SECONDS)
        if was_empty and member.was_empty:
            if cluster.ready:
                await member.session.clean_up()
            others = [finalizer for finalizer in metadata.finalizers if finalizer != marks.FINALIZER]
            await self._clusters.patch(metadata, {"metadata": {"finalizers": others}})
