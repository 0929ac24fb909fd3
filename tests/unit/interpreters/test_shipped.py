import pytest

from navarch.api.marks import TEMPLATE_GENERATION
from navarch.interpreters.components.kind import ComponentKind
from navarch.interpreters.custom.shipped import SHIPPED
from navarch.interpreters.interpreter import InterpreterError, Share
from navarch.objects.identity import clone
from tests.support.interpreting import (
    aggregate,
    at_generation,
    conditions,
    interpreter_of,
    report,
    silent,
    verdicts,
)
from tests.support.manifests import annotated, pod_template, resource

PODS = pod_template("app", imagePullSecrets=[{"name": "pull"}])
UP = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas", "updatedReplicas"), 2)
SCHEDULED = dict.fromkeys(("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"), 2)
READY, NOT_READY = {"conditions": conditions(Ready="True")}, {"conditions": conditions(Ready="False")}


def kind(api_version, name, **spec):
    return resource(api_version, name, "sample", "n", spec=spec)


CLONE_SET = kind("apps.kruise.io/v1alpha1", "CloneSet", replicas=2, template=PODS)
ROLLOUT = kind(
    "argoproj.io/v1alpha1",
    "Rollout",
    replicas=2,
    template=PODS,
    strategy={
        "canary": {"stableService": "web", "steps": [{"analysis": {"templates": [{"templateName": "slo"}]}}]}
    },
)
WORKFLOW = kind(
    "argoproj.io/v1alpha1",
    "Workflow",
    serviceAccountName="runner",
    workflowTemplateRef={"name": "shared", "clusterScope": True},
    templates=[{"script": {"envFrom": [{"configMapRef": {"name": "env"}}]}}],
)
HELM_RELEASE = kind(
    "helm.toolkit.fluxcd.io/v2",
    "HelmRelease",
    valuesFrom=[{"kind": "ConfigMap", "name": "values"}, {"kind": "Secret", "name": "keys"}],
    chart={"spec": {"sourceRef": {"kind": "HelmRepository", "name": "charts", "namespace": "elsewhere"}}},
)
KUSTOMIZATION = kind(
    "kustomize.toolkit.fluxcd.io/v1",
    "Kustomization",
    sourceRef={"kind": "GitRepository", "name": "repo"},
    decryption={"secretRef": {"name": "sops"}},
)

# Each with its replicas, its dependencies, a healthy status, and a change that makes that unhealthy.
KINDS = {
    "CloneSet": (CLONE_SET, 2, ["Secret pull"], UP, {"updatedReplicas": 1}),
    "StatefulSet": (CLONE_SET | {"kind": "StatefulSet"}, 2, ["Secret pull"], UP, {"availableReplicas": 1}),
    "DaemonSet": (
        CLONE_SET | {"kind": "DaemonSet"},
        None,
        ["Secret pull"],
        SCHEDULED,
        {"numberAvailable": 1},
    ),
    "Rollout": (
        ROLLOUT,
        2,
        ["Secret pull", "AnalysisTemplate slo", "Service web"],
        UP | {"phase": "Healthy"},
        {"phase": "Degraded"},
    ),
    "Workflow": (
        WORKFLOW,
        1,
        ["ConfigMap env", "ServiceAccount runner"],
        {"phase": "Running"},
        {"phase": "Error"},
    ),
    "HelmRelease": (HELM_RELEASE, None, ["ConfigMap values", "Secret keys"], READY, NOT_READY),
    "Kustomization": (KUSTOMIZATION, None, ["GitRepository repo", "Secret sops"], READY, NOT_READY),
}


@pytest.mark.parametrize(
    "name", [key.kind for key, it in SHIPPED.items() if not isinstance(it, ComponentKind)]
)
def test_replicas_dependencies_and_health(name):
    obj, replicas, dependencies, good, change = KINDS[name]
    interpreter = interpreter_of(obj)
    assert getattr(interpreter.workload(obj), "replicas", None) == replicas
    assert [f"{each.kind} {each.name}" for each in interpreter.dependencies(obj)] == dependencies
    assert interpreter.health(at_generation(obj, 4, observedGeneration=4, **good)) == "Healthy"
    assert interpreter.health(at_generation(obj, 4, observedGeneration=3, **good)) == "Unhealthy"
    assert interpreter.health(at_generation(obj, 4, observedGeneration=4, **good | change)) == "Unhealthy"


@pytest.mark.parametrize("name", sorted(KINDS.keys() - {"Workflow"}))
def test_a_generation_is_observed_only_when_every_cluster_has_it(name):
    obj, _, _, good, _ = KINDS[name]
    spell = str if name == "Rollout" else int
    template = at_generation(obj, 2, observedGeneration=spell(1))
    ahead, behind = (at_generation(obj, 9, observedGeneration=spell(seen), **good) for seen in (9, 8))
    for second, expected in ((ahead, 2), (behind, 1)):
        status = aggregate(template, report("a", ahead), report("b", second))
        assert status["observedGeneration"] == spell(expected)


def test_a_clone_set_reports_sums_and_carries():
    counts = UP | {"updatedReadyReplicas": 2, "expectedUpdatedReplicas": 2}
    carried = {"currentRevision": "r1", "updateRevision": "r2", "labelSelector": "app=app"}
    copy = annotated(CLONE_SET, {TEMPLATE_GENERATION: "3"})
    copy = at_generation(copy, 5, observedGeneration=5, collisionCount=1, **counts, **carried)
    generations = {"observedGeneration": 5, "generation": 5, "resourceTemplateGeneration": 3}
    assert report("a", copy).status == counts | carried | generations
    status = aggregate(at_generation(CLONE_SET, 3), report("a", copy), report("b", copy))
    assert status == dict.fromkeys(counts, 4) | carried | {"observedGeneration": 3}


def test_a_clone_set_may_keep_a_percentage_of_old_pods():
    copy = CLONE_SET | {"spec": CLONE_SET["spec"] | {"updateStrategy": {"partition": "30%"}}}
    assert (
        report("a", at_generation(copy, 1, observedGeneration=1, **UP | {"updatedReplicas": 1})).health
        == "Healthy"
    )


def test_a_count_that_is_no_number_is_named():
    with pytest.raises(InterpreterError, match="/spec/replicas must be a whole number"):
        interpreter_of(CLONE_SET).workload(CLONE_SET | {"spec": {"replicas": "two"}})


def test_a_rollout_is_not_healthy_while_a_cluster_is_silent():
    done = report("a", at_generation(ROLLOUT, 1, observedGeneration="1", phase="Healthy"))
    assert aggregate(at_generation(ROLLOUT, 1), done, silent("b"))["phase"] == "Progressing"


def test_a_workflow_is_not_given_a_limit_and_never_runs_again():
    interpreter = interpreter_of(WORKFLOW)
    assert interpreter.revise(clone(WORKFLOW), Share(1)) == WORKFLOW
    assert interpreter.finished(WORKFLOW | {"status": {"phase": "Failed"}})
    assert not interpreter.finished(WORKFLOW | {"status": {"phase": "Running"}})


def test_a_release_names_the_cluster_where_it_failed():
    failed = [{"type": "Ready", "status": "False", "reason": "InstallFailed", "message": "no such chart"}]
    good, bad = (
        at_generation(HELM_RELEASE, 1, observedGeneration=1, **s) for s in (READY, {"conditions": failed})
    )
    template = at_generation(HELM_RELEASE, 1)
    (ready,) = aggregate(template, report("a", good), report("b", bad))["conditions"]
    assert (ready["status"], ready["reason"], ready["message"]) == (
        "False",
        "InstallFailed",
        "b: no such chart",
    )
    assert verdicts(aggregate(template, report("a", good), silent("b"))) == {"Ready": "Unknown"}
    assert verdicts(aggregate(template, report("a", good), report("b", good))) == {"Ready": "True"}


PARTITIONS = {
    "CloneSet v1alpha1": lambda kept: {"partition": kept},
    "CloneSet v1beta1": lambda kept: {"rollingUpdate": {"partition": kept}},
    "StatefulSet v1alpha1": lambda kept: {"rollingUpdate": {"partition": kept}},
    "StatefulSet v1beta1": lambda kept: {"rollingUpdate": {"partition": kept}},
    "DaemonSet v1alpha1": lambda kept: {"rollingUpdate": {"partition": kept}},
    "DaemonSet v1beta1": lambda kept: {"rollingUpdate": {"partition": kept}},
}


@pytest.mark.parametrize(("name", "strategy"), PARTITIONS.items(), ids=PARTITIONS)
def test_the_old_pods_that_a_partition_keeps_are_healthy_in_every_version(name, strategy):
    kind_name, version = name.split()
    status = UP | SCHEDULED | {"updatedReplicas": 1, "updatedNumberScheduled": 1, "observedGeneration": 1}
    for kept, health in ((1, "Healthy"), ("50%", "Healthy"), (0, "Unhealthy")):
        copy = kind(f"apps.kruise.io/{version}", kind_name, replicas=2, updateStrategy=strategy(kept))
        assert interpreter_of(copy).health(copy | {"status": status}) == health


@pytest.mark.parametrize(("name", "percent"), [("CloneSet", "99%"), ("DaemonSet", "60%")])
def test_a_percentage_is_rounded_as_its_controller_does(name, percent):
    strategy = {"rollingUpdate": {"partition": percent}}
    copy = kind("apps.kruise.io/v1beta1", name, replicas=2, updateStrategy=strategy)
    status = UP | SCHEDULED | {"updatedReplicas": 0, "updatedNumberScheduled": 0, "observedGeneration": 1}
    assert interpreter_of(copy).health(copy | {"status": status}) == "Unhealthy"
