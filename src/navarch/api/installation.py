"""The CRDs, admission policies and roles that the hub installs on its own API server."""

from navarch.api.admission import admission_manifests
from navarch.api.model import Model
from navarch.api.schema import object_schema
from navarch.api.served import SERVED, Column, ServedKind
from navarch.objects.identity import Obj

_AGE = Column("Age", ".metadata.creationTimestamp", "date")
_READ = ("get", "list", "watch")
_WRITE = ("create", "update", "patch", "delete", "deletecollection")


def hub_manifests(hub_user: str) -> list[Obj]:
    """Everything to apply at start, CRDs first. `hub_user` is the name that the hub authenticates as."""
    namespaced = [kind for kind in SERVED if kind.namespaced and not kind.restricted]
    return [
        *map(_definition, SERVED),
        *admission_manifests(hub_user),
        _role("view", _READ, namespaced),
        _role("admin", _WRITE, [kind for kind in namespaced if not kind.hub_written]),
    ]


def _definition(kind: ServedKind[Model]) -> Obj:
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


def _role(built_in: str, verbs: tuple[str, ...], kinds: list[ServedKind[Model]]) -> Obj:
    """A ClusterRole that aggregates to a built-in one. View's rights pass on to edit, and edit's to admin."""
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {
            "name": f"navarch:aggregate-to-{built_in}",
            "labels": {f"rbac.authorization.k8s.io/aggregate-to-{built_in}": "true"},
        },
        "rules": [
            {"apiGroups": [kind.group], "resources": [kind.plural], "verbs": list(verbs)} for kind in kinds
        ],
    }
