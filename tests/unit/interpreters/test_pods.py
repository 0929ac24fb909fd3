import pytest

from navarch.api.model import dump
from navarch.interpreters.pods import pod_dependencies, pod_requests, pod_requirements
from tests.support.interpreting import interpreter_of
from tests.support.manifests import pod_template, resource


def asks(cpu, field="requests", **container):
    return {"resources": {field: {"cpu": cpu}}, **container}


SIDECAR = asks("1", restartPolicy="Always")
REQUESTS = {
    "containers add up": ({"containers": [asks("1"), asks("500m")]}, 1500),
    "a limit stands in": ({"containers": [asks(2, "limits")]}, 2000),
    "the largest init container counts": (
        {"initContainers": [asks(3), asks(2)], "containers": [asks(1)]},
        3000,
    ),
    "a sidecar runs beside the rest": ({"initContainers": [SIDECAR], "containers": [asks(1)]}, 2000),
    "and beside later init containers": ({"initContainers": [SIDECAR, asks(3)]}, 4000),
    "but not beside earlier ones": ({"initContainers": [asks(3), SIDECAR]}, 3000),
    "overhead comes on top": ({"containers": [asks(1)], "overhead": {"cpu": "250m"}}, 1250),
    "the pod's own request wins": (asks(4, containers=[asks(1)]), 4000),
    "the pod's own limit only stands in": (asks(4, "limits", containers=[asks(1)]), 1000),
}


@pytest.mark.parametrize(("spec", "cpu"), REQUESTS.values(), ids=REQUESTS)
def test_requests(spec, cpu):
    assert pod_requests(spec) == {"cpu": cpu}


def test_requirements_keep_the_usual_spelling_of_quantities():
    requests = {"cpu": "0.5", "memory": "1536Mi", "ephemeral-storage": "128M"}
    spec = {"containers": [{"resources": {"requests": requests}}], "nodeSelector": {"disk": "fast"}}
    assert dump(pod_requirements(spec)) == {
        "resourceRequest": requests | {"cpu": "500m"},
        "nodeClaim": {"nodeSelector": {"disk": "fast"}},
        "podSpec": {"containers": spec["containers"]},
    }


def test_requirements_keep_only_what_admission_acts_on():
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"namespaceSelector": {}}]}
    spec = {
        "containers": [{"name": "main", "env": [{"name": "PASSWORD", "value": "secret"}]}],
        "runtimeClassName": "sandbox",
        "priorityClassName": "high",
        "affinity": {"podAntiAffinity": apart},
    }
    assert dump(pod_requirements(spec)) == {
        "priorityClassName": "high",
        "podSpec": {"containers": [{}], "runtimeClassName": "sandbox", "crossNamespacePodAffinity": True},
    }


def test_every_kind_of_reference_is_found_once():
    spec = {
        "serviceAccountName": "runner",
        "imagePullSecrets": [{"name": "pull"}],
        "initContainers": [{"envFrom": [{"configMapRef": {"name": "env"}}, {"secretRef": {"name": "pull"}}]}],
        "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "key"}}}, {"value": "x"}]}],
        "volumes": [
            {"projected": {"sources": [{"configMap": {"name": "projected"}}]}},
            {"csi": {"nodePublishSecretRef": {"name": "csi"}}},
            {"rbd": {"secretRef": {"name": "rbd"}}},
            {"persistentVolumeClaim": {"claimName": "data"}},
        ],
    }
    assert [f"{each.kind} {each.namespace}/{each.name}" for each in pod_dependencies(spec, "shop")] == [
        "ConfigMap shop/env",
        "ConfigMap shop/projected",
        "PersistentVolumeClaim shop/data",
        "Secret shop/csi",
        "Secret shop/key",
        "Secret shop/pull",
        "Secret shop/rbd",
        "ServiceAccount shop/runner",
    ]


def test_the_default_account_and_a_stateful_sets_own_claims_stay_behind():
    volumes = [{"persistentVolumeClaim": {"claimName": name}} for name in ("own", "shared")]
    spec = {
        "template": pod_template("db", serviceAccountName="default", volumes=volumes),
        "volumeClaimTemplates": [{"metadata": {"name": "own"}}],
    }
    stateful = resource("apps/v1", "StatefulSet", "db", "shop", spec=spec)
    assert [each.name for each in interpreter_of(stateful).dependencies(stateful)] == ["shared"]
