"""The labels, annotations and reserved names that Navarch reads and writes.

The manual's reference is generated from the docstring of each key, here and in other modules. Its first
sentence says what the key is and where, as in "Label on copies."
"""

SYSTEM_NAMESPACE = "navarch-system"
CLUSTER_NAMESPACE = "karmada-cluster"
PROPERTY_NAMESPACE = "customization-properties"
REPORT_NAMESPACE = "kubestellar-report"
HUB_LEASE = "navarch-hub"
BRAKE_RECORD = "navarch-brake"

DRIFT = "navarch.io/drift"
"""Annotation on a template or its policy.

`repair` (default), `report` or `ignore`: what to do about edits on a member.
"""
MEMBER_OWNED_FIELDS = "navarch.io/member-owned-fields"
"""Annotation on a template or its policy.

Up to 256 JSON pointers, separated by commas or white space, or as a JSON array. These fields are set when a
copy is created, and left to the member afterwards.
"""
ON_IMMUTABLE_CHANGE = "navarch.io/on-immutable-change"
"""Annotation on a template or its policy.

`fail` (default), or `recreate` to delete and create a copy whose immutable field changed.
"""
STATUS_MODE = "navarch.io/status"
"""Annotation on a template or its policy.

`sum`, or `per-cluster` to report the counts of the least advanced cluster. The default is `per-cluster` if
Helm, Flux or Argo CD manages the template, and otherwise `sum`.
"""
RETAIN_DATA = "navarch.io/retain-data"
"""Annotation on a template or its policy.

`true` (default), or `false` to delete bound claims and volumes when their placement leaves a cluster, or
their HelmChart is deleted.
"""

CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution"
"""Annotation on a template.

`overwrite` adopts an object of the same name on a member, and `abort` reports a conflict.
"""
DELETION_PROTECTED = "resourcetemplate.karmada.io/deletion-protected"
"""Label on a template. `Always` makes the hub refuse to delete the object."""
RETAIN_REPLICAS = "resourcetemplate.karmada.io/retain-replicas"
"""Label on a template. `true` leaves the replica count to the member once the copy exists."""
CLAIMED_BY = "resourcetemplate.karmada.io/claimed-by"
"""Label on a template. With any value, the object is never placed."""
SKIP_NAMESPACE = "namespace.karmada.io/skip-auto-propagation"
"""Label on a template. `true` keeps a Namespace from going to every member."""
START_FROM = "navarch.io/start-from"
"""Annotation on a template.

Where the first schedule starts, as in `member1=3,member2=2`. `navarch restore release` sets it.
"""

HAND_OVER_TO = "navarch.io/hand-over-to"
"""Annotation on a template or a Cluster. The id of the hub that is to own these copies from now on."""

EXECUTING_COUNT = "kubestellar.io/executing-count"
"""Label on templates, by the hub. The number of qualified clusters, while singleton status is asked for."""
SINGLE_STATUS = "managed-by.kubestellar.io/singletonstatus"
"""Label on templates, by the hub. The status is that of one cluster."""
MERGED_STATUS = "managed-by.kubestellar.io/multiwecstatus"
"""Label on templates, by the hub. The status is merged from several clusters."""
RETURN_LABELS = frozenset({EXECUTING_COUNT, SINGLE_STATUS, MERGED_STATUS})

POLICY_ID = "propagationpolicy.karmada.io/permanent-id"
"""Label on claimed templates, their bindings and copies.

The id of the PropagationPolicy, which has the label too.
"""
POLICY_NAME = "propagationpolicy.karmada.io/name"
"""Annotation on claimed templates, their bindings and copies. The name of the PropagationPolicy."""
POLICY_NAMESPACE = "propagationpolicy.karmada.io/namespace"
"""Annotation on claimed templates, their bindings and copies. The namespace of the PropagationPolicy."""
CLUSTER_POLICY_ID = "clusterpropagationpolicy.karmada.io/permanent-id"
"""Label on claimed templates, their bindings and copies.

The id of the ClusterPropagationPolicy, which has the label too.
"""
CLUSTER_POLICY_NAME = "clusterpropagationpolicy.karmada.io/name"
"""Annotation on claimed templates, their bindings and copies. The name of the ClusterPropagationPolicy."""
AWAITING_ACTIVATION = "navarch.io/dormant"
"""Annotation on templates, by the hub.

A Lazy policy has claimed the template, and waits for its next edit.
"""

FINALIZER = "navarch.io/copies"
"""Finalizer on bindings and Clusters. Keeps the object until its copies are removed or released."""
APPLIED_PLACEMENT = "policy.karmada.io/applied-placement"
"""Annotation on bindings. The placement that was last scheduled, as JSON."""
DEPENDENCIES = "resourcebinding.karmada.io/dependencies"
"""Annotation on bindings. The objects that the template pulls along, as JSON."""
DEPENDED_BY = "resourcebinding.karmada.io/depended-by-"
"""Label on bindings. Followed by a hash. The id of a binding that pulls this template along."""
BRAKE = "navarch.io/brake"
"""Annotation on bindings. An order from `navarch brake`, by cluster. The hub removes it as it acts."""
FINISH_MOVE = "navarch.io/finish-move"
"""Annotation on bindings. An order from `navarch moves finish`, by cluster."""
REMOVE_RETAINED = "navarch.io/remove-retained"
"""Annotation on bindings. An order from `navarch retained remove`, by cluster."""
AHEAD = "navarch.io/ahead"
"""Annotation on bindings.

Clusters whose copies are held until their rollout wave, as in `member2,member3`. `navarch restore release`
sets it, and the hub takes each out as it is reached.
"""
DEFINED_BY = "navarch.io/defined-by"
"""Annotation on bindings. The CRD of the template's kind."""

FORMAT = "navarch.io/format"
"""Annotation on what Navarch stores.

The version of the format of a binding, a copy, a revision or a record.
"""
FORMAT_VERSION = "1"
BINDING_ID = "resourcebinding.karmada.io/permanent-id"
"""Label on copies. The id of the ResourceBinding, which has the label too."""
CLUSTER_BINDING_ID = "clusterresourcebinding.karmada.io/permanent-id"
"""Label on copies. The id of the ClusterResourceBinding, which has the label too."""

HUB = "navarch.io/hub"
"""Label on copies. The id of the hub that owns the copy."""
DIGEST = "navarch.io/digest"
"""Annotation on copies. The hash of the rendered manifest, which tells an edit on the hub from drift."""
PLACED_BY = "navarch.io/placed-by"
"""Annotation on copies.

The policies that put it on this cluster, sorted and comma-separated, each as `Kind/name` or
`Kind/namespace/name`.
"""
PLACED_BY_PREFIX = "placed-by.navarch.io/"
"""Label on copies. Followed by a policy's UID. `true`, for each policy that puts it on this cluster."""
ADOPTED = "navarch.io/adopted"
"""Annotation on copies. The object was there before the hub took it over."""
CREATE_ONLY = "navarch.io/create-only"
"""Annotation on copies. The copy is neither updated nor repaired."""
MANAGED = "karmada.io/managed"
"""Label on copies. Always `true`, as Karmada writes it."""
BINDING_NAME = "resourcebinding.karmada.io/name"
"""Annotation on copies. The name of the ResourceBinding."""
BINDING_NAMESPACE = "resourcebinding.karmada.io/namespace"
"""Annotation on copies. The namespace of the ResourceBinding."""
CLUSTER_BINDING_NAME = "clusterresourcebinding.karmada.io/name"
"""Annotation on copies. The name of the ClusterResourceBinding."""
TEMPLATE_UID = "resourcetemplate.karmada.io/uid"
"""Annotation on copies. The template's UID."""
TEMPLATE_GENERATION = "resourcetemplate.karmada.io/generation"
"""Annotation on copies. The generation of the template that it was rendered from."""

RETAINED_FOR = "navarch.io/retained-for"
"""Label on other objects of a member.

On the claims that a StatefulSet left behind when it moved, a hash of the hub's id and of the StatefulSet's
identity.
"""

RELEASED_BY = "navarch.io/released-by"
"""Annotation on other objects of a member.

On a copy that was released because its cluster was unjoined, the hub's id, a slash and the copy's UID. That
hub takes the object back if the cluster joins again.
"""

RECORD = "navarch.io/record"
"""Annotation on what Navarch stores. On a Lease, the epochs that it holds, as JSON."""

WORK_ID = "work.karmada.io/permanent-id"
"""Label on Karmada's own copies. The id of the Work. Navarch removes it at adoption."""
WORK_NAME = "work.karmada.io/name"
"""Annotation on Karmada's own copies. The name of the Work. Navarch removes it at adoption."""
WORK_NAMESPACE = "work.karmada.io/namespace"
"""Annotation on Karmada's own copies. The namespace of the Work. Navarch removes it at adoption."""
MANAGED_LABELS = "resourcetemplate.karmada.io/managed-labels"
"""Annotation on Karmada's own copies. The labels that Karmada set. Navarch removes it at adoption."""
MANAGED_ANNOTATIONS = "resourcetemplate.karmada.io/managed-annotations"
"""Annotation on Karmada's own copies. The annotations that Karmada set. Navarch removes it at adoption."""
KARMADA_ONLY = frozenset({WORK_ID, WORK_NAME, WORK_NAMESPACE, MANAGED_LABELS, MANAGED_ANNOTATIONS})

COMBINED_PREFIX = "status.kubestellar.io/"
"""Label on a CombinedStatus.

Followed by a word such as `name` or `binding-policy`. Names the object and the policy that the results are
for.
"""

ORDERS = "rollout.navarch.io/"
"""Annotation on policies.

Followed by a template's UID. The orders of `navarch rollout`, on the RolloutPolicy, or on the template if
it has none.
"""

PURGE = "navarch.io/purge"
"""Annotation on Clusters. `true` has the copies deleted when the cluster leaves. `unjoin --purge` sets it."""
CORDONED = "navarch.io/cordoned"
"""Taint on Clusters. `NoSchedule`, from `navarch cordon` or `drain`."""
DRAINING = "navarch.io/draining"
"""Taint on Clusters. `NoExecute`, from `navarch drain`. It evicts only workloads."""
KARMADA_CORDONED = "cluster.karmada.io/unschedulable"
"""Taint on Clusters. karmadactl's cordon. `navarch uncordon` removes it."""
AGENT_EXPIRY = "navarch.io/agent-certificate-expires"
"""Annotation on Clusters. When the latest certificate of its agent expires."""

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

SYSTEM = "navarch.io/system"
"""Label on what Navarch stores. The hub installed the object for itself, so it is never a template."""
REMINDED = "navarch.io/reminded-at"
"""Annotation on what Navarch stores.

A time that the hub changes to have the API server look at an object again.
"""

CLAIM_LABELS = frozenset({POLICY_ID, CLUSTER_POLICY_ID})
CLAIM_ANNOTATIONS = frozenset({POLICY_NAME, POLICY_NAMESPACE, CLUSTER_POLICY_NAME})

_HUB_WRITTEN = (
    CLAIM_LABELS
    | CLAIM_ANNOTATIONS
    | RETURN_LABELS
    | KARMADA_ONLY
    | {CONFLICT_RESOLUTION, CREATE_ONLY, AWAITING_ACTIVATION, HAND_OVER_TO, START_FROM, RELEASED_BY}
    | {FORMAT, BINDING_ID, CLUSTER_BINDING_ID, BINDING_NAME, BINDING_NAMESPACE, CLUSTER_BINDING_NAME}
    | {HUB, DIGEST, ADOPTED, MANAGED, PLACED_BY, TEMPLATE_UID, TEMPLATE_GENERATION}
)


def is_mark(key: str) -> bool:
    """Whether a label or annotation is the hub's bookkeeping, and so no part of what a user declared."""
    return key in _HUB_WRITTEN or key.startswith(PLACED_BY_PREFIX)
