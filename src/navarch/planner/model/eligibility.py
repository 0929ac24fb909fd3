"""Decides which objects on the hub can be templates at all, and which only a selector's name can pick."""

from collections.abc import Container
from enum import IntEnum
from typing import NamedTuple

from navarch.api import marks
from navarch.api.helm import HELM_CHART
from navarch.api.hub_effects import AUTO_UPDATED, GENERATED_LABELS, REMEDY, acts_on_hub
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import envelope_of
from navarch.api.problems import ProblemReason
from navarch.api.served import SERVED
from navarch.api.services.exports import PREINSTALLED
from navarch.errors import NavarchError
from navarch.objects.identity import (
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    SECRET,
    GroupKind,
    Key,
    Obj,
    annotations_of,
    labels_of,
)
from navarch.objects.pointers import dig

_CONTROL_GROUPS = {kind.group for kind in SERVED} | {"events.k8s.io", "coordination.k8s.io"}
_OWN_NAMESPACES = (
    marks.SYSTEM_NAMESPACE,
    marks.CLUSTER_NAMESPACE,
    marks.PROPERTY_NAMESPACE,
    marks.REPORT_NAMESPACE,
    "karmada-system",
)

# Every cluster makes these for itself, and the hub's would break a member's.
_GENERATED_KINDS = {GroupKind("", "Event"), GroupKind("networking.k8s.io", "IPAddress")}
_GENERATED_OBJECTS = {
    *(Key(*NAMESPACE, "", name) for name in ("kube-system", "kube-public", "kube-node-lease")),
    Key("", "ConfigMap", "kube-system", "extension-apiserver-authentication"),
    Key("", "ConfigMap", "kube-system", "kube-apiserver-legacy-service-account-token-tracking"),
    Key("", "ConfigMap", "kube-public", "cluster-info"),
    Key("", "Service", "default", "kubernetes"),
    Key("", "Endpoints", "default", "kubernetes"),
    Key("discovery.k8s.io", "EndpointSlice", "default", "kubernetes"),
    Key("networking.k8s.io", "ServiceCIDR", "", "kubernetes"),
    Key("scheduling.k8s.io", "PriorityClass", "", "system-cluster-critical"),
    Key("scheduling.k8s.io", "PriorityClass", "", "system-node-critical"),
}
_CONTROLLER_ACCOUNTS = ("-controller", "-collector", "-signer", "-cleaner", "-publisher")
"""How the names end of the accounts that kube-controller-manager makes in kube-system."""

_DEFAULT_NAMESPACE = Key(*NAMESPACE, "", "default")
_SIGNING_REQUEST = GroupKind("certificates.k8s.io", "CertificateSigningRequest")
_AGENT_GROUPS = {"navarch:agents", "system:bootstrappers:navarch"}


class Aim(IntEnum):
    """How closely a selector points at an object."""

    KIND = 1
    LABEL_OR_NAMESPACE = 2
    NAME = 3


class Obstacle(NamedTuple):
    """Why an object is not delivered."""

    message: str
    meant_from: Aim = Aim.KIND
    """A broader selector is taken not to mean the object, so its policy has no problem."""
    reason: ProblemReason = ProblemReason.NOT_PROPAGATED


def is_template_kind(group_kind: GroupKind) -> bool:
    if group_kind.group in _CONTROL_GROUPS:
        return group_kind == HELM_CHART
    return group_kind not in _GENERATED_KINDS


def ineligibility(
    obj: Obj, binding: Binding | None = None, *, named: bool = False, teams: Container[str] = ()
) -> str:
    """Why no policy or dependent can claim the object. Empty if one can. See `find_obstacle`."""
    obstacle = find_obstacle(obj, binding, named=named, teams=teams)
    return obstacle.message if obstacle else ""


def find_obstacle(
    obj: Obj, binding: Binding | None = None, *, named: bool = False, teams: Container[str] = ()
) -> Obstacle | None:
    """What keeps the object from being claimed, by a policy that has `named` it or else by anything.

    An object that acts on the hub goes on being delivered once it has a `binding` of its own.
    """
    key, labels, is_live = Key.of(obj), labels_of(obj), not envelope_of(obj)
    namespace = key.name if key.group_kind == NAMESPACE else key.namespace
    if not is_template_kind(key.group_kind):
        return Obstacle(f"{key.kind} objects are never propagated")
    if key.group_kind == HELM_CHART and not is_live:
        return Obstacle("a HelmChart does nothing on the hub, so it is stored without an Envelope")
    if marks.SYSTEM in labels:
        return Obstacle("it is part of Navarch", Aim.NAME)
    if labels.get(marks.CLAIMED_BY):
        return Obstacle(f"it has the label {marks.CLAIMED_BY}", Aim.NAME)
    if _is_generated(key) or (is_live and _is_made_by_hub(key, obj)):
        return Obstacle("every cluster generates its own", Aim.NAME)
    if not named and (what := needs_name(key, obj)):
        return Obstacle(f"it is {what}, which only a selector with its name selects", Aim.NAME)
    if namespace in _OWN_NAMESPACES or namespace.startswith("karmada-es-"):
        return Obstacle(f"the namespace {namespace} is reserved", Aim.LABEL_OR_NAMESPACE)
    if not is_live:
        return None
    if namespace.startswith("kube-"):
        return Obstacle(f"the namespace {namespace} is reserved; store the object with `navarch wrap`")
    is_delivered = binding is not None and binding.spec.resource.uid == obj["metadata"].get("uid")
    if not is_delivered and (effect := acts_on_hub(obj, teams)):
        return Obstacle(f"{effect}. {REMEDY}", reason=ProblemReason.ACTS_ON_HUB)
    return None


def needs_name(key: Key, obj: Obj) -> str:
    """What the object is, if it belongs to the hub's own running, and a broad selector must pass it over."""
    if _is_helms_record(key, obj):
        return "Helm's record of a release"
    if key.group_kind == CRD and PREINSTALLED in labels_of(obj):
        return "a CRD that the hub installed"
    if key.group_kind == _SIGNING_REQUEST and _AGENT_GROUPS.intersection(dig(obj, "spec", "groups") or ()):
        return "an agent's certificate request"
    return "the namespace default" if key == _DEFAULT_NAMESPACE and not envelope_of(obj) else ""


def is_for_admins_only(key: Key, obj: Obj) -> bool:
    """Whether it says what a release contains, which a syncer then makes with the hub's own rights."""
    return key.group_kind == HELM_CHART or _is_helms_record(key, obj)


def check_overridden(key: Key, template: Obj, copy: Obj) -> None:
    """Raises if overrides have made a record of Helm's, since only templates are checked for being one."""
    if _is_helms_record(key, copy) and not _is_helms_record(key, template):
        raise NavarchError(
            "its overrides make it Helm's record of a release, by the label owner=helm or by its type"
        )


def _is_helms_record(key: Key, obj: Obj) -> bool:
    """Helm finds its records by their labels, whatever their name and type."""
    return key.group_kind in (SECRET, CONFIG_MAP) and (
        key.name.startswith("sh.helm.release.v1.")
        or obj.get("type") == "helm.sh/release.v1"
        or (key.group_kind == SECRET and labels_of(obj).get("owner") == "helm")
    )


def _is_generated(key: Key) -> bool:
    return key in _GENERATED_OBJECTS or (key.group_kind == CONFIG_MAP and key.name == "kube-root-ca.crt")


def _is_made_by_hub(key: Key, obj: Obj) -> bool:
    """Whether the hub's API server or its controllers made the object, or it is a token for joining."""
    if key.namespace.startswith("kube-"):
        is_builtin = key.name == "default" or key.name.endswith(_CONTROLLER_ACCOUNTS)
        is_bare = not labels_of(obj) and not annotations_of(obj)
        is_account = key.kind == "ServiceAccount" and is_builtin and is_bare
        if is_account or (key.group_kind == SECRET and key.name.startswith("bootstrap-token-")):
            return True
    labels = labels_of(obj)
    return (
        any(label in labels for label in GENERATED_LABELS) or annotations_of(obj).get(AUTO_UPDATED) == "true"
    )


def follows_everywhere(obj: Obj) -> bool:
    """Whether this is a namespace that goes to every cluster with no policy."""
    key = Key.of(obj)
    opted_out = labels_of(obj).get(marks.SKIP_NAMESPACE, "").lower() == "true"
    return key.group_kind == NAMESPACE and key.name != "default" and not opted_out and not ineligibility(obj)
