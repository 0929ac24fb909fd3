"""Recognises autoscalers, and finds the object that one scales."""

from navarch.api.kinds.bindings import Dependency
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.pointers import dig

_TARGET_DEFAULTS = {
    GroupKind("autoscaling", "HorizontalPodAutoscaler"): {"apiVersion": "v1"},
    GroupKind("keda.sh", "ScaledObject"): {"apiVersion": "apps/v1", "kind": "Deployment"},
}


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
