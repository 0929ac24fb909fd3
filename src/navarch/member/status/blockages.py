"""Counts the replicas of a copy whose pods fit no node, or are refused by a quota.

The hub moves such replicas by scaling the copy down, so it must also learn how far that is safe.
"""

import re
import time
from collections.abc import Sequence

from navarch.api.kinds.copies import Blockage, Cause
from navarch.errors import PendingError
from navarch.interpreters.causes.diagnosis import GRACE_SECONDS
from navarch.interpreters.causes.pods import PodStage, PodState
from navarch.interpreters.causes.symptoms import seconds_of
from navarch.interpreters.status import conditions_of, count, status_of
from navarch.interpreters.volumes import claim_templates, is_bound, is_stateful_set, mounted_claims
from navarch.kube import Client
from navarch.kube.resources import PODS, STATEFUL_SETS, VOLUME_CLAIMS
from navarch.member.status.pods import PodIndex
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.model.workloads import JOB

_QUOTA_REFUSAL = re.compile(r"\b(exceeded|failed) quota: |\binsufficient quota to ")
"""The API server has no reason for it, and controllers pass on only the message."""
_COUNTS = ("replicas", "readyReplicas", "availableReplicas")


async def find_blockage(
    client: Client, index: PodIndex, key: Key, live: Obj, causes: Sequence[Cause]
) -> Blockage | None:
    """None unless some pods are blocked.

    Raises KubeError if its pods or claims cannot be read, and PendingError if it is too early to tell.
    """
    status = status_of(live)
    waiting = [pod for pod in index.owned_by(key) if pod.state.stage is PodStage.UNSCHEDULED]
    unschedulable = sum(_is_refused(pod.state) for pod in waiting)
    over_quota = _is_over_quota(key, status, causes)
    if not (unschedulable or over_quota):
        return None
    if not unschedulable and await _has_ending_pods(client, live):
        raise PendingError("the quota may be taken by pods that are ending")
    existing = count(status, "active" if key.group_kind == JOB else "replicas")
    running = max(existing - len(waiting), count(status, "readyReplicas"), count(status, "availableReplicas"))
    if not is_built_in(key.group) and status.keys().isdisjoint(_COUNTS):
        pinned = None  # The pods that wait may be helpers, and nothing tells how many replicas run.
    elif is_stateful_set(key):
        if unschedulable and dig(live, "spec", "podManagementPolicy") != "Parallel":
            unschedulable += max(0, count(live, "spec", "replicas") - existing)
        pinned = await _pinned_ordinals(client, live)
    elif sets := {pod.owners[0] for pod in waiting if pod.owners[0].group_kind == STATEFUL_SETS.group_kind}:
        owned = await client.get(STATEFUL_SETS, min(sets).name, key.namespace) if len(sets) == 1 else None
        pinned = await _pinned_ordinals(client, owned) if owned else None
    else:
        claims = {*mounted_claims(live), *(claim for pod in waiting for claim in pod.state.claims)}
        pinned = None if claims and claims & await _bound_claims(client, key.namespace) else 0
    return Blockage(
        running=running,
        unschedulable=unschedulable,
        over_quota=over_quota,
        pinned=max(running, pinned or 0),
        immovable=pinned is None,
    )


def _is_over_quota(key: Key, status: Obj, causes: Sequence[Cause]) -> bool:
    messages = [cause.message for cause in causes]
    if not is_built_in(key.group):
        if "replicas" not in status:
            return False  # Without that count, replicas that run would pass for refused ones.
        messages += [str(found.get("message")) for found in conditions_of(status).values()]
    return any(map(_QUOTA_REFUSAL.search, messages))


def _is_refused(pod: PodState) -> bool:
    is_overdue = time.time() - pod.since >= GRACE_SECONDS
    return pod.cause is not None and pod.cause.reason == "Unschedulable" and is_overdue


def _selector(workload: Obj) -> str:
    labels = dig(workload, "spec", "selector", "matchLabels")
    return ",".join(f"{key}={value}" for key, value in labels.items()) if isinstance(labels, dict) else ""


async def _has_ending_pods(client: Client, live: Obj) -> bool:
    """A quota counts a deleted pod until its grace period is over, and the workload's status does not."""
    namespace, selector = live["metadata"].get("namespace"), _selector(live)
    pods = await client.list(PODS, namespace, labels=selector) if namespace and selector else ()
    return any(seconds_of(pod["metadata"].get("deletionTimestamp")) > time.time() for pod in pods)


async def _pinned_ordinals(client: Client, stateful_set: Obj) -> int | None:
    namespace = stateful_set["metadata"]["namespace"]
    has_claims = mounted_claims(stateful_set) or claim_templates(stateful_set)
    pods = await client.list(PODS, namespace, labels=_selector(stateful_set))
    scheduled = {pod["metadata"]["name"] for pod in pods if pod["spec"].get("nodeName")}
    return pinned_replicas(
        stateful_set, scheduled, await _bound_claims(client, namespace) if has_claims else set()
    )


def pinned_replicas(stateful_set: Obj, scheduled: set[str], bound: set[str]) -> int | None:
    """How many it must keep, as it shrinks from its last ordinal. None if its pods share a bound claim.

    `scheduled` names the pods that have a node, and `bound` the claims that have a volume.
    """
    if bound.intersection(mounted_claims(stateful_set)):
        return None
    name = re.escape(stateful_set["metadata"]["name"])
    prefixes = "|".join(map(re.escape, claim_templates(stateful_set)))
    pod, claim = re.compile(rf"{name}-(\d{{1,9}})"), re.compile(rf"(?:{prefixes})-{name}-(\d{{1,9}})")
    start, wanted = count(stateful_set, "spec", "ordinals", "start"), count(stateful_set, "spec", "replicas")
    used = (*map(pod.fullmatch, scheduled), *map(claim.fullmatch, bound))
    sizes = (int(found[1]) - start + 1 for found in used if found)
    return max((size for size in sizes if 0 < size <= wanted), default=0)


async def _bound_claims(client: Client, namespace: str) -> set[str]:
    claims = await client.list(VOLUME_CLAIMS, namespace)
    return {claim["metadata"]["name"] for claim in claims if is_bound(claim.get("status"))}
