"""Volcano's Job."""

from collections.abc import Iterator

from navarch.interpreters.components.kind import (
    ComponentKind,
    PodSet,
    RunState,
    RunStatus,
    count_at,
    map_at,
    maps_at,
)
from navarch.interpreters.references import Reference
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, pick, put

_TASK_DEFAULTS = ("name",), ("maxRetry",), ("template", "spec", "dnsPolicy")
_STATES = {
    "Running": RunState.RUNNING,
    "Completing": RunState.RUNNING,
    "Restarting": RunState.FAILING,
    "Aborting": RunState.FAILING,
    "Aborted": RunState.FAILING,  # It can be resumed, so it has not ended.
    "Terminating": RunState.FAILING,
    "Completed": RunState.SUCCEEDED,
    "Terminated": RunState.FAILED,
    "Failed": RunState.FAILED,
}


def _pod_sets(job: Obj) -> Iterator[PodSet]:
    for index, task in enumerate(maps_at(job, "spec", "tasks")):
        name = str(task.get("name") or f"task-{index}")
        yield PodSet(name, count_at(task, "replicas", default=0), map_at(task, "template", "spec"))


def _run_status(job: Obj) -> RunStatus:
    state = map_at(job, "status", "state")
    phase = str(state.get("phase") or "")
    return RunStatus(
        _STATES.get(phase, RunState.STARTING), state.get("reason") or phase, state.get("message")
    )


def _keep_filled_in(manifest: Obj, copy: Obj) -> None:
    """Volcano fills these in, inside lists that an apply replaces whole, and refuses to have them changed."""
    for task, stored in zip(maps_at(manifest, "spec", "tasks"), maps_at(copy, "spec", "tasks"), strict=False):
        for path in _TASK_DEFAULTS:
            if not dig(task, *path) and (value := dig(stored, *path)):
                put(task, path, value)
    live = {str(volume.get("mountPath")): volume for volume in maps_at(copy, "spec", "volumes")}
    for volume in maps_at(manifest, "spec", "volumes"):
        if not volume.get("volumeClaimName"):
            volume |= pick(live.get(str(volume.get("mountPath")), {}), "volumeClaimName")


VOLCANO_JOB = ComponentKind(
    pod_sets=_pod_sets,
    run_status=_run_status,
    keep=_keep_filled_in,
    references=(Reference("PersistentVolumeClaim", "spec.volumes.*.volumeClaimName"),),
    counts=("pending", "running", "succeeded", "failed", "terminating", "unknown", "taskStatusCount"),
)
