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
from navarch.objects.pointers import pick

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


def _keep_claim_names(manifest: Obj, copy: Obj) -> None:
    """The controller makes a claim for each volume that describes one, and writes its name into the job."""
    live = {str(volume.get("mountPath")): volume for volume in maps_at(copy, "spec", "volumes")}
    for volume in maps_at(manifest, "spec", "volumes"):
        if not volume.get("volumeClaimName"):
            volume |= pick(live.get(str(volume.get("mountPath")), {}), "volumeClaimName")


VOLCANO_JOB = ComponentKind(
    pod_sets=_pod_sets,
    run_status=_run_status,
    keep=_keep_claim_names,
    references=(Reference("PersistentVolumeClaim", "spec.volumes.*.volumeClaimName"),),
    counts=("pending", "running", "succeeded", "failed", "terminating", "unknown", "taskStatusCount"),
)
