"""The shipped interpreters of workloads with several pod templates."""

import pytest

from navarch.interpreters.interpreter import InterpreterError, Share
from navarch.objects.identity import clone
from navarch.objects.quantities import parse_resources
from tests.support.interpreting import aggregate, at_generation, conditions, interpreter_of, report, silent
from tests.support.manifests import resource


def pod(cpu="1", **spec):
    return {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}], **spec}}


def kind(api_version, name):
    return lambda **spec: resource(api_version, name, "w", "n", spec=spec)


ray, ray_job = kind("ray.io/v1", "RayCluster"), kind("ray.io/v1", "RayJob")
flink = kind("flink.apache.org/v1beta1", "FlinkDeployment")
spark = kind("sparkoperator.k8s.io/v1beta2", "SparkApplication")
volcano, pytorch = kind("batch.volcano.sh/v1alpha1", "Job"), kind("kubeflow.org/v1", "PyTorchJob")
HEAD = {"headGroupSpec": {"template": pod("2")}}
ROLES = {"Worker": {"replicas": 3, "template": pod("4")}, "Master": {"template": pod()}}
SIZED = {"resource": {"cpu": 0.5, "memory": "2048m"}}
FLINK = {"jobManager": SIZED, "taskManager": {"resource": {"cpu": 2, "memory": "4Gi"}}}


def groups(**specs):
    return {
        "workerGroupSpecs": [{"groupName": name, "template": pod(), **spec} for name, spec in specs.items()]
    }


COMPONENTS = {
    "Ray keeps each group within its bounds": (
        ray(
            **HEAD,
            **groups(
                low={"replicas": 1, "minReplicas": 2},
                high={"replicas": 9, "maxReplicas": 3, "numOfHosts": 2},
                off={"replicas": 5, "suspend": True},
            ),
        ),
        {"head": (1, "cpu=2"), "low": (2, "cpu=1"), "high": (6, "cpu=1"), "off": (0, "cpu=1")},
    ),
    "Ray's autoscaler runs beside the head": (
        ray(**HEAD, enableInTreeAutoscaling=True),
        {"head": (1, "cpu=2500m memory=512Mi")},
    ),
    "a RayJob has a submitter": (
        ray_job(rayClusterSpec=HEAD),
        {"head": (1, "cpu=2"), "submitter": (1, "cpu=500m memory=200Mi")},
    ),
    "a RayJob over HTTP has none": (
        ray_job(rayClusterSpec=HEAD, submissionMode="HTTPMode"),
        {"head": (1, "cpu=2")},
    ),
    "a RayJob on another's cluster": (
        ray_job(clusterSelector={"ray.io/cluster": "a"}, submitterPodTemplate=pod()),
        {"submitter": (1, "cpu=1")},
    ),
    "Flink's task managers follow from its parallelism": (
        flink(**FLINK, job={"parallelism": 5}, flinkConfiguration={"taskmanager.numberOfTaskSlots": "2"}),
        {"jobmanager": (1, "cpu=500m memory=2Gi"), "taskmanager": (3, "cpu=2 memory=4Gi")},
    ),
    "Flink's replicas win, and a sidecar counts": (
        flink(
            jobManager=SIZED,
            taskManager=SIZED | {"replicas": 4, "podTemplate": pod()},
            job={"parallelism": 9},
        ),
        {"jobmanager": (1, "cpu=500m memory=2Gi"), "taskmanager": (4, "cpu=1500m memory=2Gi")},
    ),
    "a Flink session, sized by nested settings": (
        flink(flinkConfiguration={"jobmanager": {"memory": {"process": {"size": "1 gb"}}}}),
        {"jobmanager": (1, "cpu=1 memory=1Gi"), "taskmanager": (0, "cpu=1")},
    ),
    "Flink's newer resources win": (
        flink(jobManager=SIZED | {"resources": {"requests": {"cpu": 8}, "limits": {"memory": "2048m"}}}),
        {"jobmanager": (1, "cpu=8 memory=2Gi"), "taskmanager": (0, "cpu=1")},
    ),
    "Spark's defaults": (
        spark(),
        {"driver": (1, "cpu=1 memory=1408Mi"), "executor": (1, "cpu=1 memory=1408Mi")},
    ),
    "PySpark has more overhead": (
        spark(
            type="Python",
            driver={"cores": 2, "coreRequest": "500m", "memory": "512m", "memoryOverhead": "100"},
            executor={"instances": 3, "memory": "10g", "gpu": {"name": "nvidia.com/gpu", "quantity": 1}},
            sparkConf={"spark.executor.cores": "4", "spark.executor.pyspark.memory": "1g"},
        ),
        {"driver": (1, "cpu=500m memory=612Mi"), "executor": (3, "cpu=4 memory=15Gi nvidia.com/gpu=1")},
    ),
    "Spark's dynamic allocation": (
        spark(dynamicAllocation={"enabled": True, "minExecutors": 2, "maxExecutors": 50}),
        {"driver": (1, "cpu=1 memory=1408Mi"), "executor": (2, "cpu=1 memory=1408Mi")},
    ),
    **{
        name: (
            kind("kubeflow.org/v1", name)(**{f"{prefix}ReplicaSpecs": ROLES}),
            {"master": (1, "cpu=1"), "worker": (3, "cpu=4")},
        )
        for name, prefix in {
            "PyTorchJob": "pytorch",
            "TFJob": "tf",
            "MPIJob": "mpi",
            "XGBoostJob": "xgb",
            "PaddleJob": "paddle",
            "JAXJob": "jax",
        }.items()
    },
    "Volcano": (
        volcano(tasks=[{"name": "ps", "replicas": 2, "template": pod()}, {"template": pod()}]),
        {"ps": (2, "cpu=1"), "task-1": (0, "cpu=1")},
    ),
}


@pytest.mark.parametrize(("template", "expected"), COMPONENTS.values(), ids=COMPONENTS)
def test_components(template, expected):
    interpreter, before = interpreter_of(template), clone(template)
    found = {
        part.name: (part.replicas, parse_resources(part.replica_requirements.resource_request))
        for part in interpreter.workload(template).components
    }
    assert found == {
        name: (replicas, parse_resources(dict(pair.split("=") for pair in requests.split())))
        for name, (replicas, requests) in expected.items()
    }
    assert interpreter.revise(template, Share(0)) == before


def test_a_set_asks_for_the_sum_of_its_pods():
    template = pytorch(pytorchReplicaSpecs=ROLES)
    assert interpreter_of(template).workload(template).requests == {"cpu": 13_000}


LIMITS = {
    "Flink's are its requests, times a factor": (
        flink(jobManager=SIZED, flinkConfiguration={"kubernetes.jobmanager.cpu.limit-factor": "4"}),
        {"cpu": "2", "memory": "2Gi"},
    ),
    "Spark's memory limit is its request, unless it has one": (
        spark(
            driver={"coreLimit": "2", "env": [{"name": "A"}]},
            executor={"coreLimit": "1", "memoryLimit": "640m"},
        ),
        {"cpu": "3", "memory": "2Gi"},
    ),
}


@pytest.mark.parametrize(("template", "expected"), LIMITS.values(), ids=LIMITS)
def test_a_quota_finds_limits_and_every_container_states_them(template, expected):
    interpreter = interpreter_of(template)
    assert interpreter.limits(template) == parse_resources(expected)
    (container,) = interpreter.workload(template).components[0].replica_requirements.pod_spec["containers"]
    assert [set(side) for side in container["resources"].values()] == [{"cpu", "memory"}] * 2


def test_sparks_priority_class_is_known():
    template = spark(executor={"priorityClassName": "low"})
    parts = interpreter_of(template).workload(template).components
    assert [part.replica_requirements.priority_class_name for part in parts] == ["", "low"]


def test_names_are_made_short_and_unique():
    template = ray(**HEAD, **groups(head={}, **{"a" * 40 + end: {} for end in "12"}))
    names = {part.name for part in interpreter_of(template).workload(template).components}
    assert (len(names), max(map(len, names))) == (4, 32)


def test_each_component_has_its_own_nodes():
    common = {"spec": {"nodeSelector": {"pool": "flink"}}}
    template = flink(
        podTemplate=common, taskManager={"podTemplate": {"spec": {"nodeSelector": {"ssd": "y"}}}}
    )
    parts = interpreter_of(template).workload(template).components
    selectors = [part.replica_requirements.node_claim["nodeSelector"] for part in parts]
    assert selectors == [{"pool": "flink"}, {"pool": "flink", "ssd": "y"}]


@pytest.mark.parametrize(
    "template",
    [spark(driver={"memory": "lots"}), volcano(tasks=[{"replicas": -1}]), flink(job={"parallelism": "x"})],
)
def test_a_number_that_cannot_be_read_is_an_error(template):
    with pytest.raises(InterpreterError, match="its components cannot be read"):
        interpreter_of(template).workload(template)


MOUNT = {"volumes": [{"configMap": {"name": "code"}}]}
DEPENDENCIES = {
    "Ray": (
        ray_job(
            rayClusterSpec=groups(a={"template": pod(**MOUNT)}) | {"authOptions": {"secretName": "token"}}
        ),
        "ConfigMap/code Secret/token",
    ),
    "Flink": (flink(serviceAccount="flink", podTemplate=pod(**MOUNT)), "ConfigMap/code ServiceAccount/flink"),
    "Spark": (
        spark(
            **MOUNT,
            imagePullSecrets=["pull"],
            hadoopConfigMap="hadoop",
            driver={"serviceAccount": "spark", "envSecretKeyRefs": {"A": {"name": "env", "key": "a"}}},
            executor={"secrets": [{"name": "key"}], "envFrom": [{"configMapRef": {"name": "vars"}}]},
        ),
        "ConfigMap/code ConfigMap/hadoop ConfigMap/vars "
        "Secret/env Secret/key Secret/pull ServiceAccount/spark",
    ),
    "Kubeflow": (pytorch(pytorchReplicaSpecs={"Worker": {"template": pod(**MOUNT)}}), "ConfigMap/code"),
    "Volcano": (volcano(volumes=[{"volumeClaimName": "data"}]), "PersistentVolumeClaim/data"),
}


@pytest.mark.parametrize(("template", "expected"), DEPENDENCIES.values(), ids=DEPENDENCIES)
def test_dependencies(template, expected):
    assert (
        " ".join(f"{use.kind}/{use.name}" for use in interpreter_of(template).dependencies(template))
        == expected
    )


def flink_status(job, lifecycle="STABLE", manager="READY", **more):
    return {
        "jobStatus": {"state": job},
        "lifecycleState": lifecycle,
        "jobManagerDeploymentStatus": manager,
        **more,
    }


STREAM = flink(job={"parallelism": 1})
STATES = {
    "Ray is new": (ray(), {}, "starting"),
    "Ray is ready": (ray(), {"state": "ready", "observedGeneration": 1}, "healthy"),
    "Ray lost its head": (
        ray(),
        {"state": "ready", "conditions": conditions(HeadPodReady="False")},
        "failing",
    ),
    "Ray lacks workers": (ray(), {"state": "ready", "desiredWorkerReplicas": 8}, "starting"),
    "Ray scales up": (
        ray(enableInTreeAutoscaling=True),
        {"state": "ready", "desiredWorkerReplicas": 8},
        "healthy",
    ),
    "Ray cannot make pods": (ray(), {"conditions": conditions(ReplicaFailure="True")}, "failing"),
    "Ray is suspended": (ray(suspend=True), {"state": "suspended"}, "healthy"),
    "a RayJob starts": (ray_job(), {"jobDeploymentStatus": "Initializing"}, "starting"),
    "a RayJob is done": (ray_job(), {"jobDeploymentStatus": "Complete"}, "healthy finished"),
    "a RayJob failed": (ray_job(), {"jobDeploymentStatus": "Failed"}, "failing finished"),
    "Flink runs": (STREAM, flink_status("RUNNING", observedGeneration=2), "healthy"),
    "Flink is behind": (STREAM, flink_status("RUNNING", observedGeneration=1), "starting"),
    "Flink refuses an edit": (STREAM, flink_status("RUNNING", observedGeneration=1, error="bad"), "failing"),
    "Flink took a savepoint": (STREAM, flink_status("FINISHED", "UPGRADING"), "starting"),
    "a Flink batch is done": (STREAM, flink_status("FINISHED"), "healthy finished"),
    "Flink failed": (STREAM, flink_status("FAILED", "FAILED"), "failing"),
    "Flink rolled back": (STREAM, flink_status("RUNNING", "ROLLED_BACK"), "failing"),
    "a Flink session": (flink(), flink_status(None), "healthy"),
    "Spark is submitted": (spark(), {"applicationState": {"state": "SUBMITTED"}}, "starting"),
    "Spark runs": (spark(), {"applicationState": {"state": "RUNNING"}}, "healthy"),
    "Spark may retry": (spark(), {"applicationState": {"state": "SUBMISSION_FAILED"}}, "failing"),
    "Spark failed": (spark(), {"applicationState": {"state": "FAILED"}}, "failing finished"),
    "training is created": (pytorch(), {"conditions": conditions(Created="True")}, "starting"),
    "training runs": (pytorch(), {"conditions": conditions(Created="True", Running="True")}, "healthy"),
    "training is done": (pytorch(), {"conditions": conditions(Succeeded="True")}, "healthy finished"),
    "Volcano queues": (volcano(), {"state": {"phase": "Pending"}}, "starting"),
    "Volcano is aborted": (volcano(), {"state": {"phase": "Aborted"}}, "failing"),
    "Volcano is done": (volcano(), {"state": {"phase": "Completed"}}, "healthy finished"),
}


@pytest.mark.parametrize(("template", "status", "expected"), STATES.values(), ids=STATES)
def test_health(template, status, expected):
    interpreter, copy = interpreter_of(template), at_generation(template, 2, **status)
    health = interpreter.health(copy)
    symptoms = interpreter.symptoms(copy, health)
    assert (symptoms is None) == (health == "Healthy")
    state = "healthy" if symptoms is None else "failing" if symptoms.failures else "starting"
    assert state + " finished" * interpreter.finished(copy) == expected


def training(cluster, condition, active, **fields):
    status = {
        "conditions": conditions(**{condition: "True"}),
        "replicaStatuses": {"Worker": {"active": active}},
    }
    return report(cluster, pytorch() | {"status": status | {"lastReconcileTime": "now"}}, **fields)


def test_the_template_has_the_least_advanced_state_and_every_count():
    status = aggregate(pytorch(), training("a", "Failed", 1), training("b", "Running", 3))
    assert status == {"conditions": conditions(Running="True"), "replicaStatuses": {"Worker": {"active": 4}}}


def test_the_template_has_no_state_while_a_copy_is_unknown():
    done = training("a", "Succeeded", 0)
    assert "conditions" not in aggregate(pytorch(), done, silent("b"))
    assert "conditions" not in aggregate(pytorch(), done, training("b", "Running", 1, stale=True))
    ended = aggregate(pytorch(), done, training("b", "Failed", 0, stale=True, finished=True))
    assert ended["conditions"] == conditions(Failed="True")


def test_flinks_status_is_in_the_templates_generation_and_omits_the_spec():
    status = flink_status("RUNNING", observedGeneration=2, reconciliationStatus={"lastReconciledSpec": "{}"})
    merged = aggregate(at_generation(STREAM, 7), report("a", at_generation(STREAM, 2, **status)))
    assert merged == flink_status("RUNNING", observedGeneration=7, reconciliationStatus={})


def elastic(workers, **spec):
    return pytorch(pytorchReplicaSpecs={"Worker": {"replicas": workers}}, **spec)


def scaled(replicas, **spec):
    return ray(**groups(a={"replicas": replicas}), **spec)


METRICS, CLAIM = {"elasticPolicy": {"metrics": [{}]}}, {"mountPath": "/data", "volumeClaim": {}}
KEPT = {
    "Ray's autoscaler": (
        scaled(1, enableInTreeAutoscaling=True),
        scaled(5, enableInTreeAutoscaling=True),
        True,
    ),
    "Ray without one": (scaled(1), scaled(5), False),
    "elastic training": (elastic(1, **METRICS), elastic(5, **METRICS), True),
    "Volcano's defaults": (
        volcano(tasks=[{"template": pod()}]),
        volcano(tasks=[{"name": "default0", "maxRetry": 3, "template": pod(dnsPolicy="Default")}]),
        True,
    ),
    "fixed training": (elastic(1), elastic(5), False),
    "Volcano's claims": (volcano(volumes=[CLAIM]), volcano(volumes=[CLAIM | {"volumeClaimName": "x"}]), True),
}


@pytest.mark.parametrize(("manifest", "copy", "is_kept"), KEPT.values(), ids=KEPT)
def test_what_a_members_controller_writes_is_kept(manifest, copy, is_kept):
    assert interpreter_of(manifest).retain(clone(manifest), copy) == (copy if is_kept else manifest)
