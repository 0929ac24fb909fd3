"""Finds the objects that an object refers to by name, an autoscaler's target among them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from navarch.api.kinds.bindings import Dependency
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.pointers import dig

_TARGET_DEFAULTS = {
    GroupKind("autoscaling", "HorizontalPodAutoscaler"): {"apiVersion": "v1"},
    GroupKind("keda.sh", "ScaledObject"): {"apiVersion": "apps/v1", "kind": "Deployment"},
}


def collect(root: Any, path: str) -> list[Any]:
    """Every value at a dotted path, in which `*` stands for each item of a list."""
    found = [root]
    for step in path.split(".") if path else ():
        if step == "*":
            found = [item for value in found if isinstance(value, list) for item in value]
        else:
            found = [value[step] for value in found if isinstance(value, dict) and step in value]
        if not found:
            break
    return found


@dataclass(frozen=True)
class Reference:
    """A field that holds the name of an object in the same namespace."""

    kind: str
    path: str
    api_version: str = "v1"
    typed: bool = False
    """The name counts only if a `kind` beside it agrees."""

    def under(self, prefix: str) -> "Reference":
        return replace(self, path=f"{prefix}.{self.path}")

    def names(self, root: Obj, namespace: str) -> list[str]:
        parent, _, field = self.path.rpartition(".")
        return [
            holder[field]
            for holder in collect(root, parent)
            if isinstance(holder, dict)
            and isinstance(holder.get(field), str)
            and (not self.typed or holder.get("kind") == self.kind)
            and (holder.get("namespace") or namespace) == namespace
            and not holder.get("clusterScope")
        ]


def find_dependencies(root: Obj, references: Iterable[Reference], namespace: str) -> list[Dependency]:
    """The referenced objects, sorted. The default ServiceAccount is left out: every namespace has one."""
    found = {
        (reference.kind, name, reference.api_version)
        for reference in references
        for name in reference.names(root, namespace)
        if name and (reference.kind, name) != ("ServiceAccount", "default")
    }
    return [
        Dependency(api_version=api_version, kind=kind, namespace=namespace, name=name)
        for kind, name, api_version in sorted(found)
    ]


def is_autoscaler(group_kind: GroupKind) -> bool:
    return group_kind in _TARGET_DEFAULTS


def scale_target(autoscaler: Obj) -> Dependency | None:
    """The object that `spec.scaleTargetRef` names, which is in the autoscaler's own namespace."""
    key = Key.of(autoscaler)
    defaults = _TARGET_DEFAULTS[key.group_kind]
    api_version, kind, name = (
        dig(autoscaler, "spec", "scaleTargetRef", field) or defaults.get(field)
        for field in ("apiVersion", "kind", "name")
    )
    if not (isinstance(api_version, str) and isinstance(kind, str) and isinstance(name, str)):
        return None
    return Dependency(api_version=api_version, kind=kind, namespace=key.namespace, name=name)
