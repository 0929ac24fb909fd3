"""The interpreters of Kubernetes' own kinds. A kind that is not listed is copied as it is."""

from collections.abc import Mapping

from navarch.interpreters.builtin import access, apps, batch, network, pod, storage
from navarch.interpreters.custom.described import POD_SPEC, Described, filled_in, label
from navarch.objects.identity import CRD, NAMESPACE, SECRET, GroupKind

BUILT_IN: Mapping[GroupKind, Described] = {
    NAMESPACE: Described(
        generated=(("spec",), label("kubernetes.io/metadata.name")), member_fields=(filled_in("finalizers"),)
    ),
    SECRET: access.SECRET,
    CRD: access.DEFINITION,
    GroupKind("", "PersistentVolume"): storage.VOLUME,
    GroupKind("", "PersistentVolumeClaim"): storage.CLAIM,
    GroupKind("", "Pod"): pod.POD,
    GroupKind("", "PodTemplate"): Described(pod_spec=POD_SPEC[1:]),
    GroupKind("", "ReplicationController"): apps.REPLICATION_CONTROLLER,
    GroupKind("", "Service"): network.SERVICE,
    GroupKind("", "ServiceAccount"): access.SERVICE_ACCOUNT,
    GroupKind("admissionregistration.k8s.io", "MutatingWebhookConfiguration"): access.WEBHOOKS,
    GroupKind("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"): access.WEBHOOKS,
    GroupKind("apiregistration.k8s.io", "APIService"): access.API_SERVICE,
    GroupKind("apps", "DaemonSet"): apps.DAEMON_SET,
    GroupKind("apps", "Deployment"): apps.DEPLOYMENT,
    GroupKind("apps", "ReplicaSet"): apps.REPLICA_SET,
    GroupKind("apps", "StatefulSet"): apps.STATEFUL_SET,
    GroupKind("autoscaling", "HorizontalPodAutoscaler"): apps.AUTOSCALER,
    GroupKind("batch", "CronJob"): batch.CRON_JOB,
    GroupKind("batch", "Job"): batch.JOB,
    GroupKind("certificates.k8s.io", "CertificateSigningRequest"): access.SIGNING_REQUEST,
    GroupKind("multicluster.x-k8s.io", "ServiceImport"): network.SERVICE_IMPORT,
    GroupKind("networking.k8s.io", "Ingress"): network.INGRESS,
    GroupKind("policy", "PodDisruptionBudget"): apps.DISRUPTION_BUDGET,
    GroupKind("rbac.authorization.k8s.io", "ClusterRole"): access.CLUSTER_ROLE,
}
