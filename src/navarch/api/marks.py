"""The labels, annotations and reserved names that Navarch reads and writes."""

SYSTEM_NAMESPACE = "navarch-system"
CLUSTER_NAMESPACE = "karmada-cluster"
PROPERTY_NAMESPACE = "customization-properties"
REPORT_NAMESPACE = "kubestellar-report"

# Written by users, on a template or on its policy.
DRIFT = "navarch.io/drift"
MEMBER_OWNED_FIELDS = "navarch.io/member-owned-fields"
ON_IMMUTABLE_CHANGE = "navarch.io/on-immutable-change"
STATUS_MODE = "navarch.io/status"
RETAIN_DATA = "navarch.io/retain-data"

# Written by users, on a template.
CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution"
DELETION_PROTECTED = "resourcetemplate.karmada.io/deletion-protected"
RETAIN_REPLICAS = "resourcetemplate.karmada.io/retain-replicas"
CLAIMED_BY = "resourcetemplate.karmada.io/claimed-by"
SKIP_NAMESPACE = "namespace.karmada.io/skip-auto-propagation"
START_FROM = "navarch.io/start-from"

# Written by users, on a template or on a Cluster.
HAND_OVER_TO = "navarch.io/hand-over-to"

# On templates whose status KubeStellar's policies ask for.
EXECUTING_COUNT = "kubestellar.io/executing-count"
SINGLE_STATUS = "managed-by.kubestellar.io/singletonstatus"
MERGED_STATUS = "managed-by.kubestellar.io/multiwecstatus"
RETURN_LABELS = frozenset({EXECUTING_COUNT, SINGLE_STATUS, MERGED_STATUS})

# A policy's claim, on the template, its binding and its copies.
POLICY_ID = "propagationpolicy.karmada.io/permanent-id"
POLICY_NAME = "propagationpolicy.karmada.io/name"
POLICY_NAMESPACE = "propagationpolicy.karmada.io/namespace"
CLUSTER_POLICY_ID = "clusterpropagationpolicy.karmada.io/permanent-id"
CLUSTER_POLICY_NAME = "clusterpropagationpolicy.karmada.io/name"
DORMANT = "navarch.io/dormant"

# On bindings.
FINALIZER = "navarch.io/copies"
APPLIED_PLACEMENT = "policy.karmada.io/applied-placement"
DEPENDENCIES = "resourcebinding.karmada.io/dependencies"
DEPENDED_BY = "resourcebinding.karmada.io/depended-by-"
BRAKE = "navarch.io/brake"
FINISH_MOVE = "navarch.io/finish-move"
REMOVE_RETAINED = "navarch.io/remove-retained"
DEFINED_BY = "navarch.io/defined-by"

# On bindings and copies.
FORMAT = "navarch.io/format"
FORMAT_VERSION = "1"
BINDING_ID = "resourcebinding.karmada.io/permanent-id"
CLUSTER_BINDING_ID = "clusterresourcebinding.karmada.io/permanent-id"

# On copies.
HUB = "navarch.io/hub"
DIGEST = "navarch.io/digest"
PLACED_BY = "navarch.io/placed-by"
PLACED_BY_PREFIX = "placed-by.navarch.io/"
ADOPTED = "navarch.io/adopted"
CREATE_ONLY = "navarch.io/create-only"
MANAGED = "karmada.io/managed"
BINDING_NAME = "resourcebinding.karmada.io/name"
BINDING_NAMESPACE = "resourcebinding.karmada.io/namespace"
CLUSTER_BINDING_NAME = "clusterresourcebinding.karmada.io/name"
TEMPLATE_UID = "resourcetemplate.karmada.io/uid"
TEMPLATE_GENERATION = "resourcetemplate.karmada.io/generation"

# On the claims that a StatefulSet left behind when it moved.
RETAINED_FOR = "navarch.io/retained-for"

# On a copy that was released because its cluster was unjoined: the hub's id, a slash and the copy's UID.
RELEASED_BY = "navarch.io/released-by"

# On the Leases that hold epochs.
RECORD = "navarch.io/record"

# On copies that Karmada wrote. Navarch writes none of these.
WORK_ID = "work.karmada.io/permanent-id"
WORK_NAME = "work.karmada.io/name"
WORK_NAMESPACE = "work.karmada.io/namespace"
MANAGED_LABELS = "resourcetemplate.karmada.io/managed-labels"
MANAGED_ANNOTATIONS = "resourcetemplate.karmada.io/managed-annotations"
KARMADA_ONLY = frozenset({WORK_ID, WORK_NAME, WORK_NAMESPACE, MANAGED_LABELS, MANAGED_ANNOTATIONS})

# On RolloutPolicies, followed by a template's UID.
ORDERS = "rollout.navarch.io/"

# On Clusters.
PURGE = "navarch.io/purge"
CORDONED = "navarch.io/cordoned"
DRAINING = "navarch.io/draining"
KARMADA_CORDONED = "cluster.karmada.io/unschedulable"
AGENT_EXPIRY = "navarch.io/agent-certificate-expires"

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# On what the hub installs for itself.
SYSTEM = "navarch.io/system"
REMINDED = "navarch.io/reminded-at"

CLAIM_LABELS = frozenset({POLICY_ID, CLUSTER_POLICY_ID})
CLAIM_ANNOTATIONS = frozenset({POLICY_NAME, POLICY_NAMESPACE, CLUSTER_POLICY_NAME})

_HUB_WRITTEN = (
    CLAIM_LABELS
    | CLAIM_ANNOTATIONS
    | RETURN_LABELS
    | KARMADA_ONLY
    | {CREATE_ONLY, HAND_OVER_TO, START_FROM, RELEASED_BY}
    | {FORMAT, BINDING_ID, CLUSTER_BINDING_ID, BINDING_NAME, BINDING_NAMESPACE, CLUSTER_BINDING_NAME}
    | {
        CONFLICT_RESOLUTION,
        DORMANT,
        PLACED_BY,
        HUB,
        DIGEST,
        ADOPTED,
        MANAGED,
        TEMPLATE_UID,
        TEMPLATE_GENERATION,
    }
)


def is_mark(key: str) -> bool:
    """Whether a label or annotation is the hub's bookkeeping, and so no part of what a user declared."""
    return key in _HUB_WRITTEN or key.startswith(PLACED_BY_PREFIX)
