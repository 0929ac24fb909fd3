"""Advances each release, and keeps the list of the staged templates that were deleted."""

import asyncio
import time
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.rollouts import PinnedTemplate, RolloutPolicy, RolloutPolicyStatus
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.hub.state.backlog import Backlog
from navarch.hub.state.revisions import Revisions
from navarch.hub.state.rollouts import RolloutIndex, policy_name_of
from navarch.kube import Name, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key
from navarch.planner.rollout.release import Release

_MAX_DELETED = 200
_MAX_SETTLING_PERIODS = 12
"""A release begins after so many settling times, even if changes keep coming."""
_RETRY_SECONDS, _SECONDS_PER_TEMPLATE = 0.2, 0.001
_SIMULATED_POLL_SECONDS = 0.002


class _Batch(NamedTuple):
    """The changes that a release is collecting, and when the first and the last of them came."""

    changes: dict[Key, str]
    first_at: float
    last_at: float


@dataclass
class ReleaseController(Controller):
    """Writes a release's step to its policy's status. Its templates then follow that one write."""

    index: RolloutIndex
    templates: Templates
    bindings: Bindings
    fleet: Clusters
    backlog: Backlog
    revisions: Revisions
    paced: bool
    simulated = True
    metric_label = "releases"

    def __post_init__(self) -> None:
        self._policies = self.index.policies
        self._queue = WorkQueue[Name]("releases", self._reconcile, workers=4)
        self.queues = (self._queue,)
        self._batches: dict[Name, _Batch] = {}
        self._deleted: dict[Name, list[Key]] = {}
        self._unpinned: dict[Name, list[PinnedTemplate]] = {}
        """Earlier entries, whose revisions may be needed no more."""
        self._is_leading = False

    def subscribe(self) -> None:
        self.index.release_changed.connect(self._refresh)
        self._policies.indexed.connect(self._policy_changed)
        self.bindings.store.indexed.connect(self._binding_changed)
        self.fleet.changed.connect(self._refresh_releases)

    async def run(self) -> None:
        self._is_leading = True
        await super().run()

    def _refresh(self, name: Name) -> None:
        """A step costs in proportion to the release, so a large one hears several templates out first."""
        release = policy.status.release if (policy := self._policies.get(name)) else None
        if self.paced and release:
            self._queue.add_after(name, _SECONDS_PER_TEMPLATE * len(release.pinned))
        else:
            self._queue.add(name)

    def _refresh_releases(self) -> None:
        for name, policy in self._policies.items():
            if policy.spec.together:
                self._refresh(name)

    def _policy_changed(self, name: Name, old: RolloutPolicy | None, new: RolloutPolicy | None) -> None:
        before, after = (found.status.release if found else None for found in (old, new))
        # A standby notes nothing, since it sweeps all revisions when it takes the lead.
        for entry in before.pinned if before and self._is_leading else ():
            kept = after and after.pinned_template(entry.key)
            if not kept or not set(entry.revisions.values()) <= set(kept.revisions.values()):
                self._unpinned.setdefault(name, []).append(entry)
        if new is None and not self._is_leading:
            self._deleted.pop(name, None)
        self._refresh(name)

    def _binding_changed(self, _: Name, __: Binding | None, new: Binding | None) -> None:
        rollout, name = new and new.spec.rollout, policy_name_of(new)
        if new and rollout and name and rollout.deleted_at and rollout.part_of is None:
            self._deleted.setdefault(name, []).append(new.spec.resource.key)
            if not self._is_leading:  # A standby writes none of them, and keeps only what a status can hold.
                self._deleted[name] = list(dict.fromkeys(self._deleted[name]))[-_MAX_DELETED:]
            self._queue.add(name)

    async def _reconcile(self, name: Name) -> None:
        while entries := self._unpinned.get(name):
            await self.revisions.prune_unpinned(entries[0], self.bindings.of(entries[0].key))
            del entries[0]
        self._unpinned.pop(name, None)
        if (
            not self.paced and not self.backlog.queue.idle
        ):  # A simulation has no time in which changes settle.
            await asyncio.sleep(_SIMULATED_POLL_SECONDS)
            self._queue.add(name)
            return
        if (policy := self._policies.get(name)) is None:
            self._batches.pop(name, None)
            self._deleted.pop(name, None)
            return
        noted = len(self._deleted.get(name, ()))
        status = replace(policy.status, deleted=self._deleted_under(name, policy))
        status = (
            self._step(name, policy, status)
            if policy.spec.together
            else replace(status, release=None, rollout=None)
        )
        await self._policies.update_status(policy, status)
        if left := self._deleted.pop(name, [])[noted:]:
            self._deleted[name] = left

    def _deleted_under(self, name: Name, policy: RolloutPolicy) -> tuple[str, ...]:
        if not (known := [*policy.status.deleted, *map(str, self._deleted.get(name, ()))]):
            return ()
        specs = (binding.spec for binding in self.index.selected_by(name))
        back = {str(spec.resource.key) for spec in specs if spec.rollout and not spec.rollout.deleted_at}
        return tuple(template for template in dict.fromkeys(known) if template not in back)[-_MAX_DELETED:]

    def _step(self, name: Name, policy: RolloutPolicy, status: RolloutPolicyStatus) -> RolloutPolicyStatus:
        followers, now = self.index.followers_of(name), utc_now()
        if undecided := [follower.key for follower in followers if not follower.is_decided]:
            for key in undecided:  # A running hub has queued them, but a simulation decides only on request.
                if key not in self.backlog:
                    self.backlog.queue.add(key)
            return status
        clusters = {cluster: found.cluster for cluster, found in self.fleet.candidates.items()}
        release = Release(policy=policy, followers=followers, clusters=clusters, now=now)
        step = release.step(has_settled=self._has_settled(name, release))
        if step.wake_at:
            self._queue.add_after(name, max(_RETRY_SECONDS, (step.wake_at - now).total_seconds()))
        return replace(status, release=step.release, rollout=step.status)

    def _has_settled(self, name: Name, release: Release) -> bool:
        """Whether the pending changes are all that is coming. If not, the release is looked at again."""
        batch, now = self._batches.pop(name, None), time.monotonic()
        if not release.pending or not self.paced:
            return True
        if batch is None or batch.changes != release.pending:
            batch = _Batch(release.pending, batch.first_at if batch else now, now)
        self._batches[name] = batch
        quiet_at = batch.last_at + release.settle_seconds
        latest = batch.first_at + _MAX_SETTLING_PERIODS * max(release.settle_seconds, 1)
        if now >= latest or (now >= quiet_at and not self._has_unread_changes(release)):
            return True
        self._queue.add_after(name, max(_RETRY_SECONDS, min(latest, quiet_at) - now))
        return False

    def _has_unread_changes(self, release: Release) -> bool:
        """Whether a template that the policy may select is yet to be loaded, fetched or decided."""
        if any(follower.progress is None for follower in release.followers):
            return True
        policy = release.policy
        scopes = [selector.scope(policy.metadata.namespace) for selector in policy.spec.resource_selectors]
        if any(self.templates.is_loading(scope.group_kind) for scope in scopes):
            return True
        namespaces = {follower.key.namespace for follower in release.followers}
        is_queued = any(key.namespace in namespaces for key in self.backlog.queue)
        return is_queued or any(map(self.templates.is_fetching, namespaces))
