"""KubeRay's RayCluster and RayJob."""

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
from navarch.interpreters.custom.described import MAX_REPLICAS, filled_in
from navarch.interpreters.references import Reference
from navarch.interpreters.status import conditions_of, count, holds, status_of
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, pick

_AUTOSCALER = {"limits": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_JOB_STATES = {
    "Running": RunState.RUNNING,
    "Suspended": RunState.SUSPENDED,
    "Retrying": RunState.FAILING,
    "Complete": RunState.SUCCEEDED,
    "Failed": RunState.FAILED,
    "ValidationFailed": RunState.FAILED,
}
_REFERENCES = (
    Reference("Secret", "authOptions.secretName"),
    Reference("Secret", "gcsFaultToleranceOptions.redisUsername.valueFrom.secretKeyRef.name"),
    Reference("Secret", "gcsFaultToleranceOptions.redisPassword.valueFrom.secretKeyRef.name"),
    Reference("PersistentVolumeClaim", "gcsFaultToleranceOptions.storage.claimName"),
)


def _pods_of(cluster: Obj, *beside_head: Obj) -> Iterator[PodSet]:
    head, added = map_at(cluster, "headGroupSpec", "template", "spec"), list(beside_head)
    if cluster.get("enableInTreeAutoscaling"):
        options = pick(map_at(cluster, "autoscalerOptions"), "resources", "env", "envFrom")
        added.append({"resources": _AUTOSCALER} | options)
    yield PodSet("head", 1, head | {"containers": [*maps_at(head, "containers"), *added]})
    for group in maps_at(cluster, "workerGroupSpecs"):
        asked = min(
            count_at(group, "replicas", default=0), count_at(group, "maxReplicas", default=MAX_REPLICAS)
        )
        replicas = 0 if group.get("suspend") else max(asked, count_at(group, "minReplicas", default=0))
        hosts = count_at(group, "numOfHosts", default=1)
        yield PodSet(str(group.get("groupName") or ""), replicas * hosts, map_at(group, "template", "spec"))


def _job_pods(job: Obj) -> Iterator[PodSet]:
    spec, submitter = map_at(job, "spec"), {"resources": _SUBMITTER}
    mode = spec.get("submissionMode") or "K8sJobMode"
    if (cluster := map_at(spec, "rayClusterSpec")) and not spec.get("clusterSelector"):
        yield from _pods_of(cluster, *([submitter] if mode == "SidecarMode" else []))
    if mode == "K8sJobMode":
        yield PodSet(
            "submitter", 1, map_at(spec, "submitterPodTemplate", "spec") or {"containers": [submitter]}
        )


def _keep_autoscaled(manifest: Obj, copy: Obj) -> None:
    """Ray's autoscaler scales a worker group by editing the RayCluster."""
    if dig(manifest, "spec", "enableInTreeAutoscaling"):
        live = {str(group.get("groupName")): group for group in maps_at(copy, "spec", "workerGroupSpecs")}
        for group in maps_at(manifest, "spec", "workerGroupSpecs"):
            group |= pick(live.get(str(group.get("groupName")), {}), "replicas", "scaleStrategy")


def _cluster_status(cluster: Obj) -> RunStatus:
    status = status_of(cluster)
    conditions = conditions_of(status)
    if holds(status, "ReplicaFailure"):
        failure = conditions["ReplicaFailure"]
        return RunStatus(RunState.FAILING, failure.get("reason") or "ReplicaFailure", failure.get("message"))
    if status.get("state") == "failed":
        return RunStatus(RunState.FAILING, "Failed", status.get("reason"))
    if status.get("state") == "suspended" or holds(status, "RayClusterSuspended"):
        return RunStatus(RunState.SUSPENDED if dig(cluster, "spec", "suspend") else RunState.STARTING)
    is_provisioned = status.get("state") == "ready" or holds(status, "RayClusterProvisioned")
    # Both of those stay as they are when the head is lost later.
    if (head := conditions.get("HeadPodReady")) and not holds(status, "HeadPodReady"):
        state = RunState.FAILING if is_provisioned else RunState.STARTING
        return RunStatus(state, head.get("reason") or "HeadPodNotReady", head.get("message"))
    # Older operators count only the workers that run. An autoscaler's new workers are not waited for.
    ready = count(status, "readyWorkerReplicas" if head else "availableWorkerReplicas")
    is_autoscaled = dig(cluster, "spec", "enableInTreeAutoscaling")
    if ready < (needed := count(status, "minWorkerReplicas" if is_autoscaled else "desiredWorkerReplicas")):
        return RunStatus(RunState.STARTING, "WorkersNotReady", f"{ready} of {needed} workers are ready")
    return RunStatus(RunState.RUNNING if is_provisioned else RunState.STARTING)


def _job_status(job: Obj) -> RunStatus:
    status = status_of(job)
    phase = str(status.get("jobDeploymentStatus") or "")
    state = _JOB_STATES.get(phase, RunState.STARTING)
    if state is RunState.SUCCEEDED and status.get("jobStatus") == "FAILED":
        state = RunState.FAILED
    return RunStatus(state, status.get("reason") or phase, status.get("message"))


# KubeRay writes no status for a new generation alone, so its observedGeneration can stay behind for ever.
RAY_CLUSTER = ComponentKind(
    pod_sets=lambda cluster: _pods_of(map_at(cluster, "spec")),
    run_status=_cluster_status,
    keep=_keep_autoscaled,
    member_fields=(filled_in("suspend"),),
    references=tuple(reference.under("spec") for reference in _REFERENCES),
    counts=tuple(f"{name}WorkerReplicas" for name in ("ready", "available", "desired")),
    unreported=(("lastUpdateTime",), ("observedGeneration",)),
)
RAY_JOB = ComponentKind(
    pod_sets=_job_pods,
    run_status=_job_status,
    member_fields=(filled_in("suspend"),),
    references=tuple(reference.under("spec.rayClusterSpec") for reference in _REFERENCES),
    counts=("succeeded", "failed"),
    unreported=(("rayClusterStatus", "lastUpdateTime"), ("observedGeneration",)),
)
