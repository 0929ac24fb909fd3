"""Decides which set each cluster is in, and what a set's status says."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from difflib import get_close_matches

from msgspec.structs import replace

from navarch.api.conditions import Condition, condition, set_transition_times
from navarch.api.problems import PolicyProblem, ProblemReason
from navarch.api.services.cluster_sets import (
    SET_READY,
    ClusterSet,
    ClusterSetStatus,
    SetMember,
    SetMemberState,
)
from navarch.objects.text import name_some
from navarch.planner.scheduling.filters import matching
from navarch.planner.scheduling.model import Candidate

_MAX_PROBLEMS = 10


def assign(sets: Iterable[ClusterSet], candidates: Mapping[str, Candidate]) -> dict[str, str]:
    """The set of each cluster that has one.

    A cluster stays in its set for as long as that selects it, so that no other set's edit can take it away.
    Otherwise the oldest set gets it.
    """
    kept: dict[str, str] = {}
    offered: dict[str, str] = {}
    for cluster_set in sorted(sets, key=_age):
        members = {found.name for found in cluster_set.status.members if not _is_leaving(found)}
        for cluster in _selected(cluster_set, candidates):
            (kept if cluster in members else offered).setdefault(cluster, cluster_set.metadata.name)
    return offered | kept


def listed_clusters(sets: Iterable[ClusterSet]) -> set[str]:
    """The clusters that may hold imports. Nothing is written to any other."""
    return {member.name for cluster_set in sets for member in cluster_set.status.members}


def set_status(
    cluster_set: ClusterSet,
    assigned: Mapping[str, str],
    candidates: Mapping[str, Candidate],
    found: Mapping[str, SetMember],
    leaving: Mapping[str, str],
    now: datetime,
) -> ClusterSetStatus:
    """The set's status.

    `found` has the state of members that has been found out in this term. Others keep theirs, so that a
    restart causes no write. `leaving` has the former members that must stay listed, each with the reason.
    """
    name, before = cluster_set.metadata.name, cluster_set.status
    known = {member.name: member for member in before.members if not _is_leaving(member)} | dict(found)
    members = {
        cluster: known.get(cluster) or _member(cluster, SetMemberState.PENDING, "it has not been read yet")
        for cluster, owner in assigned.items()
        if owner == name
    }
    members |= {cluster: _member(cluster, SetMemberState.LEAVING, why) for cluster, why in leaving.items()}
    listed = tuple(members[cluster] for cluster in sorted(members))
    problems = tuple(set_problems(cluster_set, assigned, candidates))[:_MAX_PROBLEMS]
    ready = replace(_readiness(listed, problems), observed_generation=cluster_set.metadata.generation)
    conditions = set_transition_times([ready], before.conditions, now)
    return ClusterSetStatus(members=listed, problems=problems, conditions=conditions)


def _age(cluster_set: ClusterSet) -> tuple[float, str]:
    created = cluster_set.metadata.creation_timestamp
    return created.timestamp() if created else float("inf"), cluster_set.metadata.name


def _member(cluster: str, state: SetMemberState, message: str) -> SetMember:
    return SetMember(name=cluster, state=state, message=message)


def _is_leaving(member: SetMember) -> bool:
    return member.state == SetMemberState.LEAVING


def _selected(cluster_set: ClusterSet, candidates: Mapping[str, Candidate]) -> list[str]:
    if cluster_set.metadata.deletion_timestamp:
        return []
    return sorted(
        name for name in matching(cluster_set.spec.clusters, candidates) if not candidates[name].leaving
    )


def set_problems(
    cluster_set: ClusterSet, assigned: Mapping[str, str], candidates: Mapping[str, Candidate]
) -> Iterator[PolicyProblem]:
    if cluster_set.metadata.deletion_timestamp:
        return
    selected, taken = _selected(cluster_set, candidates), dict[str, list[str]]()
    for cluster in selected:
        if assigned[cluster] != cluster_set.metadata.name:
            taken.setdefault(assigned[cluster], []).append(cluster)
    for other, clusters in taken.items():
        message = f"a cluster is in one set at most, and the ClusterSet {other} has {name_some(clusters)}"
        yield PolicyProblem(reason="InAnotherSet", field="spec.clusters", message=message)
    affinity = cluster_set.spec.clusters
    for field, names in (("clusterNames", affinity.cluster_names), ("exclude", affinity.exclude)):
        if unknown := [name for name in names if name not in candidates]:
            meant = get_close_matches(unknown[0], candidates, n=1)
            hint = f"; did you mean {meant[0]}?" if meant else ""
            reason, message = ProblemReason.UNKNOWN_CLUSTER, f"no cluster is named {name_some(unknown)}{hint}"
            yield PolicyProblem(reason=reason, field=f"spec.clusters.{field}", message=message)
    if not selected:
        yield PolicyProblem(reason="NoClusters", field="spec.clusters", message="it selects no cluster")


def _readiness(members: Sequence[SetMember], problems: Sequence[PolicyProblem]) -> Condition:
    if behind := [
        f"{found.name}: {found.message}" for found in members if found.state != SetMemberState.ACTIVE
    ]:
        return condition(SET_READY, False, "MembersNotReady", "; ".join(behind))
    if problems:
        return condition(SET_READY, False, problems[0].reason, problems[0].message)
    return condition(SET_READY, True, "Sharing")
