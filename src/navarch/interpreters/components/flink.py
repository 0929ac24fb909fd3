"""The Flink Kubernetes Operator's FlinkDeployment."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import zip_longest
from typing import Any

from navarch.interpreters.components.jvm import is_on, number, setting, size_in_bytes
from navarch.interpreters.components.kind import (
    ComponentKind,
    PodSet,
    RunState,
    RunStatus,
    count_at,
    map_at,
    with_main_container,
)
from navarch.interpreters.references import Reference
from navarch.interpreters.status import count, is_behind, status_of
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, pick
from navarch.objects.quantities import write_decimal

_OLDER_NAMES = "cpu", "memory", "ephemeral-storage"
_MERGE_BY_NAME = "kubernetes.operator.pod-template.merge-arrays-by-name"


def _pod_sets(deployment: Obj) -> Iterator[PodSet]:
    spec = map_at(deployment, "spec")
    configuration = map_at(spec, "flinkConfiguration")
    slots = max(1, int(number(setting(configuration, "taskmanager.numberOfTaskSlots", 1))))
    if spec.get("job") is None:  # A native session cluster starts its task managers only when jobs come.
        needed = int(spec.get("mode") == "standalone")
    else:
        unset = number(setting(configuration, "parallelism.default", 1))
        needed = math.ceil((count_at(spec, "job", "parallelism", default=0) or unset) / slots)
    for field, replicas, cores in (("jobManager", 1, 1), ("taskManager", needed, slots)):
        replicas = count_at(deployment, "spec", field, "replicas", default=replicas)
        yield PodSet(field.lower(), replicas, _pod(spec, field, cores))


def _pod(spec: Obj, field: str, default_cores: int) -> Obj:
    configuration = map_at(spec, "flinkConfiguration")
    common, own = map_at(spec, "podTemplate", "spec"), map_at(spec, field, "podTemplate", "spec")
    pod = _merged(common, own, by_name=is_on(configuration, _MERGE_BY_NAME))
    return with_main_container(pod, "flink-main-container", _resources(spec, field, default_cores))


def _resources(spec: Obj, field: str, default_cores: int) -> Obj:
    """From `resources`, else the older `resource`, else the configuration. Flink always sets limits."""
    configuration, role = map_at(spec, "flinkConfiguration"), field.lower()
    limits = map_at(spec, field, "resources", "limits")
    requests = limits | map_at(spec, field, "resources", "requests")
    if not requests:
        older = map_at(spec, field, "resource")
        requests = pick(older | {"ephemeral-storage": older.get("ephemeralStorage")}, *_OLDER_NAMES)
    cores = requests.get("cpu") or setting(configuration, f"kubernetes.{role}.cpu", default_cores)
    memory = requests.get("memory") or setting(configuration, f"{role}.memory.process.size", 0)
    asked = {"cpu": number(cores), "memory": Fraction(size_in_bytes(memory))}
    allowed = {
        name: amount * number(setting(configuration, f"kubernetes.{role}.{name}.limit-factor", 1))
        for name, amount in asked.items()
    }
    if "memory" in limits:
        limits = limits | {"memory": size_in_bytes(limits["memory"])}
    written = ({name: write_decimal(n) for name, n in side.items() if n} for side in (asked, allowed))
    return {"requests": requests | next(written), "limits": next(written) | limits}


def _merged(common: Any, own: Any, *, by_name: bool) -> Any:
    """The operator merges a role's pod template into the common one, and its lists by position."""
    if isinstance(common, dict) and isinstance(own, dict):
        return common | {key: _merged(common.get(key), value, by_name=by_name) for key, value in own.items()}
    if isinstance(common, list) and isinstance(own, list):
        if by_name and all(isinstance(dig(item, "name"), str) for item in (*common, *own)):
            named = ({item["name"]: item for item in items} for items in (common, own))
            return list(_merged(*named, by_name=True).values())
        return [_merged(*pair, by_name=by_name) for pair in zip_longest(common, own)]
    return common if own is None else own


def _run_status(deployment: Obj) -> RunStatus:
    status = status_of(deployment)
    lifecycle, manager = status.get("lifecycleState"), status.get("jobManagerDeploymentStatus")
    job, error = dig(status, "jobStatus", "state"), status.get("error")
    if is_behind(status, count(deployment, "metadata", "generation")) and not error:
        return RunStatus(RunState.STARTING)
    if lifecycle in ("FAILED", "ROLLING_BACK", "ROLLED_BACK"):
        return RunStatus(RunState.FAILING, lifecycle, error)
    if dig(deployment, "spec", "job", "state") == "suspended":
        return RunStatus(RunState.SUSPENDED if lifecycle == "SUSPENDED" else RunState.STARTING)
    # A stop with a savepoint, as in an upgrade, leaves the job FINISHED too, but not STABLE.
    if job == "FINISHED" and lifecycle == "STABLE" and dig(deployment, "spec", "job"):
        return RunStatus(RunState.SUCCEEDED)
    if manager == "ERROR":
        return RunStatus(RunState.FAILING, "JobManagerError", error)
    if job in ("FAILING", "FAILED"):  # The operator may restart it, and a failover may move it.
        return RunStatus(RunState.FAILING, job, error)
    is_running = manager == "READY" and (job == "RUNNING" or not dig(deployment, "spec", "job"))
    if is_behind(status, count(deployment, "metadata", "generation")) or (error and not is_running):
        return RunStatus(RunState.FAILING, "Error", error)
    if is_running and lifecycle != "UPGRADING":
        return RunStatus(RunState.RUNNING)
    return RunStatus(RunState.STARTING, job if manager == "READY" else manager)


FLINK_DEPLOYMENT = ComponentKind(
    pod_sets=_pod_sets,
    run_status=_run_status,
    references=(
        Reference("ServiceAccount", "spec.serviceAccount"),
        Reference("Secret", "spec.ingress.tls.*.secretName"),
    ),
    counts=("taskManager",),
    unreported=(
        ("jobStatus", "updateTime"),
        ("reconciliationStatus", "lastReconciledSpec"),
        ("reconciliationStatus", "lastStableSpec"),
    ),
)
