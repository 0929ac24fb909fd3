"""The CRDs, admission policies and roles that the hub installs on its own API server."""

from collections.abc import Sequence

from navarch.api import gateway, marks
from navarch.api.admission.policies import admission_manifests
from navarch.api.model import Model
from navarch.api.schema import object_schema
from navarch.api.served import SERVED
from navarch.api.served_kind import Column, ServedKind
from navarch.api.webhooks.calls import INTERPRETER_PROXY
from navarch.objects.identity import Obj
from navarch.objects.rbac import RBAC_GROUP

HUB_RECORD, RESTORE_RECORD = "navarch-hub", "navarch-restore"
"""The ConfigMaps, in Navarch's own namespace, with the hub's id and the state of restore mode."""

_AGE = Column("Age", ".metadata.creationTimestamp", "date")
_READ = ("get", "list", "watch")
_WRITE = ("create", "update", "patch", "delete", "deletecollection")


def hub_manifests(hub_user: str) -> list[Obj]:
    """Everything to apply at start, CRDs first. `hub_user` is the name that the hub authenticates as."""
    return [*map(crd_manifest, SERVED), *admission_manifests(hub_user), *_roles(), *_liveness_role()]


def crd_manifest(kind: ServedKind[Model]) -> Obj:
    names: Obj = {
        "kind": kind.kind,
        "listKind": f"{kind.kind}List",
        "plural": kind.plural,
        "singular": kind.kind.lower(),
        "categories": ["navarch", "karmada-io"] if kind.group.endswith(".karmada.io") else ["navarch"],
    }
    if kind.short_names:
        names["shortNames"] = list(kind.short_names)
    version: Obj = {
        "name": kind.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": object_schema(kind.model, lean=kind.hub_written)},
        "additionalPrinterColumns": [_column(column) for column in (*kind.columns, _AGE)],
    }
    if kind.has_status:
        version["subresources"] = {"status": {}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.crd_name},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": names,
            "versions": [version],
        },
    }


def _column(column: Column) -> Obj:
    shown = {"name": column.name, "type": column.type, "jsonPath": column.path}
    return {**shown, "priority": 1} if column.wide else shown


def _roles() -> list[Obj]:
    """The ClusterRoles that are bound in a namespace. View's rights pass on to edit, and edit's to admin."""
    namespaced = [kind for kind in SERVED if kind.namespaced and not kind.restricted]
    reading = [_rule(kind.group, kind.plural, _READ) for kind in namespaced]
    views = gateway.VIEW_PROXY, gateway.MEMBER_PROXY, gateway.SERVICE_SHARING
    reading += [_rule(gateway.GROUP, name, ["get"]) for name in views]
    reading.append(_rule(gateway.GROUP, INTERPRETER_PROXY, ["create"]))
    acting = _rule(gateway.GROUP, gateway.MEMBER_PROXY, ["create", "update", "patch", "delete"])
    writable = [kind for kind in namespaced if not (kind.hub_written or kind.binds_tenants)]
    writing = [_rule(kind.group, kind.plural, _WRITE) for kind in writable]
    search = _rule(gateway.GROUP, gateway.SEARCH_PROXY, ["get"])
    return [
        _aggregated("view", reading),
        _aggregated("edit", [acting]),
        _aggregated("admin", writing),
        _rbac("ClusterRole", {"name": "navarch:search"}, rules=[search]),
    ]


def _aggregated(built_in: str, rules: list[Obj]) -> Obj:
    labels = {f"{RBAC_GROUP}/aggregate-to-{built_in}": "true"}
    return _rbac("ClusterRole", {"name": f"navarch:aggregate-to-{built_in}", "labels": labels}, rules=rules)


def _liveness_role() -> list[Obj]:
    """Lets every user see whether the hub is running or held, which a dead hub's gateway cannot say."""
    metadata = {"name": "navarch:liveness", "namespace": marks.SYSTEM_NAMESPACE}
    rules = [
        _rule("coordination.k8s.io", "leases", _READ) | {"resourceNames": [marks.HUB_LEASE]},
        _rule("", "configmaps", _READ) | {"resourceNames": [RESTORE_RECORD]},
    ]
    role = {"apiGroup": RBAC_GROUP, "kind": "Role", "name": metadata["name"]}
    everyone = {"apiGroup": RBAC_GROUP, "kind": "Group", "name": "system:authenticated"}
    return [
        _rbac("Role", metadata, rules=rules),
        _rbac("RoleBinding", metadata, roleRef=role, subjects=[everyone]),
    ]


def _rule(group: str, resource: str, verbs: Sequence[str]) -> Obj:
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


def _rbac(kind: str, metadata: Obj, **body: object) -> Obj:
    return {"apiVersion": f"{RBAC_GROUP}/v1", "kind": kind, "metadata": metadata, **body}
