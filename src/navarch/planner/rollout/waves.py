"""Advances a staged rollout, as a state machine over revision names and health."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as amend
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.clusters import Cluster
from navarch.api.kinds.copies import Cause
from navarch.api.kinds.rollouts import (
    ABSENT,
    Orders,
    Phase,
    RevisionUse,
    Rollout,
    RolloutPolicy,
    RolloutSpec,
    RolloutStatus,
    Wave,
    WaveState,
    WaveStatus,
)
from navarch.objects.clock import full_seconds
from navarch.objects.identity import Key
from navarch.objects.text import name_some
from navarch.planner.placement.eviction import APPLICATION_FAILURE
from navarch.planner.scheduling.affinity import matches

MAX_REVISIONS = 10
_MAX_CAUSE_LENGTH = 300
STOPPED = ("Halted", "RolledBack")


class Stage(NamedTuple):
    """A wave, and the clusters that fall in it."""

    wave: Wave
    clusters: tuple[str, ...]


class Culprit(NamedTuple):
    """A template that keeps a cluster from being healthy."""

    key: Key | None
    """None for the one whose rollout it is."""
    cause: Cause | None

    def __str__(self) -> str:
        words = (self.cause.reason, self.cause.message[:_MAX_CAUSE_LENGTH]) if self.cause else ()
        return ": ".join(filter(None, (str(self.key or ""), *words)))


@dataclass(frozen=True, kw_only=True)
class RolloutContext:
    """What a step of a rollout reads."""

    policy: RolloutSpec
    stages: Sequence[Stage]
    orders: Orders
    now: datetime
    failed_over: Sequence[str] = ()
    """Clusters under eviction for bad health. A wave must not succeed because they left it."""
    suspended: bool = False
    unscheduled: Sequence[str] = ()
    """Updated clusters that were just unscheduled. A wave must not succeed because they left it."""
    culprits: Mapping[str, Sequence[Culprit]] = field(default_factory=dict)
    """By cluster, what is not healthy there."""

    def blaming(self, culprits: Mapping[str, Sequence[Culprit]]) -> "RolloutContext":
        return amend(self, culprits=culprits)


def failed_over(spec: BindingSpec) -> list[str]:
    return [task.from_cluster for task in spec.graceful_eviction_tasks if task.reason == APPLICATION_FAILURE]


def stages_of(policy: RolloutSpec, clusters: Sequence[Cluster]) -> list[Stage]:
    stages, left = [], sorted(clusters, key=lambda cluster: cluster.name)
    for wave in policy.waves:
        stages.append(Stage(wave, tuple(cluster.name for cluster in left if matches(wave.clusters, cluster))))
        left = [cluster for cluster in left if not matches(wave.clusters, cluster)]
    return [*stages, Stage(Wave(), tuple(cluster.name for cluster in left))] if left else stages


def with_first_soak(stages: Sequence[Stage], seconds: int) -> list[Stage]:
    """Keeps what may be only the start of a change in its first wave, unless an approval will."""
    filled = [index for index, stage in enumerate(stages) if stage.clusters]
    if not filled or any(stages[index].wave.require_approval for index in filled[1:2]):
        return list(stages)
    wave, clusters = stages[at := filled[0]]
    soaking = Stage(replace(wave, soak_seconds=max(wave.soak_seconds, seconds)), clusters)
    return [*stages[:at], soaking, *stages[at + 1 :]]


def revision_by_cluster(rollout: Rollout) -> dict[str, str]:
    return {cluster: use.name for use in rollout.revisions for cluster in use.clusters}


def begin(before: Rollout, target: str) -> Rollout:
    """Begin a rollout, superseding any that is under way. Each cluster keeps its revision until its wave."""
    fresh = _waiting(before, "Progressing")
    return replace(fresh, serial=before.serial + 1, target=target, wave=None, retries=None, failure="")


def assign_new_clusters(rollout: Rollout, context: RolloutContext, clusters: Sequence[str]) -> Rollout:
    passed = {name for stage in context.stages[: rollout.wave or 0] for name in stage.clusters}
    ahead = passed if rollout.phase not in STOPPED else set()
    have = revision_by_cluster(rollout)
    fallback = rollout.stable or rollout.target
    wanted = {name: have.get(name, rollout.target if name in ahead else fallback) for name in clusters}
    rollout = _assign(rollout, wanted)
    # It may be coming back to a copy of the target, which a spell on the stable revision would roll back.
    if late := [name for name in _started_at_once(rollout, context, have) if name not in have]:
        return _start(rollout, late, context)[0]
    return rollout


def _started_at_once(rollout: Rollout, context: RolloutContext, have: Mapping[str, str]) -> Sequence[str]:
    """The clusters of the wave that is under way, unless it takes only a few at a time."""
    if rollout.phase not in ("Progressing", "Soaking") or (index := rollout.wave) is None:
        return ()
    for wave, members in context.stages[index : index + 1]:
        if not wave.max_parallel and any(have.get(name) == rollout.target for name in members):
            return members
    return ()


def withdrawn(rollout: Rollout, before: Rollout, waiting: Iterable[str]) -> Rollout:
    """A rollback to no copy at all, in which the `waiting` clusters still have their revision."""
    have = revision_by_cluster(before)
    wanted = dict.fromkeys(have, ABSENT) | {name: have[name] for name in waiting}
    return _assign(replace(rollout, revisions=before.revisions), wanted)


def complete(rollout: Rollout) -> Rollout:
    previous = rollout.previous if rollout.stable == rollout.target else rollout.stable
    done = replace(
        _waiting(rollout, "Complete"),
        stable=rollout.target,
        previous="" if previous == ABSENT else previous,  # To undo is never to remove a template everywhere.
        wave=None,
        failure="",
    )
    return _assign(done, dict.fromkeys(revision_by_cluster(rollout), rollout.target))


def advance(
    rollout: Rollout, context: RolloutContext, healthy: Mapping[str, bool]
) -> tuple[Rollout, datetime | None]:
    """Take one step, and return when time alone may allow the next.

    `healthy` is about the revision that each cluster has been given. A cluster that is missing from it has
    not been heard from, and nothing moves or fails on its account.
    """
    orders = context.orders.applying_to(rollout.serial)
    if orders.undo:
        return _undone(rollout), None
    if rollout.phase in STOPPED and orders.retries > (rollout.retries or 0):
        wave = rollout.wave if rollout.phase == "Halted" else None
        rollout = replace(rollout, phase="Progressing", wave=wave, retries=orders.retries, failure="")
    if rollout.phase in (*STOPPED, "Complete"):
        return rollout, None
    if _lost_its_wave(rollout, context):
        failure = f"{name_some(context.unscheduled)} left before the wave was done"
        return replace(_waiting(rollout, "Halted"), failure=failure), None
    if orders.paused:
        return _waiting(rollout, "Paused"), None
    if rollout.target == rollout.stable:  # Going back to what is known to be good needs no caution.
        return complete(rollout), None
    updated = {name for name, revision in revision_by_cluster(rollout).items() if revision == rollout.target}
    if evicted := sorted(updated.union(context.unscheduled).intersection(context.failed_over)):
        return _failed(rollout, f"{name_some(evicted)} failed over", context), None
    for index in range(min(rollout.wave or 0, max(len(context.stages) - 1, 0)), len(context.stages)):
        if step := _work_on(replace(rollout, wave=index), index, context, orders, healthy):
            return step
        rollout = _waiting(rollout, "Progressing")
    return complete(rollout), None


def _lost_its_wave(rollout: Rollout, context: RolloutContext) -> bool:
    """Whether the wave lost all that had the new revision, with later waves still to come."""
    have, index = revision_by_cluster(rollout), rollout.wave or 0
    if not context.unscheduled or context.failed_over or rollout.phase == "AwaitingApproval":
        return False
    current = [name for stage in context.stages[index : index + 1] for name in stage.clusters]
    ahead = [name for stage in context.stages[index:] for name in stage.clusters]
    return bool(ahead) and all(have[name] != rollout.target for name in current)


def _work_on(
    rollout: Rollout, index: int, context: RolloutContext, orders: Orders, healthy: Mapping[str, bool]
) -> tuple[Rollout, datetime | None] | None:
    """Take the next step in one wave. None once the wave is done."""
    (wave, members), have = context.stages[index], revision_by_cluster(rollout)
    earlier = [name for stage in context.stages[:index] for name in stage.clusters]
    if behind := [name for name in earlier if have[name] != rollout.target]:  # The waves were edited.
        return _start(rollout, behind, context)
    updated = [name for name in members if have[name] == rollout.target]
    if any(name not in healthy for name in (*earlier, *updated)):
        # Time in which the hub could not see, or not deliver, does not count against the revision.
        since = rollout.waiting_since
        expired = since is not None and _deadline(since, context) <= context.now
        return replace(rollout, waiting_since=None) if expired or context.suspended else rollout, None
    unhealthy = [name for name in (*earlier, *updated) if not healthy[name]]
    untouched = [name for name in members if have[name] != rollout.target]
    if untouched and all(healthy[name] for name in earlier):
        if wave.require_approval and not updated and orders.approved_waves <= index:
            return _waiting(rollout, "AwaitingApproval"), None
        if (room := (wave.max_parallel or len(members)) - len(unhealthy)) > 0:
            return _start(rollout, untouched[:room], context)
    if unhealthy:
        return _await_health(rollout, unhealthy, context)
    since = rollout.healthy_since or context.now
    soak = wave.soak_seconds
    if members and soak and (end := since + timedelta(seconds=full_seconds(soak))) > context.now:
        return replace(rollout, phase="Soaking", healthy_since=since, waiting_since=None, rescaled=False), end
    return None


def _start(rollout: Rollout, clusters: Sequence[str], context: RolloutContext) -> tuple[Rollout, datetime]:
    rollout = _assign(rollout, revision_by_cluster(rollout) | dict.fromkeys(clusters, rollout.target))
    started = replace(rollout, phase="Progressing", waiting_since=context.now, healthy_since=None)
    return started, _deadline(context.now, context)


def _await_health(
    rollout: Rollout, unhealthy: Sequence[str], context: RolloutContext
) -> tuple[Rollout, datetime | None]:
    since, soak = rollout.waiting_since or context.now, rollout.healthy_since if rollout.rescaled else None
    if (deadline := _deadline(since, context)) > context.now:
        return replace(rollout, phase="Progressing", waiting_since=since, healthy_since=soak), deadline
    failure = f"{name_some(unhealthy)} not healthy within {context.policy.progress_deadline_seconds} s"
    culprits = {found.key: found for name in unhealthy[::-1] for found in context.culprits.get(name, ())}
    if described := sorted(filter(None, map(str, culprits.values()))):
        failure += f" ({name_some(described, 3)})"
    return _failed(rollout, failure, context), None


def _failed(rollout: Rollout, failure: str, context: RolloutContext) -> Rollout:
    if context.policy.on_failure == "Rollback" and rollout.stable:
        return _rolled_back(rollout, rollout.stable, failure)
    return replace(_waiting(rollout, "Halted"), failure=failure)


def _deadline(since: datetime, context: RolloutContext) -> datetime:
    return since + timedelta(seconds=full_seconds(context.policy.progress_deadline_seconds))


def _waiting(rollout: Rollout, phase: Phase) -> Rollout:
    return replace(rollout, phase=phase, waiting_since=None, healthy_since=None, rescaled=False)


def undo_revision(rollout: Rollout) -> str:
    """What undo would return to. Empty if there is nothing."""
    return rollout.previous if rollout.phase == "Complete" else rollout.stable


def _undone(rollout: Rollout) -> Rollout:
    if rollout.phase == "RolledBack" or not (good := undo_revision(rollout)):
        return rollout
    previous = "" if rollout.phase == "Complete" else rollout.previous
    return _rolled_back(replace(rollout, previous=previous), good, "undone on request")


def _rolled_back(rollout: Rollout, good: str, failure: str) -> Rollout:
    rollout = replace(_waiting(rollout, "RolledBack"), stable=good, failure=failure)
    return _assign(rollout, dict.fromkeys(revision_by_cluster(rollout), good))


def _assign(rollout: Rollout, wanted: Mapping[str, str]) -> Rollout:
    """Record each cluster's revision, and keep only those that are in use or can be returned to."""
    known = {use.name: use for use in rollout.revisions}
    pinned = set(filter(None, (rollout.target, rollout.stable, rollout.previous)))
    names = [
        name for name in dict.fromkeys((*known, rollout.target)) if name in pinned or name in wanted.values()
    ]
    # Clusters left on the oldest of many abandoned revisions go back to the stable one.
    dropped = [name for name in names if name not in pinned][: max(0, len(names) - MAX_REVISIONS)]
    fallback = rollout.stable or rollout.target
    wanted = {cluster: fallback if name in dropped else name for cluster, name in wanted.items()}
    uses = []
    for name in names:
        if name not in dropped:
            clusters = tuple(sorted(cluster for cluster in wanted if wanted[cluster] == name))
            uses.append(replace(known.get(name, RevisionUse(name=name)), clusters=clusters))
    return replace(rollout, revisions=tuple(uses))


def status_of(
    rollout: Rollout, policy: RolloutPolicy, stages: Sequence[Stage], healthy: Mapping[str, bool]
) -> RolloutStatus:
    return RolloutStatus(
        policy=policy.metadata.name,
        cluster_scoped=not policy.metadata.namespace,
        phase=rollout.phase,
        revision=rollout.target,
        message=describe(rollout, len(stages)),
        waves=wave_statuses(rollout, stages, healthy),
    )


def wave_statuses(
    rollout: Rollout, stages: Sequence[Stage], healthy: Mapping[str, bool]
) -> tuple[WaveStatus, ...]:
    have, statuses = revision_by_cluster(rollout), []
    for index, stage in enumerate(stages):
        updated = tuple(name for name in stage.clusters if have.get(name) == rollout.target)
        ready = tuple(name for name in updated if healthy.get(name))
        statuses.append(
            WaveStatus(state=_state(rollout, index), clusters=stage.clusters, updated=updated, healthy=ready)
        )
    return tuple(statuses)


def _state(rollout: Rollout, index: int) -> WaveState:
    if rollout.phase == "Complete":
        return "Done"
    if rollout.phase == "RolledBack" and rollout.wave is None:  # It was undone, and no wave was under way.
        return "Waiting"
    if index != (rollout.wave or 0):
        return "Done" if index < (rollout.wave or 0) and rollout.phase != "RolledBack" else "Waiting"
    states: dict[Phase, WaveState] = {"Progressing": "Progressing", "Soaking": "Soaking"}
    return "Failed" if rollout.phase in STOPPED else states.get(rollout.phase, "Waiting")


def describe(rollout: Rollout, stage_count: int) -> str:
    wave = f"wave {(rollout.wave or 0) + 1} of {stage_count}"
    return {
        "Progressing": f"waiting for {wave} to be healthy",
        "Soaking": f"{wave} is healthy, and soaking",
        "AwaitingApproval": f"{wave} waits for `navarch rollout approve`",
        "Paused": f"paused at {wave}",
        "Halted": f"halted at {wave}: {rollout.failure}",
        "RolledBack": f"rolled back to revision {rollout.stable}: {rollout.failure}",
        "Complete": "every cluster has the latest revision",
    }[rollout.phase]
