"""The interpreters that Navarch ships for other projects' kinds."""

from collections.abc import Mapping
from dataclasses import replace

from navarch.interpreters.builtin.apps import DAEMON_SET, PARTITION, STATEFUL_SET, partitioned_health
from navarch.interpreters.components.flink import FLINK_DEPLOYMENT
from navarch.interpreters.components.kubeflow import TRAINING_JOBS
from navarch.interpreters.components.ray import RAY_CLUSTER, RAY_JOB
from navarch.interpreters.components.spark import SPARK_APPLICATION
from navarch.interpreters.components.volcano import VOLCANO_JOB
from navarch.interpreters.custom.described import POD_SPEC, REPLICAS, Described, filled_in
from navarch.interpreters.custom.rules import Phases, is_ready, phase_in
from navarch.interpreters.interpreter import Share
from navarch.interpreters.pods import CONTAINER_REFERENCES, VOLUME_REFERENCES
from navarch.interpreters.references import Reference
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.pointers import dig

_ARGO = "argoproj.io/v1alpha1"
_ALPHA_PARTITION = "spec.updateStrategy.partition"
_FLUX_SOURCE = "source.toolkit.fluxcd.io/v1"


def _one_of(kinds: str, path: str, api_version: str = "v1") -> list[Reference]:
    return [Reference(kind, path, api_version, typed=True) for kind in kinds.split()]


def _kept_by_clone_set(percent: int, replicas: int) -> int:
    """Rounds up, but below 100% at least one of several pods is updated."""
    kept = -(-percent * replicas // 100)
    return replicas - 1 if kept == replicas > 1 and percent < 100 else kept


_CLONE_SET = Described(
    replica_field=REPLICAS,
    pod_spec=POD_SPEC,
    counts=(
        "updatedReadyReplicas",
        "availableReplicas",
        "updatedReplicas",
        "readyReplicas",
        "replicas",
        "expectedUpdatedReplicas",
    ),
    carried=("currentRevision", "updateRevision", "labelSelector"),
    observes="always",
    healthy=partitioned_health(PARTITION, _ALPHA_PARTITION, share=_kept_by_clone_set),
)

_ADVANCED_STATEFUL_SET = replace(
    _CLONE_SET,
    counts=("updatedAvailableReplicas", "updatedReadyReplicas", *STATEFUL_SET.counts),
    healthy=STATEFUL_SET.healthy,
)

_ADVANCED_DAEMON_SET = Described(
    pod_spec=POD_SPEC,
    counts=DAEMON_SET.counts,
    carried=("daemonSetHash", "updateRevision"),
    observes="always",
    healthy=DAEMON_SET.healthy,
)

_ROLLOUT = Described(
    replica_field=REPLICAS,
    pod_spec=POD_SPEC,
    member_fields=(filled_in("paused"), filled_in("restartAt")),
    references=(
        *_one_of("Deployment ReplicaSet", "spec.workloadRef.name", "apps/v1"),
        *_one_of("PodTemplate", "spec.workloadRef.name"),
        *(
            Reference("Service", f"spec.strategy.{path}Service")
            for path in ("canary.canary", "canary.stable", "blueGreen.active", "blueGreen.preview")
        ),
        *(
            Reference("AnalysisTemplate", f"spec.strategy.{path}.templates.*.templateName", _ARGO)
            for path in (
                "canary.analysis",
                "canary.steps.*.analysis",
                "blueGreen.prePromotionAnalysis",
                "blueGreen.postPromotionAnalysis",
            )
        ),
    ),
    counts=("updatedReplicas", "availableReplicas", "readyReplicas", "replicas", "HPAReplicas"),
    carried=("message", "currentPodHash", "stableRS", "currentStepIndex", "selector"),
    conditions=("Available", "Healthy", "Completed"),
    phases=Phases(("Degraded", "Progressing", "Paused", "Healthy"), unreported="Progressing"),
    observes="as text",
    healthy=(phase_in("Healthy"),),
)


class _Workflow(Described):
    def revise(self, manifest: Obj, share: Share) -> Obj:
        # Without parallelism it is placed as one replica, but must not be held to one pod at a time.
        return manifest if dig(manifest, "spec", "parallelism") is None else super().revise(manifest, share)


_CONTAINERS = ("container", "script", "initContainers.*", "sidecars.*", "containerSet.containers.*")
_WORKFLOW = _Workflow(
    replica_field=("spec", "parallelism"),
    member_fields=(filled_in("suspend"), filled_in("shutdown")),
    references=(
        *(field.under(holder) for holder in ("spec", "spec.templates.*") for field in VOLUME_REFERENCES),
        *(
            field.under(f"spec.templates.*.{container}")
            for container in _CONTAINERS
            for field in CONTAINER_REFERENCES
        ),
        *(
            Reference("ServiceAccount", f"{holder}.serviceAccountName")
            for holder in ("spec", "spec.executor", "spec.templates.*")
        ),
        Reference("Secret", "spec.imagePullSecrets.*.name"),
        Reference("ConfigMap", "spec.artifactRepositoryRef.configMap"),
        Reference("ConfigMap", "spec.arguments.parameters.*.valueFrom.configMapKeyRef.name"),
        Reference("WorkflowTemplate", "spec.workflowTemplateRef.name", _ARGO),
        Reference("WorkflowTemplate", "spec.templates.*.steps.*.*.templateRef.name", _ARGO),
        Reference("WorkflowTemplate", "spec.templates.*.dag.tasks.*.templateRef.name", _ARGO),
    ),
    carried=("message", "progress", "startedAt"),
    phases=Phases(
        ("Error", "Failed", "Pending", "Running", "Succeeded"),
        unreported="Pending",
        final=("Error", "Failed", "Succeeded"),
    ),
    healthy=(phase_in("Running", "Succeeded"),),
)


def _flux(*references: Reference, counts: tuple[str, ...] = ()) -> Described:
    return Described(
        member_fields=(filled_in("suspend"),),
        references=(
            *references,
            Reference("ServiceAccount", "spec.serviceAccountName"),
            Reference("Secret", "spec.kubeConfig.secretRef.name"),
            Reference("ConfigMap", "spec.kubeConfig.configMapRef.name"),
        ),
        counts=counts,
        carried=("lastAppliedRevision", "lastAttemptedRevision"),
        conditions=("Ready", "Reconciling", "Stalled", "Released", "Healthy"),
        observes="always",
        healthy=(is_ready,),
    )


_HELM_RELEASE = _flux(
    *_one_of("ConfigMap Secret", "spec.valuesFrom.*.name"),
    *_one_of("HelmRepository GitRepository Bucket", "spec.chart.spec.sourceRef.name", _FLUX_SOURCE),
    *_one_of("OCIRepository HelmChart", "spec.chartRef.name", _FLUX_SOURCE),
    Reference("Secret", "spec.chart.spec.verify.secretRef.name"),
    counts=("failures", "installFailures", "upgradeFailures"),
)

_KUSTOMIZATION = _flux(
    *_one_of("ConfigMap Secret", "spec.postBuild.substituteFrom.*.name"),
    *_one_of("GitRepository OCIRepository Bucket", "spec.sourceRef.name", _FLUX_SOURCE),
    Reference("Secret", "spec.decryption.secretRef.name"),
)

SHIPPED: Mapping[GroupKind, Described] = {
    GroupKind("apps.kruise.io", "CloneSet"): _CLONE_SET,
    GroupKind("apps.kruise.io", "DaemonSet"): _ADVANCED_DAEMON_SET,
    GroupKind("apps.kruise.io", "StatefulSet"): _ADVANCED_STATEFUL_SET,
    GroupKind("argoproj.io", "Rollout"): _ROLLOUT,
    GroupKind("argoproj.io", "Workflow"): _WORKFLOW,
    GroupKind("batch.volcano.sh", "Job"): VOLCANO_JOB,
    GroupKind("flink.apache.org", "FlinkDeployment"): FLINK_DEPLOYMENT,
    GroupKind("helm.toolkit.fluxcd.io", "HelmRelease"): _HELM_RELEASE,
    **{GroupKind("kubeflow.org", kind): job for kind, job in TRAINING_JOBS.items()},
    GroupKind("kustomize.toolkit.fluxcd.io", "Kustomization"): _KUSTOMIZATION,
    GroupKind("ray.io", "RayCluster"): RAY_CLUSTER,
    GroupKind("ray.io", "RayJob"): RAY_JOB,
    GroupKind("sparkoperator.k8s.io", "SparkApplication"): SPARK_APPLICATION,
}
