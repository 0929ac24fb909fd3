"""The kinds that the hub serves. To add one, model it and list it here."""

from dataclasses import replace

from navarch.api.autoscaling.cron import CronFederatedHPA
from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.api.helm_charts import HelmChart
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusternet import Globalization, Localization, Subscription
from navarch.api.kinds.clusters import Cluster, ClusterTaintPolicy
from navarch.api.kinds.customizations import Customization
from navarch.api.kinds.envelopes import Envelope
from navarch.api.kinds.kubestellar import BindingPolicy, CombinedStatus, CustomTransform, StatusCollector
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.kinds.rebalancers import WorkloadRebalancer
from navarch.api.kinds.registries import ResourceRegistry
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.api.kinds.tenancy import ClusterAccessPolicy, FederatedResourceQuota
from navarch.api.model import Model
from navarch.api.problems import MISCONFIGURED
from navarch.api.served_kind import Column, M_co, ServedKind
from navarch.api.services.cluster_sets import ClusterSet
from navarch.api.services.multi_cluster import SERVICE_APPLIED, SLICES_DISPATCHED, MultiClusterService
from navarch.api.webhooks.configuration import WebhookConfiguration


def _cluster_scoped(twin: ServedKind[M_co]) -> ServedKind[M_co]:
    return replace(
        twin,
        kind=f"Cluster{twin.kind}",
        short_names=tuple(f"c{name}" for name in twin.short_names),
        namespaced=False,
        namespace_local=False,
    )


def _condition(type_: str, field: str = "status") -> str:
    return f'.status.conditions[?(@.type=="{type_}")].{field}'


_PROBLEM = Column("Problem", _condition(MISCONFIGURED, "reason"))

CLUSTER = ServedKind(
    group="cluster.karmada.io",
    kind="Cluster",
    model=Cluster,
    exported=False,  # Members join anew.
    columns=(
        Column("Version", ".status.kubernetesVersion"),
        Column("Mode", ".spec.syncMode"),
        Column("Ready", _condition("Ready")),
        Column("Nodes", ".status.nodeSummary.readyNum", "integer", wide=True),
        Column("Provider", ".spec.provider", wide=True),
        Column("Region", ".spec.region", wide=True),
        Column("Endpoint", ".spec.apiEndpoint", wide=True),
    ),
)
PROPAGATION_POLICY = ServedKind(
    group="policy.karmada.io",
    kind="PropagationPolicy",
    short_names=("pp",),
    namespaced=True,
    namespace_local=True,
    model=PropagationPolicy,
    columns=(
        Column("Conflict-Resolution", ".spec.conflictResolution"),
        Column("Priority", ".spec.priority", "integer"),
        Column("Replicas", ".spec.placement.replicaScheduling.replicaSchedulingType", wide=True),
        Column("Preemption", ".spec.preemption", wide=True),
        _PROBLEM,
    ),
)
CLUSTER_PROPAGATION_POLICY = _cluster_scoped(PROPAGATION_POLICY)
OVERRIDE_POLICY = ServedKind(
    group="policy.karmada.io",
    kind="OverridePolicy",
    short_names=("op",),
    namespaced=True,
    namespace_local=True,
    model=OverridePolicy,
    columns=(_PROBLEM,),
)
CLUSTER_OVERRIDE_POLICY = _cluster_scoped(OVERRIDE_POLICY)
RESOURCE_BINDING = ServedKind(
    group="work.karmada.io",
    version="v1alpha2",
    kind="ResourceBinding",
    short_names=("rb",),
    namespaced=True,
    model=Binding,
    hub_written=True,
    columns=(
        Column("Scheduled", _condition("Scheduled")),
        Column("FullyApplied", _condition("FullyApplied")),
        Column("Rollout", ".status.rollout.phase", wide=True),
        Column("Drifted", _condition("Drifted"), wide=True),
        Column("Clusters", ".spec.clusters", wide=True),
    ),
)
CLUSTER_RESOURCE_BINDING = _cluster_scoped(RESOURCE_BINDING)
CLUSTER_TAINT_POLICY = ServedKind(
    group="policy.karmada.io",
    kind="ClusterTaintPolicy",
    model=ClusterTaintPolicy,
    columns=(Column("Taints", ".spec.taints"),),
)
WORKLOAD_REBALANCER = ServedKind(
    group="apps.karmada.io",
    kind="WorkloadRebalancer",
    model=WorkloadRebalancer,
    exported=False,  # It is an order that has been carried out.
    columns=(Column("Finished", ".status.finishTime", "date"),),
)
CUSTOMIZATION = ServedKind(
    group="config.karmada.io",
    kind="ResourceInterpreterCustomization",
    short_names=("ric",),
    model=Customization,
    columns=(
        Column("Target-API-Version", ".spec.target.apiVersion"),
        Column("Target-Kind", ".spec.target.kind"),
        Column("Ready", _condition("Ready")),
    ),
)
WEBHOOK_CONFIGURATION = ServedKind(
    group="config.karmada.io",
    kind="ResourceInterpreterWebhookConfiguration",
    model=WebhookConfiguration,
    columns=(Column("Webhooks", ".webhooks[*].name"), _PROBLEM),
)
RESOURCE_REGISTRY = ServedKind(
    group="search.karmada.io",
    kind="ResourceRegistry",
    model=ResourceRegistry,
    columns=(Column("Ready", _condition("Ready")),),
)

_KUBESTELLAR, _CLUSTERNET = "control.kubestellar.io", "apps.clusternet.io"
_PROGRESS = (Column("Synced", _condition("Synced")), Column("Ready", _condition("Ready")))
_PATCHING = (
    Column("Feed", ".spec.feed.name"),
    Column("Priority", ".spec.priority", "integer"),
    Column("Policy", ".spec.overridePolicy"),
    _PROBLEM,
)
BINDING_POLICY = ServedKind(
    group=_KUBESTELLAR,
    kind="BindingPolicy",
    short_names=("bp",),
    model=BindingPolicy,
    columns=(*_PROGRESS, _PROBLEM),
)
CUSTOM_TRANSFORM = ServedKind(
    group=_KUBESTELLAR,
    kind="CustomTransform",
    short_names=("ct",),
    model=CustomTransform,
    columns=(Column("Group", ".spec.apiGroup"), Column("Resource", ".spec.resource")),
)
STATUS_COLLECTOR = ServedKind(
    group=_KUBESTELLAR,
    kind="StatusCollector",
    short_names=("sc",),
    model=StatusCollector,
)
COMBINED_STATUS = ServedKind(
    group=_KUBESTELLAR,
    kind="CombinedStatus",
    short_names=("cs",),
    namespaced=True,
    model=CombinedStatus,
    restricted=True,
    hub_written=True,
    columns=tuple(
        Column(label.title(), rf".metadata.labels.status\.kubestellar\.io/{label}")
        for label in ("resource", "binding-policy")
    ),
)
SUBSCRIPTION = ServedKind(
    group=_CLUSTERNET,
    kind="Subscription",
    short_names=("sub", "subs"),
    namespaced=True,
    model=Subscription,
    restricted=True,
    columns=(Column("Clusters", ".status.desiredReleases", "integer"), *_PROGRESS, _PROBLEM),
)
GLOBALIZATION = ServedKind(
    group=_CLUSTERNET,
    kind="Globalization",
    short_names=("glob", "global"),
    model=Globalization,
    columns=_PATCHING,
)
LOCALIZATION = ServedKind(
    group=_CLUSTERNET,
    kind="Localization",
    short_names=("loc", "local"),
    namespaced=True,
    model=Localization,
    restricted=True,
    columns=_PATCHING,
)
HELM_CHART = ServedKind(
    group=_CLUSTERNET,
    kind="HelmChart",
    short_names=("chart", "charts"),
    namespaced=True,
    model=HelmChart,
    restricted=True,
    columns=(
        Column("Chart", ".spec.chart"),
        Column("Version", ".status.version"),
        Column("Repo", ".spec.repo"),
        Column("Status", ".status.phase"),
        Column("Ready", _condition("Ready")),
        Column("Reason", _condition("Ready", "reason")),
        Column("Clusters", ".status.releases.desired", "integer", wide=True),
        Column("Message", _condition("Ready", "message"), wide=True),
    ),
)
ROLLOUT_POLICY = ServedKind(
    group="navarch.io",
    kind="RolloutPolicy",
    short_names=("rp",),
    namespaced=True,
    namespace_local=True,
    model=RolloutPolicy,
    columns=(
        Column("On-Failure", ".spec.onFailure"),
        Column("Deadline", ".spec.progressDeadlineSeconds", "integer"),
        Column("Release", ".status.rollout.phase"),
        _PROBLEM,
    ),
)
CLUSTER_ROLLOUT_POLICY = _cluster_scoped(ROLLOUT_POLICY)
ENVELOPE = ServedKind(
    group="navarch.io",
    kind="Envelope",
    model=Envelope,
    restricted=True,
    columns=(
        Column("Kind", ".spec.object.kind"),
        Column("Namespace", ".spec.object.metadata.namespace"),
        Column("Object", ".spec.object.metadata.name"),
        Column("Ready", _condition("Ready")),
        Column("Reason", _condition("Ready", "reason")),
        Column("Message", _condition("Ready", "message"), wide=True),
    ),
)
CLUSTER_ACCESS_POLICY = ServedKind(
    group="navarch.io",
    kind="ClusterAccessPolicy",
    short_names=("cap",),
    model=ClusterAccessPolicy,
    columns=(Column("Clusters", ".spec.clusters"), Column("Namespaces", ".spec.namespaceSelector"), _PROBLEM),
)
FEDERATED_RESOURCE_QUOTA = ServedKind(
    group="policy.karmada.io",
    kind="FederatedResourceQuota",
    namespaced=True,
    namespace_local=True,
    binds_tenants=True,
    model=FederatedResourceQuota,
    columns=(Column("Overall", ".status.overall"), Column("Overall_Used", ".status.overallUsed")),
)
CLUSTER_SET = ServedKind(
    group="navarch.io",
    kind="ClusterSet",
    model=ClusterSet,
    columns=(
        Column("Ready", _condition("Ready")),
        Column("Reason", _condition("Ready", "reason")),
        Column("Message", _condition("Ready", "message"), wide=True),
    ),
)
FEDERATED_HPA = ServedKind(
    group="autoscaling.karmada.io",
    kind="FederatedHPA",
    short_names=("fhpa",),
    namespaced=True,
    namespace_local=True,
    model=FederatedHPA,
    columns=(
        Column("Reference-Kind", ".spec.scaleTargetRef.kind"),
        Column("Reference-Name", ".spec.scaleTargetRef.name"),
        Column("MinPods", ".spec.minReplicas", "integer"),
        Column("MaxPods", ".spec.maxReplicas", "integer"),
        Column("Replicas", ".status.currentReplicas", "integer"),
        Column("Active", _condition("ScalingActive", "reason"), wide=True),
        Column("Limited", _condition("ScalingLimited", "reason"), wide=True),
    ),
)
CRON_FEDERATED_HPA = ServedKind(
    group="autoscaling.karmada.io",
    kind="CronFederatedHPA",
    short_names=("cronfhpa",),
    namespaced=True,
    namespace_local=True,
    model=CronFederatedHPA,
    columns=(
        Column("Reference-Kind", ".spec.scaleTargetRef.kind"),
        Column("Reference-Name", ".spec.scaleTargetRef.name"),
        Column("Ready", _condition("Ready")),
        Column("Last-Tick", _condition("LastTickSucceeded", "reason")),
        Column("Next", _condition("Ready", "message")),
    ),
)
MULTI_CLUSTER_SERVICE = ServedKind(
    group="networking.karmada.io",
    kind="MultiClusterService",
    short_names=("mcs",),
    namespaced=True,
    namespace_local=True,
    model=MultiClusterService,
    columns=(
        Column("Applied", _condition(SERVICE_APPLIED)),
        Column("Dispatched", _condition(SLICES_DISPATCHED)),
        Column("Message", _condition(SLICES_DISPATCHED, "message"), wide=True),
    ),
)

SERVED: tuple[ServedKind[Model], ...] = (
    CLUSTER,
    PROPAGATION_POLICY,
    CLUSTER_PROPAGATION_POLICY,
    OVERRIDE_POLICY,
    CLUSTER_OVERRIDE_POLICY,
    RESOURCE_BINDING,
    CLUSTER_RESOURCE_BINDING,
    CLUSTER_TAINT_POLICY,
    WORKLOAD_REBALANCER,
    CUSTOMIZATION,
    WEBHOOK_CONFIGURATION,
    RESOURCE_REGISTRY,
    ROLLOUT_POLICY,
    CLUSTER_ROLLOUT_POLICY,
    BINDING_POLICY,
    CUSTOM_TRANSFORM,
    STATUS_COLLECTOR,
    COMBINED_STATUS,
    SUBSCRIPTION,
    GLOBALIZATION,
    LOCALIZATION,
    HELM_CHART,
    ENVELOPE,
    CLUSTER_ACCESS_POLICY,
    FEDERATED_RESOURCE_QUOTA,
    CLUSTER_SET,
    FEDERATED_HPA,
    CRON_FEDERATED_HPA,
    MULTI_CLUSTER_SERVICE,
)
