"""Kubeflow's training jobs, which differ only in the name of their map of replica specs."""

from collections.abc import Iterator

from navarch.interpreters.components.kind import ComponentKind, PodSet, RunState, RunStatus, count_at, map_at
from navarch.interpreters.custom.described import filled_in
from navarch.interpreters.status import conditions_of, holds, status_of
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, put

_STATES = {
    "Failed": RunState.FAILED,
    "Succeeded": RunState.SUCCEEDED,
    "Suspended": RunState.SUSPENDED,
    "Restarting": RunState.FAILING,
    "Running": RunState.RUNNING,
    "Created": RunState.STARTING,
}
"""By condition. Several can be True, and then the first counts."""
_ELASTIC_WORKERS = "spec", "pytorchReplicaSpecs", "Worker", "replicas"


def _run_status(job: Obj) -> RunStatus:
    status = status_of(job)
    for name, state in _STATES.items():
        if holds(status, name):
            condition = conditions_of(status)[name]
            return RunStatus(state, condition.get("reason") or name, condition.get("message"))
    return RunStatus(RunState.STARTING)


def _keep_autoscaled(manifest: Obj, copy: Obj) -> None:
    """For an elastic policy with metrics, the operator makes an autoscaler that edits the job."""
    if dig(manifest, "spec", "elasticPolicy", "metrics") and (workers := dig(copy, *_ELASTIC_WORKERS)):
        put(manifest, _ELASTIC_WORKERS, workers)


def _training_job(field: str) -> ComponentKind:
    def pod_sets(job: Obj) -> Iterator[PodSet]:
        for role in sorted(map_at(job, "spec", field)):
            has_no_default = role == "Worker" and job.get("apiVersion") == "kubeflow.org/v2beta1"
            replicas = count_at(job, "spec", field, role, "replicas", default=0 if has_no_default else 1)
            yield PodSet(role.lower(), replicas, map_at(job, "spec", field, role, "template", "spec"))

    return ComponentKind(
        pod_sets=pod_sets,
        run_status=_run_status,
        keep=_keep_autoscaled if field in _ELASTIC_WORKERS else None,
        member_fields=(filled_in("runPolicy", "suspend"),),
        counts=("replicaStatuses",),
        unreported=(("lastReconcileTime",),),
    )


TRAINING_JOBS = {
    "JAXJob": _training_job("jaxReplicaSpecs"),
    "MPIJob": _training_job("mpiReplicaSpecs"),
    "PaddleJob": _training_job("paddleReplicaSpecs"),
    "PyTorchJob": _training_job("pytorchReplicaSpecs"),
    "TFJob": _training_job("tfReplicaSpecs"),
    "XGBoostJob": _training_job("xgbReplicaSpecs"),
}
