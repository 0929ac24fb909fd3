"""The Spark Operator's SparkApplication."""

from collections.abc import Iterator

from navarch.interpreters.components.jvm import MEBIBYTE, is_on, number, setting, size_in_bytes
from navarch.interpreters.components.kind import (
    ComponentKind,
    PodSet,
    RunState,
    RunStatus,
    count_at,
    map_at,
    maps_at,
    with_main_container,
)
from navarch.interpreters.custom.described import filled_in
from navarch.interpreters.references import Reference, collect
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, pick

_MIN_OVERHEAD = 384 * MEBIBYTE
_STATES = {
    "RUNNING": RunState.RUNNING,
    "SUCCEEDING": RunState.RUNNING,
    "SUSPENDED": RunState.SUSPENDED,
    "SUBMISSION_FAILED": RunState.FAILING,
    "FAILING": RunState.FAILING,
    "COMPLETED": RunState.SUCCEEDED,
    "FAILED": RunState.FAILED,
}


def _pod_sets(application: Obj) -> Iterator[PodSet]:
    spec = map_at(application, "spec")
    yield PodSet("driver", 1, _pod(spec, "driver"))
    yield PodSet("executor", _executors(spec), _pod(spec, "executor"))


def _executors(spec: Obj) -> int:
    """How many it starts with."""
    conf = map_at(spec, "sparkConf")

    def counted(part: str, field: str, default: int = 0) -> int:
        return count_at(
            spec, part, field, default=int(number(setting(conf, f"spark.{part}.{field}", default)))
        )

    if not (dig(spec, "dynamicAllocation", "enabled") or is_on(conf, "spark.dynamicAllocation.enabled")):
        return counted("executor", "instances", 1)
    floors = (counted("dynamicAllocation", field) for field in ("initialExecutors", "minExecutors"))
    return max(counted("executor", "instances"), *floors)


def _pod(spec: Obj, role: str) -> Obj:
    own, conf = map_at(spec, role), map_at(spec, "sparkConf")
    pod = map_at(own, "template", "spec")
    cores = own.get("coreRequest") or setting(conf, f"spark.kubernetes.{role}.request.cores")
    cores = cores or own.get("cores") or setting(conf, f"spark.{role}.cores", 1)
    memory, ceiling = _memory(spec, role), own.get("memoryLimit")
    limits: Obj = {"memory": size_in_bytes(ceiling) if ceiling else memory}
    if most := own.get("coreLimit") or setting(conf, f"spark.kubernetes.{role}.limit.cores"):
        limits["cpu"] = most
    if gpu := map_at(own, "gpu"):
        limits[str(gpu.get("name"))] = gpu.get("quantity")
    names = [str(container.get("name")) for container in maps_at(pod, "containers")]
    main = f"spark-kubernetes-{role}"
    by_key = [{"valueFrom": {"secretKeyRef": ref}} for ref in map_at(own, "envSecretKeyRefs").values()]
    pod = with_main_container(
        pod,
        main if main in names or not names else names[0],
        {"requests": {"cpu": cores, "memory": memory}, "limits": limits},
        env=maps_at(own, "env") + by_key,
        envFrom=maps_at(own, "envFrom"),
    )
    added = {
        "containers": maps_at(own, "sidecars"),
        "initContainers": maps_at(own, "initContainers"),
        "tolerations": maps_at(own, "tolerations"),
        "volumes": maps_at(spec, "volumes"),
        "imagePullSecrets": [{"name": name} for name in collect(spec, "imagePullSecrets.*")],
    }
    selector = map_at(pod, "nodeSelector") | map_at(spec, "nodeSelector") | map_at(own, "nodeSelector")
    lists = {field: maps_at(pod, field) + items for field, items in added.items()}
    return pod | lists | pick(own, "affinity", "priorityClassName") | {"nodeSelector": selector}


def _memory(spec: Obj, role: str) -> int:
    """The heap, its overhead and, for an executor, what it has outside the heap. In bytes."""
    own, conf = map_at(spec, role), map_at(spec, "sparkConf")

    def size(field: str, default: str) -> int:
        value = own.get(field) or setting(conf, f"spark.{role}.{field}", default)
        return size_in_bytes(value, bare_unit=MEBIBYTE)

    factor = setting(conf, f"spark.{role}.memoryOverheadFactor") or spec.get("memoryOverheadFactor")
    usual = "0.4" if spec.get("type") in ("Python", "R") else "0.1"
    factor = factor or setting(conf, "spark.kubernetes.memoryOverheadFactor", usual)
    total = size("memory", "1g")
    total += size("memoryOverhead", "0") or max(int(total * number(factor)), _MIN_OVERHEAD)
    if role == "executor" and spec.get("type") == "Python":
        total += size("pyspark.memory", "0")
    if role == "executor" and is_on(conf, "spark.memory.offHeap.enabled"):
        total += size_in_bytes(setting(conf, "spark.memory.offHeap.size", 0))
    return total - total % MEBIBYTE


def _run_status(application: Obj) -> RunStatus:
    reported = map_at(application, "status", "applicationState")
    state = str(reported.get("state") or "")
    return RunStatus(_STATES.get(state, RunState.STARTING), state, reported.get("errorMessage"))


SPARK_APPLICATION = ComponentKind(
    pod_sets=_pod_sets,
    run_status=_run_status,
    member_fields=(filled_in("suspend"),),
    references=(
        Reference("ConfigMap", "spec.sparkConfigMap"),
        Reference("ConfigMap", "spec.hadoopConfigMap"),
        *(
            Reference(kind, f"spec.{role}.{path}")
            for role in ("driver", "executor")
            for kind, path in (
                ("ConfigMap", "configMaps.*.name"),
                ("Secret", "secrets.*.name"),
                ("ServiceAccount", "serviceAccount"),
            )
        ),
    ),
)
