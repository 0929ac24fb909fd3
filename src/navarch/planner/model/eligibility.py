"""Decides which objects on the hub can be templates at all."""

from navarch.api import marks
from navarch.api.served import SERVED
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj, annotations_of, labels_of

_CONTROL_GROUPS = {kind.group for kind in SERVED} | {"events.k8s.io", "coordination.k8s.io"}
_OWN_NAMESPACES = (
    marks.SYSTEM_NAMESPACE,
    marks.CLUSTER_NAMESPACE,
    marks.PROPERTY_NAMESPACE,
    marks.REPORT_NAMESPACE,
    "karmada-system",
)
_OWN_PREFIXES = ("kube-", "karmada-es-")

# Every cluster makes these for itself, and the hub's would break a member's.
_GENERATED_KINDS = {GroupKind("", "Event"), GroupKind("networking.k8s.io", "IPAddress")}
_GENERATED_LABELS = ("kubernetes.io/bootstrapping", "kube-aggregator.kubernetes.io/automanaged")
_GENERATED_OBJECTS = {
    Key("", "Service", "default", "kubernetes"),
    Key("", "Endpoints", "default", "kubernetes"),
    Key("discovery.k8s.io", "EndpointSlice", "default", "kubernetes"),
    Key("networking.k8s.io", "ServiceCIDR", "", "kubernetes"),
    Key("scheduling.k8s.io", "PriorityClass", "", "system-cluster-critical"),
    Key("scheduling.k8s.io", "PriorityClass", "", "system-node-critical"),
}


def is_template_kind(group_kind: GroupKind) -> bool:
    return group_kind.group not in _CONTROL_GROUPS and group_kind not in _GENERATED_KINDS


def ineligibility(obj: Obj) -> str:
    """Why no policy or dependent can claim the object. Empty if one can."""
    key, labels = Key.of(obj), labels_of(obj)
    namespace = key.name if key.group_kind == NAMESPACE else key.namespace
    if not is_template_kind(key.group_kind):
        return f"{key.kind} objects are never propagated"
    if namespace in _OWN_NAMESPACES or namespace.startswith(_OWN_PREFIXES):
        return f"the namespace {namespace} is reserved"
    if marks.SYSTEM in labels:
        return "it is part of Navarch"
    if labels.get(marks.CLAIMED_BY):
        return f"it has the label {marks.CLAIMED_BY}"
    if (
        key in _GENERATED_OBJECTS
        or (key.group, key.kind, key.name) == ("", "ConfigMap", "kube-root-ca.crt")
        or any(label in labels for label in _GENERATED_LABELS)
        or annotations_of(obj).get("apf.kubernetes.io/autoupdate-spec") == "true"
    ):
        return "every cluster generates its own"
    return ""


def follows_everywhere(obj: Obj) -> bool:
    """Whether this is a namespace that goes to every cluster with no policy."""
    key = Key.of(obj)
    opted_out = labels_of(obj).get(marks.SKIP_NAMESPACE, "").lower() == "true"
    return key.group_kind == NAMESPACE and key.name != "default" and not opted_out and not ineligibility(obj)
