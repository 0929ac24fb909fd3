"""Objects as plain JSON, and the keys that name them in any version."""

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import msgspec

Obj: TypeAlias = dict[str, Any]


class GroupKind(NamedTuple):
    """A kind, in any version."""

    group: str
    kind: str

    @classmethod
    def of(cls, api_version: str, kind: str) -> "GroupKind":
        return cls(api_version.rpartition("/")[0], kind)

    def api_version(self, version: str) -> str:
        return f"{self.group}/{version}" if self.group else version

    def __str__(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind


_group_kind = lru_cache(maxsize=1024)(GroupKind)  # One decision asks for a key's kind a hundred times.


class Key(NamedTuple):
    """One object. The namespace is empty if its kind is cluster-scoped."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Obj) -> "Key":
        metadata, group = obj["metadata"], obj["apiVersion"].rpartition("/")[0]
        return cls(group, obj["kind"], metadata.get("namespace") or "", metadata["name"])

    @property
    def group_kind(self) -> GroupKind:
        return _group_kind(self.group, self.kind)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


EVERY_KIND = GroupKind("", "")
"""Stands for any kind, in the key that bounds what a selector can select."""
NAMESPACE = GroupKind("", "Namespace")
CONFIG_MAP = GroupKind("", "ConfigMap")
SECRET = GroupKind("", "Secret")
SERVICE = GroupKind("", "Service")
VOLUME_CLAIM = GroupKind("", "PersistentVolumeClaim")
VOLUME = GroupKind("", "PersistentVolume")
CRD = GroupKind("apiextensions.k8s.io", "CustomResourceDefinition")


def labels_of(obj: Obj) -> dict[str, str]:
    return obj.get("metadata", {}).get("labels") or {}


def annotations_of(obj: Obj) -> dict[str, str]:
    return obj.get("metadata", {}).get("annotations") or {}


def managed_fields(obj: Obj) -> list[Obj]:
    return obj["metadata"].get("managedFields") or []


def clone(obj: Obj) -> Obj:
    """A deep copy. A trip through JSON is several times faster than `copy.deepcopy`."""
    copy: Obj = msgspec.json.decode(msgspec.json.encode(obj))
    return copy


# A file saved from `kubectl get` has these, and they say nothing of what is wanted.
SERVER_SET = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
