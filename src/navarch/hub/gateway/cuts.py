"""Cuts the objects that all tenants share down to what bears on one tenant.

A decision about the tenant's templates must come out the same from what is left. A kind that has no entry
in `CUTS` is not shown at all.
"""

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from navarch.api import marks, served
from navarch.api.admission.policies import PROTECTED_OBJECT
from navarch.api.capacity.summary import RoomSummary
from navarch.api.capacity.tables import for_namespaces
from navarch.api.kinds.clusternet import Feed
from navarch.api.kinds.clusters import REGISTRATION
from navarch.api.kinds.envelopes import DATA_SECRET_TYPE, wrapped_key
from navarch.api.kinds.kubestellar import DownsyncClause
from navarch.api.kinds.rollouts import RolloutPolicy, RolloutPolicyStatus
from navarch.api.kinds.selectors import LabelSelector, ResourceSelector
from navarch.api.kinds.tenancy import ClusterAccessPolicy
from navarch.api.model import dump, load
from navarch.dialects.claims import CLUSTER_NAME
from navarch.dialects.kubestellar.claims import can_select, named
from navarch.kube import Catalog
from navarch.kube.resources import CLUSTER_ROLES
from navarch.objects.identity import CRD, NAMESPACE, SECRET, GroupKind, Key, Obj, annotations_of, labels_of
from navarch.objects.pointers import dig, pick
from navarch.objects.rbac import ADMIN_ROLE

HIDDEN = "(hidden)"

_KEPT_METADATA = (
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "finalizers",
)
# Other tools keep a whole copy of an object in an annotation.
_UNDERSTOOD = re.compile(r"([-a-z0-9.]+\.)?(navarch|karmada|kubestellar|clusternet)\.io/.+")
_PLACEMENT_FIELDS = ("syncMode", "id", "provider", "region", "zone", "zones", "taints")
_NAME_LABEL = "kubernetes.io/metadata.name"
_MISSING_FEED = {"apiVersion": "v1", "kind": "ConfigMap", "name": "feed-of-another-namespace"}


@dataclass(frozen=True, kw_only=True)
class Tenant:
    """Whom a view is for, and what the cuts must know of the hub."""

    namespaces: Mapping[str, Mapping[str, str]]
    """The labels of each."""
    catalog: Catalog
    reads_secrets: bool = False
    exists: Callable[[Key], bool] = lambda _: True
    """Whether the hub has a template."""
    cluster_overrides: Container[str] = ()
    """The names of all ClusterOverridePolicies."""
    related: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The labels of each namespace whose Subscription or Localization names a template of the tenant's."""
    data_secrets: Container[str] = ()
    """The Secrets that hold the data of the tenant's wrapped Secrets."""
    properties: Container[str] = ()
    """The cluster properties that the tenant's templates expand."""

    def may_see(self, scope: Key) -> bool:
        """Whether any of the tenant's objects can be in the scope, whose empty parts stand for any."""
        if scope.group_kind == NAMESPACE:
            return scope.name in ("", *self.namespaces)
        return self._is_namespaced(scope.group_kind) and scope.namespace in ("", *self.namespaces)

    def owns(self, key: Key) -> bool:
        return bool(key.name if key.group_kind == NAMESPACE else key.namespace) and self.may_see(key)

    def may_see_changes(self, scope: Key) -> bool:
        """As `may_see`, for an override or a patch, which for a Secret holds its values."""
        return self.may_see(scope) and (self.reads_secrets or scope.group_kind != SECRET)

    def _is_namespaced(self, group_kind: GroupKind) -> bool:
        resource = self.catalog.preferred(group_kind)
        return resource is None or resource.namespaced


Cut = Callable[[Obj, Tenant], Obj | None]


def _with(obj: Obj, **body: object) -> Obj:
    """The object with this body in place of its own, and only the metadata that decisions read."""
    metadata = pick(obj["metadata"], *_KEPT_METADATA)
    for name, entries in (("labels", labels_of(obj)), ("annotations", annotations_of(obj))):
        metadata[name] = {key: value for key, value in entries.items() if _UNDERSTOOD.fullmatch(key)}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata, **body}


def _with_all_marks(obj: Obj, *dropped: str, **body: object) -> Obj:
    """As `_with`, for an object whose labels and annotations templates can select or expand."""
    shown, entries = _with(obj, **body), annotations_of(obj).items()
    annotations = {key: value for key, value in entries if key not in (marks.LAST_APPLIED, *dropped)}
    return shown | {"metadata": shown["metadata"] | {"labels": labels_of(obj), "annotations": annotations}}


def _spec_only(obj: Obj, _: Tenant) -> Obj:
    """A status names the objects of any namespace."""
    return _with(obj, spec=obj.get("spec", {}))


def _without_addresses(obj: Obj, _: Tenant) -> Obj:
    """A webhook's URL can hold a token. A tenant's commands have the hub make their calls."""
    return _with(obj, webhooks=[webhook | {"clientConfig": {}} for webhook in obj["webhooks"]])


def _nothing(_: Obj, __: Tenant) -> None:
    return None


def _cluster(obj: Obj, tenant: Tenant) -> Obj:
    """Messages quote endpoints, and name orphans. The summary of its room has every namespace's quotas."""
    spec = pick(obj["spec"], *_PLACEMENT_FIELDS)
    status = obj.get("status") or {}
    if room := status.get("room"):
        status = status | {"room": dump(for_namespaces(load(RoomSummary, room), tenant.namespaces))}
    conditions = [found | {"message": found.get("reason", "")} for found in status.get("conditions") or ()]
    return _with_all_marks(obj, REGISTRATION, spec=spec, status=status | {"conditions": conditions})


def _namespace(obj: Obj, tenant: Tenant) -> Obj | None:
    if (name := obj["metadata"]["name"]) in tenant.namespaces:
        return obj
    if name not in tenant.related:
        return None
    shown = _with(obj)
    shown["metadata"] |= {"labels": pick(labels_of(obj), _NAME_LABEL, CLUSTER_NAME), "annotations": {}}
    return shown


def _definition(obj: Obj, _: Tenant) -> Obj:
    """Every user can read the schemas from the API server's OpenAPI."""
    spec = {name: value for name, value in obj["spec"].items() if name != "conversion"}
    return _with_all_marks(obj, PROTECTED_OBJECT, spec=spec, status=obj.get("status", {}))


def _admin_role(obj: Obj, _: Tenant) -> Obj | None:
    return _with(obj, rules=obj.get("rules")) if obj["metadata"]["name"] == ADMIN_ROLE else None


def _namespace_binding(obj: Obj, tenant: Tenant) -> Obj | None:
    template = obj["spec"]["resource"]
    is_namespace = GroupKind.of(template["apiVersion"], template["kind"]) == NAMESPACE
    return obj if is_namespace and template["name"] in tenant.namespaces else None


def _selectors(obj: Obj, is_shown: Callable[[Key], bool]) -> list[Obj]:
    selectors = dig(obj, "spec", "resourceSelectors") or ()
    return [found for found in selectors if is_shown(load(ResourceSelector, found).scope(""))]


def _propagation_policy(obj: Obj, tenant: Tenant) -> Obj | None:
    """An override that exists holds nothing back, and may be hidden, so only missing ones stay awaited."""
    if not (selectors := _selectors(obj, tenant.may_see)):
        return None
    awaited = obj["spec"].get("dependentOverrides") or ()
    missing = [name for name in awaited if name not in tenant.cluster_overrides]
    return _with(obj, spec=obj["spec"] | {"resourceSelectors": selectors, "dependentOverrides": missing})


def _override_policy(obj: Obj, tenant: Tenant) -> Obj | None:
    if not dig(obj, "spec", "resourceSelectors"):
        return _spec_only(obj, tenant)
    selectors = _selectors(obj, tenant.may_see_changes)
    return _with(obj, spec=obj["spec"] | {"resourceSelectors": selectors}) if selectors else None


def _rollout_policy(obj: Obj, tenant: Tenant) -> Obj | None:
    """A release keeps only the tenant's templates, and none of the texts that may name others."""
    if not (selectors := _selectors(obj, tenant.may_see)):
        return None
    status = load(RolloutPolicy, obj).status
    deleted = (
        name for name in status.deleted if name.partition(" ")[2].partition("/")[0] in tenant.namespaces
    )
    release = status.release and replace(
        status.release,
        pinned=tuple(pinned for pinned in status.release.pinned if tenant.owns(pinned.key)),
        failure=status.release.failure and HIDDEN,
        history=(),
    )
    shown = dump(RolloutPolicyStatus(release=release, deleted=tuple(deleted)))
    return _with(obj, spec=obj["spec"] | {"resourceSelectors": selectors}, status=shown)


def _binding_policy(obj: Obj, tenant: Tenant) -> Obj | None:
    clauses = (_clause(clause, tenant) for clause in dig(obj, "spec", "downsync") or ())
    downsync = [clause for clause in clauses if clause]
    return _with(obj, spec=obj["spec"] | {"downsync": downsync}) if downsync else None


def _clause(given: Obj, tenant: Tenant) -> Obj | None:
    clause = load(DownsyncClause, given)
    kinds = [
        kind
        for kind, *_ in tenant.catalog.kinds.values()
        if can_select(clause, kind.group, kind.plural, namespaced=kind.namespaced)
    ]
    if kinds and not any(kind.namespaced for kind in kinds):
        own = [name for name in tenant.namespaces if name in (named(clause.object_names) or [name])]
        is_own = own and any(kind.group_kind == NAMESPACE for kind in kinds)
        only_own = {"resources": ["namespaces"], "objectNames": own, "namespaceSelectors": []}
        return given | only_own if is_own else None
    selectors = clause.namespace_selectors or (LabelSelector(),)
    own = [
        name
        for name, labels in tenant.namespaces.items()
        if name in (named(clause.namespaces) or [name]) and any(found.matches(labels) for found in selectors)
    ]
    if not own:
        return None
    is_open = not named(clause.namespaces) and LabelSelector() in selectors
    return given | {"namespaces": [] if is_open else own, "namespaceSelectors": []}


def _feed_key(feed: Obj, home: str, tenant: Tenant) -> Key:
    namespaced, cluster_scoped = load(Feed, feed).keys(home)
    resource = tenant.catalog.preferred(namespaced.group_kind)
    return cluster_scoped if resource and not resource.namespaced else namespaced


def _subscription(obj: Obj, tenant: Tenant) -> Obj | None:
    """It sends all its feeds or none, so one that is hidden and missing leaves a missing one in its place."""
    home = obj["metadata"]["namespace"]
    keyed = [(_feed_key(feed, home, tenant), feed) for feed in obj["spec"]["feeds"]]
    if not (feeds := [feed for key, feed in keyed if tenant.owns(key)]):
        return None
    if home in tenant.namespaces and len(feeds) == len(keyed):
        return _with(obj, **pick(obj, "spec", "status"))
    if not all(tenant.owns(key) or tenant.exists(key) for key, _ in keyed):
        feeds.append(_MISSING_FEED | {"namespace": min(tenant.namespaces)})
    return _with(obj, spec=obj["spec"] | {"feeds": feeds})


def _patcher(obj: Obj, tenant: Tenant) -> Obj | None:
    key = _feed_key(obj["spec"]["feed"], "", tenant)
    return _spec_only(obj, tenant) if tenant.owns(key) and tenant.may_see_changes(key) else None


def _access_policy(obj: Obj, tenant: Tenant) -> Obj:
    """Its selector may name other namespaces, so it gives way to the names of those that it admits."""
    selector, spec = load(ClusterAccessPolicy, obj).spec.namespace_selector, pick(obj["spec"], "clusters")
    known = {**tenant.namespaces, **tenant.related}
    if admitted := [name for name, labels in known.items() if selector and selector.matches(labels)]:
        by_name = {"key": _NAME_LABEL, "operator": "In", "values": admitted}
        spec["namespaceSelector"] = {"matchExpressions": [by_name]}
    return _with(obj, spec=spec)


def _envelope(obj: Obj, tenant: Tenant) -> Obj | None:
    return _with_all_marks(obj, **pick(obj, "spec", "status")) if tenant.owns(wrapped_key(obj)) else None


def cut_data_secret(obj: Obj, tenant: Tenant) -> Obj | None:
    is_own = obj["metadata"]["name"] in tenant.data_secrets and obj.get("type") == DATA_SECRET_TYPE
    return _with(obj, **pick(obj, "type", "data")) if is_own and tenant.reads_secrets else None


def cut_properties(obj: Obj, tenant: Tenant) -> Obj:
    """A cluster's property ConfigMap, with only the values that the tenant's copies hold already."""
    data, binary = obj.get("data") or {}, obj.get("binaryData") or {}
    hidden = {name: HIDDEN for name in (*data, *binary) if name not in tenant.properties}
    shown = {name: value for name, value in binary.items() if name not in hidden}
    return _with(obj, data=data | hidden, binaryData=shown)


def cut_record(obj: Obj, _: Tenant) -> Obj:
    """One of the hub's records that names no object."""
    return _with(obj, data=obj.get("data") or {})


CUTS: Mapping[GroupKind, Cut] = {
    NAMESPACE: _namespace,
    CRD: _definition,
    CLUSTER_ROLES.group_kind: _admin_role,
    served.CLUSTER.group_kind: _cluster,
    served.CLUSTER_PROPAGATION_POLICY.group_kind: _propagation_policy,
    served.CLUSTER_OVERRIDE_POLICY.group_kind: _override_policy,
    served.CLUSTER_ROLLOUT_POLICY.group_kind: _rollout_policy,
    served.CLUSTER_RESOURCE_BINDING.group_kind: _namespace_binding,
    served.CLUSTER_ACCESS_POLICY.group_kind: _access_policy,
    served.ENVELOPE.group_kind: _envelope,
    served.CUSTOMIZATION.group_kind: _spec_only,
    served.WEBHOOK_CONFIGURATION.group_kind: _without_addresses,
    served.BINDING_POLICY.group_kind: _binding_policy,
    served.CUSTOM_TRANSFORM.group_kind: _spec_only,
    served.SUBSCRIPTION.group_kind: _subscription,
    served.GLOBALIZATION.group_kind: _patcher,
    served.LOCALIZATION.group_kind: _patcher,
    # What these do is in the Clusters and the bindings, or bears on no decision.
    served.CLUSTER_TAINT_POLICY.group_kind: _nothing,
    served.WORKLOAD_REBALANCER.group_kind: _nothing,
    served.RESOURCE_REGISTRY.group_kind: _nothing,
    served.CLUSTER_SET.group_kind: _nothing,
    served.STATUS_COLLECTOR.group_kind: _nothing,
    served.COMBINED_STATUS.group_kind: _nothing,
}
