"""A leader's side of a shared rollout: which revision of each follower belongs to each of its own.

A follower stores its own revisions, and gives each cluster the one that is pinned to the leader's revision
there. So one write of the leader's record moves all of them, and a kill can separate none from the others.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from navarch.api.kinds.rollouts import ABSENT, PinnedTemplate, Rollout
from navarch.objects.identity import Key
from navarch.planner.model.releases import Follower
from navarch.planner.model.workloads import JOB, is_workload
from navarch.planner.rollout.history import describe_change
from navarch.planner.rollout.waves import Culprit, revision_by_cluster

Pins = Mapping[Key, str]
"""A revision of each of some followers."""


def with_entries(rollout: Rollout, entries: Iterable[PinnedTemplate]) -> Rollout:
    return replace(rollout, pinned=tuple(sorted(entries, key=lambda entry: entry.key)))


def adopt(rollout: Rollout, followers: Iterable[Follower]) -> Rollout:
    """Pin what a follower's clusters already have to each revision that has no pin for it, or a lost one.

    So a follower that is new to the leader starts no rollout, unless it is edited or is an addition.
    """
    entries = {entry.key: entry for entry in rollout.pinned}
    for follower in followers:
        if follower.progress is None:
            continue
        key, own = follower.key, follower.rollout
        # A workload that comes to share a dependency must not take it back from where others have brought it.
        is_shared = key not in entries and own.part_of == "Dependency" and follower.progress.is_pinned
        baseline = own.target if is_shared else own.stable
        entry = entries.get(key) or PinnedTemplate(**key._asdict())
        known = {ABSENT, *(use.name for use in own.revisions)}
        pins = ((use.name, entry.revisions.get(use.name)) for use in rollout.revisions)
        revisions = {name: pin if pin is not None and pin in known else baseline for name, pin in pins}
        entries[key] = replace(entry, revisions=revisions)
    return with_entries(rollout, entries.values())


def pins_of(rollout: Rollout, revision: str) -> dict[Key, str]:
    return {entry.key: entry.revisions[revision] for entry in rollout.pinned if revision in entry.revisions}


def has_pins(rollout: Rollout, revision: str, wanted: Pins) -> bool:
    return wanted.items() <= pins_of(rollout, revision).items()


def with_pins(rollout: Rollout, revision: str, pins: Pins) -> Rollout:
    entries = (
        replace(entry, revisions=entry.revisions | {revision: pins[entry.key]})
        if entry.key in pins
        else entry
        for entry in rollout.pinned
    )
    return replace(rollout, pinned=tuple(entries))


def describe_changes(before: Pins, after: Pins) -> list[str]:
    changed = (key for key in sorted(after) if before.get(key) != after[key])
    return [describe_change(key, before.get(key), after[key]) for key in changed]


def pruned(rollout: Rollout, is_needed: Callable[[PinnedTemplate], bool]) -> Rollout:
    """Drop the pins of revisions that are no longer kept, and then the entries that are not needed."""
    kept = {use.name for use in rollout.revisions}
    entries = (
        replace(entry, revisions={name: pin for name, pin in entry.revisions.items() if name in kept})
        for entry in rollout.pinned
    )
    return replace(rollout, pinned=tuple(filter(is_needed, entries)))


def is_changed(rollout: Rollout, entry: PinnedTemplate) -> bool:
    """Whether the follower is part of the change that is being rolled out."""
    return entry.revisions.get(rollout.target) != entry.revisions.get(rollout.stable)


def with_followers(
    rollout: Rollout, followers: Sequence[Follower], healthy: Mapping[str, bool]
) -> tuple[dict[str, bool], dict[str, list[Culprit]]]:
    """The health of each cluster once its followers count too, and the followers that are unhealthy there.

    Those count that the change touches, and the workloads that keep running, since it may break them.
    """
    have, merged = revision_by_cluster(rollout), dict(healthy)
    unhealthy: dict[str, list[Culprit]] = {}
    is_shared = len({follower.key.namespace for follower in followers} - {""}) > 1
    for follower in followers:
        if (entry := rollout.pinned_template(follower.key)) is None:
            continue
        spec, is_touched = follower.binding.spec, is_changed(rollout, entry)
        if not is_touched and (not is_workload(spec) or follower.key.group_kind == JOB):
            continue
        for cluster in spec.wanted_clusters() & merged.keys():
            state = _health(follower, cluster, entry.revisions.get(have[cluster]), is_touched=is_touched)
            if state is None:
                del merged[cluster]
            elif not state:
                merged[cluster] = False
                unhealthy.setdefault(cluster, []).append(_culprit(follower, cluster, is_shared=is_shared))
    return merged, unhealthy


def _culprit(follower: Follower, cluster: str, *, is_shared: bool) -> Culprit:
    """Every follower's binding repeats a failure, so one that other namespaces share gives only a reason."""
    cause = follower.progress.copies[cluster].cause if follower.progress else None
    return Culprit(follower.key, replace(cause, message="") if cause and is_shared else cause)


def _health(follower: Follower, cluster: str, pin: str | None, *, is_touched: bool) -> bool | None:
    if follower.progress is None:
        return True if follower.is_decided and not is_touched else None
    if (copy := follower.progress.copies.get(cluster)) is None or pin not in copy.asked:
        return None  # It has yet to hear of this step.
    if copy.revision != pin or (copy.is_held and not is_touched):
        return True  # Another leader holds it back, and will prove it when it gets there.
    return copy.is_healthy


def first_awaited(
    rollout: Rollout, revision: str | None, followers: Sequence[Follower], cluster: str
) -> Key | None:
    """The first follower that has yet to arrive with the cluster's revision. A hook has to finish."""
    for follower in followers:
        entry, progress = rollout.pinned_template(follower.key), follower.progress
        if entry is None or revision is None or (pin := entry.revisions.get(revision, ABSENT)) == ABSENT:
            continue
        if progress is None:
            if not follower.is_decided and cluster in follower.binding.spec.wanted_clusters():
                return follower.key
        elif (copy := progress.copies.get(cluster)) and not copy.is_held:
            has_arrived = copy.is_healthy if progress.runs_first else copy.is_answered
            if pin not in copy.asked or (copy.revision == pin and not has_arrived):
                return follower.key
    return None
