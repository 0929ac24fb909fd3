"""How policies point at objects and at clusters."""

from collections.abc import Mapping
from typing import Literal

from navarch.api.model import Model
from navarch.objects.identity import GroupKind, Key


class LabelRequirement(Model, frozen=True, kw_only=True):
    """One test of one label."""

    key: str
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """The test."""
    values: tuple[str, ...] = ()
    """The values for In and NotIn."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class LabelSelector(Model, frozen=True, kw_only=True):
    """Tests of labels, which must all pass. An empty selector matches everything."""

    match_labels: dict[str, str] = {}
    """Labels that must have exactly these values."""
    match_expressions: tuple[LabelRequirement, ...] = ()
    """Further tests."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class ResourceSelector(Model, frozen=True, kw_only=True):
    """Selects objects of one kind."""

    api_version: str
    """The kind's group and any version of it that the hub serves."""
    kind: str
    """The kind."""
    namespace: str = ""
    """Only objects in this namespace. A namespaced policy sees its own namespace alone."""
    name: str = ""
    """Only the object of this name. With a name, labelSelector is not consulted."""
    label_selector: LabelSelector | None = None
    """Only objects with these labels."""

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind.of(self.api_version, self.kind)

    def precision(self, key: Key, labels: Mapping[str, str]) -> int:
        """Karmada's implicit priority: 3 by name, 2 by labels, 1 by kind alone, 0 for no match."""
        if self.kind != key.kind or self.group_kind.group != key.group:
            return 0
        if self.namespace and self.namespace != key.namespace:
            return 0
        if self.name:
            return 3 if self.name == key.name else 0
        if self.label_selector is not None:
            return 2 if self.label_selector.matches(labels) else 0
        return 1


class FieldRequirement(Model, frozen=True, kw_only=True):
    """One test of where a cluster is."""

    key: Literal["provider", "region", "zone"]
    """The field of the Cluster."""
    operator: Literal["In", "NotIn"]
    """The test. A field that is not set fails In and passes NotIn."""
    values: tuple[str, ...] = ()
    """The values to look for."""


class FieldSelector(Model, frozen=True, kw_only=True):
    """Tests of where a cluster is, which must all pass."""

    match_expressions: tuple[FieldRequirement, ...] = ()
    """The tests."""


class ClusterAffinity(Model, frozen=True, kw_only=True):
    """Selects clusters. Each part that is set must match; with none set, every cluster does."""

    cluster_names: tuple[str, ...] = ()
    """Only these clusters."""
    exclude: tuple[str, ...] = ()
    """Never these clusters."""
    label_selector: LabelSelector | None = None
    """Only clusters with these labels."""
    field_selector: FieldSelector | None = None
    """Only clusters with this provider, region or zone."""
