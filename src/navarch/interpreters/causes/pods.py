"""Reads from a pod's status why it is not ready.

A container's termination message is its own output, and a runtime's error can quote its environment. So only
the messages that are known to hold neither are passed on.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from navarch.api.kinds.copies import Cause
from navarch.interpreters.causes.symptoms import cause_in, make_cause, seconds_of
from navarch.interpreters.references import collect
from navarch.interpreters.status import conditions_of, count, holds, status_of
from navarch.interpreters.volumes import mounted_claims
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

IMAGE_PULL = "ImagePullBackOff"
_STARTING = ("ContainerCreating", "PodInitializing")
_IMAGE_FAULTS = ("InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable")
_BACK_OFF = re.compile(r'^Back-off pulling image "[^"]*"(: ErrImagePull: )?')
_SAFE_CONFIG_ERROR = re.compile(
    r'(secret|configmap) "[^"]*" not found$|couldn\'t find key |container has runAsNonRoot'
)
_MIN_PROBE_SECONDS = 30


class PodStage(Enum):
    """How far a pod has come."""

    UNSCHEDULED = auto()
    PREPARING = auto()
    """Its node is mounting its volumes and making its sandbox."""
    INITIALIZING = auto()
    """An init container runs."""
    STARTING = auto()
    RUNNING = auto()
    """Its containers run, and it is not ready."""
    READY = auto()


class PodState(NamedTuple):
    """What a pod's status says, without all that changes at each restart."""

    stage: PodStage
    uid: str = ""
    since: float = 0
    """When it was created, or stopped being ready."""
    cause: Cause | None = None
    probe_seconds: int = 0
    """How long its probes may fail while it starts."""
    claims: tuple[str, ...] = ()
    """The PersistentVolumeClaims of a pod that has no node."""


def pod_state(pod: Obj) -> PodState:
    status = status_of(pod)
    conditions = conditions_of(status)
    if holds(status, "Ready"):
        return PodState(PodStage.READY)
    uid, created = pod["metadata"].get("uid", ""), pod["metadata"].get("creationTimestamp")
    since = seconds_of(dig(conditions, "Ready", "lastTransitionTime") or created)
    if not pod["spec"].get("nodeName"):
        is_refused = dig(conditions, "PodScheduled", "reason") in ("Unschedulable", "SchedulerError")
        cause = cause_in(conditions["PodScheduled"]) if is_refused else None
        return PodState(PodStage.UNSCHEDULED, uid, since, cause, claims=tuple(mounted_claims(pod)))
    containers = _container_statuses(pod)
    cause = next(filter(None, (_container_cause(pod, container) for container in containers)), None)
    if status.get("phase") == "Running":
        if not cause and _has_only_finished_helpers(status):
            return PodState(PodStage.READY)
        starts = map(seconds_of, collect(status, "containerStatuses.*.state.running.startedAt"))
        return PodState(PodStage.RUNNING, uid, max([since, *starts]), cause, _probe_seconds(pod))
    if any("running" in state for state in collect(status, "initContainerStatuses.*.state")):
        return PodState(PodStage.INITIALIZING, uid, since, cause)
    has_begun = holds(status, "PodReadyToStartContainers") or any(
        "waiting" not in container.get("state", {}) for container in containers
    )
    return PodState(PodStage.STARTING if has_begun else PodStage.PREPARING, uid, since, cause)


def failure_of(pod: Obj) -> Cause:
    """Why a pod ended in the phase Failed."""
    status = status_of(pod)
    if status.get("reason"):  # Such as Evicted. The kubelet wrote the message.
        return make_cause(status["reason"], status.get("message"))
    return next(filter(None, map(_exit_cause, _container_statuses(pod))), make_cause("Failed"))


def _exit_cause(container: Obj) -> Cause | None:
    ended = dig(container, "state", "terminated") or {}
    if not ended.get("exitCode"):
        return None
    message = f"container {container['name']} exited with code {ended['exitCode']}"
    return make_cause(ended.get("reason") or "Error", message)


def _has_only_finished_helpers(status: Obj) -> bool:
    """Whether the pod is not ready merely because some of its containers have done their work."""
    unready = [
        container for container in collect(status, "containerStatuses.*") if not container.get("ready")
    ]
    return bool(unready) and all(
        dig(container, "state", "terminated", "exitCode") == 0 for container in unready
    )


def _container_statuses(pod: Obj) -> list[Obj]:
    return collect(pod, "status.initContainerStatuses.*") + collect(pod, "status.containerStatuses.*")


def _container_cause(pod: Obj, container: Obj) -> Cause | None:
    if container.get("ready"):
        return None
    if _is_crashing(pod, container):
        ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated") or {}
        if ended.get("reason") == "OOMKilled":
            return make_cause("OOMKilled", f"container {container['name']} keeps running out of memory")
        how = f" with code {ended['exitCode']}" if "exitCode" in ended else ""
        return make_cause("CrashLoopBackOff", f"container {container['name']} keeps exiting{how}")
    waiting = dig(container, "state", "waiting") or {}
    reason, message = waiting.get("reason"), waiting.get("message", "")
    if reason in (IMAGE_PULL, "ErrImagePull"):  # The two alternate.
        detail = _BACK_OFF.sub("", message)
        return make_cause(IMAGE_PULL, f"cannot pull {container.get('image')}" + (detail and f": {detail}"))
    if not reason or reason in _STARTING:
        return _exit_cause(container)
    is_safe = reason in _IMAGE_FAULTS or _SAFE_CONFIG_ERROR.match(message)
    return make_cause(reason, message if is_safe else f"container {container['name']} cannot start")


def _is_crashing(pod: Obj, container: Obj) -> bool:
    """Whether the container is anywhere in a crash loop: ended, backing off, or started once more."""
    state, restarts = container.get("state", {}), count(container, "restartCount")
    if "waiting" in state:
        return bool(state["waiting"].get("reason") == "CrashLoopBackOff")
    if "terminated" in state:
        policy = pod["spec"].get("restartPolicy", "Always")
        return policy != "Never" and bool(
            state["terminated"].get("exitCode") or (restarts and policy == "Always")
        )
    # One that had been running until it lost its readiness may have restarted long ago.
    lost_readiness = dig(conditions_of(status_of(pod)), "Ready", "lastTransitionTime") or ""
    return restarts > 1 and (dig(state, "running", "startedAt") or "") >= lost_readiness


def _probe_seconds(pod: Obj) -> int:
    def allowance(probe: Obj) -> int:
        attempts = count(probe, "periodSeconds") * count(probe, "failureThreshold")
        return count(probe, "initialDelaySeconds") + attempts

    totals = (
        allowance(container.get("startupProbe", {})) + allowance(container.get("readinessProbe", {}))
        for container in pod["spec"]["containers"]
    )
    return max([_MIN_PROBE_SECONDS, *totals])
